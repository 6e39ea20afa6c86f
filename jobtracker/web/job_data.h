#pragma once

#include <cstddef>
#include <limits>
#include <span>

#include "common/json/json.h"
#include "common/tasklog/reader.h"
#include "jobtracker/web/attempt_index.h"

// What the pages of one job show, live or in a report. assets/types.d.ts has the forms.
namespace formic::web {

/// The job, with each step's state, times and bytes.
Json::Object job_with_steps(const JobReport& job, const AttemptIndex& index);

/// Each row says why its task ran again, if it did.
Json::List rows_json(const JobReport& job, const AttemptIndex& index,
                     std::span<const AttemptIndex::Row* const> rows);

/// Seconds from a job's submission.
struct TimeSpan {
  double from_s = 0;
  double to_s = std::numeric_limits<double>::infinity();
};

/// The attempts that touch `span`, in about `most_bars` bars. If there are more, neighbours on one worker
/// with one outcome become a bar with a `count`; plain successes are merged first.
Json::List bars_json(const JobReport& job, const AttemptIndex& index, std::size_t most_bars,
                     TimeSpan span = {});

/// All of one attempt, with the last `log_bytes` of each stream, and the files that take the streams' place.
Json::Object detail_json(const JobReport& job, const AttemptRecord& attempt, tasklog::Reader& logs,
                         std::size_t log_bytes);

}  // namespace formic::web

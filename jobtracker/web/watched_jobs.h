#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "common/config/state_folder.h"
#include "common/model/client_messages.h"
#include "common/tasklog/reader.h"
#include "jobtracker/web/attempt_index.h"

namespace formic::web {

/// What has been read of the few jobs whose pages are open, so that a refresh reads only what has changed.
class WatchedJobs {
 public:
  using Clock = std::chrono::steady_clock;
  using ReadAttempts = std::function<std::vector<AttemptRecord>(const ListAttempts&)>;

  struct Attempts {
    const AttemptIndex&
        index;               ///< It lasts until the next call, and has no step that the job's report lacks.
    bool is_behind = false;  ///< The deadline came first, and the next call goes on.
  };

  /// Reads in small pages, so the JobTracker goes on between them.
  Attempts attempts_of(const JobReport& job, const ReadAttempts& read, Clock::time_point deadline);
  /// Refreshed. It lasts until the next call.
  tasklog::Reader& logs_of(JobId job, const config::StateFolder& folder);

  /// Frees the jobs that nobody has asked about for some minutes.
  void forget_unused();

 private:
  struct Watched {
    JobId job = 0;
    Clock::time_point used_at;
    AttemptIndex index;
    std::uint64_t judged = 0;  ///< The job's wrong and voided results, which change ended attempts.
    std::optional<AttemptId> reread_after;  ///< Set while all rows are read again for that.
    AttemptId running_after = 0;            ///< Where the rereading of running attempts goes on.
    std::optional<tasklog::Reader> logs;
  };

  Watched& watch(JobId job);
  static bool reread_running(Watched& watched, const ReadAttempts& read, Clock::time_point deadline);

  std::list<Watched> jobs_;  ///< The one that was used last is first.
};

}  // namespace formic::web

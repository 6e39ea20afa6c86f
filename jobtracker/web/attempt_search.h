#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "jobtracker/web/attempt_index.h"

// assets/sources.js searches a report's attempts by the same rules.
namespace formic::web {

struct AttemptQuery {
  /// Empty for all; an AttemptState's name; `failed-tasks` for the last attempts of tasks that have failed
  /// for good; `trouble` for those that failed, were lost, wrong or voided; or `rechecks` for the runs that
  /// were compared.
  std::string state;
  /// A task, as "137", "task 137" or "reduce 2". Anything else is sought in the names of workers and steps,
  /// and in errors and inputs.
  std::string find;
  /// `slowest`, `newest`, or by default those in trouble, then the running, then the newest.
  std::string order;
  std::size_t offset = 0;
  std::size_t limit = 0;
};

struct FoundAttempts {
  std::vector<const AttemptIndex::Row*> rows;
  std::size_t offset = 0;  ///< That of the last page, if the query's lies beyond it.
  std::size_t total = 0;
};

FoundAttempts search(const JobReport& job, const AttemptIndex& index, const AttemptQuery& query);

/// The last attempts of the tasks that have failed for good, by rising id.
std::vector<const AttemptIndex::Row*> failed_tasks(const JobReport& job, const AttemptIndex& index);

/// Its time so far, if it runs.
double run_time_s(const JobReport& job, const AttemptIndex::Row& row);

}  // namespace formic::web

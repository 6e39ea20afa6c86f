#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/model/reports.h"

namespace formic::cli {

/// What one worker did for a job.
struct WorkerShare {
  AttemptCounts ended;
  std::uint64_t attempts = 0;
  double busy_s = 0;
  double first_trust = 0;  ///< Its trust when it was first chosen.
  double last_trust = 0;
  std::string last_reason;
};

/// The times of a stage's attempts. `median_s` and `longest_s` count only those that succeeded.
struct StageTime {
  std::string label;   ///< As StageReport::label.
  double start_s = 0;  ///< From the job's submission.
  double span_s = 0;
  double busy_s = 0;
  double median_s = 0;
  double longest_s = 0;
};

/// One of critical_steps.
struct PathStep {
  std::string label;
  double wait_s = 0;  ///< From the end of the step before, or from the submission, to its first attempt.
  double span_s = 0;
  std::string last_worker;  ///< Of the attempt that ended last.
};

/// One cause of a job's length.
struct Finding {
  std::string kind;  ///< driver, waiting, queueing, skew, straggler, spills or retries
  std::optional<double> seconds;
  std::string text;
  std::string advice;
};

/// Works out, from a job's attempts, where its time went.
class TimeAccount {
 public:
  explicit TimeAccount(JobReport job) : job_(std::move(job)), stages_(job_.stages.size()) {}

  /// Attempts must be added by rising id.
  void add(const AttemptRecord& attempt);

  [[nodiscard]] const std::map<std::string, WorkerShare>& workers() const { return workers_; }
  /// The stages that have begun.
  [[nodiscard]] std::vector<StageTime> stages() const;
  /// In order, as far as the job has come.
  [[nodiscard]] std::vector<PathStep> critical_path() const;
  /// Sorted with the longest delay first. For a job that has not ended, only retries and spills are reported.
  [[nodiscard]] std::vector<Finding> findings() const;

 private:
  struct Run {
    const std::string* worker = nullptr;  ///< A key of `workers_`.
    std::uint32_t stage = 0;              ///< As TaskId::stage, which tells the rounds of a loop apart.
    std::int64_t index = 0;
    double start_s = 0;
    double run_s = 0;
    std::int64_t size = 0;  ///< Bytes for a map, records for a reduce, and 0 for a command.
    bool is_map = false;
    AttemptState state = AttemptState::running;
    bool first = false;  ///< The task's first attempt.
    bool backup = false;

    [[nodiscard]] double end_s() const { return start_s + run_s; }
    [[nodiscard]] bool succeeded() const { return state == AttemptState::succeeded; }
  };

  [[nodiscard]] bool matters(double seconds) const;
  [[nodiscard]] std::optional<Finding> driver() const;
  [[nodiscard]] std::optional<Finding> waiting() const;
  [[nodiscard]] std::optional<Finding> queueing(std::size_t stage) const;
  [[nodiscard]] std::optional<Finding> long_task(std::size_t stage) const;
  /// The longest attempt that was killed because its backup won.
  [[nodiscard]] std::optional<Finding> overtaken(std::size_t stage) const;
  [[nodiscard]] std::optional<Finding> retries() const;
  [[nodiscard]] std::optional<Finding> spills() const;
  /// What to call one of the stage's tasks, such as "map".
  [[nodiscard]] std::string noun(std::size_t stage) const;

  JobReport job_;
  std::vector<std::vector<Run>> stages_;
  std::map<std::string, WorkerShare> workers_;
};

}  // namespace formic::cli

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/ids.h"
#include "common/model/job.h"

// What workers measure. Every value is finite and not negative.
namespace formic {

/// A host's figures over some stretch of time, other programs' use included.
struct HostLoad {
  double cpu = 0;     ///< The busy share of its cores, from 0 to 1.
  double memory = 0;  ///< The used share, from 0 to 1.
  double reads_per_s = 0;
  double writes_per_s = 0;
  double await_ms = 0;    ///< A disk request's mean time, queueing included.
  double service_ms = 0;  ///< The disk's busy time for each request.

  bool operator==(const HostLoad&) const = default;
};

/// What one attempt's processes use.
struct TaskUse {
  double cores = 0;
  std::uint64_t memory_bytes = 0;
  double reads_per_s = 0;
  double writes_per_s = 0;

  bool operator==(const TaskUse&) const = default;
};

// What the JobTracker tells clients and keeps in its journal. Times are seconds since the Unix epoch.

using Counters = std::map<std::string, std::int64_t>;

/// A task that names more counters fails; a job keeps no more than this.
inline constexpr std::size_t kMaxCounters = 512;

enum class JobState : std::uint8_t { queued, running, succeeded, failed, killed };

/// An attempt has `failed` if it ended in an error, is `lost` if its worker or its input went away, and
/// `killed` if Formic stopped it. One that was taken back before it began is `withdrawn`, and counts nowhere.
enum class AttemptState : std::uint8_t {
  running,
  succeeded,
  failed,
  lost,
  killed,
  withdrawn,
  compared,  ///< It ran to its end, and only its digest was kept, to compare with the next run's.
  wrong,     ///< It was `compared`, and other runs proved it wrong.
  voided,    ///< It succeeded unchecked, on a host that was then outvoted.
};

/// What a recheck has shown of a result.
enum class CheckOutcome : std::uint8_t { unchecked, agreed, unrepeatable };

/// The checkpoints that an attempt has saved when asked.
struct Saves {
  std::uint32_t count = 0;
  std::uint32_t unanswered = 0;    ///< Requests that brought no checkpoint.
  double total_s = 0;              ///< Spent on saving.
  double until_s = 0;              ///< The attempt's run time when the last one was whole.
  bool may_have_ended_it = false;  ///< The command exited soon after its first save.

  bool operator==(const Saves&) const = default;
};

enum class WorkerState : std::uint8_t { up, standby, lost, draining };

struct AttemptCounts {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t lost = 0;
  std::uint64_t killed = 0;

  bool operator==(const AttemptCounts&) const = default;
};

/// One step of a job: a stage, or all the stages of one name.
struct StageReport {
  StageKind kind = StageKind::command;
  std::uint32_t total = 0;
  std::uint32_t done = 0;
  std::uint32_t running = 0;
  std::uint32_t failed = 0;
  double progress = 0;  ///< From 0 to 1, running tasks' own progress included.
  std::string name;
  std::vector<std::uint32_t> after;  ///< The positions of the other steps that it has edges from.
  // The rest is for a StepSpec.
  bool is_in_flow = false;
  bool awaits_listing = false;  ///< So `total` is not yet known.
  bool is_skipped = false;      ///< A step before it has failed.
  std::string output;
  std::string error;             ///< Why it has failed.
  bool is_unrepeatable = false;  ///< Rechecks found that its tasks differ from run to run, and stopped.
  // These are for commands, and empty or 0 in older journals.
  std::int64_t least_index = 0;  ///< Of the numbers that users know its tasks by.
  std::int64_t greatest_index = 0;
  std::string stdout_path;  ///< As in StageSpec.
  std::string stderr_path;

  /// Takes those four from the step's stage.
  void describe_commands(const StageDefinition& stage);

  /// What `progress` should be, given the sum of its running tasks' progress.
  [[nodiscard]] double progress_with(double running_progress) const {
    if (total == 0) return awaits_listing ? 0 : 1;
    return (done + failed + running_progress) / total;
  }
  /// What users call it: its name, or else its kind.
  [[nodiscard]] std::string_view label() const { return name.empty() ? name_of(kind) : name; }

  bool operator==(const StageReport&) const = default;
};

/// Groups a job's stages into steps, as the stages are added.
class StepIndex {
 public:
  /// Adds the next stage's tasks to its step, appending the step to `steps` if new. Returns its position.
  std::uint32_t add(const StageDefinition& stage, std::vector<StageReport>& steps);
  [[nodiscard]] std::uint32_t step_of(std::uint32_t stage) const { return by_stage_.at(stage); }

 private:
  std::map<std::string, std::uint32_t> by_name_;
  std::vector<std::uint32_t> by_stage_;
};

/// The number of a stage's first task within its step of a flow, where maps come first, then reducers, and
/// then the tasks that sample. 0 for any other stage.
std::uint32_t first_number_in_step(const StageSpec& stage);

/// Work that an ended job leaves in place, until a rerun takes it over or the user forgets the job.
struct KeptWork {
  /// `results` are the finished files of a commit that failed, and their path is the staging folder.
  enum class Kind : std::uint8_t { checkpoints, state, results };
  Kind kind = Kind::checkpoints;
  std::string worker;  ///< Whose disk it is on. Empty for a place that the cluster shares.
  std::string path;

  auto operator<=>(const KeptWork&) const = default;
};

struct JobReport {
  JobId id = 0;
  std::string name;
  JobState state = JobState::queued;
  std::string queue;
  std::string policy;
  double submitted_s = 0;
  double elapsed_s = 0;
  std::vector<StageReport> stages;
  AttemptCounts attempts;
  Counters counters;  ///< Each task counts once, however often it ran.
  double lost_work_s =
      0;            ///< Run time of failed and lost attempts, and of results that had to be made again.
  double cost = 0;  ///< At the workers' prices.
  std::string output;
  std::string error;
  std::int64_t first_index = 0;  ///< The number that users know a command array's first task by.
  Terms terms;
  std::uint64_t late_tasks = 0;  ///< Tasks that feed no other stage, and did not succeed by the deadline.
  std::uint64_t migrations = 0;
  std::vector<KeptWork> kept;
  bool open = false;         ///< Its client has not added its last stage.
  double client_s = 0;       ///< Time with every stage finished, waiting for its client. A restart resets it.
  std::vector<JobId> after;  ///< As Submission::after.
  std::uint64_t rechecks = 0;  ///< Runs that were made only to be compared...
  double recheck_s = 0;        ///< ...and their time.
  std::uint64_t wrong_results = 0;
  std::uint64_t voided_results = 0;
  std::vector<std::string>
      unchecked_hosts;                     ///< Once it has ended: the hosts whose results it took unchecked.
  std::vector<std::string> doubted_hosts;  ///< Caught hosts whose unchecked results could not be taken back.
  std::uint64_t checkpoints = 0;           ///< Saved on request...
  double checkpoint_s = 0;                 ///< ...and their time.
  std::string folder;                      ///< Where its relative paths start.

  [[nodiscard]] bool is_flow() const { return !stages.empty() && stages.front().is_in_flow; }

  bool operator==(const JobReport&) const = default;
};

/// Sums over all the jobs that a cluster has had, forgotten ones too.
struct Totals {
  AttemptCounts attempts;
  double lost_work_s = 0;
  std::uint64_t migrations = 0;
  std::map<std::string, double> cost;  ///< By queue.
  std::uint64_t rechecks = 0;
  std::uint64_t wrong_results = 0;
  std::uint64_t voided_results = 0;

  void add(const JobReport& job);
  bool operator==(const Totals&) const = default;
};

/// How an attempt's state came from another worker.
struct Arrival {
  std::string from;
  MoveKind kind = MoveKind::cold;
  double move_s = 0;   ///< From the decision to this attempt's launch.
  double pause_s = 0;  ///< The part of `move_s` in which the task did not run.
  std::uint64_t copied_bytes = 0;

  bool operator==(const Arrival&) const = default;
};

struct AttemptRecord {
  AttemptId id = 0;
  TaskId task;
  std::uint32_t number = 0;  ///< From 1 within the task.
  std::string worker;
  Incarnation incarnation = 0;
  AttemptState state = AttemptState::running;
  bool backup = false;
  bool spends_attempt = false;  ///< Counts against the task's limit on failed, or on lost, attempts.
  double started_s = 0;
  double run_s = 0;
  double trust = 0;    ///< The worker's trust when the worker was chosen.
  std::string reason;  ///< Why the policy chose that worker.
  std::string error;
  std::string status;  ///< The last status line that the task gave.
  std::int32_t exit_status = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t output_bytes = 0;
  Counters counters;
  /// The number that users know the task by. Numbering continues across a step's stages.
  std::int64_t index = 0;
  std::string input;  ///< Its task's line of input, or what its map reads.
  TaskUse use;        ///< Means over its run.
  double cost = 0;
  std::optional<Arrival> arrival;
  /// As AttemptReport::digests. In a very large shuffle, several partitions share one.
  std::vector<Digest> digests;
  Digest consumed = 0;  ///< The digest of the blocks that the attempt read; 0 if none, and in older journals.
  std::optional<std::vector<ResultFile>> files;  ///< As AttemptReport::files.
  std::optional<KeptWork> checkpoint;            ///< As its worker last reported.
  std::vector<Units> units;                      ///< As Launch::units.
  std::uint32_t borrowed_slots = 0;              ///< As Launch::borrowed_slots.
  std::uint32_t stage_less_step = 0;  ///< `task.stage` minus step(); 0 unless some stages share a name.
  Digest side_digest = 0;             ///< As AttemptReport::side_digest.
  bool is_recheck = false;            ///< As Launch::is_recheck.
  CheckOutcome check = CheckOutcome::unchecked;
  Saves saves;
  bool failed_for_good = false;  ///< Its task gets no more attempts. Never set in older journals.

  /// The position of the attempt's step in JobReport::stages.
  [[nodiscard]] std::uint32_t step() const { return task.stage - stage_less_step; }
  /// Whether its process ended by itself, so that `exit_status` is known.
  [[nodiscard]] bool has_exited() const {
    using enum AttemptState;
    if (state == failed) return exit_status != 0;
    return state == succeeded || state == compared || state == wrong || state == voided;
  }

  bool operator==(const AttemptRecord&) const = default;
};

struct WorkerReport {
  std::string name;
  std::string host;
  WorkerState state = WorkerState::up;
  std::int32_t pid = 0;
  std::uint32_t slots = 0;
  std::uint32_t running = 0;
  double trust = 0;  ///< From 0 to 1.
  Resources capacity;
  Resources free;
  std::vector<std::string> labels;
  double price = 0;
  double speed = 0;
  HostLoad load;
  std::string allocation;
  double time_left_s = 0;  ///< 0 for no limit.
  double idle_s = 0;       ///< Time since the worker last had a task, or blocks or state that a job needs.
  double link_trust = 1;   ///< The chance, from 0 to 1, that a typical fetch over its link succeeds.
  std::vector<HostLimit> limits;
  std::uint64_t checked_results = 0;
  std::uint64_t wrong_results = 0;
  bool is_caught = false;            ///< Its host has given a wrong result, and has not been cleared since.
  std::vector<JobId> jobs_in_doubt;  ///< Those with its host among JobReport::doubted_hosts.

  bool operator==(const WorkerReport&) const = default;
};

struct QueueReport {
  std::string name;
  std::string policy;
  double weight = 0;
  bool closed = false;  ///< The queue has left the config, and remains only until its jobs end.
  std::uint64_t jobs = 0;
  std::uint64_t waiting_tasks = 0;
  std::uint64_t used_slots = 0;
  double cost = 0;                        ///< Of all the jobs that it has had.
  std::map<std::string, double> figures;  ///< The policy's own statistics, such as its prediction error.

  bool operator==(const QueueReport&) const = default;
};

/// Adds an attempt that has ended to the job's totals.
void tally(const AttemptRecord& attempt, JobReport& job);

inline bool has_ended(JobState state) { return state != JobState::queued && state != JobState::running; }

/// One word: waiting, running, done, failed, skipped or stopped.
std::string_view state_of(const StageReport& step, const JobReport& job);

/// What a list of jobs shows of one: its steps are summed into one, and its counters and texts are left out.
JobReport brief_of(const JobReport& job);

/// The positions of the steps on the critical path: the chain of steps, each the last to end before the next,
/// that ends last. `ends_s` has the end of each step that has begun.
std::vector<std::uint32_t> critical_steps(const JobReport& job,
                                          const std::vector<std::optional<double>>& ends_s);

/// Where the job's one output goes. Empty for commands and flows.
std::string output_path_of(const Submission& submission);

std::string_view name_of(JobState state);
std::string_view name_of(AttemptState state);
std::string_view name_of(WorkerState state);
std::string_view name_of(KeptWork::Kind kind);

}  // namespace formic

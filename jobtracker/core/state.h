#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "jobtracker/core/core.h"
#include "jobtracker/core/stage.h"
#include "jobtracker/core/worker_table.h"
#include "jobtracker/trust/trust_model.h"

// All that the core knows. Most other files of this folder are plain functions over State.
namespace formic::core {

/// A time at which the core must look at something again; see meet_deadline.
struct Deadline {
  enum class Kind : std::uint8_t {
    straggler,         ///< `subject` is an attempt that may be late enough for a backup.
    suspended_blocks,  ///< `subject` is a job that stops waiting for its blocks on `worker`.
    lease,             ///< `subject` is an open job whose client may have fallen silent.
    orphan,            ///< `subject` is a job whose parent attempt has ended.
    claims,            ///< The claims of `worker` may lapse.
    abort,             ///< `subject` is a job that waits for its attempts to stop.
    awaited,           ///< `worker` has not joined since the restart.
    stranded,          ///< The tasks of `worker` may stop waiting for it.
    gone,              ///< `worker` may be gone for good.
    recall,            ///< `worker` has attempts queued, which may have to be taken back.
    look_again,        ///< `subject` is a lane whose policy called Round::look_again_at.
    review,            ///< `subject` is a lane whose Policy::review is due.
    rechecks,          ///< `subject` is a job whose rechecks may have lost the hosts that they wait for.
    checkpoint,        ///< `subject` is an attempt that is due to save.
    wake,              ///< Only starts a round, as when a task stops avoiding a worker.
  };
  double time_s = 0;
  Kind kind = Kind::wake;
  std::uint64_t subject = 0;
  WorkerId worker = 0;

  auto operator<=>(const Deadline&) const = default;
};

/// An attempt that has been launched, and whose end its worker has not yet reported.
struct Attempt {
  AttemptRecord record;
  WorkerId worker = 0;
  Resources need;  ///< Less the slots that it has borrowed.
  std::size_t queue = 0;
  bool begun = false;  ///< The attempt holds resources, and is not queued behind others.
  /// The attempt is *closed*: its record is final, so it cannot win. It may outlive its job.
  bool stopping = false;
  bool started = false;  ///< Its worker has said that its process runs.
  bool leaving = false;  ///< Told to stop so that the task can go on elsewhere, but may yet win.
  double progress = 0;
  /// When the last JobTracker stopped, until the attempt's worker tells this one that it still runs.
  std::optional<double> known_until_s;
  std::optional<double> review_s;    ///< When review_straggler next looks at the attempt.
  std::optional<double> save_due_s;  ///< When it is next asked for a checkpoint.
  /// This and the next two are set when the attempt is reported, for policy::Outcome.
  double expected_s = 0;
  double transfer_s = 0;
  HostLoad background;
  std::list<AttemptId>::iterator in_job;  ///< Its place in Job::attempts, until its job ends.
};

/// A stranded attempt: one whose worker has fallen silent, and which goes on if the worker returns in time.
struct Stranded {
  AttemptRecord record;
  WorkerId worker = 0;
  Resources need;
  bool begun = false;
  /// The attempt may have killed its worker, and that is yet to be counted as a loss against its task.
  bool suspect = false;
};

/// A task's blocks on their way to a second worker.
struct BlockCopy {
  TaskId task;
  AttemptId output = 0;  ///< The attempt that made the blocks.
  WorkerId to = 0;
};

/// A step that is ready, and whose input is yet to be listed.
struct UnlistedStep {
  AttemptId listing = 0;  ///< The ListInput that is under way, if one is...
  WorkerId worker = 0;    ///< ...and its worker.
  std::set<std::uint32_t> failed_hosts;
  std::uint32_t crashes = 0;
};

/// The task that made a set of blocks, kept while they are in use or may come back with their worker.
struct BlockMaker {
  TaskId task;
  /// Attempts with lower ids were launched before the blocks came to their present holder.
  AttemptId held_before = 0;
  bool was_rejected = false;  ///< One copy has been found damaged, or was not served.
};

/// A task's state folder on its way to another worker, where room is set aside for it.
struct Move {
  enum class Phase : std::uint8_t {
    first_copy,  ///< While the task runs.
    stopping,
    final_copy,  ///< While the task is stopped.
    cloning      ///< Both copies run, until the new one has started.
  };
  Phase phase = Phase::first_copy;
  WorkerId from = 0;
  WorkerId to = 0;
  Resources room;            ///< What is reserved for the task on `to`.
  std::vector<Units> units;  ///< The named units of `room`.
  AttemptId copy = 0;        ///< The CopyState that is under way, if one is.
  std::string reason;
  Arrival arrival;
  double began_s = 0;
  double paused_s = 0;  ///< When the task was told to stop.
};

/// A hold keeps a worker's resources, as they come free, for a stage whose tasks are too large for the gaps.
struct Hold {
  JobId job = 0;
  std::uint32_t stage = 0;
  double until_s = 0;              ///< When the task should fit. Other tasks may run if they end well before.
  std::vector<AttemptId> awaited;  ///< The attempts that must end before the task fits.
};

/// What the workers of one machine have taken of all that they share.
struct Host {
  using Unit = std::tuple<std::string, std::string, std::string>;  ///< Allocation, resource and name.

  std::set<WorkerId> workers;
  std::map<std::pair<HostLimit::Kind, std::string>, std::int64_t> used_bytes;  ///< By limit.
  std::multiset<Unit> taken_units;
};

/// Orders the ready stages of a lane.
struct Rank {
  std::int64_t negated_priority = 0;
  JobId job = 0;
  std::uint32_t stage = 0;

  auto operator<=>(const Rank&) const = default;
};

/// The results that one host has given a job.
struct HostShare {
  std::uint64_t results = 0;
  std::uint64_t chosen = 0;     ///< For a recheck.
  std::uint64_t unchecked = 0;  ///< Those that stand unchecked.
  std::uint64_t probes = 0;     ///< Tasks that it has been given while it is caught.
};

/// An unfinished job. It stays at one address, since its stages point into it.
struct Job {
  std::shared_ptr<const Submission> submission;
  JobReport report;  ///< Without the fields that `report_of` computes.
  std::size_t lane = 0;
  /// Why the job must fail. update_graph finds it, and `advance` acts on it.
  std::optional<std::string> failure;
  std::optional<JobState> verdict;
  bool settling = false;  ///< SettleOutput has been asked for.
  bool resized = false;
  std::optional<TaskId> parent;  ///< The task that submitted it and waits for it.

  std::map<std::uint32_t, Stage> stages;  ///< By number. A finished one that nothing refers to is removed.
  std::uint32_t next_stage = 0;
  std::int64_t unfinished_stages = 0;
  ChangedStages changed_stages;
  std::set<std::uint32_t> ready_stages;
  std::set<std::uint32_t> stages_with_blocks;
  std::set<std::uint32_t> excluding_stages;  ///< The stages that may have Stage::exclusions.
  StepIndex steps;
  std::vector<std::uint32_t> rounds_by_step;  ///< How many stages each step has had.
  std::optional<double> awaits_client_since_s;
  std::unordered_map<AttemptId, BlockMaker> block_makers;  ///< By the attempt that made them.

  std::set<JobId> jobs_before;              ///< Those of Submission::after that have not ended.
  std::vector<std::uint32_t> failed_steps;  ///< Positions in JobReport::stages, in the order of failing.
  std::set<std::uint32_t> settling_steps;   ///< By first stage, those with a SettleOutput under way.
  std::vector<KeptWork> kept_results;       ///< Of the steps whose commits failed.
  /// In a flow, the run times of its commands so far, by their programs.
  std::unordered_map<std::string, Stage::Measured> measured_programs;

  std::map<std::string, HostShare> shares;   ///< By host.
  std::set<std::uint32_t> checking_stages;   ///< The stages that may have Rechecks::open.
  std::optional<double> review_s;            ///< Of its Deadline::Kind::rechecks.
  std::set<std::uint32_t> deferred_commits;  ///< Stages whose commits wait for voided results before them.

  bool is_open = false;
  std::uint32_t extension_count = 0;
  double lease_end_s = 0;

  std::uint64_t task_count = 0;
  std::uint64_t ended_task_count = 0;     ///< The sum of the steps' `done` and `failed`.
  std::uint64_t final_task_count = 0;     ///< Tasks that make no blocks. The job's deadline applies to them.
  std::uint64_t tasks_on_time = 0;        ///< The final tasks that succeeded within the deadline.
  std::uint64_t consumers_done = 0;       ///< Tasks with a valid result, in the stages that read blocks.
  std::uint64_t most_consumers_done = 0;  ///< The peak of `consumers_done`, so redone work is no progress.

  std::list<AttemptId> attempts;
  std::set<WorkerId> workers;
  std::map<TaskId, Stranded> stranded;  ///< By task, the attempts on silent workers.

  bool has_commands = false;                         ///< Only commands save checkpoints and state.
  std::map<KeptWork, std::set<TaskId>> checkpoints;  ///< The tasks that have saved in each place.
  std::vector<KeptWork> inherited_checkpoints;       ///< From the job that this one reruns.

  [[nodiscard]] JobId id() const { return report.id; }
  [[nodiscard]] const JobSpec& spec() const { return submission->spec; }
  Stage& stage(std::uint32_t number) { return stages.at(number); }
  [[nodiscard]] const Stage& stage(std::uint32_t number) const { return stages.at(number); }
  [[nodiscard]] bool has_finished() const { return unfinished_stages == 0 && !is_open; }
  [[nodiscard]] Rank rank(std::uint32_t stage) const {
    return {-std::int64_t{spec().terms.priority}, id(), stage};
  }
  /// Each task's share of Terms::budget.
  [[nodiscard]] double task_budget() const {
    return spec().terms.budget / static_cast<double>(std::max<std::uint64_t>(1, task_count));
  }

  /// The first job of a series of reruns, whose id names their checkpoints and state folders.
  [[nodiscard]] JobId origin() const { return submission->origin != 0 ? submission->origin : id(); }
  /// The same task's id in the origin job.
  [[nodiscard]] TaskId origin_of(const TaskId& task) const {
    return {origin(), task.stage, stage(task.stage).task_list().origin_task_of(task.index)};
  }
  /// Null unless an earlier job left the task a state folder.
  [[nodiscard]] const HeldState* inherited_state(const TaskId& task) const {
    const std::pair wanted(task.stage, origin_of(task).index);
    const auto found = std::ranges::lower_bound(submission->states, wanted, {}, &HeldState::task);
    return found != submission->states.end() && found->task() == wanted ? &*found : nullptr;
  }
};

struct Queue {
  QueueSettings settings;
  bool closed = false;  ///< The queue has left the config: it keeps its jobs, and takes no more.
  std::uint64_t used_slots = 0;
  std::uint64_t jobs = 0;
  double mean_gap_s = 1;  ///< The mean time between the ends of recent jobs.
  double last_end_s = 0;  ///< When a job last ended, or the queue last was empty.
};

/// A lane is the jobs of one queue that use one policy, with that policy's instance. Lanes take turns to
/// place tasks.
struct Lane {
  std::size_t queue = 0;
  std::string chosen_policy;  ///< The policy that its jobs asked for; empty if they use their queue's.
  std::string policy_name;
  PolicyOptions options;
  std::unique_ptr<policy::Policy> policy;
  std::uint64_t jobs = 0;
  bool review_armed = false;  ///< A Deadline::Kind::review is set for the lane.
  std::set<Rank> ready_stages;
  std::map<std::string, std::set<Rank>> demands;  ///< The same stages, by Stage::demand.
  std::uint64_t ready_count = 0;
  std::optional<double> look_again_s;
};

struct State {
  Settings settings;
  PolicyFactory make_policy;
  double now_s = 0;
  Effects effects;
  std::set<Deadline> deadlines;

  IdLimits stored_ids;
  AttemptId next_attempt = 1;

  std::unordered_map<JobId, Job> jobs;
  std::set<JobId> changed_jobs;  ///< The jobs that need update_graph.
  std::map<JobId, JobEnded> ended_jobs;
  std::deque<JobId> end_order;  ///< The ended jobs that may be pruned, oldest first.
  std::set<JobId> spared_jobs;  ///< The other ended jobs: old ones that stay because they have KeptWork.
  Totals forgotten;             ///< Sums over the jobs that have been forgotten.
  std::unordered_map<JobId, JobId> owners;  ///< By origin: the job that owns its checkpoints and state.
  std::unordered_map<std::string, JobId> tokens;
  std::unordered_map<AttemptId, Attempt> attempts;
  std::map<TaskId, Move> moves;
  /// The copies of state folders that are under way, by their ids.
  std::unordered_map<AttemptId, TaskId> state_copies;
  std::map<AttemptId, BlockCopy> block_copies;
  std::map<TaskId, UnlistedStep> unlisted_steps;  ///< By job and first stage.
  std::map<AttemptId, TaskId> listings;           ///< Those of them that a worker is listing.
  std::map<JobId, std::set<JobId>> jobs_after;    ///< The inverse of Job::jobs_before.
  std::map<WorkerId, Hold> holds;
  /// The jobs that each attempt waits for. Such an attempt lends its slots.
  std::map<AttemptId, std::set<JobId>> waiters;

  std::map<TaskId, std::set<JobId>> children;  ///< Unfinished jobs, by Job::parent.

  WorkerTable workers;
  std::unordered_map<std::string, Host> hosts;  ///< By name, the hosts whose workers share limits or units.
  std::set<WorkerId> gone_workers;              ///< Absent for long enough that a standby worker may step in.
  std::set<WorkerId> silent_workers;            ///< Absent, and not known to have ended.
  std::set<WorkerId> spare_workers;             ///< Standby workers that are present and not needed.
  std::set<WorkerId> active_standbys;           ///< Standby workers that take work.
  std::set<WorkerId> draining_workers;          ///< Only present workers are listed.
  std::vector<WorkerOffer> expected_kinds;      ///< The kinds of worker that allocations can bring.
  trust::TrustModel trust;
  std::map<std::string, HostRecord> host_records;  ///< By name.
  std::set<std::string> caught_hosts;              ///< Those with HostRecord::caught_by.
  std::map<std::pair<std::string, std::string>, TrustHistory> policy_histories;  ///< By queue and policy.
  /// By job name, what a checkpoint takes. The empty name stands for all jobs.
  std::map<std::string, trust::RecentMean> save_s;

  std::vector<Queue> queues;
  std::vector<Lane> lanes;
  /// The lane of each search that is under way, by the search's id.
  std::map<std::uint64_t, std::size_t> search_lanes;
  std::uint64_t next_search = 1;
  bool round_due = false;  ///< Something has changed, so the next flush gives the policies a turn.
  /// The tasks that succeeded since the last flush, with their workers. More tasks may be queued on those.
  std::vector<std::pair<WorkerId, TaskId>> recent_runs;

  double link_bytes_per_s = 200e6;
  trust::RecentMean fastest_bytes_per_s;      ///< The mean speed of each fetch's fastest transfer.
  std::map<std::string, RunTimes> run_times;  ///< By RunTimes::job_name.

  [[nodiscard]] const std::string& host_of(WorkerId worker) const { return workers[worker].view.offer.host; }
  Stage& stage_of(const TaskId& task) { return jobs.at(task.job).stage(task.stage); }
  [[nodiscard]] const Stage& stage_of(const TaskId& task) const {
    return jobs.at(task.job).stage(task.stage);
  }
  /// Null if the job has ended, or the stage has been removed.
  [[nodiscard]] const Stage* find_stage(JobId job, std::uint32_t number) const {
    const auto found = jobs.find(job);
    return found == jobs.end() || !found->second.stages.contains(number) ? nullptr
                                                                         : &found->second.stage(number);
  }
  Stage* find_stage(JobId job, std::uint32_t number) {
    return const_cast<Stage*>(std::as_const(*this).find_stage(job, number));
  }
  /// Sends the order at the next flush. No effect unless the worker is present.
  void order(WorkerId worker, Order order) {
    if (workers[worker].present()) effects.orders.push_back({worker, std::move(order)});
  }
  void store_synced(Record record) {
    effects.records.push_back(std::move(record));
    effects.must_sync = true;
  }
  /// How long a recheck that cannot be waived waits for a lost host.
  [[nodiscard]] double lost_host_patience_s() const { return 3 * settings.recovery.worker_timeout_s; }
  /// How long a worker that has just died gets to come back before anything is done about it.
  [[nodiscard]] double restart_grace_s() const { return std::min(3.0, settings.recovery.worker_timeout_s); }
};

}  // namespace formic::core

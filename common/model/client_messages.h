#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/model/ids.h"
#include "common/model/job.h"
#include "common/model/reports.h"
#include "common/model/worker_messages.h"

// What a client asks the JobTracker. Every request may be sent again after silence.
namespace formic {

/// In place of an id: the job that was submitted last.
inline constexpr JobId kLastJob = 0;

/// Answered by JobReport, once the job has ended or `hold_s` has passed.
struct GetJob {
  JobId job = kLastJob;
  double hold_s = 0;
  /// If the client runs inside an attempt of this cluster: that attempt, which lends its slots to the job
  /// until the job ends. Otherwise 0.
  AttemptId waiter = 0;
};

/// Answered by AttemptList: a page of the job's attempts, by rising id. An empty page is the last.
struct ListAttempts {
  JobId job = 0;
  AttemptId after = 0;
  AttemptId through = 0;  ///< Unless 0, the page ends at the first id that is this or greater.
};

/// Answered by JobList, oldest first.
struct ListJobs {
  bool brief = false;  ///< Each report is as brief_of makes it.
};

/// Answered by JobReport as soon as the kill is stored; the job ends when its tasks have stopped.
struct KillJob {
  JobId job = kLastJob;
  std::string error;  ///< If not empty, the job ends as `failed` with this cause, and not as `killed`.
};

/// Answered by ClusterReport, once `min_workers` have joined or `hold_s` has passed.
struct GetCluster {
  std::uint32_t min_workers = 0;
  double hold_s = 0;
};

/// Says that a worker process has ended (from its supervisor) or is about to (from the worker itself), so
/// that the JobTracker need not wait for the worker's timeout. Answered by ClusterReport.
struct WorkerExited {
  std::string worker;
  std::int32_t pid = 0;
  bool orderly = false;  ///< The worker was asked to stop, so none of its tasks is to blame.
};

/// Moves a running task that has a state folder. Answered by JobReport once the move has begun.
struct MoveTask {
  JobId job = kLastJob;
  std::int64_t index = 0;  ///< The number that users know the task by.
  std::string worker;      ///< The destination. Empty for any worker that has room.
  MoveKind kind = MoveKind::hot;
};

/// Gives the worker no more tasks, and moves away those that can move. `draining = false` undoes this.
/// Answered by ClusterReport.
struct DrainWorker {
  std::string worker;
  bool draining = true;
  bool force = false;  ///< Tasks that cannot move are stopped, and start over elsewhere.
};

/// Changes what each task of a job of commands reserves. A field of 0 stays as it is. Answered by JobReport.
struct ResizeJob {
  JobId job = kLastJob;
  Resources need{.slots = 0};
};

/// Answered by the job's Submission, unless it is a job of commands that has succeeded.
struct GetSubmission {
  JobId job = kLastJob;
};

/// Rereads the config file. Answered by Remarks on what has changed, and on what needs a restart.
struct Reload {};

/// Answered by Remarks on why the job's tasks wait; none if none does.
struct ExplainJob {
  JobId job = kLastJob;
};

/// The list of invited keys has changed. Answered by Remarks, once revoked keys are refused.
struct RereadKeys {};

/// Replaces the list of the kinds of worker that Slurm allocations can bring. A job that fits only such a
/// worker waits, and is not refused. Each `leaves_s` is an allocation's time limit. Answered by Backlog.
struct ExpectWorkers {
  std::vector<WorkerOffer> kinds;
};

/// Removes an ended job, with its logs and all that it kept. Answered by the job's last JobReport.
struct ForgetJob {
  JobId job = kLastJob;
};

/// Answered by StageOutcome, once the stage has finished, the job has ended or `hold_s` has passed. An open
/// job is killed if neither this nor ExtendJob comes for kClientTimeouts times `recovery.worker_timeout`.
struct GetStage {
  JobId job = 0;
  std::uint32_t stage = 0;  ///< One that the client has not released.
  double hold_s = 0;
  AttemptId waiter = 0;  ///< As GetJob::waiter.
};
inline constexpr double kClientTimeouts = 6;

/// Trusts a caught host again, as a newcomer. Answered by ClusterReport.
struct ClearHost {
  std::string name;  ///< The host's, or that of one of its workers.
};

/// A Submission is answered by JobReport once it is stored.
using Request = std::variant<Submission, GetJob, ListAttempts, ListJobs, KillJob, GetCluster, WorkerExited,
                             MoveTask, DrainWorker, ResizeJob, GetSubmission, Reload, ExplainJob, RereadKeys,
                             ExpectWorkers, ForgetJob, ExtendJob, GetStage, ClearHost>;

struct AttemptList {
  std::vector<AttemptRecord> attempts;
};

struct JobList {
  std::vector<JobReport> jobs;
};

struct ClusterReport {
  std::int32_t jobtracker_pid = 0;
  std::vector<WorkerReport> workers;
  std::vector<QueueReport> queues;
  Totals totals;
};

struct Backlog {
  /// For each expected kind, how many more workers the waiting tasks could keep busy. A task counts for the
  /// first kind that suits it.
  std::vector<std::uint32_t> wanted_workers;
  std::vector<WorkerReport> workers;  ///< The workers that are present and run in a Slurm allocation.
};

struct StageOutcome {
  JobReport job;
  bool finished = false;  ///< The next three are set only if this is true and the job has no verdict yet.
  Digest digest = 0;
  Counters counters;
  std::vector<AttemptId> attempts;          ///< Each task's winner. Their replies are in the job's log.
  std::vector<std::uint32_t> failed_tasks;  ///< Those that have failed for good so far.
};

/// Sentences for the user.
struct Remarks {
  std::vector<std::string> lines;
};

struct Refusal {
  std::string message;
  bool bad_usage = false;    ///< The request itself is wrong, as with an unknown policy.
  double retry_after_s = 0;  ///< How soon the same request is likely to be accepted; 0 if unknown.
};

using Reply = std::variant<Refusal, JobReport, AttemptList, JobList, ClusterReport, Submission, Remarks,
                           Backlog, StageOutcome>;

}  // namespace formic

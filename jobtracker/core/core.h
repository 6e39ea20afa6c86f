#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/model/client_messages.h"
#include "common/model/records.h"
#include "common/model/settings.h"
#include "common/model/worker_messages.h"
#include "jobtracker/policy/policy.h"
#include "jobtracker/policy/registry.h"

namespace formic::core {

struct State;

struct WorkerOrder {
  WorkerId worker = 0;
  Order order;
};

/// Asks for the staged output of a job or a step to be committed or removed. The core may ask again after a
/// restart. Answer with Core::output_settled.
struct SettleOutput {
  JobId job = 0;
  OutputSpec output;
  bool commit = false;                ///< Otherwise remove what is staged.
  std::vector<Winner> winners;        ///< For a commit: each result that has files.
  std::optional<std::uint32_t> step;  ///< Its first stage, if the output is a step's.
};

/// How a SettleOutput turned out.
struct Settlement {
  std::string error;          ///< Empty on success.
  bool results_kept = false;  ///< The commit failed, and has left the finished files in the staging folder.
};

/// Files that no job needs any more.
struct Removal {
  JobId origin = 0;                   ///< Unless 0, remove this job's folder of checkpoints.
  bool spare_files = false;           ///< Remove that folder only if there is no file in it.
  std::optional<OutputSpec> results;  ///< The staged files that a failed commit left.
};

/// A policy's search. Run it off the event loop, then hand it to Core::search_finished.
struct SearchRequest {
  std::uint64_t id = 0;
  std::shared_ptr<policy::Search> search;
};

/// What the core wants done. Store `records` first, in order; only then act on the rest, answer the clients'
/// requests, and acknowledge the reports.
struct Effects {
  std::vector<Record> records;
  bool must_sync = false;           ///< The records must survive a power cut, not only a crash.
  std::vector<WorkerOrder> orders;  ///< Each is for the session that its worker has when flush returns.
  std::vector<SettleOutput> outputs;
  std::vector<SearchRequest> searches;
  std::vector<Removal> removals;
  std::vector<JobReport> spared;  ///< Old jobs that stay in the history because they have KeptWork.
  /// Open jobs in which a stage has just finished. A GetStage may be waiting for one.
  std::set<JobId> progressed_jobs;
};

using PolicyFactory = std::function<std::unique_ptr<policy::Policy>(std::string_view, const PolicyOptions&,
                                                                    std::uint64_t seed)>;

/// The JobTracker's state machine. It does no I/O and owns no clock, thread or random device: tell it any
/// number of events, then call flush. `now_s` never runs backwards. Repeated, late and stale events are
/// harmless.
class Core {
 public:
  /// Attempts in `stored` are presumed to run until their workers join again or time out. Those that turn out
  /// to be gone count as having run until `stopped_s`, the last JobTracker's end, if that is known.
  Core(Settings settings, const StoredState& stored, double now_s, PolicyFactory make = policy::make_policy,
       std::optional<double> stopped_s = {});
  ~Core();

  /// A submission whose token was seen before gets the earlier job's id.
  std::variant<JobId, Refusal> submit(Submission submission, double now_s);
  [[nodiscard]] bool has_seen(const std::string& token) const;
  /// Adds stages to an open job. Empty if the extension is accepted, now or before, or if the job has a
  /// verdict.
  std::optional<Refusal> extend(ExtendJob extension, double now_s);
  /// The outcome so far of an open job's stage. Renews the client's lease. Requires a job that `job` knows.
  std::variant<StageOutcome, Refusal> stage(JobId job, std::uint32_t number, double now_s);
  /// As KillJob. No effect on a job whose fate is settled.
  void kill(JobId job, double now_s, const std::string& error = {});
  /// Removes an ended job with all that it kept, and returns its report. Requires a job that `job` knows.
  std::variant<JobReport, Refusal> forget(JobId job, double now_s);

  /// These four return no refusal if the change is made or under way. Asking twice is harmless.
  std::optional<Refusal> move_task(const MoveTask& request, double now_s);
  std::optional<Refusal> drain(const DrainWorker& request, double now_s);
  std::optional<Refusal> clear(const ClearHost& request, double now_s);
  std::optional<Refusal> resize(const ResizeJob& request, double now_s);
  /// Notes that the attempt GetJob::waiter waits for the job, and so lends its slots. The loan is not stored,
  /// so call this again after a restart.
  std::optional<Refusal> lend_slots(const GetJob& request, double now_s);
  /// Applies the queues, `recovery` and `kept_jobs`, which must be valid. A policy whose name and options are
  /// unchanged keeps what it has learned. A queue that is left out is closed, and keeps its jobs.
  void reconfigure(const Settings& settings, double now_s);

  /// Sets the kinds of worker that allocations can bring, and returns how many of each are wanted. The kinds
  /// are not stored, so call this again after a restart.
  Backlog expect_workers(std::vector<WorkerOffer> kinds, double now_s);

  /// Starts a session. Refused if a later incarnation of the worker is up, or if the offer makes no sense.
  std::variant<WorkerId, Refusal> worker_joined(const Join& join, double now_s);
  /// Ends the session, since the worker is silent. Its attempts go on if it joins again before their tasks
  /// have started elsewhere.
  void worker_lost(WorkerId worker, double now_s);
  /// Ends the session and loses the attempts, since the worker's process is gone. See WorkerExited::orderly.
  void worker_exited(WorkerId worker, bool orderly, double now_s);
  /// For a worker whose key was revoked: it gets no more work. False if it has attempts, which may run until
  /// its lease ends; then do not call worker_lost before `worker_timeout` has passed.
  bool worker_barred(WorkerId worker, double now_s);
  void attempt_reported(WorkerId worker, const AttemptReport& report, double now_s);
  void progress_reported(WorkerId worker, std::span<const AttemptProgress> progress, double now_s);
  void load_reported(WorkerId worker, const HostLoad& load, double now_s);

  /// `step` is SettleOutput::step.
  void output_settled(JobId job, const Settlement& outcome, double now_s,
                      std::optional<std::uint32_t> step = {});
  void search_finished(const SearchRequest& request);

  /// Acts on the deadlines that have passed, lets the policies place tasks, and hands over all effects so
  /// far.
  [[nodiscard]] Effects flush(double now_s);
  /// When flush is next due if no event comes first.
  [[nodiscard]] std::optional<double> next_deadline_s() const;

  /// Empty for an unknown or forgotten job. `job` may be kLastJob.
  [[nodiscard]] std::optional<JobReport> job(JobId job, double now_s) const;
  [[nodiscard]] std::vector<JobReport> jobs(double now_s, bool brief = false) const;
  /// Why the job's tasks wait, if any do. `job` may be kLastJob.
  [[nodiscard]] std::vector<std::string> explain(JobId job, double now_s);
  [[nodiscard]] std::vector<JobId> unfinished_jobs() const;
  [[nodiscard]] std::vector<WorkerReport> workers(double now_s) const;
  [[nodiscard]] std::vector<QueueReport> queues() const;
  [[nodiscard]] Totals totals() const;

  /// Recounts all the bookkeeping, in time linear in the state. Throws std::logic_error if any of it is
  /// wrong.
  void check_invariants() const;

 private:
  /// Sets the state's time, and returns the state.
  State& at(double now_s);

  std::unique_ptr<State> state_;
};

}  // namespace formic::core

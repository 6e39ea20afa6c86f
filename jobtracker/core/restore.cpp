#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"
#include "jobtracker/core/attempts.h"
#include "jobtracker/core/blocks.h"
#include "jobtracker/core/estimates.h"
#include "jobtracker/core/jobs.h"
#include "jobtracker/core/lanes.h"
#include "jobtracker/core/lineage.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/outcomes.h"
#include "jobtracker/core/rechecks.h"
#include "jobtracker/core/room.h"
#include "jobtracker/core/saved.h"
#include "jobtracker/core/state.h"
#include "jobtracker/core/stranded.h"

namespace formic::core {
namespace {

bool configured(const Settings& settings, std::string_view name) {
  return std::ranges::any_of(settings.workers, [&](const WorkerGroup& group) {
    return group_of(name) == group.name && name.size() > group.name.size() &&
           parse_number<std::uint32_t>(name.substr(group.name.size() + 1)).value_or(group.count) <
               group.count;
  });
}

void restore_worker(State& state, const WorkerRecord& record) {
  const WorkerId id = state.workers.id_of(record.offer.name);
  Worker& worker = state.workers[id];
  set_offer(state, id, record.offer);
  worker.listed = configured(state.settings, record.offer.name);
  worker.draining = record.draining;
  worker.checked_results = record.checked_results;
  worker.wrong_results = record.wrong_results;
  worker.absent_since_s = state.now_s;
  state.trust.restore(id, record.trust);
  for (const HostClaim& claim : record.claims) add_claim(state, id, claim);
  if (record.offer.pid == 0) return await_return(state, id);
  worker.presence = Worker::Presence::awaited;
  state.deadlines.insert(
      {state.now_s + state.settings.recovery.worker_timeout_s, Deadline::Kind::awaited, 0, id});
}

WorkerId worker_of(const State& state, const Job& job, const AttemptRecord& record) {
  const std::optional<WorkerId> worker = state.workers.find(record.worker);
  if (!worker || !job.stages.contains(record.task.stage) ||
      record.task.index >= job.stage(record.task.stage).spec().task_count) {
    throw Error("the journal is damaged: an attempt names a task or a worker that it does not hold");
  }
  return *worker;
}

/// Applies a stored attempt to the job, or adds it to `running`. Call it in launch order, so that the job's
/// results are those that the attempt was given.
void replay(State& state, Job& job, AttemptRecord record, std::vector<AttemptRecord>& running) {
  const WorkerId worker = worker_of(state, job, record);
  job.report.state = JobState::running;
  add_job_worker(state, job, worker);
  Task& task = job.stage(record.task.stage).task(record.task.index);
  if (record.state != AttemptState::withdrawn)
    task.attempts_made = std::max(task.attempts_made, record.number);
  if (record.consumed == 0) record.consumed = input_digest(job, record.task);
  job.report.migrations += record.arrival ? 1 : 0;
  note_checkpoint(job, record.task, record.checkpoint);
  if (job.stage(record.task.stage).spec().state) {
    task.has_state = true;
    task.holder = worker;
  }
  if (record.saves.count > 0) state.save_s[job.spec().name] = {record.saves.total_s / record.saves.count, 1};
  if (record.state == AttemptState::running) return running.push_back(std::move(record));
  tally_attempt(job, record);
  if (record.state == AttemptState::succeeded && task.saved_s == 0)
    learn_run_time(state, job, record.task, worker, record.run_s, 0);
  apply_outcome(state, job, record, worker);
}

/// Takes every done task's blocks to be still on its holder. The journal does not say which were freed or
/// lost; workers do, when they join.
void restore_stage(State& state, Job& job, Stage& stage) {
  if (stage.spec().state)
    state.deadlines.insert({state.now_s + state.settings.recovery.state_patience_s, Deadline::Kind::wake});
  void_stale_tasks(state, job, stage);
  for (std::uint32_t index = 0; stage.spec().makes_blocks() && index < stage.known_tasks().size(); ++index) {
    const Task& task = stage.task(index);
    if (task.state == TaskState::done) {
      hold_blocks(state, job, stage, index);
    } else if (task.has_result) {
      job.block_makers[task.result] = {{job.id(), stage.number(), index}};
      job.stages_with_blocks.insert(stage.number());
    }
  }
}

void restore_job(State& state, const OpenJobRecords& records, std::optional<double> stopped_s) {
  const JobSpec& spec = records.added.submission->spec;
  restore_queue(state, records.added);
  Job& job = add_job(state, records.added, lane_for(state, spec.queue, spec.policy));
  for (const JobExtended& extended : records.extensions) apply_extension(job, extended.extension);
  enter_job(state, job);
  if (records.decided) {
    job.verdict = records.decided->verdict;
    job.report.error = records.decided->error;
  }
  std::vector<AttemptRecord> running;
  for (const AttemptRecord& record : records.attempts) replay(state, job, record, running);
  for (const AttemptRecord& record : running) {
    track_attempt(state, job, record, worker_of(state, job, record));
    state.attempts.at(record.id).known_until_s = stopped_s;
    if (job.verdict || job.stage(record.task.stage).is_abandoned)
      stop_attempt(state, state.attempts.at(record.id));
    // The original of a clone is known to have run, so it is the one that stays.
    Task& task = job.stage(record.task.stage).task(record.task.index);
    if (!record.arrival || task.live[1] == 0) continue;
    task.holder = state.attempts.at(task.live[0]).worker;
    state.attempts.at(record.id).leaving = true;
    stop_attempt(state, state.attempts.at(record.id));
  }
  for (auto& [number, stage] : job.stages) restore_stage(state, job, stage);
  for (const WorkerId worker : job.workers) suspend_blocks(state, job, worker);
}

}  // namespace

/// Rebuilds the state from the journal. Workers are awaited, their attempts presumed to run, and their blocks
/// suspended, until they join and say what they have.
Core::Core(Settings settings, const StoredState& stored, double now_s, PolicyFactory make,
           std::optional<double> stopped_s)
    : state_(std::make_unique<State>()) {
  State& state = at(now_s);
  state.settings = std::move(settings);
  state.make_policy = std::move(make);
  for (const PolicyRecord& policy : stored.policies)
    state.policy_histories[{policy.queue, policy.policy}] = policy.history;
  configure_queues(state);
  for (const HostRecord& host : stored.hosts) {
    state.host_records[host.name] = host;
    if (host.caught_by != 0) state.caught_hosts.insert(host.name);
  }
  state.stored_ids = stored.ids;
  state.next_attempt = stored.ids.next_attempt;
  state.forgotten = stored.forgotten.totals;
  if (!stored.cluster_trust.trust.values.empty()) state.trust.restore_cluster(stored.cluster_trust.trust);
  for (const WorkerRecord& worker : stored.workers) restore_worker(state, worker);
  for (const RunTimes& times : stored.run_times) state.run_times[times.job_name] = times;
  for (const JobEnded& ended : stored.ended_jobs) remember_job(state, ended);
  for (const OpenJobRecords& job : stored.open_jobs) restore_job(state, job, stopped_s);
  for (WorkerId worker = 0; worker < state.workers.size(); ++worker) {
    std::ranges::sort(state.workers[worker].attempts);
    begin_queued(state, worker);
    if (state.workers[worker].presence != Worker::Presence::absent) continue;
    strand_attempts(state, worker, state.settings.recovery.worker_timeout_s, /*blame_tasks=*/false);
  }
  for (const OpenJobRecords& records : stored.open_jobs) {
    Job& job = state.jobs.at(records.added.job);
    if (job.verdict) state.deadlines.insert({state.now_s, Deadline::Kind::abort, job.id()});
    review_rechecks(state, job);
    advance(state, job.id());
  }
}

}  // namespace formic::core

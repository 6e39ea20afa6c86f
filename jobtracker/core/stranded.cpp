#include "jobtracker/core/stranded.h"

#include <algorithm>
#include <cmath>

#include "jobtracker/core/attempts.h"
#include "jobtracker/core/jobs.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/nested_jobs.h"
#include "jobtracker/core/outcomes.h"
#include "jobtracker/core/room.h"

namespace formic::core {
namespace {

/// The tasks stranded on the worker, in launch order.
std::vector<TaskId> stranded_on(const State& state, WorkerId worker) {
  std::map<AttemptId, TaskId> by_attempt;
  for (const JobId job : state.workers[worker].jobs) {
    for (const auto& [task, stranded] : state.jobs.at(job).stranded) {
      if (stranded.worker == worker) by_attempt[stranded.record.id] = task;
    }
  }
  std::vector<TaskId> tasks;
  tasks.reserve(by_attempt.size());
  for (const auto& [attempt, task] : by_attempt) tasks.push_back(task);
  return tasks;
}

void keep_tasks_stranded(State& state, WorkerId worker, double wait_s) {
  state.workers[worker].stranded_until_s = state.now_s + wait_s;
  for (const TaskId& task : stranded_on(state, worker)) {
    state.deadlines.insert({state.now_s + wait_s, Deadline::Kind::stranded, 0, worker});
    state.stage_of(task).set_state(task.index, TaskState::stranded);
  }
}

/// Extends the wait for the workers that fell silent with `returned`. The first worker back from an outage
/// must not be given the tasks of those that are a moment behind it.
void await_others_of_outage(State& state, WorkerId returned) {
  const double timeout_s = state.settings.recovery.worker_timeout_s;
  for (const WorkerId other : state.silent_workers) {
    const Worker& worker = state.workers[other];
    const bool same_outage =
        std::abs(worker.absent_since_s - state.workers[returned].absent_since_s) <= timeout_s;
    if (same_outage && worker.stranded_until_s < state.now_s + timeout_s / 2)
      keep_tasks_stranded(state, other, timeout_s);
  }
}

/// Counts the worker's silence as a loss against the task, once. The task may fail for it.
void suspect_task(State& state, const TaskId& task, WorkerId id) {
  Job& job = state.jobs.at(task.job);
  const auto found = job.stranded.find(task);
  if (found == job.stranded.end() || !std::exchange(found->second.suspect, false)) return;
  Worker& worker = state.workers[id];
  worker.suspected_tasks.push_back(task);
  job.stage(task.stage)
      .add_setback(task.index,
                   {Setback::Kind::outage, id, found->second.record.run_s, worker.absent_since_s});
  count_loss(state, job, task, "on " + worker.name() + ": its worker went away", kMayKillWorkers);
}

}  // namespace

void strand_attempts(State& state, WorkerId id, double wait_s, bool blame_tasks) {
  while (!state.workers[id].attempts.empty()) {
    Attempt& attempt = state.attempts.at(state.workers[id].attempts.front());
    const TaskId task = attempt.record.task;
    if (attempt.begun) add_claim(state, id, {attempt.record.id, attempt.need, attempt.record.units});
    if (attempt.stopping || attempt.leaving || state.stage_of(task).task(task.index).live[1] != 0) {
      lose_attempt(state, attempt.record.id, Loss::excused);
      continue;
    }
    if (attempt.begun) attempt.record.run_s = known_run_s(state, attempt);
    state.jobs.at(task.job).stranded[task] = {
        attempt.record, id, attempt.need, attempt.begun,
        blame_tasks && attempt.begun && attempt.record.saves.count == 0};
    detach_attempt(state, attempt, AttemptState::lost);
    release_attempt(state, attempt.record.id);
  }
  state.silent_workers.insert(id);
  keep_tasks_stranded(state, id, wait_s);
}

double outage_wait_s(const State& state) {
  // Workers were last heard up to a heartbeat apart, and their silence is noticed up to a tick apart.
  const RecoverySettings& recovery = state.settings.recovery;
  return std::min(recovery.heartbeat_s, recovery.worker_timeout_s / 4) + recovery.worker_timeout_s / 10;
}

void release_stranded(State& state, WorkerId id) {
  if (state.workers[id].stranded_until_s > state.now_s) return;
  const std::vector<TaskId> tasks = stranded_on(state, id);
  for (const TaskId& task : tasks) {
    state.stage_of(task).set_state(task.index, TaskState::waiting);
  }
  // With no worker left, the JobTracker itself is probably cut off, so no task is blamed.
  if (!state.workers.active().empty()) {
    for (const TaskId& task : tasks) {
      const std::map<TaskId, Stranded>& stranded = state.jobs.at(task.job).stranded;
      if (stranded.contains(task)) orphan_children(state, stranded.at(task).record);
      suspect_task(state, task, id);
    }
  }
  for (const JobId job : std::set(state.workers[id].jobs)) advance(state, job);
}

void take_back_stranded(State& state, WorkerId id, bool same_incarnation) {
  if (state.silent_workers.erase(id) == 0) return;
  await_others_of_outage(state, id);
  for (const TaskId& task : stranded_on(state, id)) {
    Job& job = state.jobs.at(task.job);
    if (!same_incarnation) {
      suspect_task(state, task, id);
      write_off_stranded(state, job, task);
      continue;
    }
    Stranded& away = job.stranded.at(task);
    // The attempt's share of the host may have gone to another worker's task.
    if (away.begun && !host_has_room(state, id, away.need, away.record.units)) {
      write_off_stranded(state, job, task);
      continue;
    }
    Stranded stranded = std::move(job.stranded.extract(task).mapped());
    const AttemptId attempt = stranded.record.id;
    stranded.record.run_s = 0;
    track_attempt(state, job, std::move(stranded.record), id);
    state.attempts.at(attempt).need = std::move(stranded.need);
    begin_queued(state, id);
  }
  // A worker that has lived through its silence was not killed by its tasks.
  for (const TaskId& task : std::exchange(state.workers[id].suspected_tasks, {})) {
    Stage* stage = state.find_stage(task.job, task.stage);
    if (same_incarnation && stage != nullptr) --stage->task(task.index).losses;
  }
}

void write_off_stranded(State& state, Job& job, TaskId task) {
  auto entry = job.stranded.extract(task);
  if (entry.empty()) return;
  Stranded& stranded = entry.mapped();
  stranded.record.state = stranded.begun ? AttemptState::lost : AttemptState::withdrawn;
  if (stranded.begun) stranded.record.error = "its worker went away";
  store_final_record(state, job, stranded.record, stranded.worker, stranded.need);
  job.stage(task.stage).set_state(task.index, TaskState::waiting);
}

void add_claim(State& state, WorkerId id, const HostClaim& claim) {
  Worker& worker = state.workers[id];
  if (!draws_on_host(claim.need) || std::ranges::count(worker.claims, claim.attempt, &HostClaim::attempt) > 0)
    return;
  worker.claims.push_back(claim);
  reserve_on_host(state, id, claim.need, claim.units);
  worker.claims_until_s = state.now_s + state.settings.recovery.state_patience_s;
  state.deadlines.insert({worker.claims_until_s, Deadline::Kind::claims, 0, id});
}

void release_claim(State& state, WorkerId id, AttemptId attempt) {
  std::vector<HostClaim>& claims = state.workers[id].claims;
  const auto claim = std::ranges::find(claims, attempt, &HostClaim::attempt);
  if (claim == claims.end()) return;
  unreserve_on_host(state, id, claim->need, claim->units);
  claims.erase(claim);
  state.round_due = true;
}

std::vector<HostClaim> release_claims(State& state, WorkerId id) {
  std::vector<HostClaim> claims = state.workers[id].claims;
  for (const HostClaim& claim : claims) release_claim(state, id, claim.attempt);
  if (!claims.empty()) save_worker(state, id);
  return claims;
}

std::vector<HostClaim> claims_to_store(const State& state, WorkerId id) {
  std::vector<HostClaim> claims = state.workers[id].claims;
  for (const AttemptId held : state.workers[id].attempts) {
    const Attempt& attempt = state.attempts.at(held);
    if (attempt.record.state == AttemptState::killed && draws_on_host(attempt.need))
      claims.push_back({held, attempt.need, attempt.record.units});
  }
  return claims;
}

}  // namespace formic::core

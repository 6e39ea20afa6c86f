#include "jobtracker/core/attempts.h"

#include <algorithm>

#include "common/model/job.h"
#include "jobtracker/core/blocks.h"
#include "jobtracker/core/checkpoints.h"
#include "jobtracker/core/estimates.h"
#include "jobtracker/core/lineage.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/moves.h"
#include "jobtracker/core/nested_jobs.h"
#include "jobtracker/core/room.h"
#include "jobtracker/core/stranded.h"

namespace formic::core {
namespace {

void set_review(State& state, Attempt& attempt, std::optional<double> time_s) {
  if (attempt.review_s)
    state.deadlines.erase({*attempt.review_s, Deadline::Kind::straggler, attempt.record.id});
  attempt.review_s = time_s;
  if (time_s) state.deadlines.insert({*time_s, Deadline::Kind::straggler, attempt.record.id});
}

/// A task with a state folder gets no backup, since the backup would lack the folder. Nor does a verified
/// command, whose backup could replace the file of a result that has been checked.
bool may_get_backup(const State& state, const Attempt& attempt) {
  const StageSpec& stage = state.stage_of(attempt.record.task).spec();
  return state.settings.recovery.backups && stage.idempotent && !stage.state &&
         !(stage.is_command() && stage.is_verified());
}

std::string input_of(const TaskList& tasks, std::uint32_t index) {
  if (!tasks.splits.empty()) return summary_of(tasks.splits[index]);
  return tasks.inputs.empty() ? "" : tasks.inputs[index];
}

void send_launch(State& state, Job& job, const AttemptRecord& record, WorkerId worker) {
  Stage& stage = job.stage(record.task.stage);
  open_job(state, job, worker);
  if (std::exchange(state.workers[worker].opened[job.id()], stage.number()) != stage.number())
    state.order(worker, OpenStage{job.id(), stage.shared_spec()});
  const TaskList& tasks = stage.task_list();
  const Task& task = stage.task(record.task.index);
  Launch order{.attempt = record.id,
               .task = record.task,
               .number = record.number,
               .backup = record.backup,
               .index = tasks.index_of(record.task.index),
               .fresh_state = !record.arrival && !(task.has_state && task.holder == worker),
               .units = record.units,
               .borrowed_slots = record.borrowed_slots,
               .is_recheck = record.is_recheck,
               .goes_on_after_saving = stage.goes_on_after_saving};
  if (stage.spec().checkpoint_signal != 0) order.save_s = expected_save_s(state, job);
  if (must_hide_gpus(state, worker)) order.units.push_back({"gpu"});
  if (!tasks.splits.empty()) order.split = tasks.splits[record.task.index];
  if (!tasks.inputs.empty()) order.input = record.input;
  if (!tasks.payloads.empty()) order.payload = tasks.payloads[record.task.index];
  if (stage.reads_blocks()) order.edges = inputs_of(state, job, record.task);
  if (stage.spec().is_command()) {
    order.origin = job.origin_of(record.task);
    order.resumes = job.inherited_state(record.task) != nullptr;
  }
  state.order(worker, std::move(order));
}

}  // namespace

/// Ids are reserved in blocks, so that a power cut that loses recent records cannot lead to one being reused.
AttemptId take_attempt_id(State& state) {
  constexpr AttemptId kBlock = 1'000'000;
  if (state.next_attempt == state.stored_ids.next_attempt) {
    state.stored_ids.next_attempt += kBlock;
    state.store_synced(state.stored_ids);
  }
  return state.next_attempt++;
}

void add_job_worker(State& state, Job& job, WorkerId worker) {
  job.workers.insert(worker);
  state.workers[worker].jobs.insert(job.id());
}

void open_job(State& state, Job& job, WorkerId worker) {
  if (!state.workers[worker].opened.try_emplace(job.id()).second) return;
  add_job_worker(state, job, worker);
  state.order(worker, OpenJob{job.id(), {job.submission, &job.spec()}});
}

void launch(State& state, Job& job, const TaskId& task, WorkerId worker, std::string reason,
            std::optional<Arrival> arrival, std::uint32_t borrowed_slots) {
  write_off_stranded(state, job, task);
  Stage& stage = job.stage(task.stage);
  const Task& known = stage.task(task.index);
  const WorkerOffer& offer = state.workers[worker].view.offer;
  AttemptRecord record{.id = take_attempt_id(state),
                       .task = task,
                       .number = known.attempts_made + 1,
                       .worker = offer.name,
                       .incarnation = offer.incarnation,
                       .backup = known.live[0] != 0 && !arrival,
                       .started_s = state.now_s,
                       .trust = state.trust.trust(worker, state.now_s),
                       .reason = std::move(reason),
                       .index = stage.tasks_before + stage.task_list().index_of(task.index),
                       .input = input_of(stage.task_list(), task.index),
                       .arrival = std::move(arrival),
                       .consumed = input_digest(job, task),
                       .units = choose_units(state, worker, stage.spec().need),
                       .borrowed_slots = borrowed_slots,
                       .stage_less_step = task.stage - stage.step,
                       .is_recheck = stage.rechecks.open.contains(task.index)};
  if (state.caught_hosts.contains(offer.host)) ++job.shares[offer.host].probes;
  job.report.migrations += record.arrival ? 1 : 0;
  state.effects.records.emplace_back(record);
  send_launch(state, job, record, worker);
  track_attempt(state, job, std::move(record), worker);
  begin_queued(state, worker);
}

Resources own_need(Resources need, const AttemptRecord& record) {
  need.slots -= std::min(need.slots, record.borrowed_slots);
  return need;
}

void track_attempt(State& state, Job& job, AttemptRecord record, WorkerId worker) {
  const AttemptId id = record.id;
  Stage& stage = job.stage(record.task.stage);
  Task& task = stage.task(record.task.index);
  task.live[task.live[0] == 0 ? 0 : 1] = id;
  task.attempts_made = std::max(task.attempts_made, record.number);
  stage.set_state(record.task.index, TaskState::running);
  ++stage.tracked_attempts;
  if (stage.spec().state) {
    task.has_state = true;
    task.holder = worker;
  }

  job.report.state = JobState::running;
  Worker& runner = state.workers[worker];
  runner.attempts.push_back(id);
  ++runner.queued;
  Resources need = own_need(stage.spec().need, record);
  state.attempts.emplace(id, Attempt{.record = std::move(record),
                                     .worker = worker,
                                     .need = std::move(need),
                                     .queue = state.lanes[job.lane].queue,
                                     .in_job = job.attempts.insert(job.attempts.end(), id)});
}

void begin_queued(State& state, WorkerId worker) {
  Worker& runner = state.workers[worker];
  for (auto next = runner.attempts.begin(); runner.queued > 0; ++next) {
    Attempt& attempt = state.attempts.at(*next);
    if (attempt.begun || attempt.stopping) continue;
    if (!runner.own_free.holds(attempt.need)) break;
    attempt.begun = true;
    --runner.queued;
    reserve(state, worker, attempt.need, attempt.record.units);
    state.queues[attempt.queue].used_slots += attempt.need.slots;
    if (runner.present()) attempt.record.started_s = state.now_s;
    plan_checkpoint(state, attempt);
    if (may_get_backup(state, attempt)) {
      set_review(state, attempt, state.now_s + state.settings.recovery.straggler_min_s);
    }
  }
  if (!state.workers.update_room(worker, state.now_s)) return;
  state.round_due = true;
  for (Lane& lane : state.lanes)
    lane.policy->worker_changed(worker, policy::WorkerChange::freed, state.now_s);
}

void detach_attempt(State& state, Attempt& attempt, AttemptState told_state) {
  const AttemptRecord& record = attempt.record;
  attempt.stopping = true;
  if (!attempt.begun) --state.workers[attempt.worker].queued;
  set_review(state, attempt, std::nullopt);
  plan_checkpoint(state, attempt, /*is_running=*/false);

  Job& job = state.jobs.at(record.task.job);
  Stage& stage = job.stage(record.task.stage);
  Task& task = stage.task(record.task.index);
  task.live = {task.live[0] == record.id ? task.live[1] : task.live[0], 0};
  if (task.live[0] == 0) {
    stage.set_state(record.task.index, TaskState::waiting);
  } else if (Attempt& other = state.attempts.at(task.live[0]); other.begun && may_get_backup(state, other)) {
    // The remaining attempt may be hung, so it may get another backup.
    set_review(state, other, state.now_s + state.settings.recovery.straggler_min_s);
  }

  state.lanes[job.lane].policy->attempt_ended({record.task, attempt.worker, told_state, record.run_s,
                                               state.now_s, &job.spec(), &stage.spec(), job.task_budget(),
                                               job.report.submitted_s, attempt.expected_s, attempt.transfer_s,
                                               record.cost, record.use, attempt.background});
}

double known_run_s(const State& state, const Attempt& attempt) {
  return std::max(0.0, attempt.known_until_s.value_or(state.now_s) - attempt.record.started_s);
}

void store_final_record(State& state, Job& job, AttemptRecord& record, WorkerId worker,
                        const Resources& need) {
  const WorkerOffer& offer = state.workers[worker].view.offer;
  record.cost = offer.price * record.run_s * need.slots / std::max(1U, offer.capacity.slots);
  Task& task = job.stage(record.task.stage).task(record.task.index);
  if (record.state == AttemptState::withdrawn && task.attempts_made == record.number) --task.attempts_made;
  if (record.state != AttemptState::succeeded && record.state != AttemptState::compared)
    orphan_children(state, record);
  tally_attempt(job, record);
  state.effects.records.emplace_back(record);
}

void close_attempt(State& state, Attempt& attempt, AttemptState final_state) {
  attempt.record.state = final_state;
  store_final_record(state, state.jobs.at(attempt.record.task.job), attempt.record, attempt.worker,
                     attempt.need);
  detach_attempt(state, attempt,
                 final_state == AttemptState::compared ? AttemptState::succeeded : final_state);
  continue_move_after(state, attempt);
}

void stop_attempt(State& state, Attempt& attempt) {
  if (attempt.stopping) return;
  if (attempt.begun) attempt.record.run_s = known_run_s(state, attempt);
  close_attempt(state, attempt, attempt.begun ? AttemptState::killed : AttemptState::withdrawn);
  if (attempt.begun && draws_on_host(attempt.need)) save_worker(state, attempt.worker);  // With its claim.
  state.order(attempt.worker, Stop{attempt.record.id, attempt.leaving});
}

void ask_to_leave(State& state, Attempt& attempt) {
  attempt.leaving = true;
  state.order(attempt.worker, Stop{attempt.record.id, /*moving=*/true});
}

void stop_attempts_of(State& state, const Task& task) {
  while (task.live[0] != 0) stop_attempt(state, state.attempts.at(task.live[0]));
}

void release_attempt(State& state, AttemptId id) {
  const auto found = state.attempts.find(id);
  const Attempt& attempt = found->second;
  Worker& runner = state.workers[attempt.worker];
  if (attempt.begun) {
    unreserve(state, attempt.worker, attempt.need, attempt.record.units);
    state.queues[attempt.queue].used_slots -= attempt.need.slots;
  }
  std::erase(runner.attempts, id);
  if (const auto job = state.jobs.find(attempt.record.task.job); job != state.jobs.end()) {
    job->second.attempts.erase(attempt.in_job);
    Stage& stage = job->second.stage(attempt.record.task.stage);
    if (--stage.tracked_attempts == 0) stage.mark_changed();
  }
  state.attempts.erase(found);
  state.round_due = true;
}

void tally_attempt(Job& job, const AttemptRecord& record) {
  tally(record, job.report);
  Task& task = job.stage(record.task.stage).task(record.task.index);
  task.saved_s += static_cast<float>(record.saves.until_s - record.saves.total_s);
  task.exits_on_saving |= record.saves.may_have_ended_it;
}

void review_straggler(State& state, Attempt& attempt) {
  const RecoverySettings& recovery = state.settings.recovery;
  const TaskId& id = attempt.record.task;
  Job& job = state.jobs.at(id.job);
  Stage& stage = job.stage(id.stage);
  attempt.review_s.reset();
  if (stage.task(id.index).live[1] != 0) return;

  const double elapsed_s = state.now_s - attempt.record.started_s;
  const double expected_s =
      expected_run_s(state, job, id) + expected_transfer_s(state, job, id, attempt.worker);
  const bool known = run_time_known(job, id.stage);
  const double until_late_s = recovery.straggler_factor * expected_s - elapsed_s;
  // At its pace so far the attempt would finish before a backup could.
  const bool nearly_done = elapsed_s * (1 - attempt.progress) < expected_s * attempt.progress;
  if (known && until_late_s <= 0 && !nearly_done) return stage.add_straggler(id.index);

  constexpr double kLeastPauseSeconds = 0.01;
  const double pause_s = known && until_late_s > 0 ? until_late_s : elapsed_s / 4;
  set_review(state, attempt, state.now_s + std::max(pause_s, kLeastPauseSeconds));
}

}  // namespace formic::core

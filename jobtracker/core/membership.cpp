#include "jobtracker/core/membership.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "jobtracker/core/admission.h"
#include "jobtracker/core/attempts.h"
#include "jobtracker/core/avoidance.h"
#include "jobtracker/core/blocks.h"
#include "jobtracker/core/checkpoints.h"
#include "jobtracker/core/jobs.h"
#include "jobtracker/core/listings.h"
#include "jobtracker/core/moves.h"
#include "jobtracker/core/outcomes.h"
#include "jobtracker/core/room.h"
#include "jobtracker/core/saved.h"
#include "jobtracker/core/stranded.h"

namespace formic::core {
namespace {

constexpr std::size_t kMaxWorkers = 100'000;
constexpr double kMaxPrice = 1e9;
constexpr double kMaxSpeed = 1e6;

void set_active(State& state, WorkerId worker, bool active) {
  if (state.workers.is_active(worker) == active) return;
  state.workers.set_active(worker, active, state.now_s);
  state.round_due = true;
  const auto change = active ? policy::WorkerChange::joined : policy::WorkerChange::left;
  for (Lane& lane : state.lanes) lane.policy->worker_changed(worker, change, state.now_s);
}

/// Keeps one standby worker active for each worker that is gone. One that is no longer needed finishes its
/// attempts.
void balance_standby(State& state) {
  while (state.active_standbys.size() < state.gone_workers.size() && !state.spare_workers.empty()) {
    const auto spare = state.spare_workers.begin();
    set_active(state, *spare, true);
    state.active_standbys.insert(state.spare_workers.extract(spare));
  }
  while (state.active_standbys.size() > state.gone_workers.size()) {
    const auto standby = state.active_standbys.begin();
    set_active(state, *standby, false);
    state.spare_workers.insert(state.active_standbys.extract(standby));
  }
}

void stop_scheduling_on(State& state, WorkerId id) {
  set_active(state, id, false);
  state.spare_workers.erase(id);
  state.active_standbys.erase(id);
  state.draining_workers.erase(id);
}

void start_scheduling_on(State& state, WorkerId id) {
  if (state.workers[id].draining) {
    state.draining_workers.insert(id);
    state.round_due = true;
  } else if (state.workers[id].view.offer.standby) {
    state.spare_workers.insert(id);
  } else {
    set_active(state, id, true);
  }
  balance_standby(state);
}

void end_session(State& state, WorkerId id) {
  stop_scheduling_on(state, id);
  state.workers[id].opened.clear();
  std::erase_if(state.effects.orders, [&](const WorkerOrder& order) { return order.worker == id; });
}

std::optional<Refusal> refusal_of(const State& state, const WorkerOffer& offer) {
  if (offer.name.empty() || !well_formed(offer.capacity) || !(offer.price >= 0 && offer.price <= kMaxPrice)) {
    return Refusal{"a worker needs a name, at least one slot, and a price from 0 to 1e9", /*bad_usage=*/true};
  }
  if (!(offer.speed >= 1 / kMaxSpeed && offer.speed <= kMaxSpeed && offer.host_cores >= 1)) {
    return Refusal{"a worker needs a speed from 1e-6 to 1e6, and a host with at least one core",
                   /*bad_usage=*/true};
  }
  const std::optional<WorkerId> id = state.workers.find(offer.name);
  if (!id && state.workers.size() >= kMaxWorkers) {
    return Refusal{fmt::format("the cluster has reached its limit of {} worker names", kMaxWorkers)};
  }
  if (!id) return std::nullopt;
  const Worker& known = state.workers[*id];
  if (known.present() && known.view.offer.incarnation > offer.incarnation) {
    return Refusal{fmt::format("a newer worker named '{}' is up; give each worker its own name", offer.name)};
  }
  return std::nullopt;
}

/// The offer with `leaves_s` turned from a duration into a time. The time is fixed once for each incarnation,
/// so that a later session brings the same offer.
WorkerOffer with_end_time(const State& state, WorkerOffer offer, const WorkerOffer& known) {
  if (offer.leaves_s <= 0) {
    offer.leaves_s = 0;
  } else {
    const bool settled = offer.incarnation == known.incarnation && known.leaves_s > 0;
    offer.leaves_s = settled ? known.leaves_s : state.now_s + offer.leaves_s;
  }
  return offer;
}

bool is_out_of_time(const State& state, const Worker& worker) {
  // Slurm keeps time limits only to the minute.
  constexpr double kSlackSeconds = 60;
  const double leaves_s = worker.view.offer.leaves_s;
  return leaves_s > 0 && state.now_s >= leaves_s - kSlackSeconds;
}

/// Strands or loses the attempts of a worker that has gone. `watched`: this JobTracker saw it present.
void give_up_attempts(State& state, WorkerId id, Departure departure, bool watched) {
  Worker& worker = state.workers[id];
  Loss loss =
      watched && !worker.draining && departure != Departure::orderly ? Loss::worker_died : Loss::excused;
  if (is_out_of_time(state, worker)) loss = Loss::allocation_ended;
  const double leaves_s = worker.view.offer.leaves_s;
  if (departure == Departure::silence && (leaves_s == 0 || state.now_s < leaves_s))
    return strand_attempts(state, id, outage_wait_s(state), loss == Loss::worker_died);
  while (!worker.attempts.empty()) lose_attempt(state, worker.attempts.front(), loss);
}

/// Adopts the attempts that both sides know, and has each side give up the rest.
void reconcile_attempts(State& state, WorkerId id, const Join& join) {
  // A report may lead to new orders, which the worker cannot know of yet.
  const std::vector<AttemptId> launched = state.workers[id].attempts;
  const AttemptId first_new = state.next_attempt;
  const std::set<AttemptId> running(join.running.begin(), join.running.end());
  abandon_copies_to(state, id, running);
  abandon_listings_on(state, id);
  for (const AttemptReport& report : join.finished) take_report(state, id, report);
  for (const TaskId& task : std::set(state.workers[id].moves)) {
    const Move& move = state.moves.at(task);
    if (move.to == id && move.copy != 0 && move.copy < first_new && !running.contains(move.copy))
      cancel_move(state, task);
  }
  for (const AttemptId attempt : launched) {
    if (running.contains(attempt) || !state.attempts.contains(attempt)) continue;
    const JobId job = state.attempts.at(attempt).record.task.job;
    lose_attempt(state, attempt, Loss::never_arrived);
    advance(state, job);
  }
  for (const AttemptId attempt : running) {
    const auto known = state.attempts.find(attempt);
    if (known == state.attempts.end()) {
      if (!state.state_copies.contains(attempt) && !state.block_copies.contains(attempt))
        state.order(id, Stop{attempt, /*moving=*/true});
      continue;
    }
    Attempt& adopted = known->second;
    adopted.known_until_s.reset();
    const auto job = state.jobs.find(adopted.record.task.job);
    // Commands of an ended job stay frozen, since a rerun may have started their tasks elsewhere.
    if (job != state.jobs.end() && state.stage_of(adopted.record.task).spec().is_command())
      state.order(id, Thaw{attempt});
    if (adopted.stopping || adopted.leaving) {
      state.order(id, Stop{attempt, adopted.leaving});
    } else if (job->second.resized) {
      Resources need = adopted.need;
      need.slots += adopted.record.borrowed_slots;
      state.order(id, Resize{attempt, std::move(need)});
    }
  }
}

}  // namespace

std::variant<WorkerId, Refusal> join_worker(State& state, const Join& join) {
  if (auto refusal = refusal_of(state, join.offer)) return std::move(*refusal);
  const WorkerId id = state.workers.id_of(join.offer.name);
  Worker& worker = state.workers[id];
  const WorkerOffer offer = with_end_time(state, join.offer, worker.view.offer);
  const bool same_incarnation = worker.view.offer.incarnation == offer.incarnation;
  const std::vector<HostClaim> claims = release_claims(state, id);
  if (worker.view.offer != offer) lose_worker(state, id, Departure::death);
  if (!same_incarnation) take_back_stranded(state, id, /*same_incarnation=*/false);
  // A drain applies to one allocation, so it ends when the worker joins from another.
  if (worker.view.offer.allocation != offer.allocation) worker.draining = false;
  end_session(state, id);
  if (worker.presence == Worker::Presence::absent) {
    set_offer(state, id, offer);
    take_back_stranded(state, id, /*same_incarnation=*/true);
  }
  if (!worker.present()) state.trust.worker_up(id, join.disk_intact, state.now_s);
  worker.presence = Worker::Presence::present;
  worker.listed = true;
  worker.joined_s = state.now_s;
  worker.gone_at_s.reset();
  state.gone_workers.erase(id);
  for (const HostClaim& claim : claims) {
    if (!state.attempts.contains(claim.attempt) && std::ranges::count(join.running, claim.attempt) > 0)
      add_claim(state, id, claim);
  }
  save_worker(state, id);

  for (const JobId job : worker.jobs) lift_exclusions(state.jobs.at(job), id);
  reconcile_attempts(state, id, join);
  reconcile_blocks(state, id, join.outputs);
  for (const JobId job : join.jobs) {
    if (const auto open = state.jobs.find(job); open != state.jobs.end()) {
      add_job_worker(state, open->second, id);
    } else {
      state.order(id, CloseJob{job});
    }
    reconcile_saved(state, id, job);
  }

  begin_queued(state, id);
  start_scheduling_on(state, id);
  for (const JobId job : std::set(worker.jobs)) advance(state, job);
  return id;
}

void lose_worker(State& state, WorkerId id, Departure departure) {
  Worker& worker = state.workers[id];
  if (departure != Departure::silence) release_claims(state, id);
  if (worker.presence == Worker::Presence::absent) return;
  const bool watched = worker.present();
  worker.presence = Worker::Presence::absent;
  end_session(state, id);
  if ((worker.draining && worker.attempts.empty()) || is_out_of_time(state, worker)) {
    state.trust.worker_left(id, state.now_s);
  } else if (watched) {
    state.trust.worker_down(id, state.now_s);
  }
  worker.view.offer.pid = 0;  // So that a restarted JobTracker does not wait for it.
  if (watched) worker.absent_since_s = state.now_s;
  while (!worker.moves.empty()) cancel_move(state, *worker.moves.begin());
  abandon_copies_to(state, id, {});
  abandon_listings_on(state, id);
  give_up_attempts(state, id, departure, watched);
  save_worker(state, id);
  for (const JobId job : std::set(worker.jobs)) {
    lift_exclusions(state.jobs.at(job), id);
    suspend_blocks(state, state.jobs.at(job), id);
    if (state.jobs.at(job).has_commands) {
      state.deadlines.insert(
          {worker.absent_since_s + state.settings.recovery.state_patience_s, Deadline::Kind::wake});
    }
    advance(state, job);
  }
  // A caught host may now be the last one left.
  if (!state.caught_hosts.empty())
    state.deadlines.insert({state.now_s + state.lost_host_patience_s(), Deadline::Kind::wake});
  await_return(state, id);
  balance_standby(state);
}

bool bar_worker(State& state, WorkerId id) {
  stop_scheduling_on(state, id);
  balance_standby(state);
  return state.workers[id].attempts.empty();
}

void await_return(State& state, WorkerId id) {
  Worker& worker = state.workers[id];
  if (!worker.listed || worker.view.offer.standby) return;
  worker.gone_at_s = state.now_s + state.restart_grace_s();
  state.deadlines.insert({*worker.gone_at_s, Deadline::Kind::gone, 0, id});
}

void consider_gone(State& state, WorkerId id) {
  const std::optional<double> gone_at_s = state.workers[id].gone_at_s;
  if (!gone_at_s || *gone_at_s > state.now_s) return;
  state.round_due = true;
  if (!state.workers[id].view.offer.allocation.empty()) {
    state.workers[id].listed = false;
    return;
  }
  state.gone_workers.insert(id);
  balance_standby(state);
}

std::optional<Refusal> drain_worker(State& state, const DrainWorker& request) {
  const std::optional<WorkerId> id = state.workers.find(request.worker);
  if (!id || !state.workers[*id].listed) return unknown_worker(state, request.worker);
  Worker& worker = state.workers[*id];
  worker.draining = request.draining;
  save_worker(state, *id);
  state.effects.must_sync = true;
  if (!worker.present()) return std::nullopt;
  stop_scheduling_on(state, *id);
  start_scheduling_on(state, *id);
  for (const AttemptId held : worker.attempts) {
    Attempt& attempt = state.attempts.at(held);
    if (!request.draining || attempt.stopping) continue;
    if (!attempt.begun) {
      state.order(*id, Recall{held});
    } else if (request.force && !state.stage_of(attempt.record.task).spec().state) {
      ask_to_leave(state, attempt);
    } else {
      ask_for_checkpoint(state, attempt);
    }
  }
  return std::nullopt;
}

void save_worker(State& state, WorkerId id) {
  state.workers[id].trust_saved_s = state.now_s;
  state.effects.records.emplace_back(WorkerRecord{
      state.workers[id].view.offer, state.trust.save(id), state.workers[id].draining,
      claims_to_store(state, id), state.workers[id].checked_results, state.workers[id].wrong_results});
  if (const auto host = state.host_records.find(state.host_of(id)); host != state.host_records.end())
    state.effects.records.emplace_back(
        HostRecord{host->first, host->second.agreed_in_a_row, host->second.caught_by});
}

}  // namespace formic::core

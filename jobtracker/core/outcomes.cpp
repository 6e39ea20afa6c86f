#include "jobtracker/core/outcomes.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/prefetch.h"
#include "common/model/bad_records.h"
#include "jobtracker/core/attempts.h"
#include "jobtracker/core/avoidance.h"
#include "jobtracker/core/blocks.h"
#include "jobtracker/core/checkpoints.h"
#include "jobtracker/core/estimates.h"
#include "jobtracker/core/jobs.h"
#include "jobtracker/core/lineage.h"
#include "jobtracker/core/listings.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/moves.h"
#include "jobtracker/core/rechecks.h"
#include "jobtracker/core/saved.h"
#include "jobtracker/core/steps.h"
#include "jobtracker/core/stranded.h"

namespace formic::core {
namespace {

/// Good news about a worker is stored at most this often, and when a job ends. Bad news is stored at once.
constexpr double kTrustSaveSeconds = 5;

void blame(State& state, WorkerId worker) {
  state.trust.attempt_blamed(worker, state.now_s);
  save_worker(state, worker);
}

/// Updates trust. The task can succeed, so the workers that it failed or straggled on are blamed.
void learn_from_success(State& state, Job& job, const Attempt& winner, const AttemptReport& report) {
  const TaskId& id = winner.record.task;
  Stage& stage = job.stage(id.stage);
  for (const Setback& setback : stage.setbacks(id.index)) {
    if (setback.kind == Setback::Kind::failure && setback.worker != winner.worker) {
      blame(state, setback.worker);
    }
  }
  stage.clear_setbacks(id.index);
  if (const AttemptId first = stage.task(id.index).live[0];
      first != winner.record.id && winner.record.backup) {
    blame(state, state.attempts.at(first).worker);
  }

  const double run_s = std::max(0.0, report.run_s - report.transfer_s - report.saves.total_s);
  state.trust.attempt_succeeded(winner.worker, run_s, winner.expected_s, state.now_s);
  learn_from_fetches(state, stage, winner.worker, report);
  state.workers[winner.worker].tasks_failed_twice = 0;
  if (state.now_s - state.workers[winner.worker].trust_saved_s > kTrustSaveSeconds)
    save_worker(state, winner.worker);
}

/// Fails a job or step whose maps have together left out more records than it allows, or all that a stage
/// had.
void check_bad_records(State& state, Job& job, Stage& stage, const AttemptRecord& record) {
  if (stage.task_list().splits.empty() || job.spec().programs.empty()) return;  // Simulated jobs have none.
  const auto limit = bad_record_limit(job.spec().programs.at(stage.spec().program).parameters);
  if (!limit) return;
  const auto count_in = [](const Counters& counters, const char* name) {
    const auto found = counters.find(name);
    return found == counters.end() ? 0 : found->second;
  };
  const auto fail = [&](std::string_view why) {
    std::string error = fmt::format("{}\n  `formic logs {}` lists them", why, job.id());
    if (count_in(record.counters, kRejectedRecordsCounter) > 0)
      error += fmt::format("; {} {}", task_name(stage.spec(), record.index), record.status);
    fail_stage(state, job, stage,
               stage.spec().is_in_flow() ? fmt::format("step {}: {}", stage.spec().name, error) : error);
  };
  if (count_in(record.counters, kRejectedRecordsCounter) > 0 &&
      count_in(job.report.counters, kRejectedRecordsCounter) > *limit &&
      (!stage.spec().step || count_in(counters_of(stage), kRejectedRecordsCounter) > *limit))
    return fail(too_many_bad_records(*limit));
  if (stage.results.size() < stage.spec().task_count || count_in(record.counters, kMappedRecordsCounter) > 0)
    return;
  const Counters totals = counters_of(stage);
  if (count_in(totals, kRejectedRecordsCounter) > 0 && count_in(totals, kMappedRecordsCounter) == 0)
    fail("the mapper fails on every record, so --skip-bad cannot help");
}

void apply_success(State& state, Job& job, const AttemptRecord& record, WorkerId worker) {
  Stage& stage = job.stage(record.task.stage);
  const std::uint32_t index = record.task.index;
  Task& task = stage.task(index);
  stop_attempts_of(state, task);
  stage.clear_setbacks(index);
  end_check(job, record);
  if (std::exchange(task.has_succeeded, true)) job.report.lost_work_s += task.run_s;
  const double response_s = record.started_s + record.run_s - job.report.submitted_s;
  if (!stage.spec().makes_blocks() && response_s <= job.spec().terms.deadline_s &&
      !std::exchange(task.on_time, true)) {
    ++job.tasks_on_time;
  }
  if (stage.spec().makes_blocks()) drop_blocks(state, job, stage, index);
  task.result = record.id;
  task.holder = worker;
  task.run_s = static_cast<float>(record.run_s);
  task.output_bytes = record.output_bytes;
  stage.set_state(index, TaskState::done);
  accept_result(state, job, record, worker);
  check_bad_records(state, job, stage, record);
  if (stage.spec().makes_blocks()) consider_replication(state, job, stage);
}

void apply_failure(State& state, Job& job, const AttemptRecord& record, WorkerId worker) {
  Stage& stage = job.stage(record.task.stage);
  if (excuse_failed_recheck(state, job, record, worker))
    return stage.add_setback(record.task.index, {Setback::Kind::failure, worker, record.run_s, state.now_s});
  const std::uint32_t failures = ++stage.task(record.task.index).failures;
  // A failure without `spends_attempt`, such as bad input, is one that no retry could mend.
  if (record.spends_attempt && failures != stage.spec().max_attempts) {
    return avoid_worker(state, job, record.task, {Setback::Kind::failure, worker, record.run_s});
  }
  fail_task(state, job, record.task,
            failures == 1
                ? fmt::format("failed on {}: {}", record.worker, record.error)
                : fmt::format("failed {} times, last on {}: {}", failures, record.worker, record.error));
}

/// Amends the attempt's record, if that is yet to be stored.
void mark_failed_for_good(State& state, AttemptId id) {
  std::vector<Record>& records = state.effects.records;
  for (auto next = records.rbegin(); next != records.rend(); ++next) {
    auto* const attempt = std::get_if<AttemptRecord>(&*next);
    if (attempt == nullptr || attempt->id != id) continue;
    attempt->failed_for_good = true;
    return;
  }
}

AttemptState state_after(Ending ending) {
  switch (ending) {
    case Ending::succeeded:
      return AttemptState::succeeded;
    case Ending::failed:
    case Ending::bad_input:
    case Ending::unfit:
      return AttemptState::failed;
    case Ending::withdrawn:
      return AttemptState::withdrawn;
    case Ending::stopped:
      return AttemptState::killed;
    default:
      return AttemptState::lost;
  }
}

/// Puts a successful report's result in the attempt's record, and decides whether to accept it.
Weighing note_result(State& state, Job& job, Attempt& attempt, const AttemptReport& report) {
  AttemptRecord& record = attempt.record;
  record.counters = report.counters;
  record.digests = digests_to_store(job.stage(record.task.stage), report.digests);
  record.side_digest = report.side_digest;
  record.files = report.files;
  Weighing weighing = weigh_result(state, job, record, attempt.worker);
  record.check = weighing.outcome;
  return weighing;
}

/// Closes an open attempt with its worker's report, and applies the outcome to its task.
void conclude(State& state, Attempt& attempt, const AttemptReport& report) {
  AttemptRecord& record = attempt.record;
  Job& job = state.jobs.at(record.task.job);
  Stage& stage = job.stage(record.task.stage);
  const bool succeeded = report.ending == Ending::succeeded;
  const bool lacked_input = !report.bad_sources.empty() && stage.reads_blocks();
  const bool passed_over = report.ending == Ending::unfit &&
                           exclude(state, job, stage, attempt.worker, {.why = report.error, .unfit = true});
  AttemptState final_state = passed_over ? AttemptState::withdrawn : state_after(report.ending);
  record.run_s = report.run_s;
  record.error = report.error;
  record.status = report.status;
  record.exit_status = report.exit_status;
  record.peak_memory_bytes = report.peak_memory_bytes;
  record.output_bytes = report.output_bytes;
  record.use = report.use;
  attempt.transfer_s = report.transfer_s;
  attempt.background = report.background;
  // A task that goes on from its state or a checkpoint does only part of the work.
  const bool whole =
      (!stage.spec().state || record.number == 1) && stage.task(record.task.index).saved_s == 0;
  if (whole && run_time_known(job, record.task.stage))
    attempt.expected_s = expected_run_s(state, job, record.task);
  record.checkpoint = report.checkpoint;
  note_saves(state, attempt, report.saves);
  const Weighing weighing = succeeded ? note_result(state, job, attempt, report) : Weighing{};
  if (!weighing.is_accepted) final_state = AttemptState::compared;
  record.spends_attempt =
      report.ending == Ending::failed || (final_state == AttemptState::lost && !lacked_input);

  if (succeeded) {
    learn_from_success(state, job, attempt, report);
    if (whole)
      learn_run_time(state, job, record.task, attempt.worker,
                     std::max(0.0, report.run_s - report.transfer_s - report.saves.total_s),
                     report.transfer_s);
  }
  close_attempt(state, attempt, final_state);
  apply_outcome(state, job, record, attempt.worker);

  if (succeeded) {
    if (stage.spec().makes_blocks() && weighing.is_accepted)
      hold_blocks(state, job, stage, record.task.index);
    if (stage.spec().makes_blocks() && !weighing.is_accepted)
      state.order(attempt.worker, DropOutput{{job.id(), record.id}});
    act_on(state, job, record, weighing);
    release_saved(state, job, record.task);
    state.recent_runs.emplace_back(attempt.worker, record.task);
  } else if (lacked_input) {
    distrust_sources(state, job, attempt, report);
  } else if (report.ending == Ending::source_unreachable) {
    state.trust.transfer_ended(attempt.worker, report.transfer_s, 1, state.now_s);
  }
}

}  // namespace

void take_report(State& state, WorkerId worker, const AttemptReport& report) {
  if (state.state_copies.contains(report.attempt)) return state_copy_ended(state, worker, report);
  if (state.block_copies.contains(report.attempt)) return block_copy_ended(state, worker, report);
  if (state.listings.contains(report.attempt)) return listing_ended(state, worker, report);
  prefetch(state.workers[worker]);
  const auto found = state.attempts.find(report.attempt);
  if (found == state.attempts.end()) return release_claim(state, worker, report.attempt);
  if (found->second.worker != worker) return;
  Attempt& attempt = found->second;
  prefetch(attempt);
  const TaskId task = attempt.record.task;
  const Stage* stage = state.find_stage(task.job, task.stage);
  if (stage != nullptr) note_checkpoint(state.jobs.at(task.job), task, report.checkpoint);
  if (!attempt.stopping) {
    conclude(state, attempt, report);
  } else if (report.ending == Ending::succeeded && stage != nullptr && stage->spec().makes_blocks()) {
    state.order(worker, DropOutput{{task.job, report.attempt}});
  } else if (attempt.leaving) {
    drop_stale_state(state, task, worker);
  }
  release_attempt(state, report.attempt);
  advance(state, task.job);
}

void take_progress(State& state, WorkerId worker, const AttemptProgress& news) {
  const auto found = state.attempts.find(news.attempt);
  if (found == state.attempts.end() || found->second.worker != worker || found->second.stopping) return;
  Attempt& attempt = found->second;
  attempt.progress = std::clamp(news.fraction, 0.0, 1.0);
  attempt.record.use = news.use;
  const TaskId task = attempt.record.task;
  Job& job = state.jobs.at(task.job);
  if (news.checkpoint && !attempt.record.checkpoint) {
    attempt.record.checkpoint = news.checkpoint;
    note_checkpoint(job, task, news.checkpoint);
    state.effects.records.emplace_back(attempt.record);
  }
  if (note_saves(state, attempt, news.saves)) {
    state.effects.records.emplace_back(attempt.record);
    plan_checkpoint(state, attempt);
  }
  if (!news.started || std::exchange(attempt.started, true) || !job.stage(task.stage).spec().state) return;
  state.lanes[job.lane].policy->attempt_started(task, worker, state.now_s - attempt.record.started_s,
                                                state.now_s);
  end_cloning(state, attempt);
  state.round_due = true;
}

void lose_attempt(State& state, AttemptId id, Loss loss) {
  Attempt& attempt = state.attempts.at(id);
  if (!attempt.stopping) {
    AttemptRecord& record = attempt.record;
    const bool ran = attempt.begun && loss != Loss::never_arrived;
    Job& job = state.jobs.at(record.task.job);
    if (ran) {
      record.run_s = known_run_s(state, attempt);
      record.error = "its worker went away";
      record.spends_attempt = loss == Loss::worker_died && record.saves.count == 0;
    }
    if (record.spends_attempt) {
      job.stage(record.task.stage)
          .add_setback(record.task.index, {Setback::Kind::outage, attempt.worker, record.run_s, state.now_s});
    }
    if (ran && loss == Loss::allocation_ended && !record.checkpoint &&
        !job.stage(record.task.stage).spec().state) {
      job.stage(record.task.stage)
          .add_setback(record.task.index,
                       {Setback::Kind::allocation_end, attempt.worker, record.run_s, state.now_s});
    }
    close_attempt(state, attempt, ran ? AttemptState::lost : AttemptState::withdrawn);
    apply_outcome(state, job, record, attempt.worker);
  }
  release_attempt(state, id);
}

void apply_outcome(State& state, Job& job, const AttemptRecord& record, WorkerId worker) {
  if (record.state == AttemptState::succeeded || record.state == AttemptState::voided)
    apply_success(state, job, record, worker);
  if (record.state == AttemptState::voided && job.stage(record.task.stage).task(record.task.index).has_result)
    void_result(state, job, job.stage(record.task.stage), record.task.index);
  if (record.state == AttemptState::compared || record.state == AttemptState::wrong)
    add_vote(state, job, record, worker);
  if (record.state == AttemptState::failed) apply_failure(state, job, record, worker);
  if (record.state == AttemptState::lost && record.spends_attempt) {
    count_loss(state, job, record.task, fmt::format("on {}: {}", record.worker, record.error),
               kMayKillWorkers);
  }
  if (job.stage(record.task.stage).task(record.task.index).state == TaskState::failed)
    mark_failed_for_good(state, record.id);
}

void count_loss(State& state, Job& job, const TaskId& task, std::string_view last_cause,
                std::string_view advice) {
  Stage& stage = job.stage(task.stage);
  const std::uint32_t losses = ++stage.task(task.index).losses;
  const std::uint32_t limit = state.settings.recovery.max_lost_attempts;
  if (limit == 0 || losses < limit) return;
  for (const Setback& setback : stage.setbacks(task.index)) {
    if (setback.kind != Setback::Kind::outage) continue;
    state.trust.pardon_outage(setback.worker, setback.at_s, state.now_s);
    save_worker(state, setback.worker);
  }
  fail_task(state, job, task,
            fmt::format("was lost {} times, last {}; {} (the limit is recovery.max_lost_attempts)", losses,
                        last_cause, advice));
}

}  // namespace formic::core

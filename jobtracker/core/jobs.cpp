#include "jobtracker/core/jobs.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/units.h"
#include "common/model/bad_records.h"
#include "jobtracker/core/admission.h"
#include "jobtracker/core/attempts.h"
#include "jobtracker/core/estimates.h"
#include "jobtracker/core/graph.h"
#include "jobtracker/core/job_order.h"
#include "jobtracker/core/lanes.h"
#include "jobtracker/core/lineage.h"
#include "jobtracker/core/listings.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/moves.h"
#include "jobtracker/core/nested_jobs.h"
#include "jobtracker/core/saved.h"
#include "jobtracker/core/steps.h"
#include "jobtracker/core/stranded.h"
#include "jobtracker/core/wrong_hosts.h"

namespace formic::core {
namespace {

/// The longest that a failed or killed job waits to hear that its attempts have stopped.
constexpr double kAbortWaitSeconds = 2;

std::uint64_t late_tasks(const Job& job) {
  return job.spec().terms.deadline_s > 0 ? job.final_task_count - job.tasks_on_time : 0;
}

void erase_job(State& state, JobId id, bool spare_files) {
  const JobEnded ended = std::move(state.ended_jobs.extract(id).mapped());
  discard_saved(state, ended, spare_files);
  state.tokens.erase(ended.token);
  state.forgotten.add(ended.report);
  state.effects.records.emplace_back(JobForgotten{id});
  state.effects.records.emplace_back(ForgottenTotals{state.forgotten});
}

double lease_s(const State& state) { return kClientTimeouts * state.settings.recovery.worker_timeout_s; }

bool is_retained(const Job& job, std::uint32_t number) {
  const auto stage = job.stages.find(number);
  return stage != job.stages.end() && stage->second.retained;
}

Refusal not_retained(const Job& job, std::uint32_t number) {
  return {fmt::format("job {} has no stage {} that its client may name", job.id(), number),
          /*bad_usage=*/true};
}

void release_stage(Stage& stage) {
  stage.retained = false;
  stage.mark_changed();
}

std::string note_on_voided_results(const Job& job) {
  return job.report.voided_results == 0
             ? ""
             : " (a host was outvoted, and its results had to be made again; see `formic workers`)";
}

/// Keeps JobReport::client_s.
void time_client(const State& state, Job& job) {
  if (job.awaits_client_since_s)
    job.report.client_s += std::max(0.0, state.now_s - *job.awaits_client_since_s);
  job.awaits_client_since_s.reset();
  if (job.is_open && job.unfinished_stages == 0) job.awaits_client_since_s = state.now_s;
}

}  // namespace

Job& add_job(State& state, const JobAdded& added, std::size_t lane) {
  Job& job = state.jobs[added.job];
  job.submission = added.submission;
  job.lane = lane;
  job.changed_stages = {.job = added.job, .changed_jobs = &state.changed_jobs};
  const JobSpec& spec = job.spec();
  job.report = {.id = added.job,
                .name = spec.name,
                .queue = state.queues[state.lanes[lane].queue].settings.name,
                .submitted_s = added.submitted_s,
                .output = output_path_of(*job.submission),
                .first_index = job.submission->stages.front().tasks.first_index,
                .terms = spec.terms,
                .after = job.submission->after,
                .folder = spec.programs.empty() ? "" : spec.programs.front().folder};
  // These two must be summed, however many other counters the tasks name.
  if (std::ranges::any_of(spec.programs, [](const Program& program) {
        return bad_record_limit(program.parameters).has_value();
      }))
    job.report.counters = {{kRejectedRecordsCounter, 0}, {kMappedRecordsCounter, 0}};
  job.is_open = job.submission->open;
  for (const JobId earlier : job.submission->after) {
    if (state.jobs.contains(earlier)) job.jobs_before.insert(earlier);
  }
  add_stages(job, job.submission, job.submission->stages);
  return job;
}

void enter_job(State& state, Job& job) {
  if (!job.submission->token.empty()) state.tokens[job.submission->token] = job.id();
  join_lane(state, job.lane);
  take_over_saved(state, job);
  renew_lease(state, job);
  adopt_child(state, job);
  await_jobs_before(state, job);
}

void advance(State& state, JobId id) {
  const auto found = state.jobs.find(id);
  if (found == state.jobs.end()) return;
  Job& job = found->second;
  state.round_due = true;
  update_graph(state, job);
  time_client(state, job);
  if (job.failure) decide(state, job, JobState::failed, *job.failure + note_on_voided_results(job));
  if (job.has_finished() && !job.failed_steps.empty())
    decide(state, job, JobState::failed, failure_of_steps(job));
  if (job.has_finished() && job.jobs_before.empty()) decide(state, job, JobState::succeeded, "");
  update_graph(state, job);
  if (job.verdict && (job.verdict == JobState::succeeded || job.attempts.empty())) settle(state, job);
}

void advance_changed_jobs(State& state) {
  while (!state.changed_jobs.empty())
    advance(state, state.changed_jobs.extract(state.changed_jobs.begin()).value());
}

void decide(State& state, Job& job, JobState verdict, std::string error) {
  if (job.verdict) return;
  job.verdict = verdict;
  job.report.error = std::move(error);
  for (const std::uint32_t number : job.ready_stages) job.stage(number).mark_changed();
  cancel_moves_of(state, job.id());
  cancel_listings_of(state, job.id());
  for (const AttemptId id : job.attempts) stop_attempt(state, state.attempts.at(id));
  while (!job.stranded.empty()) write_off_stranded(state, job, job.stranded.begin()->first);
  state.store_synced(JobDecided{job.id(), verdict, job.report.error});
  if (job.attempts.empty()) return;
  double grace_s = 0;
  for (const AttemptId id : job.attempts)
    grace_s = std::max(grace_s, state.stage_of(state.attempts.at(id).record.task).spec().stop_grace_s());
  state.deadlines.insert({state.now_s + grace_s + kAbortWaitSeconds, Deadline::Kind::abort, job.id()});
}

void fail_task(State& state, Job& job, const TaskId& task, const std::string& why) {
  Stage& stage = job.stage(task.stage);
  stop_attempts_of(state, stage.task(task.index));
  write_off_stranded(state, job, task);
  stage.set_state(task.index, TaskState::failed);
  stage.clear_setbacks(task.index);
  retract_result(state, job, task);
  if (job.verdict || stage.is_abandoned) return;
  std::string name = task_name(stage.spec(), stage.tasks_before + stage.task_list().index_of(task.index));
  if (stage.spec().is_in_flow() && stage.spec().kind == StageKind::reduce)
    name += fmt::format(" (reducer {})", task.index);
  if (stage.round > 1) name += fmt::format(" (task {} of round {})", task.index, stage.round);
  const auto stop = [&](std::string error) {
    stage.spec().step ? fail_stage(state, job, stage, std::move(error))
                      : decide(state, job, JobState::failed, std::move(error));
  };
  const std::uint32_t limit = stage.spec().max_failed_tasks;
  if (stage.count(TaskState::failed) == limit)
    return stop(fmt::format("stopped at the limit of {} failed tasks; {} {}", limit, name, why));
  // Each task of an array is useful alone, so the job goes on, and reports its first failure.
  const bool goes_on = stage.spec().is_command() || !stage.has_too_many_failures();
  std::string error = fmt::format("{} {}", name, why);
  if (!goes_on) return stop(std::move(error));
  if (stage.first_error.empty()) stage.first_error = error;
  if (job.report.error.empty()) job.report.error = std::move(error);
}

void settle(State& state, Job& job) {
  if (job.settling) return;
  job.settling = true;
  if (!job.spec().output) {
    remove_step_outputs(state, job);
    if (job.settling_steps.empty()) end_job(state, job, {});
    return;
  }
  SettleOutput work{job.id(), *job.spec().output, job.verdict == JobState::succeeded};
  for (const auto& [number, stage] : job.stages) {
    if (work.commit) add_winners(stage, work.winners);
  }
  state.effects.outputs.push_back(std::move(work));
}

void end_job(State& state, Job& job, const Settlement& outcome) {
  JobEnded ended{report_of(state, job, state.now_s), job.submission->token};
  ended.report.state = *job.verdict;
  ended.report.late_tasks = late_tasks(job);
  leave_lane(state, job.lane);
  remove_child(state, job);
  if (job.verdict == JobState::succeeded && !outcome.error.empty()) {
    ended.report.state = JobState::failed;
    ended.report.error = outcome.error;
    if (outcome.results_kept) ended.report.kept = {{KeptWork::Kind::results, "", job.spec().output->staging}};
  }
  for (const WorkerId id : job.workers) {
    state.order(id, CloseJob{job.id()});
    state.workers[id].jobs.erase(job.id());
    state.workers[id].opened.erase(job.id());
    save_worker(state, id);
  }
  keep_or_remove_saved(state, job, ended);
  name_unchecked_hosts(state, job, ended.report);
  save_policy(state, job.lane);
  std::ranges::copy(job.kept_results, std::back_inserter(ended.report.kept));
  release_jobs_after(state, job, ended.report);
  state.effects.records.emplace_back(ClusterTrust{state.trust.save_cluster()});
  remember_run_time(state, job);
  // The verdict is stored, and a restart would end the job the same way, so this record needs no sync of its
  // own.
  state.effects.records.emplace_back(ended);
  state.deadlines.erase({job.lease_end_s, Deadline::Kind::lease, job.id()});
  state.jobs.erase(ended.report.id);
  remember_job(state, std::move(ended));
}

JobAdded record_of(const State& state, const Job& job) {
  const QueueSettings& queue = state.queues[state.lanes[job.lane].queue].settings;
  return {job.id(), job.report.submitted_s, job.submission, queue.policy, queue.weight};
}

JobReport report_of(const State& state, const Job& job, double now_s) {
  JobReport report = job.report;
  report.elapsed_s = std::max(0.0, now_s - report.submitted_s);
  report.open = job.is_open;
  report.policy = state.lanes[job.lane].policy_name;
  if (report.elapsed_s > report.terms.deadline_s) report.late_tasks = late_tasks(job);
  for (const AttemptId id : job.attempts) {
    const Attempt& attempt = state.attempts.at(id);
    const TaskId& task = attempt.record.task;
    if (!attempt.begun || job.stage(task.stage).known_tasks()[task.index].live[0] != id) continue;
    ++report.stages[attempt.record.step()].running;
    report.stages[attempt.record.step()].progress += attempt.progress;
  }
  for (StageReport& stage : report.stages) stage.progress = stage.progress_with(stage.progress);
  return report;
}

void remember_job(State& state, JobEnded ended) {
  const JobId id = ended.report.id;
  if (!ended.token.empty()) state.tokens[ended.token] = id;
  if (ended.owns_saved) state.owners[ended.origin] = id;
  state.ended_jobs[id] = std::move(ended);
  state.end_order.push_back(id);
  while (state.end_order.size() > std::max(1U, state.settings.kept_jobs)) {
    const JobReport& oldest = state.ended_jobs.at(state.end_order.front()).report;
    state.end_order.pop_front();
    if (oldest.kept.empty()) {
      // Spare any files, since a worker may have died before it reported its task's first checkpoint.
      erase_job(state, oldest.id, /*spare_files=*/true);
    } else {
      state.spared_jobs.insert(oldest.id);
      state.effects.spared.push_back(oldest);
    }
  }
}

void allow_pruning(State& state, JobId job) {
  if (state.spared_jobs.erase(job) > 0) state.end_order.push_front(job);
}

void forget_job(State& state, JobId job) {
  state.spared_jobs.erase(job);
  std::erase(state.end_order, job);
  erase_job(state, job, /*spare_files=*/false);
  state.effects.must_sync = true;
}

Totals totals_of(const State& state) {
  Totals totals = state.forgotten;
  for (const auto& [id, ended] : state.ended_jobs) totals.add(ended.report);
  for (const auto& [id, job] : state.jobs) totals.add(job.report);
  return totals;
}

std::optional<Refusal> extend_job(State& state, ExtendJob extension) {
  const auto found = state.jobs.find(extension.job);
  // The answer to a job that has failed or been killed is its report.
  if (found == state.jobs.end() || found->second.verdict) return std::nullopt;
  Job& job = found->second;
  renew_lease(state, job);
  if (extension.serial < job.extension_count) return std::nullopt;
  if (!job.is_open) return Refusal{fmt::format("job {} is not open", job.id()), /*bad_usage=*/true};
  if (extension.serial > job.extension_count)
    return Refusal{fmt::format("job {} lacks an earlier extension", job.id()), /*bad_usage=*/true};
  if (std::ranges::any_of(extension.stages, &StageSpec::is_command, &StageDefinition::spec) &&
      !job.has_commands)
    return Refusal{"commands can be added only to a job that began with some", /*bad_usage=*/true};
  if (auto refusal = refusal_of_stages(state, job.spec(), &job, extension.stages)) return refusal;
  for (const std::uint32_t number : extension.released) {
    const bool is_new = number >= job.next_stage && number - job.next_stage < extension.stages.size();
    if (!is_new && !is_retained(job, number)) return not_retained(job, number);
  }
  for (const Observation& observation : extension.observed) {
    if (!is_retained(job, observation.stage)) return not_retained(job, observation.stage);
  }
  set_defaults(state, job.spec(), extension.stages);

  const auto shared = std::make_shared<const ExtendJob>(std::move(extension));
  state.store_synced(JobExtended{shared});
  apply_extension(job, shared);
  advance(state, job.id());
  return std::nullopt;
}

void apply_extension(Job& job, const std::shared_ptr<const ExtendJob>& extension) {
  ++job.extension_count;
  add_stages(job, extension, extension->stages);
  for (const Observation& observation : extension->observed) {
    Stage& stage = job.stage(observation.stage);
    if (stage.observed.value_or(observation.digest) != observation.digest) job.failure = unrepeatable(stage);
    stage.observed = observation.digest;
    stage.mark_changed();
  }
  for (const std::uint32_t number : extension->released) release_stage(job.stage(number));
  if (!extension->closes) return;
  job.is_open = false;
  for (auto& [number, stage] : job.stages) {
    if (stage.retained) release_stage(stage);
  }
}

std::variant<StageOutcome, Refusal> outcome_of(const Job& job, std::uint32_t number) {
  if (job.verdict) return StageOutcome{};
  if (!is_retained(job, number)) return not_retained(job, number);
  const Stage& stage = job.stage(number);
  StageOutcome outcome;
  outcome.finished = stage.status.finished && !rests_on_voided_results(job, stage);
  for (std::uint32_t index = 0; outcome.failed_tasks.size() < stage.count(TaskState::failed); ++index) {
    if (stage.known_tasks()[index].state == TaskState::failed) outcome.failed_tasks.push_back(index);
  }
  if (!outcome.finished) return outcome;
  outcome.digest = digest_of(stage);
  outcome.counters = counters_of(stage);
  for (const Task& task : stage.known_tasks()) {
    if (task.has_result) outcome.attempts.push_back(task.result);
  }
  return outcome;
}

void renew_lease(State& state, Job& job) {
  if (!job.is_open) return;
  state.deadlines.erase({job.lease_end_s, Deadline::Kind::lease, job.id()});
  job.lease_end_s = state.now_s + lease_s(state);
  state.deadlines.insert({job.lease_end_s, Deadline::Kind::lease, job.id()});
}

void check_lease(State& state, Job& job) {
  if (!job.is_open || job.lease_end_s > state.now_s) return;
  decide(state, job, JobState::killed,
         fmt::format("the command that was adding its stages has not been heard for {}",
                     format_seconds(lease_s(state))));
}

}  // namespace formic::core

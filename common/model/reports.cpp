#include "common/model/reports.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace formic {

void StageReport::describe_commands(const StageDefinition& stage) {
  if (!stage.spec.is_command() || stage.spec.task_count == 0) return;
  const std::vector<std::int64_t>& indexes = stage.tasks.indexes;
  least_index = indexes.empty() ? stage.tasks.first_index : std::ranges::min(indexes);
  greatest_index = indexes.empty() ? least_index + stage.spec.task_count - 1 : std::ranges::max(indexes);
  stdout_path = stage.spec.stdout_path;
  stderr_path = stage.spec.stderr_path;
}

std::uint32_t StepIndex::add(const StageDefinition& stage, std::vector<StageReport>& steps) {
  const StageSpec& spec = stage.spec;
  auto position = static_cast<std::uint32_t>(steps.size());
  // A stage of commands is always a step of its own, since users choose its tasks' numbers.
  if (!spec.name.empty() && !spec.is_command())
    position = by_name_.try_emplace(spec.name, position).first->second;
  if (position == steps.size())
    steps.push_back({.kind = spec.kind, .name = spec.samples() ? std::string(name_of(spec)) : spec.name});
  StageReport& step = steps[position];
  step.total += spec.task_count;
  step.describe_commands(stage);
  for (const Edge& edge : stage.edges) {
    if (edge.from < by_stage_.size() && by_stage_[edge.from] != position)
      step.after.push_back(by_stage_[edge.from]);
  }
  std::ranges::sort(step.after);
  step.after.erase(std::ranges::unique(step.after).begin(), step.after.end());
  step.is_in_flow = spec.is_in_flow();
  step.awaits_listing = spec.awaits_listing();
  if (spec.writes_output && spec.step && spec.step->output) step.output = spec.step->output->path;
  by_stage_.push_back(position);
  return position;
}

std::uint32_t first_number_in_step(const StageSpec& stage) {
  if (!stage.is_in_flow()) return 0;
  if (stage.samples()) return stage.step->maps + stage.step->reducers;
  return stage.kind == StageKind::reduce ? stage.step->maps : 0;
}

std::string_view state_of(const StageReport& step, const JobReport& job) {
  if (!step.error.empty()) return "failed";
  if (step.is_skipped) return "skipped";
  if (!step.awaits_listing && step.done == step.total) return "done";
  if (has_ended(job.state)) return step.failed > 0 ? "failed" : "stopped";
  return step.running + step.done + step.failed > 0 ? "running" : "waiting";
}

JobReport brief_of(const JobReport& job) {
  StageReport all;
  for (const StageReport& step : job.stages) {
    all.total += step.total;
    all.done += step.done;
    all.running += step.running;
    all.failed += step.failed;
    // As in progress_of, the steps that an open job has yet to get count as one more.
    all.progress += step.progress / static_cast<double>(job.stages.size() + (job.open ? 1 : 0));
  }
  return {.id = job.id,
          .name = job.name,
          .state = job.state,
          .queue = job.queue,
          .policy = job.policy,
          .submitted_s = job.submitted_s,
          .elapsed_s = job.elapsed_s,
          .stages = {all},
          .attempts = job.attempts,
          .cost = job.cost,
          .terms = job.terms,
          .late_tasks = job.late_tasks,
          .doubted_hosts = job.doubted_hosts};
}

std::vector<std::uint32_t> critical_steps(const JobReport& job,
                                          const std::vector<std::optional<double>>& ends_s) {
  // The steps of a loop come after one another, so only earlier ones are followed.
  const auto last_of = [&](const std::vector<std::uint32_t>& steps, std::size_t before) {
    std::optional<std::uint32_t> last;
    for (const std::uint32_t step : steps) {
      if (step < before && ends_s[step] && (!last || ends_s[step] >= ends_s[*last])) last = step;
    }
    return last;
  };
  std::vector<std::uint32_t> all(job.stages.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::uint32_t> path;
  for (auto last = last_of(all, all.size()); last; last = last_of(job.stages[*last].after, *last))
    path.push_back(*last);
  std::ranges::reverse(path);
  return path;
}

std::string output_path_of(const Submission& submission) {
  if (submission.stages.empty() || submission.stages.back().spec.is_in_flow()) return "";
  const std::optional<OutputSpec>& output = submission.spec.output_of(submission.stages.back().spec);
  return output ? output->path : "";
}

void Totals::add(const JobReport& job) {
  attempts.succeeded += job.attempts.succeeded;
  attempts.failed += job.attempts.failed;
  attempts.lost += job.attempts.lost;
  attempts.killed += job.attempts.killed;
  lost_work_s += job.lost_work_s;
  migrations += job.migrations;
  cost[job.queue] += job.cost;
  rechecks += job.rechecks;
  wrong_results += job.wrong_results;
  voided_results += job.voided_results;
}

void tally(const AttemptRecord& attempt, JobReport& job) {
  const auto is = [&](auto... states) { return ((attempt.state == states) || ...) ? 1U : 0U; };
  using enum AttemptState;
  job.attempts.succeeded += is(succeeded, voided);
  job.attempts.failed += is(failed);
  job.attempts.lost += is(lost);
  job.attempts.killed += is(killed);
  job.lost_work_s += is(failed, lost) * std::max(0.0, attempt.run_s - attempt.saves.until_s);
  job.cost += attempt.cost;
  job.rechecks += is(compared, wrong);
  job.recheck_s += is(compared, wrong) * attempt.run_s;
  job.wrong_results += is(wrong);
  job.voided_results += is(voided);
  job.checkpoints += attempt.saves.count;
  job.checkpoint_s += attempt.saves.total_s;
}

std::string_view name_of(KeptWork::Kind kind) {
  return std::array{"checkpoints", "state", "results"}.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(JobState state) {
  return std::array{"queued", "running", "succeeded", "failed", "killed"}.at(static_cast<std::size_t>(state));
}

std::string_view name_of(AttemptState state) {
  return std::array{"running",   "succeeded", "failed", "lost",  "killed",
                    "withdrawn", "compared",  "wrong",  "voided"}
      .at(static_cast<std::size_t>(state));
}

std::string_view name_of(WorkerState state) {
  return std::array{"up", "standby", "lost", "draining"}.at(static_cast<std::size_t>(state));
}

}  // namespace formic

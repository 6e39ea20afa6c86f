#include "jobtracker/core/job_order.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/printable.h"

namespace formic::core {
namespace {

/// A chain of jobs names its first failure, and not every job between.
std::string failure_after(const JobReport& earlier) {
  constexpr std::string_view kStart = "it did not start, since ";
  if (earlier.error.starts_with(kStart) && !earlier.after.empty()) return earlier.error;
  const std::string cause = headline_of(earlier.error);
  return fmt::format("{}job {} ({}) before it {}{}{}", kStart, earlier.id, earlier.name,
                     earlier.state == JobState::killed ? "was killed" : "failed", cause.empty() ? "" : ": ",
                     cause);
}

}  // namespace

std::optional<Refusal> resolve_jobs_before(const State& state, Submission& submission) {
  if (submission.after.empty()) return std::nullopt;
  if (submission.refuse_if_busy || submission.open)
    return Refusal{"--after makes a job wait, so it does not go with --no-queue", /*bad_usage=*/true};
  const auto waiter = state.attempts.find(submission.waiter);
  for (JobId& id : submission.after) {
    if (id == kLastJob) id = state.stored_ids.next_job - 1;
    if (id == 0) return Refusal{"--after: there is no job yet", /*bad_usage=*/true};
    if (!state.jobs.contains(id) && !state.ended_jobs.contains(id)) {
      return Refusal{id < state.stored_ids.next_job
                         ? fmt::format("--after: job {} has been forgotten, so how it ended is not known", id)
                         : fmt::format("--after: there is no job {}; see `formic jobs`", id),
                     /*bad_usage=*/true};
    }
    if (waiter != state.attempts.end() && waiter->second.record.task.job == id)
      return Refusal{fmt::format("--after: a task of job {} cannot wait for a job that comes after it", id),
                     /*bad_usage=*/true};
  }
  std::ranges::sort(submission.after);
  submission.after.erase(std::ranges::unique(submission.after).begin(), submission.after.end());
  return std::nullopt;
}

void await_jobs_before(State& state, Job& job) {
  for (const JobId earlier : job.jobs_before) state.jobs_after[earlier].insert(job.id());
  for (const JobId earlier : job.submission->after) {
    const auto ended = state.ended_jobs.find(earlier);
    if (ended != state.ended_jobs.end() && ended->second.report.state != JobState::succeeded && !job.failure)
      job.failure = failure_after(ended->second.report);
  }
}

void release_jobs_after(State& state, const Job& job, const JobReport& ended) {
  for (const JobId earlier : job.jobs_before) {
    if (const auto waiting = state.jobs_after.find(earlier); waiting != state.jobs_after.end())
      waiting->second.erase(job.id());
  }
  const auto waiting = state.jobs_after.extract(job.id());
  if (waiting.empty()) return;
  for (const JobId id : waiting.mapped()) {
    Job& later = state.jobs.at(id);
    state.changed_jobs.insert(id);
    if (ended.state != JobState::succeeded) {
      if (!later.failure) later.failure = failure_after(ended);
      continue;
    }
    later.jobs_before.erase(job.id());
    if (!later.jobs_before.empty()) continue;
    for (auto& [number, stage] : later.stages) {
      if (!stage.edges().empty()) continue;
      --stage.blocking_edges;
      stage.mark_changed();
    }
  }
}

}  // namespace formic::core

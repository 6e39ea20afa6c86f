#include "cli/client/job_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/client/cluster_choice.h"
#include "cli/local/pid_lock.h"
#include "cli/local/places.h"
#include "common/base/file.h"
#include "common/base/text.h"

namespace formic::cli {
namespace {

std::vector<JobReport> stored_jobs(const config::StateFolder& folder) {
  if (!path_exists(folder.journal())) return {};
  std::vector<JobReport> jobs = journal::JournalView(folder.journal()).jobs();
  for (JobReport& job : jobs) {
    // Any other cluster takes its jobs up again when it is next started.
    if (!has_ended(job.state) && is_temporary(folder)) job.state = JobState::killed;
  }
  return jobs;
}

config::StateFolder folder_with_jobs(const Arguments& arguments) {
  if (const auto named = named_folder(arguments))
    return is_temporary(*named) ? *named : running_folder(arguments);
  if (!runs_elsewhere(default_folder()) && is_running(default_folder())) return default_folder();
  for (const config::StateFolder& folder : recent_folders()) {
    if (runs_elsewhere(folder)) continue;
    if (is_running(folder) || !stored_jobs(folder).empty()) return folder;
  }
  return default_folder();
}

}  // namespace

Positional job_positional() { return {"ID", "a job's number, or `last`"}; }

JobId job_from(const Arguments& arguments) {
  const std::string word = arguments.required("ID");
  if (word == "last") return kLastJob;
  // `formic streaming` prints ids as Hadoop does: job_STAMP_NUMBER.
  const JobId job = parse_number<JobId>(word.starts_with("job_") ? word.substr(word.rfind('_') + 1) : word)
                        .value_or(kLastJob);
  if (job == kLastJob) throw UsageError(fmt::format("ID must be a job's number or `last`, not '{}'", word));
  return job;
}

void throw_cluster_stopped(JobId job) {
  throw Error(fmt::format("the cluster has stopped; job {} goes on after `formic cluster up`", job));
}

JobSource::JobSource(const config::StateFolder& folder) : folder_(folder) {
  if (is_remote(folder) || is_running(folder)) connection_.emplace(folder);
}

JobSource JobSource::from(const Arguments& arguments) { return JobSource(folder_with_jobs(arguments)); }

template <class Answer>
std::optional<Answer> JobSource::ask(const Request& request) {
  if (!connection_) return std::nullopt;
  try {
    return connection_->ask<Answer>(request);
  } catch (const link::Unreachable&) {
    if (is_remote(folder_) || is_running(folder_)) throw;
    connection_.reset();
    return std::nullopt;
  }
}

std::vector<JobReport> JobSource::jobs() {
  auto list = ask<JobList>(ListJobs{});
  return list ? std::move(list->jobs) : stored_jobs(folder_);
}

JobReport JobSource::job(const GetJob& request) {
  if (auto report = ask<JobReport>(request)) return std::move(*report);
  const std::vector<JobReport> jobs = stored_jobs(folder_);
  if (jobs.empty()) throw Error("there are no jobs yet; start one with `formic run` or `formic submit`");
  if (request.job == kLastJob) return jobs.back();
  const auto found = std::ranges::find(jobs, request.job, &JobReport::id);
  if (found == jobs.end()) throw Error(fmt::format("there is no job {}; see `formic jobs`", request.job));
  return *found;
}

const journal::JournalView& JobSource::stored() {
  return stored_ ? *stored_ : stored_.emplace(folder_.journal());
}

Submission JobSource::submission(JobId job) {
  auto live = ask<Submission>(GetSubmission{job});
  return live ? std::move(*live) : stored().submission(job);
}

std::vector<AttemptRecord> JobSource::attempts(JobId job, AttemptId after) {
  auto live = ask<AttemptList>(ListAttempts{job, after});
  return live ? std::move(live->attempts) : stored().attempts(job, after);
}

void JobSource::for_each_attempt(JobId job, const std::function<void(const AttemptRecord&)>& visit,
                                 AttemptId after) {
  while (true) {
    const std::vector<AttemptRecord> page = attempts(job, after);
    if (page.empty()) return;
    for (const AttemptRecord& attempt : page) {
      if (attempt.state != AttemptState::withdrawn) visit(attempt);
    }
    after = page.back().id;
  }
}

}  // namespace formic::cli

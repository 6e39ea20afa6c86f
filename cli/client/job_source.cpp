#include "cli/client/job_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>

#include "cli/client/connection.h"
#include "cli/local/pid_lock.h"
#include "cli/local/places.h"
#include "cli/local/stopped_cluster.h"
#include "common/base/file.h"
#include "common/base/text.h"

namespace formic::cli {
namespace {

PinnedFolder folder_with_jobs(const Arguments& arguments) {
  if (const auto named = meant_folder(arguments))
    return is_temporary(*named) ? *named : running_folder(arguments);
  if (!runs_elsewhere(default_folder()) && is_running(default_folder())) return default_folder();
  for (const config::StateFolder& folder : recent_folders()) {
    if (runs_elsewhere(folder)) continue;
    PinnedFolder pinned(folder);
    if (is_running(pinned) || !stored_jobs(pinned).empty()) return pinned;
  }
  return default_folder();
}

}  // namespace

JobId parse_job(std::string_view word, std::string_view name) {
  if (word == "last") return kLastJob;
  // `formic streaming` prints ids as Hadoop does: job_STAMP_NUMBER.
  const JobId job = parse_number<JobId>(word.starts_with("job_") ? word.substr(word.rfind('_') + 1) : word)
                        .value_or(kLastJob);
  if (job == kLastJob)
    throw UsageError(fmt::format("{} must be a job's number or `last`, not '{}'", name, word));
  return job;
}

Positional job_positional() { return {"ID", "a job's number, or `last`"}; }

JobId job_from(const Arguments& arguments) { return parse_job(arguments.required("ID")); }

Positional jobs_positional() { return {"ID", "one or more jobs' numbers, or `last`", Arity::any}; }

std::vector<JobId> jobs_from(const Arguments& arguments) {
  if (!arguments.has("ID")) throw UsageError("ID is missing: a job's number, or `last`");
  std::vector<JobId> ids;
  for (const std::string& word : arguments.texts("ID")) ids.push_back(parse_job(word));
  return ids;
}

void throw_cluster_stopped(JobId job) {
  throw Error(fmt::format("the cluster has stopped; job {} goes on after `formic cluster up`", job));
}

JobSource::JobSource(const PinnedFolder& folder) : folder_(folder) {
  if (is_remote(folder) || is_running(folder)) connection_.emplace(folder);
}

JobSource JobSource::from(const Arguments& arguments) { return JobSource(folder_with_jobs(arguments)); }

template <class Answer>
std::optional<Answer> JobSource::ask(const Request& request) {
  if (!connection_) return std::nullopt;
  try {
    return connection_->ask<Answer>(request);
  } catch (const rpc::Unreachable&) {
    if (is_remote(folder_) || is_running(folder_)) throw;
    connection_.reset();
    return std::nullopt;
  }
}

std::vector<JobReport> JobSource::jobs() {
  auto list = ask<JobList>(ListJobs{});
  return list ? std::move(list->jobs) : stored_jobs(folder_);
}

std::vector<JobReport> JobSource::jobs(const std::vector<JobId>& ids) {
  std::vector<JobReport> found;
  std::set<JobId> seen;
  for (const JobId id : ids) {
    if (!seen.insert(id).second) continue;
    JobReport report = job({id});
    if (id != kLastJob || seen.insert(report.id).second) found.push_back(std::move(report));
  }
  return found;
}

JobReport JobSource::job(const GetJob& request) {
  auto live = ask<JobReport>(request);
  JobReport report = live ? std::move(*live) : stored_job(request.job);
  if (!is_remote(folder_)) drop_absent_results(report);
  return report;
}

JobReport JobSource::wait_for(JobId id, double hold_s) {
  return job({id, hold_s, connection_ ? connection_->waiter() : 0});
}

JobReport JobSource::stored_job(JobId id) {
  const std::vector<JobReport> jobs = stored_jobs(folder_);
  if (jobs.empty()) throw Error("there are no jobs yet; start one with `formic run` or `formic submit`");
  // In a temporary cluster `last` means the first job, since any later ones were submitted by its tasks.
  if (id == kLastJob) return is_temporary(folder_) ? jobs.front() : jobs.back();
  const auto found = std::ranges::find(jobs, id, &JobReport::id);
  if (found == jobs.end()) throw Error(fmt::format("there is no job {}; see `formic jobs`", id));
  return *found;
}

const journal::JournalView& JobSource::stored() {
  if (stored_) return *stored_;
  folder_.verify();
  stored_.emplace(folder_.journal());
  folder_.verify();
  return *stored_;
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

transfer::Client::Options transfers_with(const config::StateFolder& cluster, int interrupt_fd) {
  constexpr double kTimeoutS = 60;
  return {.jobtracker = route_to(cluster), .patience_s = kTimeoutS, .interrupt_fd = interrupt_fd};
}

std::string spool_folder() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/tmp";
}

tasklog::Reader job_logs(const PinnedFolder& cluster, JobId job) {
  if (!is_remote(cluster)) return tasklog::Reader(cluster.job_logs(job), [cluster] { cluster.verify(); });
  const auto jobtracker = std::make_shared<transfer::Client>(transfers_with(cluster));
  const auto pinned = std::make_shared<Connection>(cluster);
  return {{.list = [=] { return jobtracker->ask<transfer::LogList>(transfer::ListLogs{job}).files; },
           .read =
               [=](const std::string& name, std::uint64_t offset) {
                 auto piece = jobtracker->ask<transfer::Piece>(transfer::ReadLog{job, name, offset});
                 pinned->reply_to(GetJob{job});  // Checks the cluster's id, which a log reply does not carry.
                 return std::move(piece.bytes);
               }},
          spool_folder()};
}

}  // namespace formic::cli

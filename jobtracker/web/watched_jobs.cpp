#include "jobtracker/web/watched_jobs.h"

#include <algorithm>
#include <utility>

namespace formic::web {
namespace {

constexpr std::size_t kMostWatchedJobs = 16;
constexpr std::size_t kMostIdleRows = 2'000'000;  // Of all jobs but the one in use.
constexpr std::chrono::minutes kUnusedLife{5};
/// Running attempts whose ids lie this close are read in one page.
constexpr AttemptId kNearIds = 50;

}  // namespace

WatchedJobs::Watched& WatchedJobs::watch(JobId job) {
  const auto found = std::ranges::find(jobs_, job, &Watched::job);
  if (found == jobs_.end()) {
    jobs_.emplace_front().job = job;
  } else {
    jobs_.splice(jobs_.begin(), jobs_, found);
  }
  jobs_.front().used_at = Clock::now();
  std::size_t idle_rows = 0;
  auto kept_end = std::next(jobs_.begin());
  for (std::size_t count = 1; kept_end != jobs_.end() && count < kMostWatchedJobs; ++kept_end, ++count) {
    idle_rows += kept_end->index.rows().size();
    if (idle_rows > kMostIdleRows) break;
  }
  jobs_.erase(kept_end, jobs_.end());
  return jobs_.front();
}

void WatchedJobs::forget_unused() {
  jobs_.remove_if(
      [now = Clock::now()](const Watched& watched) { return now - watched.used_at > kUnusedLife; });
}

/// False if the deadline came first.
bool WatchedJobs::reread_running(Watched& watched, const ReadAttempts& read, Clock::time_point deadline) {
  const std::set<AttemptId>& running = watched.index.running();
  for (auto next = running.upper_bound(watched.running_after); next != running.end();
       next = running.upper_bound(watched.running_after)) {
    const AttemptId first = *next;
    AttemptId last = first;
    for (; next != running.end() && *next - last <= kNearIds; ++next) last = *next;
    watched.running_after = first;
    for (const AttemptRecord& attempt : read({watched.job, first - 1, last})) {
      if (attempt.id > watched.index.last_id()) break;
      watched.index.put(attempt);
      watched.running_after = attempt.id;
    }
    if (Clock::now() > deadline) return false;
  }
  watched.running_after = 0;
  return true;
}

WatchedJobs::Attempts WatchedJobs::attempts_of(const JobReport& job, const ReadAttempts& read,
                                               Clock::time_point deadline) {
  Watched& watched = watch(job.id);
  const std::uint64_t judged = job.wrong_results + job.voided_results;
  if (std::exchange(watched.judged, judged) != judged) watched.reread_after = 0;
  const bool began_anew = watched.running_after == 0;
  const bool has_all_running =
      reread_running(watched, read, deadline - (deadline - Clock::now()) / 2) && began_anew;
  do {
    const std::vector<AttemptRecord> page =
        read({job.id, watched.reread_after.value_or(watched.index.last_id())});
    // An open job may have grown since it was reported.
    const auto known_end = std::ranges::find_if(
        page, [&](const AttemptRecord& attempt) { return attempt.step() >= job.stages.size(); });
    std::for_each(page.begin(), known_end, [&](const AttemptRecord& attempt) { watched.index.put(attempt); });
    if (page.empty() || known_end != page.end()) {
      watched.reread_after.reset();
      return {watched.index, !has_all_running};
    }
    if (watched.reread_after) watched.reread_after = page.back().id;
  } while (Clock::now() < deadline);
  return {watched.index, true};
}

tasklog::Reader& WatchedJobs::logs_of(JobId job, const config::StateFolder& folder) {
  std::optional<tasklog::Reader>& logs = watch(job).logs;
  if (!logs) return logs.emplace(folder.job_logs(job));
  logs->refresh();
  return *logs;
}

}  // namespace formic::web

#include "jobtracker/web/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/json/views.h"
#include "jobtracker/web/attempt_search.h"
#include "jobtracker/web/job_data.h"

namespace formic::web {
namespace {

constexpr std::size_t kJobsPerPage = 50;
constexpr std::size_t kWorkersPerPage = 12;
constexpr std::size_t kAttemptsPerPage = 25;
constexpr std::size_t kShownFailures = 5;
constexpr std::size_t kShownTaskAttempts = 20;
constexpr std::size_t kLiveBars = 4000;
/// A larger job is read over several answers, each of which says so.
constexpr std::chrono::milliseconds kReadingTime{250};

std::size_t offset_of(const Target& target, std::size_t page_size) {
  return (target.number("page", 1, UINT32_MAX).value_or(1) - 1) * page_size;
}

Json::Object found_json(Json::List items, std::size_t offset, std::size_t total, std::size_t page_size) {
  Json::Object page{{"offset", offset}, {"total", total}, {"size", page_size}};
  page.emplace_back("items", std::move(items));
  return page;
}

/// Leaves the items of the page that is asked for, or else of the last, and returns their offset.
template <class Item>
std::size_t turn_to_page(std::vector<Item>& items, const Target& target, std::size_t page_size) {
  const std::size_t offset = std::min(offset_of(target, page_size),
                                      (std::max<std::size_t>(items.size(), 1) - 1) / page_size * page_size);
  items.erase(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(offset));
  items.resize(std::min(items.size(), page_size));
  return offset;
}

Json::Object cluster_json(const ClusterReport& cluster) {
  std::uint64_t slots = 0;
  for (const WorkerReport& worker : cluster.workers) {
    if (worker.state == WorkerState::up) slots += worker.slots;
    if (worker.state == WorkerState::draining)
      slots += worker.slots - std::min(worker.slots, worker.free.slots);
  }
  return {{"slots", slots},
          {"workers_up", std::ranges::count(cluster.workers, WorkerState::up, &WorkerReport::state)},
          {"workers_lost", std::ranges::count(cluster.workers, WorkerState::lost, &WorkerReport::state)},
          {"workers", cluster.workers.size()},
          {"queues", queues_json(cluster)}};
}

Json jobs_page(const ClusterView& cluster, const Target& target) {
  std::vector<JobReport> jobs = cluster.ask<JobList>(ListJobs{.brief = true}).jobs;
  const std::size_t kept = jobs.size();
  const std::string words = to_lower(trim(target.decoded("find")));
  const std::string queue = target.decoded("queue");
  const std::string_view state = target.text("state");
  std::erase_if(jobs, [&](const JobReport& job) {
    const bool is_named =
        words == std::to_string(job.id) || to_lower(job.name).find(words) != std::string::npos;
    return !is_named || (!queue.empty() && job.queue != queue) ||
           (!state.empty() && name_of(job.state) != state);
  });
  std::ranges::sort(jobs, std::greater(), [](const JobReport& job) {
    return std::tuple(job.state == JobState::running, job.state == JobState::queued, job.id);
  });
  const std::size_t total = jobs.size();
  const std::size_t offset = turn_to_page(jobs, target, kJobsPerPage);
  Json::List items;
  for (const JobReport& job : jobs) items.emplace_back(job_json(job));
  return Json::Object{{"cluster", cluster_json(cluster.ask<ClusterReport>(GetCluster{}))},
                      {"kept", kept},
                      {"jobs", found_json(std::move(items), offset, total, kJobsPerPage)}};
}

Json workers_page(const ClusterView& cluster, const Target& target) {
  auto report = cluster.ask<ClusterReport>(GetCluster{});
  const std::string words = to_lower(trim(target.decoded("find")));
  const std::size_t known = report.workers.size();
  std::erase_if(report.workers, [&](const WorkerReport& worker) {
    return to_lower(worker.name + '\n' + worker.host).find(words) == std::string::npos;
  });
  // By trust as it is shown, so that the cards do not trade places over a difference that nobody sees.
  std::ranges::stable_sort(report.workers, {}, [](const WorkerReport& worker) {
    return std::pair(!worker.is_caught, std::lround(worker.trust * 100));
  });
  const std::size_t total = report.workers.size();
  const std::size_t offset = turn_to_page(report.workers, target, kWorkersPerPage);
  const double now_s = wall_clock_s();
  const double since_s = now_s - static_cast<double>(target.number("span_s").value_or(0));
  Json::List items = workers_json(report);
  for (std::size_t at = 0; at < items.size(); ++at) {
    std::get<Json::Object>(items[at].value)
        .emplace_back("samples", samples_json(cluster.history.of(report.workers[at].name, since_s)));
  }
  return Json::Object{{"now_s", now_s},
                      {"known", known},
                      {"workers", found_json(std::move(items), offset, total, kWorkersPerPage)}};
}

JobReport job_of(const ClusterView& cluster, const Target& target) {
  const JobId id = parse_number<JobId>(target.text("job")).value_or(kLastJob);
  if (id == kLastJob && target.text("job") != "last")
    throw HttpError(404, fmt::format("'{}' is not a job's number", target.decoded("job")));
  return cluster.ask<JobReport>(GetJob{id});
}

/// What a job's page and a task's page both have.
Json::Object job_state(const ClusterView& cluster, const JobReport& job,
                       const WatchedJobs::Attempts& attempts) {
  const std::vector<std::string> waits =
      has_ended(job.state) ? std::vector<std::string>() : cluster.ask<Remarks>(ExplainJob{job.id}).lines;
  Json::Object page{{"waits", Json::List(waits.begin(), waits.end())},
                    {"read_so_far", attempts.is_behind ? Json(attempts.index.rows().size()) : Json()}};
  page.emplace_back("job", job_with_steps(job, attempts.index));
  return page;
}

WatchedJobs::Attempts attempts_of(ClusterView& cluster, const JobReport& job) {
  const auto read = [&](const ListAttempts& request) { return cluster.ask<AttemptList>(request).attempts; };
  return cluster.watched.attempts_of(job, read, WatchedJobs::Clock::now() + kReadingTime);
}

Json job_page_data(ClusterView& cluster, const Target& target) {
  const JobReport job = job_of(cluster, target);
  const WatchedJobs::Attempts attempts = attempts_of(cluster, job);
  const AttemptIndex& index = attempts.index;
  Json::Object page = job_state(cluster, job, attempts);

  const FoundAttempts found =
      search(job, index,
             {target.decoded("state"), target.decoded("find"), target.decoded("order"),
              offset_of(target, kAttemptsPerPage), kAttemptsPerPage});
  page.emplace_back(
      "found", found_json(rows_json(job, index, found.rows), found.offset, found.total, kAttemptsPerPage));
  std::vector<const AttemptIndex::Row*> failures = failed_tasks(job, index);
  failures.resize(std::min(failures.size(), kShownFailures));
  page.emplace_back("failures", rows_json(job, index, failures));
  const auto seconds = [&](std::string_view key, std::uint64_t fallback) {
    return static_cast<double>(target.number(key).value_or(fallback)) / 1000;
  };
  page.emplace_back("bars",
                    bars_json(job, index, kLiveBars, {seconds("from_ms", 0), seconds("to_ms", UINT64_MAX)}));
  return page;
}

Json task_page_data(ClusterView& cluster, const Target& target) {
  const JobReport job = job_of(cluster, target);
  const WatchedJobs::Attempts attempts = attempts_of(cluster, job);
  const AttemptIndex& index = attempts.index;
  const std::optional<std::int64_t> task = parse_number<std::int64_t>(target.decoded("task"));
  // A step goes by its name, or by its position where names repeat.
  const std::string name = target.decoded("step");
  auto step =
      static_cast<std::size_t>(std::ranges::find(job.stages, name, &StageReport::label) - job.stages.begin());
  if (name.starts_with('~'))
    step = parse_number<std::size_t>(std::string_view(name).substr(1)).value_or(step);
  std::vector<const AttemptIndex::Row*> rows;
  for (auto row = index.rows().rbegin(); row != index.rows().rend(); ++row) {
    if (row->task == task && index.step_of(row->stage) == step && row->state != AttemptState::withdrawn)
      rows.push_back(&*row);
  }
  const std::size_t total = rows.size();
  rows.resize(std::min(total, kShownTaskAttempts));
  Json::Object page = job_state(cluster, job, attempts);
  page.emplace_back("found", found_json(rows_json(job, index, rows), 0, total, kShownTaskAttempts));
  return page;
}

}  // namespace

Json answer_page(ClusterView& cluster, const Target& target) {
  const std::string_view page = target.path.substr(kPageDataRoot.size());
  if (page == "jobs") return jobs_page(cluster, target);
  if (page == "job") return job_page_data(cluster, target);
  if (page == "task") return task_page_data(cluster, target);
  if (page == "workers") return workers_page(cluster, target);
  if (page == "queues") return cluster_json(cluster.ask<ClusterReport>(GetCluster{}));
  throw HttpError(404, "there is no such page");
}

}  // namespace formic::web

#include "jobtracker/web/api.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/json/views.h"
#include "jobtracker/web/job_data.h"

namespace formic::web {
namespace {

using Steps = std::vector<std::string_view>;

constexpr std::size_t kDefaultPageItems = 100;
constexpr std::size_t kMaxPageItems = 10'000;
constexpr std::size_t kLogBytes = 256 * kKiB;

[[noreturn]] void throw_unknown(const Target& target) {
  throw HttpError(404,
                  fmt::format("there is no {}; start from {}jobs, workers or queues", target.path, kApiRoot));
}

std::size_t limit_of(const Target& target) {
  return target.number("limit", 1, kMaxPageItems).value_or(kDefaultPageItems);
}

/// `next` is the `after` of the following page, or null if this is the last.
Json page_json(Json::List items, Json next) {
  Json::Object page;
  page.emplace_back("items", std::move(items));
  page.emplace_back("next", std::move(next));
  return page;
}

/// Leaves only the first `limit` items, and returns the key of the last of them if there were more.
template <class Item, class Key>
Json keep_page(std::vector<Item>& items, std::size_t limit, Key Item::*key) {
  if (items.size() <= limit) return {};
  items.resize(limit);
  return items.back().*key;
}

/// As keep_page, for items in order of name. First drops those up to the query's `after`.
template <class Item>
Json keep_named_page(std::vector<Item>& items, const Target& target) {
  std::erase_if(items, [&](const Item& item) { return item.name <= target.text("after"); });
  std::ranges::sort(items, {}, &Item::name);
  return keep_page(items, limit_of(target), &Item::name);
}

Json::Object brief_json(const JobReport& job, const AttemptRecord& attempt) {
  constexpr std::size_t kErrorBytes = 200;
  return {{"id", attempt.id},
          {"job", job.id},
          {"stage", step_of(job, attempt).label()},
          {"task", attempt.index},
          {"attempt", attempt.number},
          {"state", name_of(attempt.state)},
          {"worker", attempt.worker},
          {"trust", attempt.trust},
          {"backup", attempt.backup},
          {"moved", attempt.arrival.has_value()},
          {"started_s", attempt.started_s},
          {"run_s", attempt.run_s},
          {"error", attempt.error.empty() ? Json() : Json(attempt.error.substr(0, kErrorBytes))}};
}

Json list_jobs(const ClusterView& cluster, const Target& target) {
  const JobId after = target.number("after").value_or(UINT64_MAX);
  std::vector<JobReport> jobs = cluster.ask<JobList>(ListJobs{.brief = true}).jobs;
  std::erase_if(jobs, [&](const JobReport& job) { return job.id >= after; });
  std::ranges::reverse(jobs);
  Json next = keep_page(jobs, limit_of(target), &JobReport::id);
  Json::List items;
  // One at a time, since many large reports at once would hold the JobTracker up.
  for (const JobReport& job : jobs) {
    const Reply reply = cluster.call(GetJob{job.id});
    if (const auto* kept = std::get_if<JobReport>(&reply)) items.emplace_back(job_json(*kept));
  }
  return page_json(std::move(items), std::move(next));
}

Json list_attempts(const ClusterView& cluster, const JobReport& job, const Target& target) {
  const std::size_t limit = limit_of(target);
  const auto form = target.number("brief", 0, 1) == 1U ? brief_json : attempt_json;
  std::vector<AttemptRecord> attempts;
  for (AttemptId after = target.number("after").value_or(0); attempts.size() <= limit;) {
    auto page = cluster.ask<AttemptList>(ListAttempts{job.id, after}).attempts;
    if (page.empty()) break;
    after = page.back().id;
    for (AttemptRecord& attempt : page) {
      if (attempt.state != AttemptState::withdrawn) attempts.push_back(std::move(attempt));
    }
  }
  Json next = keep_page(attempts, limit, &AttemptRecord::id);
  Json::List items;
  for (const AttemptRecord& attempt : attempts) items.emplace_back(form(job, attempt));
  return page_json(std::move(items), std::move(next));
}

Json show_attempt(ClusterView& cluster, const JobReport& job, std::string_view word) {
  const AttemptId id = parse_number<AttemptId>(word).value_or(0);
  const auto page = cluster.ask<AttemptList>(ListAttempts{job.id, id - 1, id}).attempts;
  if (page.empty() || page.front().id != id) {
    throw HttpError(404, fmt::format("job {} has no attempt {}", job.id, word));
  }
  return detail_json(job, page.front(), cluster.watched.logs_of(job.id, cluster.folder), kLogBytes);
}

Json answer_jobs(ClusterView& cluster, const Steps& steps, const Target& target) {
  if (steps.size() == 1) return list_jobs(cluster, target);
  const JobId id = parse_number<JobId>(steps[1]).value_or(kLastJob);
  if (id == kLastJob && steps[1] != "last") throw_unknown(target);
  const auto job = cluster.ask<JobReport>(GetJob{id});
  if (steps.size() == 2) return job_json(job);
  if (steps.size() == 3 && steps[2] == "waits") {
    const auto lines = cluster.ask<Remarks>(ExplainJob{job.id}).lines;
    return Json::Object{{"reasons", Json::List(lines.begin(), lines.end())}};
  }
  if (steps.size() > 4 || steps[2] != "attempts") throw_unknown(target);
  return steps.size() == 3 ? list_attempts(cluster, job, target) : show_attempt(cluster, job, steps[3]);
}

Json answer_workers(const ClusterView& cluster, const Steps& steps, const Target& target) {
  auto report = cluster.ask<ClusterReport>(GetCluster{});
  if (steps.size() == 1) {
    Json next = keep_named_page(report.workers, target);
    return page_json(workers_json(report), std::move(next));
  }
  if (steps.size() != 3 || steps[2] != "history" ||
      std::ranges::count(report.workers, steps[1], &WorkerReport::name) == 0) {
    throw_unknown(target);
  }
  const auto since_s = static_cast<double>(target.number("since_s").value_or(0));
  return Json::Object{{"samples", samples_json(cluster.history.of(steps[1], since_s))}};
}

}  // namespace

Json answer_api(ClusterView& cluster, const Target& target) {
  const Steps steps = split(target.path.substr(kApiRoot.size()), '/');
  if (steps[0] == "jobs") return answer_jobs(cluster, steps, target);
  if (steps[0] == "workers") return answer_workers(cluster, steps, target);
  if (steps.size() > 1 || steps[0] != "queues") throw_unknown(target);
  auto report = cluster.ask<ClusterReport>(GetCluster{});
  Json next = keep_named_page(report.queues, target);
  return page_json(queues_json(report), std::move(next));
}

}  // namespace formic::web

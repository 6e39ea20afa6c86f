#include "jobtracker/server/pending_requests.h"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

namespace formic::server {
namespace {

Reply reply_to(const Request& request, core::Core& core, std::span<const Record> records, double now_s) {
  if (const auto* list = std::get_if<ListJobs>(&request)) return JobList{core.jobs(now_s, list->brief)};
  if (std::holds_alternative<GetCluster>(request))
    return ClusterReport{::getpid(), core.workers(now_s), core.queues(), core.totals()};
  const auto* get_stage = std::get_if<GetStage>(&request);
  const JobId job = get_stage != nullptr ? get_stage->job : std::get<GetJob>(request).job;
  const auto as_reply = [&](JobReport report) -> Reply {
    if (get_stage != nullptr) return StageOutcome{std::move(report)};
    return report;
  };
  if (auto report = core.job(job, now_s)) {
    if (get_stage == nullptr || has_ended(report->state)) return as_reply(std::move(*report));
    return std::visit([](auto answer) -> Reply { return answer; },
                      core.stage(report->id, get_stage->stage, now_s));
  }
  // A job can end and be forgotten within one group of records, if `kept_jobs` is small.
  for (const Record& record : records) {
    const auto* ended = std::get_if<JobEnded>(&record);
    if (ended != nullptr && ended->report.id == job) return as_reply(ended->report);
  }
  return no_such_job(job);
}

}  // namespace

std::pair<HeldRequests::Index&, std::uint64_t> HeldRequests::place_of(const Request& request) {
  if (const auto* get = std::get_if<GetJob>(&request)) return {by_job_, get->job};
  if (const auto* get = std::get_if<GetStage>(&request)) return {stages_by_job_, get->job};
  return {by_workers_, std::get<GetCluster>(request).min_workers};
}

void HeldRequests::hold(Question question, double due_s) {
  const Ticket ticket{due_s, ++issued_};
  const auto [index, key] = place_of(question.request);
  index.emplace(key, ticket);
  held_.emplace(ticket, std::move(question));
}

void HeldRequests::take(Ticket ticket, std::vector<Question>& ready) {
  Question question = std::move(held_.extract(ticket).mapped());
  const auto [index, key] = place_of(question.request);
  index.erase({key, ticket});
  ready.push_back(std::move(question));
}

void HeldRequests::take_due(double now_s, std::vector<Question>& ready) {
  while (!held_.empty() && held_.begin()->first.first <= now_s) take(held_.begin()->first, ready);
  while (held_.size() > kCapacity) take(held_.rbegin()->first, ready);
}

void HeldRequests::take_all(const Index& index, JobId job, std::vector<Question>& ready) {
  auto next = index.lower_bound({job, Ticket{}});
  while (next != index.end() && next->first == job) take((next++)->second, ready);
}

void HeldRequests::take_for_job(JobId job, std::vector<Question>& ready) {
  take_all(by_job_, job, ready);
  take_for_stages_of(job, ready);
}

void HeldRequests::take_for_stages_of(JobId job, std::vector<Question>& ready) {
  take_all(stages_by_job_, job, ready);
}

void HeldRequests::take_for_workers(std::size_t joined, std::vector<Question>& ready) {
  while (!by_workers_.empty() && by_workers_.begin()->first <= joined)
    take(by_workers_.begin()->second, ready);
}

std::optional<double> HeldRequests::next_due_s() const {
  if (held_.empty()) return std::nullopt;
  return held_.begin()->first.first;
}

Refusal no_such_job(JobId job) {
  if (job == kLastJob) return {"there is no job yet, or the last one has been forgotten"};
  return {fmt::format("there is no job {}; `formic jobs` lists those that are kept", job)};
}

void PendingRequests::ask(Question question, core::Core& core, double now_s) {
  double hold_s = 0;
  if (auto* get = std::get_if<GetJob>(&question.request); get != nullptr && get->hold_s > 0) {
    if (const auto report = core.job(get->job, now_s); report && !has_ended(report->state)) {
      get->job = report->id;
      hold_s = get->hold_s;
    }
  } else if (const auto* stage = std::get_if<GetStage>(&question.request)) {
    const Reply reply = reply_to(question.request, core, {}, now_s);
    const auto* outcome = std::get_if<StageOutcome>(&reply);
    if (outcome != nullptr && !outcome->finished && !has_ended(outcome->job.state)) hold_s = stage->hold_s;
  } else if (const auto* cluster = std::get_if<GetCluster>(&question.request)) {
    hold_s = cluster->hold_s;
  }
  if (hold_s > 0) {
    held_.hold(std::move(question), now_s + hold_s);
  } else {
    ready_.push_back(std::move(question));
  }
}

void PendingRequests::confirm(const Caller& caller, JobId job) { confirmations_.push_back({caller, job}); }

void PendingRequests::confirm_forgotten(const Caller& caller, JobReport job) {
  confirmations_.push_back({caller, job.id, std::move(job)});
}

std::vector<Caller> PendingRequests::withdraw_confirmations() {
  std::vector<Caller> callers;
  for (Confirmation& each : std::exchange(confirmations_, {})) callers.push_back(std::move(each.caller));
  return callers;
}

std::vector<Answer> PendingRequests::answer(core::Core& core, const core::Effects& effects,
                                            std::size_t joined_workers, double now_s) {
  const std::span<const Record> records = effects.records;
  for (const JobId job : effects.progressed_jobs) held_.take_for_stages_of(job, ready_);
  for (const Record& record : records) {
    if (const auto* ended = std::get_if<JobEnded>(&record)) held_.take_for_job(ended->report.id, ready_);
  }
  held_.take_for_workers(joined_workers, ready_);
  held_.take_due(now_s, ready_);

  std::vector<Answer> answers;
  for (auto& [caller, job, forgotten] : std::exchange(confirmations_, {})) {
    Reply reply = forgotten ? std::move(*forgotten) : reply_to(GetJob{job}, core, records, now_s);
    answers.push_back({{std::move(caller), GetJob{job}}, std::move(reply), /*confirms_change=*/true});
  }
  for (auto& [caller, request] : std::exchange(ready_, {})) {
    answers.push_back({{std::move(caller), request}, reply_to(request, core, records, now_s)});
  }
  return answers;
}

}  // namespace formic::server

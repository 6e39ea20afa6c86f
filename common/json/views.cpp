#include "common/json/views.h"

#include <fmt/format.h>

#include <array>
#include <span>

namespace formic {
namespace {

Json counters_json(const Counters& counters) { return Json::Object(counters.begin(), counters.end()); }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json number_or_null(double number) { return number > 0 ? Json(number) : Json(); }

/// Combines the digests into one. It is given as text, since many JSON readers keep only 53 bits of a number.
Json digest_json(std::span<const Digest> digests) {
  if (digests.empty()) return {};
  constexpr Digest kOddFactor = 0x9E3779B97F4A7C15;
  Digest all = 0;
  for (const Digest digest : digests) all = all * kOddFactor + digest;
  return fmt::format("{:016x}", all);
}

Json::Object resources_json(const Resources& resources) {
  Json::Object counted;
  for (const Counted& some : resources.counted) counted.emplace_back(some.name, some.count);
  return {{"slots", resources.slots},
          {"memory_bytes", resources.memory_bytes},
          {"disk_bytes", resources.disk_bytes},
          {"bandwidth_bytes_per_s", resources.bandwidth_bytes_per_s},
          {"resources", std::move(counted)}};
}

Json::List limits_json(const std::vector<HostLimit>& limits) {
  constexpr std::array kKinds{"cpus", "memory", "disk"};
  Json::List list;
  for (const HostLimit& limit : limits) {
    list.emplace_back(Json::Object{{"kind", kKinds.at(static_cast<std::size_t>(limit.kind))},
                                   {"amount", limit.amount},
                                   {"source", limit.source}});
  }
  return list;
}

Json::Object load_json(const HostLoad& load) {
  return {{"cpu", load.cpu},
          {"memory", load.memory},
          {"reads_per_s", load.reads_per_s},
          {"writes_per_s", load.writes_per_s},
          {"await_ms", load.await_ms},
          {"service_ms", load.service_ms}};
}

}  // namespace

Json::Object job_json(const JobReport& job) {
  Json::List stages;
  for (const StageReport& stage : job.stages) {
    Json::List after;
    for (const std::uint32_t earlier : stage.after) after.emplace_back(job.stages.at(earlier).label());
    stages.emplace_back(Json::Object{{"kind", name_of(stage.kind)},
                                     {"name", stage.label()},
                                     {"after", std::move(after)},
                                     {"tasks", stage.total},
                                     {"done", stage.done},
                                     {"running", stage.running},
                                     {"failed", stage.failed},
                                     {"skipped", stage.is_skipped},
                                     {"unrepeatable", stage.is_unrepeatable},
                                     {"output", text_or_null(stage.output)},
                                     {"error", text_or_null(stage.error)}});
  }
  Json::List kept;
  for (const KeptWork& work : job.kept) {
    kept.emplace_back(Json::Object{
        {"kind", name_of(work.kind)}, {"worker", text_or_null(work.worker)}, {"path", work.path}});
  }
  return {{"id", job.id},
          {"name", job.name},
          {"state", name_of(job.state)},
          {"queue", job.queue},
          {"policy", job.policy},
          {"after", Json::List(job.after.begin(), job.after.end())},
          {"submitted_s", job.submitted_s},
          {"elapsed_s", job.elapsed_s},
          {"progress", progress_of(job)},
          {"stages", std::move(stages)},
          {"attempts", Json::Object{{"succeeded", job.attempts.succeeded},
                                    {"failed", job.attempts.failed},
                                    {"lost", job.attempts.lost},
                                    {"killed", job.attempts.killed}}},
          {"lost_work_s", job.lost_work_s},
          {"cost", job.cost},
          {"priority", job.terms.priority},
          {"deadline_s", number_or_null(job.terms.deadline_s)},
          {"budget", number_or_null(job.terms.budget)},
          {"choices", Json::Object(job.terms.choices.begin(), job.terms.choices.end())},
          {"late_tasks", job.late_tasks},
          {"migrations", job.migrations},
          {"rechecks", job.rechecks},
          {"recheck_s", job.recheck_s},
          {"wrong_results", job.wrong_results},
          {"voided_results", job.voided_results},
          {"doubted_hosts", Json::List(job.doubted_hosts.begin(), job.doubted_hosts.end())},
          {"checkpoints", job.checkpoints},
          {"checkpoint_s", job.checkpoint_s},
          {"counters", counters_json(job.counters)},
          {"output", text_or_null(job.output)},
          {"kept", std::move(kept)},
          {"error", text_or_null(job.error)}};
}

Json::Object attempt_json(const JobReport& job, const AttemptRecord& attempt) {
  return Json::Object{{"id", attempt.id},
                      {"stage", step_of(job, attempt).label()},
                      {"task", attempt.index},
                      {"input", text_or_null(attempt.input)},
                      {"attempt", attempt.number},
                      {"state", name_of(attempt.state)},
                      {"worker", attempt.worker},
                      {"trust", attempt.trust},
                      {"reason", attempt.reason},
                      {"backup", attempt.backup},
                      {"recheck", attempt.is_recheck},
                      {"checked", attempt.check == CheckOutcome::agreed},
                      {"checkpoints", attempt.saves.count},
                      {"status", text_or_null(attempt.status)},
                      {"started_s", attempt.started_s},
                      {"run_s", attempt.run_s},
                      {"exit_status", attempt.has_exited() ? Json(attempt.exit_status) : Json()},
                      {"peak_memory_bytes", attempt.peak_memory_bytes},
                      {"cores", attempt.use.cores},
                      {"reads_per_s", attempt.use.reads_per_s},
                      {"writes_per_s", attempt.use.writes_per_s},
                      {"cost", attempt.cost},
                      {"arrival", attempt.arrival ? Json(arrival_json(*attempt.arrival)) : Json()},
                      {"digest", digest_json(attempt.digests)},
                      {"consumed", attempt.consumed == 0 ? Json() : digest_json({&attempt.consumed, 1})},
                      {"error", text_or_null(attempt.error)}};
}

Json::Object arrival_json(const Arrival& arrival) {
  return {{"from", arrival.from},
          {"kind", name_of(arrival.kind)},
          {"move_s", arrival.move_s},
          {"pause_s", arrival.pause_s},
          {"copied_bytes", arrival.copied_bytes}};
}

double progress_of(const JobReport& job) {
  // The stages that an open job has yet to get count as one more.
  const auto step_count = static_cast<double>(job.stages.size() + (job.open ? 1 : 0));
  double progress = 0;
  for (const StageReport& stage : job.stages) progress += stage.progress / step_count;
  return progress;
}

Json::List workers_json(const ClusterReport& cluster) {
  Json::List list;
  for (const WorkerReport& worker : cluster.workers) {
    list.emplace_back(
        Json::Object{{"name", worker.name},
                     {"host", worker.host},
                     {"state", name_of(worker.state)},
                     {"pid", worker.pid},
                     {"slots", worker.slots},
                     {"running", worker.running},
                     {"trust", worker.trust},
                     {"link_trust", worker.link_trust},
                     {"checked_results", worker.checked_results},
                     {"wrong_results", worker.wrong_results},
                     {"caught", worker.is_caught},
                     {"jobs_in_doubt", Json::List(worker.jobs_in_doubt.begin(), worker.jobs_in_doubt.end())},
                     {"allocation", text_or_null(worker.allocation)},
                     {"time_left_s", number_or_null(worker.time_left_s)},
                     {"speed", worker.speed},
                     {"price", worker.price},
                     {"labels", Json::List(worker.labels.begin(), worker.labels.end())},
                     {"capacity", resources_json(worker.capacity)},
                     {"free", resources_json(worker.free)},
                     {"limits", limits_json(worker.limits)},
                     {"load", load_json(worker.load)}});
  }
  return list;
}

Json::List queues_json(const ClusterReport& cluster) {
  Json::List list;
  for (const QueueReport& queue : cluster.queues) {
    list.emplace_back(Json::Object{{"name", queue.name},
                                   {"policy", queue.policy},
                                   {"weight", queue.weight},
                                   {"closed", queue.closed},
                                   {"jobs", queue.jobs},
                                   {"waiting_tasks", queue.waiting_tasks},
                                   {"used_slots", queue.used_slots},
                                   {"cost", queue.cost},
                                   {"figures", Json::Object(queue.figures.begin(), queue.figures.end())}});
  }
  return list;
}

}  // namespace formic

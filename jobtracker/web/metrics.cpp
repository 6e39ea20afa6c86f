#include "jobtracker/web/metrics.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "common/base/printable.h"
#include "common/json/views.h"

namespace formic::web {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

constexpr std::size_t kMaxNameLabelBytes = 100;

/// Sorts values into their families, which come in the order of their first use.
class Exposition {
 public:
  void gauge(std::string_view name, std::string_view help, const Labels& labels, auto value) {
    add(MetricType::Gauge, name, help, labels).gauge.value = static_cast<double>(value);
  }
  void counter(std::string_view name, std::string_view help, const Labels& labels, auto value) {
    add(MetricType::Counter, name, help, labels).counter.value = static_cast<double>(value);
  }
  [[nodiscard]] std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& add(MetricType type, std::string_view name, std::string_view help,
                                const Labels& labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end())
      family = families_.insert(family, {std::string(name), std::string(help), type});
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    // One label that is not UTF-8 would make Prometheus refuse the whole scrape.
    for (const auto& [key, value] : labels) metric.label.push_back({key, printable(value)});
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
};

Labels state_label(auto state) { return {{"state", std::string(name_of(state))}}; }

void add_workers(Exposition& out, const std::vector<WorkerReport>& workers) {
  for (const auto state : {WorkerState::up, WorkerState::standby, WorkerState::draining, WorkerState::lost}) {
    out.gauge("formic_workers", "Workers, by state.", state_label(state),
              std::ranges::count(workers, state, &WorkerReport::state));
  }
  for (const WorkerReport& worker : workers) {
    const Labels labels{{"worker", worker.name}, {"host", worker.host}};
    out.gauge("formic_worker_up", "0 if the worker is lost, else 1.", labels,
              worker.state != WorkerState::lost);
    out.gauge("formic_worker_trust_ratio", "The worker's trust, from 0 to 1.", labels, worker.trust);
    out.counter("formic_worker_checked_results_total", "Its results that were made again on another host.",
                labels, worker.checked_results);
    out.counter("formic_worker_wrong_results_total", "Those that were wrong.", labels, worker.wrong_results);
    out.gauge("formic_worker_caught", "1 if its host has given a wrong result and is not cleared.", labels,
              worker.is_caught);
    out.gauge("formic_worker_slots", "The slots that the worker offers.", labels, worker.slots);
    out.gauge("formic_worker_running_attempts", "Attempts on the worker.", labels, worker.running);
    out.gauge("formic_worker_host_cpu_ratio", "The busy share of its host's cores.", labels, worker.load.cpu);
    out.gauge("formic_worker_host_memory_ratio", "The used share of its host's memory.", labels,
              worker.load.memory);
  }
}

void add_queues(Exposition& out, const std::vector<QueueReport>& queues) {
  for (const QueueReport& queue : queues) {
    const Labels labels{{"queue", queue.name}};
    out.gauge("formic_queue_weight", "The queue's claim on slots, relative to others.", labels, queue.weight);
    out.gauge("formic_queue_jobs", "Unfinished jobs in the queue.", labels, queue.jobs);
    out.gauge("formic_queue_waiting_tasks", "Tasks that wait for a worker.", labels, queue.waiting_tasks);
    out.gauge("formic_queue_used_slots", "Slots that the queue's tasks hold.", labels, queue.used_slots);
    out.counter("formic_queue_cost_total", "What its attempts cost, at the workers' prices.", labels,
                queue.cost);
  }
}

void add_jobs(Exposition& out, const std::vector<JobReport>& jobs) {
  for (const auto state :
       {JobState::queued, JobState::running, JobState::succeeded, JobState::failed, JobState::killed}) {
    out.gauge("formic_jobs", "Jobs that are unfinished or still kept, by state.", state_label(state),
              std::ranges::count(jobs, state, &JobReport::state));
  }
  for (const JobReport& job : jobs) {
    if (job.state != JobState::running) continue;
    const Labels labels{{"job_id", std::to_string(job.id)},
                        {"name", job.name.substr(0, kMaxNameLabelBytes)},
                        {"queue", job.queue}};
    out.gauge("formic_job_progress_ratio", "A running job's progress, from 0 to 1.", labels,
              progress_of(job));
  }
}

}  // namespace

std::string metrics_text(const ClusterReport& cluster, const std::vector<JobReport>& jobs) {
  Exposition out;
  add_workers(out, cluster.workers);
  add_queues(out, cluster.queues);
  add_jobs(out, jobs);
  const Totals& totals = cluster.totals;
  for (const auto& [state, count] : {std::pair(AttemptState::succeeded, totals.attempts.succeeded),
                                     std::pair(AttemptState::failed, totals.attempts.failed),
                                     std::pair(AttemptState::lost, totals.attempts.lost),
                                     std::pair(AttemptState::killed, totals.attempts.killed)}) {
    out.counter("formic_attempts_total", "Attempts that have ended, by state.", state_label(state), count);
  }
  out.counter("formic_lost_work_seconds_total", "Run time that had to be spent again.", {},
              totals.lost_work_s);
  out.counter("formic_migrations_total", "Tasks that moved with their state.", {}, totals.migrations);
  out.counter("formic_rechecks_total", "Runs that were made only to be compared.", {}, totals.rechecks);
  out.counter("formic_wrong_results_total", "Results that rechecks proved wrong.", {}, totals.wrong_results);
  out.counter("formic_voided_results_total", "Unchecked results of outvoted hosts that were made again.", {},
              totals.voided_results);
  out.gauge("formic_jobs_in_doubt", "Jobs that rest on unchecked results of a caught host.", {},
            std::ranges::count_if(jobs, [](const JobReport& job) { return !job.doubted_hosts.empty(); }));
  return out.text();
}

}  // namespace formic::web

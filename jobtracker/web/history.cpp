#include "jobtracker/web/history.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "common/base/error.h"
#include "common/base/units.h"

// docs/formats.md describes the file.
namespace formic::web {
namespace {

constexpr std::size_t kRecentSamples = 600;
constexpr double kOldGapS = 120;
constexpr double kKeptS = 86'400;
constexpr std::string_view kHistoryHeader = "formic worker history 1\n";

static_assert(sizeof(Sample) == 32, "samples are stored as their bytes");

Sample sample_of(const WorkerReport& worker, double now_s) {
  const bool is_lost = worker.state == WorkerState::lost;
  const double free_share = static_cast<double>(worker.free.slots) / std::max(1U, worker.slots);
  return {.at_s = now_s,
          .trust = static_cast<float>(worker.trust),
          .slots_used = is_lost || worker.running == 0 ? 0 : static_cast<float>(1 - free_share),
          .cpu = static_cast<float>(worker.load.cpu),
          .memory = static_cast<float>(worker.load.memory),
          .state = worker.state};
}

void append_record(std::string& records, const std::string& worker, const Sample& sample) {
  records.append(worker).append(1, '\0').append(reinterpret_cast<const char*>(&sample), sizeof sample);
}

}  // namespace

/// A sample that is thinned out passes its events on, to the old sample that is nearest before it.
void History::Samples::add(const Sample& sample) {
  recent.push_back(sample);
  if (recent.size() <= kRecentSamples) return;
  const Sample& oldest = recent.front();
  if (old.empty() || oldest.at_s - old.back().at_s >= kOldGapS) {
    old.push_back(oldest);
  } else {
    old.back().outages += oldest.outages;
    old.back().wrong_results += oldest.wrong_results;
  }
  recent.pop_front();
  while (!old.empty() && sample.at_s - old.front().at_s > kKeptS) old.pop_front();
}

History::History(std::string path) : path_(std::move(path)) {
  if (!path_.empty()) load();
}

void History::load() {
  std::string bytes;
  try {
    bytes = read_file(path_, kGiB);
  } catch (const Error&) {
    return;  // The charts then start empty.
  }
  if (!bytes.starts_with(kHistoryHeader)) return;
  for (std::string_view rest = std::string_view(bytes).substr(kHistoryHeader.size());;) {
    const std::size_t name_bytes = rest.find('\0');
    if (name_bytes == 0 || name_bytes == std::string_view::npos || rest.size() - name_bytes <= sizeof(Sample))
      return;
    Sample sample;
    std::memcpy(&sample, &rest[name_bytes + 1], sizeof sample);
    if (sample.state > WorkerState::draining || !std::isfinite(sample.at_s)) return;
    by_worker_[std::string(rest.substr(0, name_bytes))].add(sample);
    rest.remove_prefix(name_bytes + 1 + sizeof sample);
  }
}

void History::add(const std::vector<WorkerReport>& workers, double now_s) {
  std::string records;
  for (const WorkerReport& worker : workers) {
    Samples& samples = by_worker_[worker.name];
    Sample sample = sample_of(worker, now_s);
    if (const std::optional<Seen> before =
            std::exchange(samples.seen, Seen{worker.pid, worker.wrong_results})) {
      // A worker that is started again at once is never seen as lost, but has another process.
      sample.outages = before->pid != 0 && before->pid != worker.pid ? 1 : 0;
      sample.wrong_results = static_cast<std::uint32_t>(
          worker.wrong_results - std::min(worker.wrong_results, before->wrong_results));
    }
    samples.add(sample);
    append_record(records, worker.name, sample);
  }
  std::erase_if(by_worker_,
                [&](const auto& entry) { return now_s - entry.second.recent.back().at_s > kKeptS; });
  if (!path_.empty()) store(records);
}

/// Appends, and writes the file anew when it has doubled. It is never synced.
void History::store(const std::string& records) try {
  if (file_ && appended_bytes_ < rewritten_bytes_ + kMiB) {
    appended_bytes_ += records.size();
    return file_->write(records);
  }
  std::string all(kHistoryHeader);
  for (const auto& [worker, samples] : by_worker_) {
    for (const Sample& sample : of(worker, 0)) append_record(all, worker, sample);
  }
  replace_file(path_, all);
  file_.emplace(path_, O_WRONLY | O_APPEND);
  rewritten_bytes_ = all.size();
  appended_bytes_ = 0;
} catch (const Error&) {
  file_.reset();
}

std::vector<Sample> History::of(std::string_view worker, double since_s) const {
  std::vector<Sample> samples;
  const auto found = by_worker_.find(worker);
  if (found == by_worker_.end()) return samples;
  for (const auto* part : {&found->second.old, &found->second.recent}) {
    std::ranges::copy_if(*part, std::back_inserter(samples),
                         [&](const Sample& sample) { return sample.at_s > since_s; });
  }
  return samples;
}

Json::List samples_json(const std::vector<Sample>& samples) {
  const auto share = [](float value) { return std::round(static_cast<double>(value) * 1e4) / 1e4; };
  Json::List list;
  for (const Sample& sample : samples) {
    list.emplace_back(Json::Object{{"at_s", sample.at_s},
                                   {"state", name_of(sample.state)},
                                   {"trust", share(sample.trust)},
                                   {"slots_used", share(sample.slots_used)},
                                   {"cpu", share(sample.cpu)},
                                   {"memory", share(sample.memory)},
                                   {"outages", sample.outages},
                                   {"wrong_results", sample.wrong_results}});
  }
  return list;
}

}  // namespace formic::web

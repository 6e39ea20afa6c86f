#include "jobtracker/policy/trust_acosa/cluster_sample.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace formic::policy::acosa {
namespace {

/// The same workers are drawn this many times, which keeps them in the processor's cache.
constexpr std::size_t kDrawsPerChoice = 64;
/// A drawing serves one more task for each so many workers that a member stands for.
constexpr std::size_t kWorkersPerUse = 16;

}  // namespace

std::span<const ClusterSample::Member> ClusterSample::members_for(const Round& round, const ReadyTask& task) {
  Drawing& drawing = task.setbacks > 0 ? for_retries_ : for_fresh_tasks_;
  const bool alike = task.id.job == drawing.task.job && task.id.stage == drawing.task.stage &&
                     task.setbacks == drawing.setbacks && task.expected_s > 0 && drawing.expected_s > 0;
  if (drawing.uses_left == 0 || !alike) {
    draw(round, task, drawing);
  } else {
    const double scale = task.expected_s / std::exchange(drawing.expected_s, task.expected_s);
    for (Member& member : drawing.members) {
      member.time_s *= scale;
      member.cost_s *= scale;
    }
  }
  --drawing.uses_left;
  return drawing.members;
}

void ClusterSample::draw(const Round& round, const ReadyTask& task, Drawing& drawing) {
  // Evenly spaced, because workers that joined together tend to be alike.
  const std::span<const WorkerId> workers = round.workers();
  const std::size_t size = std::min(size_, workers.size());
  const std::size_t start = size < workers.size() ? draws_++ / kDrawsPerChoice : 0;
  drawing.task = task.id;
  drawing.setbacks = task.setbacks;
  drawing.expected_s = task.expected_s;
  drawing.uses_left = std::max<std::size_t>(1, workers.size() / (size_ * kWorkersPerUse));
  drawing.members.clear();
  for (std::size_t k = 0; k < size; ++k) {
    const WorkerId worker = workers[(start + k * workers.size() / size) % workers.size()];
    if (!round.allows(task, worker)) continue;
    const Appraisal appraisal = appraiser_.appraise(round, task, worker);
    drawing.members.push_back({worker, appraisal.time_s, appraisal.cost_s(), std::exp(-appraisal.risk),
                               tasks_at_once(round, task, worker)});
    if (round.worker(worker).free.slots == 0) drawing.members.back().wait_s = round.wait_s(worker);
  }
}

}  // namespace formic::policy::acosa

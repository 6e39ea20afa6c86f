#include "jobtracker/core/exclusions.h"

#include "jobtracker/core/fit.h"

namespace formic::core {
namespace {

constexpr double kExclusionSeconds = 60;

/// One that is starting again counts.
bool is_at_hand(const State& state, WorkerId id) {
  const Worker& worker = state.workers[id];
  return state.workers.is_active(id) || worker.presence == Worker::Presence::awaited ||
         worker.gone_at_s.value_or(0) > state.now_s;
}

bool has_other_worker(const State& state, const Job& job, std::uint32_t stage, WorkerId worker) {
  for (WorkerId other = 0; other < state.workers.size(); ++other) {
    if (other != worker && is_at_hand(state, other) && exclusion_of(state, job, stage, other) == nullptr &&
        suits(state.workers[other].view.offer, job.stages[stage].spec())) {
      return true;
    }
  }
  return false;
}

}  // namespace

const Exclusion* exclusion_of(const State& state, const Job& job, std::uint32_t stage, WorkerId worker) {
  const auto found = job.exclusions[stage].find(worker);
  return found != job.exclusions[stage].end() && state.now_s < found->second.until_s ? &found->second
                                                                                     : nullptr;
}

bool exclude(State& state, Job& job, std::uint32_t stage, WorkerId worker, Exclusion exclusion) {
  if (exclusion.unfit && !has_other_worker(state, job, stage, worker)) {
    std::erase_if(job.exclusions[stage], [](const auto& entry) { return !entry.second.unfit; });
  }
  if (!has_other_worker(state, job, stage, worker)) return false;
  exclusion.until_s = state.now_s + kExclusionSeconds;
  state.deadlines.insert({exclusion.until_s, Deadline::Kind::wake});
  job.exclusions[stage][worker] = std::move(exclusion);
  return true;
}

void lift_exclusions(Job& job, WorkerId worker) {
  job.exclusions[0].erase(worker);
  std::erase_if(job.exclusions[1],
                [&](const auto& entry) { return entry.first == worker || entry.second.unreached == worker; });
}

}  // namespace formic::core

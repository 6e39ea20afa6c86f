#include "cli/client/cluster_slots.h"

#include <algorithm>

#include "cli/local/usable_cores.h"
#include "jobtracker/alloc/store.h"

namespace formic::cli {

std::uint32_t cluster_slots(Connection& connection) {
  constexpr std::uint64_t kMostSlots = 1'000'000;
  std::uint64_t lasting = 0;
  std::uint64_t allocated = 0;
  for (const WorkerReport& worker : connection.ask<ClusterReport>(GetCluster{}).workers) {
    if (worker.state == WorkerState::up) (worker.allocation.empty() ? lasting : allocated) += worker.slots;
  }
  std::uint64_t promised = 0;
  for (const alloc::Queue& queue : alloc::Store(connection.folder()).load()) {
    const std::uint32_t known =
        queue.spec.worker.slots > 0 ? queue.spec.worker.slots : queue.largest_seen.slots;
    // Until one has been seen, a whole node is taken to be like this machine.
    promised += std::uint64_t{queue.spec.limit} * queue.spec.nodes * (known > 0 ? known : usable_cores());
  }
  return static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(lasting + std::max(allocated, promised), 1, kMostSlots));
}

}  // namespace formic::cli

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/file.h"
#include "common/config/state_folder.h"
#include "jobtracker/alloc/queue.h"
#include "jobtracker/alloc/slurm.h"

namespace formic::alloc {

/// The file that holds a cluster's allocation queues. Both the allocator and the `alloc` verbs change it.
/// Whoever does, or submits a job, or tells the JobTracker what to expect, holds its lock from before `load`.
class Store {
 public:
  explicit Store(const config::StateFolder& state)
      : folder_(state.root() + "/alloc"), bell_(state.run() + "/alloc.bell") {}

  /// Whether there is a queue.
  [[nodiscard]] bool exists() const;

  /// Held while the file is open. Empty if another holds it.
  [[nodiscard]] std::optional<File> try_lock() const;
  /// Waits for it. Throws Error if that takes longer than Slurm's commands may.
  [[nodiscard]] File lock() const;

  /// Throws Error if it is damaged, or from a later version.
  [[nodiscard]] std::vector<Queue> load() const;
  /// In one step, and synced. Does nothing if nothing has changed.
  void save(const std::vector<Queue>& queues) const;

  [[nodiscard]] QueueFolder folder_of(const Queue& queue) const {
    return {folder_ + "/queue-" + queue.spec.name};
  }

  /// The workers of all queues join with it.
  [[nodiscard]] std::string access_file() const { return folder_ + "/worker.access"; }

  /// A pipe that becomes readable when somebody rings.
  [[nodiscard]] File open_bell() const;
  /// Tells the allocator, if there is one, to look at the store.
  void ring() const;

 private:
  [[nodiscard]] std::string path() const { return folder_ + "/queues.toml"; }

  std::string folder_;
  std::string bell_;
};

}  // namespace formic::alloc

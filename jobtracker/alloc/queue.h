#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/job.h"

// Allocation queues and their Slurm jobs, as plain values. Times are seconds since the Unix epoch.
namespace formic::alloc {

inline constexpr std::size_t kMaxQueues = 16;
inline constexpr std::uint32_t kMaxAllocations = 1000;  ///< Of one queue at once.
inline constexpr std::uint32_t kMaxNodes = 10'000;
inline constexpr std::uint32_t kFailuresThatPause = 3;

/// What the user asked for.
struct QueueSpec {
  std::string name = "slurm";
  std::uint32_t limit = 1;  ///< Allocations at once, pending ones included.
  std::uint32_t max_pending = 2;
  std::uint32_t nodes = 1;  ///< Of each allocation. Each runs one worker.
  double time_limit_s = 3600;
  double idle_s = 300;
  Resources worker{.slots = 0};  ///< No slots for whole nodes, and no memory for Slurm's default.
  std::vector<std::string> labels;
  std::vector<std::string> sbatch_arguments;
};

enum class Phase : std::uint8_t {
  pending,
  starting,  ///< It runs, and none of its workers is present.
  running,
  draining,
  ending,  ///< Given up, and to be cancelled until Slurm says that it has ended.
  ended
};
inline constexpr std::array<std::string_view, 6> kPhaseNames{"pending",  "starting", "running",
                                                             "draining", "ending",   "ended"};
inline std::string_view name_of(Phase phase) { return kPhaseNames.at(static_cast<std::size_t>(phase)); }

struct Allocation {
  std::string id;  ///< Slurm's. Digits only.
  Phase phase = Phase::pending;
  double since_s = 0;   ///< In this phase.
  double joined_s = 0;  ///< When a worker of it was first seen; 0 if none has been.
  bool worked = false;  ///< One of them has had a task.
  std::string note;     ///< Why it waits, or why it ended.
};

struct Queue {
  QueueSpec spec;
  std::uint64_t token = 0;              ///< Random, for a job name that no other job has.
  std::vector<Allocation> allocations;  ///< Oldest first, with the last few that have ended.
  Resources largest_seen{.slots = 0};   ///< Of its workers' slots and memory.
  bool wanted = false;                  ///< Tasks wait for workers of its kind.
  double wanted_changed_s = 0;
  double submitted_s =
      0;                ///< When sbatch was last started. Stored before it is, so that its job is looked for.
  bool unsure = false;  ///< It may have made a job that is not in `allocations`.
  double asked_s = 0;   ///< When squeue was last run.
  std::uint32_t failures = 0;  ///< In a row.
  double failed_s = 0;
  std::string failure;  ///< The last of them.
  std::string trouble;  ///< Why squeue or scancel failed just now. That pauses nothing.

  [[nodiscard]] bool is_paused() const { return failures >= kFailuresThatPause; }
  [[nodiscard]] std::uint32_t count(Phase first, Phase last) const {
    std::uint32_t found = 0;
    for (const Allocation& one : allocations) found += one.phase >= first && one.phase <= last ? 1 : 0;
    return found;
  }
  [[nodiscard]] std::uint32_t open_count() const { return count(Phase::pending, Phase::ending); }
};

/// What squeue says of a job.
struct SlurmJob {
  enum class Stage : std::uint8_t { pending, running, completing, ended };

  std::string id;
  Stage stage = Stage::pending;
  std::string note;  ///< The reason that it waits for, or else its state, in Slurm's words.
};

}  // namespace formic::alloc

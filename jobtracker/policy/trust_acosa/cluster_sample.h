#pragma once

#include <span>

#include "jobtracker/policy/trust_acosa/appraiser.h"

namespace formic::policy::acosa {

/// A few workers that stand for the cluster, as a task would find them.
///
/// Each stands for many, so placing a few tasks changes nothing that a sample could show. On a cluster of
/// thousands, one drawing therefore serves several tasks that are alike, scaled to their run times.
class ClusterSample {
 public:
  struct Member {
    WorkerId worker = 0;
    double time_s = 0;
    double cost_s = 0;
    double success = 0;  ///< The chance.
    double tasks_at_once = 0;
    std::optional<double> wait_s;  ///< Empty if it has a free slot.
  };

  ClusterSample(const Appraiser& appraiser, std::size_t size) : appraiser_(appraiser), size_(size) {}

  /// Those that the task is allowed on. Valid until the next call.
  std::span<const Member> members_for(const Round& round, const ReadyTask& task);

 private:
  struct Drawing {
    TaskId task;
    std::uint32_t setbacks = 0;
    double expected_s = 0;
    std::size_t uses_left = 0;
    std::vector<Member> members;
  };

  void draw(const Round& round, const ReadyTask& task, Drawing& drawing);

  const Appraiser& appraiser_;
  std::size_t size_;
  std::size_t draws_ = 0;
  Drawing for_fresh_tasks_;
  Drawing for_retries_;
};

inline double tasks_at_once(const Round& round, const ReadyTask& task, WorkerId worker) {
  return static_cast<double>(round.worker(worker).offer.capacity.slots) / std::max(1U, task.need.slots);
}

}  // namespace formic::policy::acosa

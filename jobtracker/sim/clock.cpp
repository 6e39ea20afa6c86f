#include "jobtracker/sim/clock.h"

#include <algorithm>
#include <cmath>

#include "jobtracker/sim/scenario.h"

namespace formic::sim {

double Clock::next_s() {
  if (heap_.empty()) take_up_next_second();
  if (heap_.empty()) return kNever;
  return heap_.front().time_s;
}

void Clock::take_up_next_second() {
  if (later_.empty()) return;
  auto next = later_.extract(later_.begin());
  heap_second_ = next.key();
  std::ranges::move(next.mapped(), std::back_inserter(heap_));
  std::make_heap(heap_.begin(), heap_.end());
}

void Clock::at(double time_s, std::function<void()> action) {
  if (time_s == kNever) return;
  Event event{std::max(time_s, now_s_), next_order_++, std::move(action)};
  if (const double second = std::floor(event.time_s); second > heap_second_) {
    return later_[second].push_back(std::move(event));
  }
  heap_.push_back(std::move(event));
  std::push_heap(heap_.begin(), heap_.end());
}

void Clock::advance(double time_s) {
  now_s_ = std::max(now_s_, time_s);
  while (next_s() <= now_s_) {
    std::pop_heap(heap_.begin(), heap_.end());
    const std::function<void()> action = std::move(heap_.back().action);
    heap_.pop_back();
    action();
  }
}

}  // namespace formic::sim

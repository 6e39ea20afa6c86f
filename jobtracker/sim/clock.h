#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace formic::sim {

/// Simulated time, and what is to happen in it. Events at one time run in the order given.
class Clock {
 public:
  [[nodiscard]] double now_s() const { return now_s_; }
  /// kNever if nothing is to happen.
  [[nodiscard]] double next_s();

  /// Nothing is kept for kNever.
  void at(double time_s, std::function<void()> action);
  void after(double delay_s, std::function<void()> action) { at(now_s_ + delay_s, std::move(action)); }

  /// Moves to `time_s`, which is no later than next_s, and runs what is due then, new events included.
  void advance(double time_s);

 private:
  struct Event {
    double time_s = 0;
    std::uint64_t order = 0;
    std::function<void()> action;

    bool operator<(const Event& other) const {
      return time_s != other.time_s ? time_s > other.time_s : order > other.order;
    }
  };

  void take_up_next_second();

  double now_s_ = 0;
  std::uint64_t next_order_ = 0;
  /// Only the events of one second are sorted, so an event costs the same however many lie ahead.
  std::vector<Event> heap_;
  double heap_second_ = 0;                      ///< The heap has every event up to this second's end.
  std::map<double, std::vector<Event>> later_;  ///< By whole second.
};

}  // namespace formic::sim

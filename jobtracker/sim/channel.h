#pragma once

#include <functional>
#include <list>

#include "jobtracker/sim/clock.h"

namespace formic::sim {

/// One direction of a session: messages arrive in order, once they are due and while it is open. It stays at
/// one address.
class Channel {
 public:
  explicit Channel(Clock& clock) : clock_(clock) {}

  void send(double delay_s, std::function<void()> deliver) {
    const double due_s = clock_.now_s() + delay_s;
    in_flight_.push_back({due_s, std::move(deliver)});
    clock_.at(due_s, [this] { deliver_due(); });
  }

  void set_open(bool open) {
    open_ = open;
    if (open && !in_flight_.empty()) clock_.after(0, [this] { deliver_due(); });
  }

  void deliver_due() {
    while (open_ && !in_flight_.empty() && in_flight_.front().due_s <= clock_.now_s()) {
      const std::function<void()> deliver = std::move(in_flight_.front().deliver);
      in_flight_.pop_front();
      deliver();
    }
  }

  /// What is in flight is lost.
  void clear() { in_flight_.clear(); }

 private:
  struct Message {
    double due_s = 0;
    std::function<void()> deliver;
  };

  Clock& clock_;
  bool open_ = true;
  std::list<Message> in_flight_;  ///< Mostly empty, and then it holds no memory.
};

}  // namespace formic::sim

#include "common/rpc/background.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/blocked_signals.h"

namespace formic::rpc {

struct Background::State : std::enable_shared_from_this<State> {
  State(EventLoop& event_loop, unsigned limit) : loop(event_loop), max_threads(limit) {}

  /// Empty once the queue has been closed and drained.
  Work take() {
    std::unique_lock lock(mutex);
    ++idle_threads;
    wake.wait(lock, [this] { return closed || !queue.empty(); });
    --idle_threads;
    if (queue.empty()) return nullptr;
    Work work = std::move(queue.front());
    queue.pop_front();
    return work;
  }

  void serve() {
    while (const Work work = take()) {
      Callback next;
      try {
        next = work();
      } catch (...) {
        next = [failure = std::current_exception()] { std::rethrow_exception(failure); };
      }
      if (!next) continue;
      loop.post([owner = weak_from_this(), next = std::move(next)] {
        if (!owner.expired()) next();
      });
    }
  }

  void add_thread() {
    const BlockedSignals blocked;
    threads.emplace_back([this] { serve(); });
  }

  EventLoop& loop;
  unsigned max_threads;
  std::vector<std::thread> threads;
  std::mutex mutex;  ///< Guards the members below.
  std::condition_variable wake;
  std::deque<Work> queue;
  std::size_t idle_threads = 0;
  bool closed = false;
};

Background::Background(EventLoop& loop, unsigned max_threads)
    : state_(std::make_shared<State>(loop, max_threads)) {}

Background::~Background() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closed = true;
  }
  state_->wake.notify_all();
  for (std::thread& thread : state_->threads) thread.join();
}

void Background::run(Work work) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->queue.push_back(std::move(work));
    if (state_->queue.size() > state_->idle_threads && state_->threads.size() < state_->max_threads) {
      state_->add_thread();
    }
  }
  state_->wake.notify_one();
}

}  // namespace formic::rpc

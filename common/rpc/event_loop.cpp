#include "common/rpc/event_loop.h"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <csignal>
#include <exception>

#include "common/base/units.h"

// Asio may deliver a wait that completed just before it was cancelled. So each handler shares its object's
// state, and looks there to see whether it is still wanted.
namespace formic::rpc {
namespace {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using ErrorCode = boost::system::error_code;

Clock::time_point after(double delay_s) {
  constexpr double kLongestDelayS = 1e9;  // The clock's range is about 9e9 s.
  return Clock::now() + std::chrono::ceil<Clock::duration>(Seconds(std::clamp(delay_s, 0.0, kLongestDelayS)));
}

}  // namespace

struct EventLoop::State {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{io.get_executor()};
  Clock::time_point created = Clock::now();
  double created_s = wall_clock_s();
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  state_->io.restart();
  state_->io.run();
}

void EventLoop::stop() { state_->io.stop(); }
void EventLoop::post(Callback callback) { asio::post(state_->io, std::move(callback)); }
double EventLoop::now_s() const {
  return state_->created_s + Seconds(Clock::now() - state_->created).count();
}

struct Timer::State {
  State(asio::io_context& context, Callback callback)
      : io(context), timer(context), on_expiry(std::move(callback)) {}

  asio::io_context& io;
  asio::steady_timer timer;
  Callback on_expiry;
  Clock::time_point due;
  std::uint64_t starts = 0;
  bool pending = false;
};

Timer::Timer(EventLoop& loop, Callback on_expiry)
    : state_(std::make_shared<State>(loop.state_->io, std::move(on_expiry))) {}

Timer::~Timer() { cancel(); }

void Timer::start_in(double delay_s) {
  state_->pending = true;
  state_->due = after(delay_s);
  auto fire = [state = state_, start = ++state_->starts](const ErrorCode& = {}) {
    if (start == state->starts && std::exchange(state->pending, false)) state->on_expiry();
  };
  if (delay_s <= 0) {
    asio::post(state_->io, std::move(fire));
  } else {
    state_->timer.expires_at(state_->due);
    state_->timer.async_wait(std::move(fire));
  }
}

void Timer::start_within(double delay_s) {
  if (!state_->pending || after(delay_s) < state_->due) start_in(delay_s);
}

void Timer::cancel() {
  state_->pending = false;
  // Asio's timers never fail to cancel, but only its deprecated overload says so, and destructors call this.
  try {
    state_->timer.cancel();
  } catch (...) {
    std::terminate();
  }
}

bool Timer::pending() const { return state_->pending; }

struct FdWatch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& io, int fd, Callback callback)
      : descriptor(io, fd), on_readable(std::move(callback)) {}

  void await_readable() {
    if (!descriptor.is_open()) return;
    descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                          [self = shared_from_this()](const ErrorCode&) {
                            if (!self->descriptor.is_open()) return;
                            self->on_readable();
                            if (self->descriptor.is_open()) self->await_readable();
                          });
  }

  asio::posix::stream_descriptor descriptor;
  Callback on_readable;
  Callback on_writable;
};

FdWatch::FdWatch(EventLoop& loop, int fd, Callback on_readable)
    : state_(std::make_shared<State>(loop.state_->io, fd, std::move(on_readable))) {
  state_->await_readable();
}

FdWatch::~FdWatch() { state_->descriptor.release(); }

void FdWatch::when_writable(Callback on_writable) {
  if (std::exchange(state_->on_writable, std::move(on_writable))) return;
  state_->descriptor.async_wait(asio::posix::descriptor_base::wait_write, [state = state_](const ErrorCode&) {
    if (state->descriptor.is_open()) std::exchange(state->on_writable, nullptr)();
  });
}

struct SignalWatch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& io, std::function<void(int)> callback)
      : signals(io), on_signal(std::move(callback)) {}

  void await_signal() {
    signals.async_wait([self = shared_from_this()](const ErrorCode&, int signal) {
      if (!self->wanted) return;
      self->await_signal();
      self->on_signal(signal);
    });
  }

  asio::signal_set signals;
  std::function<void(int)> on_signal;
  bool wanted = true;
};

SignalWatch::SignalWatch(EventLoop& loop, std::initializer_list<int> signals,
                         std::function<void(int signal)> on_signal)
    : state_(std::make_shared<State>(loop.state_->io, std::move(on_signal))) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) {
    state_->signals.add(signal);
    ::sigaddset(&set, signal);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  state_->await_signal();
}

SignalWatch::~SignalWatch() {
  state_->wanted = false;
  ErrorCode ignored;
  state_->signals.clear(ignored);
  state_->signals.cancel(ignored);
}

}  // namespace formic::rpc

#include "tasktracker/agent/state_store.h"

#include <unistd.h>

#include <utility>

#include "common/base/file.h"
#include "tasktracker/shuffle/folder.h"

namespace formic::agent {
namespace {

/// A copy holds one while it waits for its source.
constexpr unsigned kThreads = 16;

}  // namespace

StateStore::Turn::Turn(StateStore& store, const TaskId& task)
    : store_(store), ticket_(std::make_shared<Ticket>(Ticket{.task = task})) {
  store_.lines_[task].push_back(ticket_);
}

StateStore::Turn::~Turn() {
  ticket_->work = nullptr;
  ticket_->done = nullptr;
  ticket_->released = true;
  ticket_->stop.request_stop();
  store_.next_advance_.start_within(0);
}

void StateStore::Turn::run(Work work, Done done) {
  ticket_->work = std::move(work);
  ticket_->done = std::move(done);
  store_.next_advance_.start_within(0);
}

StateStore::StateStore(net::EventLoop& loop, std::string root, logging::Logger log)
    : root_(std::move(root)),
      log_(std::move(log)),
      next_advance_(loop, [this] { advance(); }),
      background_(loop, kThreads) {}

void StateStore::owe_keep(const TaskId& task, shuffle::StatePaths paths) {
  if (!paths.keep.empty()) owed_keeps_[task] = std::move(paths);
}

void StateStore::drop(const TaskId& task) {
  forget_keep(task);
  enqueue(task, [](const shuffle::StateDir& folder, const std::stop_token&) { folder.drop(); });
}

void StateStore::close(JobId job) {
  closing_.insert(job);
  next_advance_.start_within(0);
}

void StateStore::enqueue(const TaskId& task, Work work) {
  const auto note_error = [this, task](const std::string& error) {
    if (!error.empty()) log_.warn("the state of task {} of job {}: {}", task.index, task.job, error);
  };
  lines_[task].push_back(std::make_shared<Ticket>(
      Ticket{.task = task, .work = std::move(work), .done = note_error, .released = true}));
  next_advance_.start_within(0);
}

void StateStore::advance() {
  const auto is_over = [](const Ticket& ticket) {
    return ticket.released && !ticket.working && !ticket.work;
  };
  for (auto& [task, line] : lines_) {
    while (!line.empty() && is_over(*line.front())) line.pop_front();
    if (!line.empty() && line.front()->work) begin_work(line.front());
  }
  std::erase_if(lines_, [](const auto& line) { return line.second.empty(); });
  std::erase_if(closing_, [this](JobId job) { return finish_closing(job); });
}

void StateStore::begin_work(const std::shared_ptr<Ticket>& ticket) {
  ticket->working = true;
  background_.run([this, ticket, work = std::exchange(ticket->work, nullptr),
                   folder = shuffle::StateDir(root_, ticket->task),
                   stop = ticket->stop.get_token()]() -> net::Callback {
    std::string error;
    try {
      work(folder, stop);
    } catch (const std::runtime_error& failure) {
      error = failure.what();
    }
    return [this, ticket, error] {
      ticket->working = false;
      next_advance_.start_within(0);
      if (const Done done = std::exchange(ticket->done, nullptr)) done(error);
    };
  });
}

bool StateStore::finish_closing(JobId job) {
  const auto line = lines_.lower_bound({job});
  if (line != lines_.end() && line->first.job == job) return false;
  const auto owed = owed_keeps_.lower_bound({job});
  if (owed != owed_keeps_.end() && owed->first.job == job) {
    enqueue(owed->first, [paths = owed->second](const shuffle::StateDir& folder,
                                                const std::stop_token& stop) { folder.keep(paths, stop); });
    owed_keeps_.erase(owed);
    return false;
  }
  const std::string folder = shuffle::job_folder(root_, job);
  if (!path_exists(folder)) return true;
  background_.run([folder]() -> net::Callback {
    remove_tree(folder);
    return nullptr;
  });
  return true;
}

}  // namespace formic::agent

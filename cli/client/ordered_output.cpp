#include "cli/client/ordered_output.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cli/client/job_logs.h"
#include "cli/frame/terminal.h"

namespace formic::cli {

OrderedOutput::OrderedOutput(config::StateFolder folder, JobId job, std::uint32_t max_attempts,
                             bool attempts_carry_on)
    : folder_(std::move(folder)),
      job_(job),
      max_attempts_(max_attempts),
      attempts_carry_on_(attempts_carry_on),
      reader_(job_logs(folder_, job)) {}

bool OrderedOutput::is_behind(const JobReport& job) const {
  return next_task_ < job.stages.front().done + job.stages.front().failed;
}

void OrderedOutput::catch_up(const JobReport& job) {
  reader_.refresh();
  if (!reader_.has_text()) return;
  if (!source_) source_.emplace(folder_);
  while (is_behind(job)) {
    const AttemptId running = awaited();
    const std::vector<AttemptRecord> page = source_->attempts(job_, running == 0 ? last_seen_ : running - 1);
    take_in(page);
    if (page.empty() || (running != 0 && awaited() == running)) return;
  }
}

void OrderedOutput::finish() {
  reader_.refresh();
  if (!reader_.has_text()) return;
  source_.emplace(folder_);
  AttemptId after = last_seen_;
  for (const auto& [task, attempts] : unprinted_) {
    if (const AttemptId running = first_running(attempts); running != 0) after = std::min(after, running - 1);
  }
  for (auto page = source_->attempts(job_, after); !page.empty();
       page = source_->attempts(job_, page.back().id)) {
    take_in(page);
  }
  for (const auto& [task, attempts] : unprinted_) print_task(attempts);
}

AttemptId OrderedOutput::first_running(const Attempts& attempts) {
  for (const auto& [id, outcome] : attempts) {
    if (outcome.state == AttemptState::running) return id;
  }
  return 0;
}

AttemptId OrderedOutput::awaited() const {
  const auto next = unprinted_.find(next_task_);
  return next == unprinted_.end() ? 0 : first_running(next->second);
}

bool OrderedOutput::has_ended(const Attempts& attempts) const {
  if (attempts_carry_on_ && first_running(attempts) != 0) return false;
  std::uint32_t failures = 0;
  for (const auto& [id, outcome] : attempts) {
    if (outcome.state == AttemptState::succeeded) return true;
    // A failure that spends no attempt is one that no retry could mend.
    if (outcome.state == AttemptState::failed && (!outcome.spends_attempt || ++failures == max_attempts_))
      return true;
  }
  return false;
}

void OrderedOutput::take_in(std::span<const AttemptRecord> page) {
  for (const AttemptRecord& attempt : page) {
    last_seen_ = std::max(last_seen_, attempt.id);
    if (attempt.task.index < next_task_) continue;
    Attempts& attempts = unprinted_[attempt.task.index];
    attempts[attempt.id] = {attempt.state, attempt.spends_attempt};
    if (attempt.state == AttemptState::withdrawn) attempts.erase(attempt.id);
  }
  bool refreshed = false;
  auto next = unprinted_.begin();
  for (; next != unprinted_.end() && next->first == next_task_ && has_ended(next->second); ++next_task_) {
    if (!std::exchange(refreshed, true)) reader_.refresh();
    print_task(next->second);
    next = unprinted_.erase(next);
  }
}

void OrderedOutput::print_task(const Attempts& attempts) {
  const tasklog::Reader::Sink show = [&](tasklog::Stream stream, std::string_view bytes) {
    if (stream == tasklog::Stream::out) {
      print(shown_on(STDOUT_FILENO, bytes));
    } else {
      print_to_stderr(shown_on(STDERR_FILENO, bytes));
    }
    within_line_ = !bytes.ends_with('\n');
  };
  AttemptId chosen = 0;
  for (const auto& [id, outcome] : attempts) {
    if (attempts_carry_on_) reader_.take(id, show);
    chosen = id;
    if (outcome.state == AttemptState::succeeded) break;
  }
  reader_.take(chosen, show);
}

}  // namespace formic::cli

#include "jobtracker/core/core.h"

#include <fmt/format.h>

#include <algorithm>

#include "jobtracker/core/admission.h"
#include "jobtracker/core/attempts.h"
#include "jobtracker/core/blocks.h"
#include "jobtracker/core/checkpoints.h"
#include "jobtracker/core/jobs.h"
#include "jobtracker/core/lanes.h"
#include "jobtracker/core/membership.h"
#include "jobtracker/core/moves.h"
#include "jobtracker/core/nested_jobs.h"
#include "jobtracker/core/outcomes.h"
#include "jobtracker/core/rechecks.h"
#include "jobtracker/core/reports.h"
#include "jobtracker/core/steps.h"
#include "jobtracker/core/stranded.h"
#include "jobtracker/core/wrong_hosts.h"

namespace formic::core {
namespace {

/// Acts on a deadline that has passed. Most are left in place when their cause goes away, so the cause is
/// checked again.
void meet_deadline(State& state, const Deadline& deadline) {
  const auto job = state.jobs.find(deadline.subject);
  switch (deadline.kind) {
    case Deadline::Kind::straggler: {
      Attempt& attempt = state.attempts.at(deadline.subject);
      review_straggler(state, attempt);
      if (!attempt.review_s) advance(state, attempt.record.task.job);
      break;
    }
    case Deadline::Kind::suspended_blocks:
      if (job != state.jobs.end()) expire_suspended_blocks(state, job->second, deadline.worker);
      advance(state, deadline.subject);
      break;
    case Deadline::Kind::lease:
      if (job != state.jobs.end()) check_lease(state, job->second);
      advance(state, deadline.subject);
      break;
    case Deadline::Kind::orphan:
      if (job != state.jobs.end())
        decide(state, job->second, JobState::killed, "the task that submitted it has ended");
      advance(state, deadline.subject);
      break;
    case Deadline::Kind::claims:
      if (state.workers[deadline.worker].claims_until_s <= state.now_s)
        release_claims(state, deadline.worker);
      break;
    case Deadline::Kind::abort:
      if (job != state.jobs.end()) settle(state, job->second);
      break;
    case Deadline::Kind::awaited:
      if (!state.workers[deadline.worker].present()) lose_worker(state, deadline.worker, Departure::silence);
      break;
    case Deadline::Kind::stranded:
      release_stranded(state, deadline.worker);
      break;
    case Deadline::Kind::gone:
      consider_gone(state, deadline.worker);
      break;
    case Deadline::Kind::recall:
      review_queued_attempts(state, deadline.worker);
      break;
    case Deadline::Kind::look_again:
      state.lanes[deadline.subject].look_again_s.reset();
      state.round_due = true;
      break;
    case Deadline::Kind::review:
      review_lane(state, deadline.subject);
      break;
    case Deadline::Kind::rechecks:
      if (job == state.jobs.end()) break;
      job->second.review_s.reset();
      review_rechecks(state, job->second);
      advance(state, deadline.subject);
      break;
    case Deadline::Kind::checkpoint:
      ask_for_checkpoint(state, state.attempts.at(deadline.subject));
      break;
    case Deadline::Kind::wake:
      state.round_due = true;
      break;
  }
}

JobId resolve(const State& state, JobId job) { return job == kLastJob ? state.stored_ids.next_job - 1 : job; }

}  // namespace

Core::~Core() = default;

State& Core::at(double now_s) {
  state_->now_s = now_s;
  return *state_;
}

std::variant<JobId, Refusal> Core::submit(Submission submission, double now_s) {
  return admit(at(now_s), std::move(submission));
}

bool Core::has_seen(const std::string& token) const { return state_->tokens.contains(token); }

std::optional<Refusal> Core::extend(ExtendJob extension, double now_s) {
  return extend_job(at(now_s), std::move(extension));
}

std::variant<StageOutcome, Refusal> Core::stage(JobId job, std::uint32_t number, double now_s) {
  State& state = at(now_s);
  std::variant<StageOutcome, Refusal> answer;
  if (const auto found = state.jobs.find(job); found != state.jobs.end()) {
    renew_lease(state, found->second);
    answer = outcome_of(found->second, number);
  }
  if (auto* outcome = std::get_if<StageOutcome>(&answer)) outcome->job = this->job(job, now_s).value();
  return answer;
}

void Core::kill(JobId job, double now_s, const std::string& error) {
  constexpr std::size_t kMaxErrorBytes = 4096;
  State& state = at(now_s);
  const auto found = state.jobs.find(resolve(state, job));
  if (found == state.jobs.end()) return;
  decide(state, found->second, error.empty() ? JobState::killed : JobState::failed,
         error.substr(0, kMaxErrorBytes));
  advance(state, found->first);
}

std::variant<JobReport, Refusal> Core::forget(JobId job, double now_s) {
  State& state = at(now_s);
  const JobId id = resolve(state, job);
  const auto ended = state.ended_jobs.find(id);
  if (ended == state.ended_jobs.end())
    return Refusal{fmt::format("job {} has not ended; wait for it, or kill it", id)};
  JobReport report = ended->second.report;
  forget_job(state, id);
  return report;
}

std::optional<Refusal> Core::move_task(const MoveTask& request, double now_s) {
  return core::move_task(at(now_s), resolve(*state_, request.job), request);
}

std::optional<Refusal> Core::drain(const DrainWorker& request, double now_s) {
  return drain_worker(at(now_s), request);
}

std::optional<Refusal> Core::clear(const ClearHost& request, double now_s) {
  return clear_host(at(now_s), request.name);
}

std::optional<Refusal> Core::resize(const ResizeJob& request, double now_s) {
  return resize_job(at(now_s), resolve(*state_, request.job), request.need);
}

std::optional<Refusal> Core::lend_slots(const GetJob& request, double now_s) {
  return core::lend_slots(at(now_s), request.waiter, resolve(*state_, request.job));
}

void Core::reconfigure(const Settings& settings, double now_s) {
  State& state = at(now_s);
  state.settings.queues = settings.queues;
  state.settings.recovery = settings.recovery;
  state.settings.kept_jobs = settings.kept_jobs;
  configure_queues(state);
}

Backlog Core::expect_workers(std::vector<WorkerOffer> kinds, double now_s) {
  at(now_s).expected_kinds = std::move(kinds);
  return backlog_of(*state_);
}

std::variant<WorkerId, Refusal> Core::worker_joined(const Join& join, double now_s) {
  return join_worker(at(now_s), join);
}

void Core::worker_lost(WorkerId worker, double now_s) { lose_worker(at(now_s), worker, Departure::silence); }

void Core::worker_exited(WorkerId worker, bool orderly, double now_s) {
  lose_worker(at(now_s), worker, orderly ? Departure::orderly : Departure::death);
}

bool Core::worker_barred(WorkerId worker, double now_s) { return bar_worker(at(now_s), worker); }

void Core::attempt_reported(WorkerId worker, const AttemptReport& report, double now_s) {
  take_report(at(now_s), worker, report);
  begin_queued(*state_, worker);
}

void Core::progress_reported(WorkerId worker, std::span<const AttemptProgress> progress, double now_s) {
  for (const AttemptProgress& news : progress) take_progress(at(now_s), worker, news);
}

void Core::load_reported(WorkerId worker, const HostLoad& load, double now_s) {
  policy::WorkerView& view = at(now_s).workers[worker].view;
  view.load = load;
  view.load_s = now_s;
}

void Core::output_settled(JobId job, const Settlement& outcome, double now_s,
                          std::optional<std::uint32_t> step) {
  State& state = at(now_s);
  const auto found = state.jobs.find(job);
  if (found == state.jobs.end()) return;
  if (step) return step_settled(state, found->second, *step, outcome);
  if (found->second.settling) end_job(state, found->second, outcome);
}

void Core::search_finished(const SearchRequest& request) {
  const auto lane = state_->search_lanes.extract(request.id);
  if (lane.empty()) return;
  state_->lanes[lane.mapped()].policy->search_finished(*request.search);
  state_->round_due = true;
}

Effects Core::flush(double now_s) {
  State& state = at(now_s);
  while (!state.deadlines.empty() && state.deadlines.begin()->time_s <= now_s) {
    meet_deadline(state, state.deadlines.extract(state.deadlines.begin()).value());
  }
  dispatch(state);
  return std::exchange(state.effects, {});
}

std::optional<double> Core::next_deadline_s() const {
  if (state_->deadlines.empty()) return std::nullopt;
  return state_->deadlines.begin()->time_s;
}

std::optional<JobReport> Core::job(JobId job, double now_s) const {
  const JobId id = resolve(*state_, job);
  if (const auto open = state_->jobs.find(id); open != state_->jobs.end()) {
    return report_of(*state_, open->second, now_s);
  }
  if (const auto ended = state_->ended_jobs.find(id); ended != state_->ended_jobs.end())
    return ended->second.report;
  return std::nullopt;
}

std::vector<JobReport> Core::jobs(double now_s, bool brief) const {
  std::vector<JobReport> reports;
  reports.reserve(state_->ended_jobs.size() + state_->jobs.size());
  for (const auto& [id, ended] : state_->ended_jobs)
    reports.push_back(brief ? brief_of(ended.report) : ended.report);
  for (const auto& [id, open] : state_->jobs) {
    JobReport report = report_of(*state_, open, now_s);
    reports.push_back(brief ? brief_of(report) : std::move(report));
  }
  std::ranges::sort(reports, {}, &JobReport::id);
  return reports;
}

std::vector<std::string> Core::explain(JobId job, double now_s) {
  const auto open = state_->jobs.find(resolve(*state_, job));
  if (open == state_->jobs.end()) return {};
  return explain_waits(at(now_s), open->second);
}

std::vector<JobId> Core::unfinished_jobs() const {
  std::vector<JobId> ids;
  ids.reserve(state_->jobs.size());
  for (const auto& [id, job] : state_->jobs) ids.push_back(id);
  std::ranges::sort(ids);
  return ids;
}

std::vector<WorkerReport> Core::workers(double now_s) const { return worker_reports(*state_, now_s); }

std::vector<QueueReport> Core::queues() const { return queue_reports(*state_); }

Totals Core::totals() const { return totals_of(*state_); }

}  // namespace formic::core

#include "jobtracker/server/tracker.h"

#include <fmt/format.h>

#include <future>
#include <utility>

#include "common/base/overloaded.h"
#include "common/base/units.h"

namespace formic::server {
namespace {

constexpr double kRetryStoreS = 0.1;
constexpr std::size_t kMaxBackgroundRequests = 1024;
constexpr const char* kLifeSignFile = "/jobtracker.alive";
constexpr const char* kBusy = "the JobTracker is busy; try again";
/// With less than this free on the journal's disk, new jobs are refused, to leave room for the present ones.
constexpr std::uint64_t kLeastFreeBytes = 128 * kKiB;

AttemptList with_time_so_far(std::vector<AttemptRecord> attempts, double now_s) {
  for (AttemptRecord& attempt : attempts) {
    if (attempt.state == AttemptState::running) attempt.run_s = std::max(0.0, now_s - attempt.started_s);
  }
  return {std::move(attempts)};
}

}  // namespace

Tracker::Tracker(rpc::EventLoop& loop, const config::StateFolder& folder, Settings settings, Reread reread,
                 logging::Logger log)
    : loop_(loop),
      settings_(std::move(settings)),
      reread_(std::move(reread)),
      log_(std::move(log)),
      access_(folder, settings_, log_),
      journal_path_(folder.journal()),
      journal_(journal_path_),
      next_group_(loop, [this] { start_group(); }),
      deadline_(loop, [this] { start_group(); }),
      retry_(loop, [this] { store(); }),
      background_(loop, folder, log_,
                  [this](JobId job, std::optional<std::uint32_t> step, const core::Settlement& outcome) {
                    core_for_event().output_settled(job, outcome, loop_.now_s(), step);
                  }),
      context_(loop),
      journal_thread_(loop),
      life_sign_(loop, journal_thread_, folder.run() + kLifeSignFile) {
  const StoredState stored = journal_.load();
  restore(stored, LifeSign::last_at(folder.run() + kLifeSignFile));
  std::string checkpoints = background_.open_checkpoints(settings_.checkpoints, access_.cluster_id());
  background_.remove_leftovers(stored);
  link_.emplace(context_, folder.jobtracker_endpoint(), settings_.recovery.worker_timeout_s, handlers(),
                log_);
  background_.serve_transfers(link_->gateway());
  access_.open(*link_, std::move(checkpoints));
}

void Tracker::stop() {
  stopping_ = true;
  link_->stop_listening();
  next_group_.start_within(0);
}

Reply Tracker::reload() {
  Settings settings = settings_;
  Remarks remarks;
  try {
    if (!reread_) {
      throw Error("the cluster has no config file to read again; start it with --config and a regular file");
    }
    remarks.lines = reread_(settings);
  } catch (const Error& failure) {
    log_.error("did not reload: {}", failure.what());
    return Refusal{failure.what(), dynamic_cast<const UsageError*>(&failure) != nullptr};
  }
  settings_ = std::move(settings);
  core_for_event().reconfigure(settings_, loop_.now_s());
  for (const std::string& line : remarks.lines) log_.info("{}", line);
  return remarks;
}

void Tracker::restore(const StoredState& stored, std::optional<double> stopped_s) {
  core_ = std::make_unique<core::Core>(settings_, stored, loop_.now_s(), policy::make_policy, stopped_s);
  ++restores_;
  next_group_.start_within(0);
  log_.info("read the journal: {} unfinished jobs, {} ended jobs, {} workers", stored.open_jobs.size(),
            stored.ended_jobs.size(), stored.workers.size());
}

core::Core& Tracker::core_for_event() {
  next_group_.start_within(0);
  return *core_;
}

TrackerHandlers Tracker::handlers() {
  return {
      .on_request = [this](const Caller& caller, Request request) { handle_request(caller, request); },
      .on_join = [this](const Join& join) { return core_for_event().worker_joined(join, loop_.now_s()); },
      .on_report =
          [this](WorkerId worker, const AttemptReport& report) {
            core_for_event().attempt_reported(worker, report, loop_.now_s());
          },
      .on_progress =
          [this](WorkerId worker, std::span<const AttemptProgress> progress) {
            core_for_event().progress_reported(worker, progress, loop_.now_s());
          },
      .on_load = [this](WorkerId worker,
                        const HostLoad& load) { core_->load_reported(worker, load, loop_.now_s()); },
      .on_lost = [this](WorkerId worker) { core_for_event().worker_lost(worker, loop_.now_s()); },
      .on_exited = [this](WorkerId worker,
                          bool orderly) { core_for_event().worker_exited(worker, orderly, loop_.now_s()); },
      .on_barred = [this](WorkerId worker) { return core_for_event().worker_barred(worker, loop_.now_s()); },
  };
}

void Tracker::handle_request(const Caller& caller, Request& request) {
  const auto ask = [&](Request question) {
    pending_.ask({caller, std::move(question)}, core_for_event(), loop_.now_s());
  };
  std::visit(Overloaded{
                 [&](Submission& submission) { submit(caller, std::move(submission)); },
                 [&](KillJob& kill) {
                   change(caller, kill.job, [&] {
                     core_for_event().kill(kill.job, loop_.now_s(), kill.error);
                     return std::nullopt;
                   });
                 },
                 [&](ListAttempts& list) {
                   read_journal(caller, list.job, [this, list, now_s = loop_.now_s()](JobId job) {
                     return with_time_so_far(journal_.attempts(job, list.after, list.through), now_s);
                   });
                 },
                 [&](WorkerExited& exited) {
                   link_->worker_exited(exited);
                   ask(GetCluster{});
                 },
                 [&](MoveTask& move) {
                   change(caller, move.job, [&] { return core_for_event().move_task(move, loop_.now_s()); });
                 },
                 [&](ResizeJob& resize) {
                   change(caller, resize.job, [&] { return core_for_event().resize(resize, loop_.now_s()); });
                 },
                 [&](DrainWorker& drain) {
                   if (auto refusal = core_for_event().drain(drain, loop_.now_s()))
                     return link_->reply(caller, std::move(*refusal));
                   ask(GetCluster{});
                 },
                 [&](ClearHost& clear) {
                   if (auto refusal = core_for_event().clear(clear, loop_.now_s()))
                     return link_->reply(caller, std::move(*refusal));
                   ask(GetCluster{});
                 },
                 [&](ExplainJob& explain) {
                   link_->reply(caller, Remarks{core_->explain(explain.job, loop_.now_s())});
                 },
                 [&](GetSubmission& get) {
                   read_journal(caller, get.job, [this](JobId job) { return journal_.submission(job); });
                 },
                 [&](Reload&) { link_->reply(caller, reload()); },
                 [&](RereadKeys&) { link_->reply(caller, reread_keys()); },
                 [&](ExpectWorkers& expect) {
                   link_->reply(caller,
                                core_for_event().expect_workers(std::move(expect.kinds), loop_.now_s()));
                 },
                 [&](GetJob& get) {
                   if (auto refusal =
                           get.waiter != 0 ? core_for_event().lend_slots(get, loop_.now_s()) : std::nullopt)
                     return link_->reply(caller, std::move(*refusal));
                   ask(get);
                 },
                 [&](ExtendJob& extension) {
                   change(caller, extension.job,
                          [&] { return core_for_event().extend(std::move(extension), loop_.now_s()); });
                 },
                 [&](GetStage& get) {
                   const GetJob wait{get.job, 0, get.waiter};
                   if (auto refusal =
                           get.waiter != 0 ? core_for_event().lend_slots(wait, loop_.now_s()) : std::nullopt)
                     return link_->reply(caller, std::move(*refusal));
                   get.hold_s = std::min(get.hold_s, settings_.recovery.worker_timeout_s);
                   ask(get);
                 },
                 [&](ForgetJob& request_to_forget) { forget(caller, request_to_forget.job); },
                 [&](ListJobs& list) { ask(list); },
                 [&](GetCluster& get) { ask(get); },
             },
             request);
}

Reply Tracker::reread_keys() {
  try {
    access_.reread_keys(*link_);
  } catch (const Error& failure) {
    log_.error("did not reread the keys: {}", failure.what());
    return Refusal{failure.what()};
  }
  return Remarks{};
}

void Tracker::submit(const Caller& caller, Submission submission) {
  if (!submission.spec.output) return admit(caller, std::move(submission));
  if (background_requests_ == kMaxBackgroundRequests) return link_->reply(caller, Refusal{kBusy});
  ++background_requests_;
  const auto held = std::make_shared<Submission>(std::move(submission));
  background_.inspect(*held->spec.output, [this, caller, held](std::optional<std::string> obstacle) {
    --background_requests_;
    // A repeated submission may find its own output already committed, which is no obstacle.
    if (obstacle && !core_->has_seen(held->token)) return link_->reply(caller, Refusal{std::move(*obstacle)});
    admit(caller, std::move(*held));
  });
}

void Tracker::admit(const Caller& caller, Submission submission) {
  if (!store_error_.empty()) return link_->reply(caller, Refusal{store_error_});
  if (journal::free_bytes(journal_path_) < kLeastFreeBytes) {
    return link_->reply(
        caller,
        Refusal{fmt::format("the disk of the journal {} is full; free some space there", journal_path_)});
  }
  for (const Program& program : submission.spec.programs) {
    if (auto problem = background_.problem_with(program))
      return link_->reply(caller, Refusal{std::move(*problem)});
  }
  auto verdict = core_for_event().submit(std::move(submission), loop_.now_s());
  if (auto* refusal = std::get_if<Refusal>(&verdict)) return link_->reply(caller, std::move(*refusal));
  pending_.confirm(caller, std::get<JobId>(verdict));
}

void Tracker::change(const Caller& caller, JobId job, const std::function<std::optional<Refusal>()>& make) {
  if (!store_error_.empty()) return link_->reply(caller, Refusal{store_error_});
  const auto report = core_->job(job, loop_.now_s());
  if (!report) return link_->reply(caller, no_such_job(job));
  if (auto refusal = make()) return link_->reply(caller, std::move(*refusal));
  pending_.confirm(caller, report->id);
}

void Tracker::forget(const Caller& caller, JobId job) {
  if (!store_error_.empty()) return link_->reply(caller, Refusal{store_error_});
  if (!core_->job(job, loop_.now_s())) return link_->reply(caller, no_such_job(job));
  auto outcome = core_for_event().forget(job, loop_.now_s());
  if (auto* refusal = std::get_if<Refusal>(&outcome)) return link_->reply(caller, std::move(*refusal));
  pending_.confirm_forgotten(caller, std::get<JobReport>(std::move(outcome)));
}

void Tracker::read_journal(const Caller& caller, JobId job, std::function<Reply(JobId)> read) {
  const auto report = core_->job(job, loop_.now_s());
  if (!report) return link_->reply(caller, no_such_job(job));
  if (background_requests_ == kMaxBackgroundRequests) return link_->reply(caller, Refusal{kBusy});
  ++background_requests_;
  journal_thread_.run([this, caller, id = report->id, read = std::move(read)] {
    Reply reply;
    try {
      reply = read(id);
    } catch (const Error& failure) {
      reply = Refusal{failure.what()};
    }
    return [this, caller, reply = std::move(reply)] {
      --background_requests_;
      link_->reply(caller, reply);
    };
  });
}

void Tracker::start_group() {
  if (!store_error_.empty()) return answer_while_stalled();
  if (storing_) return;
  const double now_s = loop_.now_s();
  Group& group = storing_.emplace(Group{core_->flush(now_s)});
  group.answers = pending_.answer(*core_, group.effects, link_->session_count(), now_s);
  for (const auto& [worker, order] : group.effects.orders) link_->hold(worker, order);
  link_->seal();
  for (const auto due_s : {core_->next_deadline_s(), pending_.next_due_s()}) {
    if (due_s) deadline_.start_within(*due_s - now_s);
  }
  if (!group.effects.records.empty()) return store();
  carry_out();
  if (stopping_ && !background_.settling()) loop_.stop();
}

void Tracker::store() {
  journal_thread_.run([this, &effects = storing_->effects]() -> rpc::Callback {
    try {
      journal_.store(effects.records, effects.must_sync);
    } catch (const journal::Unusable&) {
      throw;
    } catch (const Error& failure) {
      return [this, error = std::string(failure.what())] { store_failed(error); };
    }
    return [this] {
      if (!std::exchange(store_error_, {}).empty()) log_.info("the journal can be written again");
      carry_out();
      start_group();
    };
  });
}

void Tracker::carry_out() {
  Group group = *std::exchange(storing_, std::nullopt);
  link_->release();
  send(std::move(group.answers));
  for (core::SettleOutput& work : group.effects.outputs) background_.settle(std::move(work));
  for (const core::SearchRequest& request : group.effects.searches) {
    background_.search(request.search, [this, request, asked_after = restores_] {
      if (asked_after == restores_) core_for_event().search_finished(request);
    });
  }
  background_.remove_after(group.effects.records, std::move(group.effects.removals));
  for (const JobReport& job : group.effects.spared) {
    for (const KeptWork& kept : job.kept) {
      log_.info("old job {0} stays for its {1} in {2}{3}{4}; `formic forget {0}` removes it", job.id,
                name_of(kept.kind), kept.path, kept.worker.empty() ? "" : " on ", kept.worker);
    }
  }
  log_records(group.effects.records);
}

/// Retries a group that could not be stored, since workers' reports can wait. But a client must hear whether
/// its change was made, so a group with any such change is refused and rolled back.
void Tracker::store_failed(const std::string& error) {
  if (store_error_.empty()) log_.error("{}", error);
  std::vector<Caller> change_callers = pending_.withdraw_confirmations();
  std::vector<Answer> unsent = std::exchange(storing_->answers, {});
  for (const Answer& answer : unsent) {
    if (answer.confirms_change) change_callers.push_back(answer.question.caller);
  }
  for (const Caller& caller : change_callers) link_->reply(caller, Refusal{error});
  if (change_callers.empty()) {
    store_error_ = error;
    retry_.start_in(kRetryStoreS);
  } else {
    roll_back();
  }
  for (Answer& answer : unsent) {
    if (!answer.confirms_change) pending_.ask(std::move(answer.question), *core_, loop_.now_s());
  }
  next_group_.start_within(0);
}

/// Undoes all that is not stored, by restoring the core from the journal as after a crash.
void Tracker::roll_back() {
  storing_.reset();
  // Block the loop, since no event may reach the old core from here on.
  const auto load = std::make_shared<std::packaged_task<StoredState()>>([this] { return journal_.load(); });
  std::future<StoredState> stored = load->get_future();
  journal_thread_.run([load] {
    (*load)();
    return nullptr;
  });
  restore(stored.get());
  link_->forget_sessions();
}

void Tracker::answer_while_stalled() {
  if (stopping_) return loop_.stop();
  const double now_s = loop_.now_s();
  send(pending_.answer(*core_, {}, link_->session_count(), now_s));
  if (const auto due_s = pending_.next_due_s()) deadline_.start_within(*due_s - now_s);
}

void Tracker::send(std::vector<Answer> answers) {
  for (Answer& answer : answers) link_->reply(answer.question.caller, std::move(answer.reply));
}

void Tracker::log_records(std::span<const Record> records) const {
  for (const Record& record : records) {
    if (const auto* added = std::get_if<JobAdded>(&record)) {
      log_.info("job {} submitted: {}", added->job, added->submission->spec.name);
    } else if (const auto* ended = std::get_if<JobEnded>(&record)) {
      const JobReport& report = ended->report;
      log_.info("job {} {} after {}{}{}", report.id, name_of(report.state), format_seconds(report.elapsed_s),
                report.error.empty() ? "" : ": ", report.error);
    } else if (const auto* judged = std::get_if<AttemptsJudged>(&record)) {
      log_.warn("job {}: rechecks have marked {} of its attempts as {}", judged->job, judged->attempts.size(),
                name_of(judged->state));
    } else if (const auto* attempt = std::get_if<AttemptRecord>(&record)) {
      if (attempt->state != AttemptState::failed && attempt->state != AttemptState::lost) continue;
      log_.warn("job {} stage {} task {} attempt {} on {} {}: {}", attempt->task.job, attempt->task.stage,
                attempt->task.index, attempt->number, attempt->worker, name_of(attempt->state),
                attempt->error);
    }
  }
}

}  // namespace formic::server

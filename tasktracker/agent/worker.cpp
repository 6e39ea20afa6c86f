#include "tasktracker/agent/worker.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/base/error.h"
#include "common/base/overloaded.h"
#include "tasktracker/agent/offer.h"
#include "tasktracker/engine/map_output.h"
#include "tasktracker/state/scratch.h"
#include "tasktracker/state/state_protocol.h"

namespace formic::agent {
namespace {

constexpr double kLongestTickS = 0.1;
/// Ticks renew commands' leases, which last at least half of the worker's timeout.
constexpr double kTicksPerTimeout = 20;
/// How long a worker that is stopping waits for its logs to be delivered.
constexpr double kShutdownTimeoutS = 2;
constexpr double kLongestBatchS = 0.008;
constexpr unsigned kDiskThreads = 4;

bool is_command(const std::unique_ptr<Attempt>& attempt) { return attempt->assignment().is_command(); }

/// Why the worker cannot run the launch, or empty if it can.
std::string_view problem_with_launch(const Assignment& assignment, const Resources& capacity) {
  if (!assignment.job.spec) return "its job is not open on this worker";
  if (!assignment.job.stage) return "its stage is not open on this worker";
  if (assignment.stage().program >= assignment.spec().programs.size()) return "its job has no such program";
  if (assignment.argv().empty() && (assignment.is_command() || assignment.program().builtin.empty()))
    return "its job names no program";
  if (assignment.stage().state && !assignment.is_command()) return "only a command can have a state folder";
  if (!capacity.holds(assignment.stage().need)) return "it needs more than this worker has";
  return {};
}

}  // namespace

ReportBatch::ReportBatch(rpc::EventLoop& loop, Sink sink)
    : sink_(std::move(sink)), due_(loop, [this] { flush(); }) {}

/// Flushes once half of the queue is done, which leaves the rest to work on while the JobTracker refills it.
void ReportBatch::add(const AttemptReport& report, std::size_t waiting) {
  held_.push_back(report);
  if (report.ending != Ending::succeeded || held_.size() >= waiting) return flush();
  if (!due_.pending()) due_.start_in(kLongestBatchS);
}

void ReportBatch::flush() {
  due_.cancel();
  for (const AttemptReport& report : std::exchange(held_, {})) sink_(report);
}

Worker::Worker(rpc::Context& context, const TaskTrackerOptions& options, const Process& own,
               Listeners listeners, logging::Logger log)
    : options_(options),
      listeners_(std::move(listeners)),
      log_(std::move(log)),
      scratch_(context.loop(), scratch_folder(options.state, options.settings.scratch, options.name), log_),
      offer_(make_offer(options, own.incarnation, scratch_, gpus_, log_)),
      context_{
          .options = options,
          .loop = context.loop(),
          .scratch = scratch_,
          .environment = TaskEnvironment(options, offer_, gpus_, scratch_),
          .host = HostMeter(cores_of(options), scratch_.folder(), context.loop().now_s()),
          .states = StateStore(context.loop(), scratch_, log_),
          .checkpoints = CheckpointStore(options.name, options.state, options.is_joined(), scratch_, log_),
          .disk = rpc::Background(context.loop(), kDiskThreads),
          .syncer = rpc::Background(context.loop(), std::max(1U, offer_.capacity.slots)),
          .copiers = rpc::Background(context.loop(), kDiskThreads),
          .folders = FolderWatcher(context.loop()),
          .preflight = Preflight(offer_.host, options.is_joined()),
          .localizer = Localizer(context.loop(), options, scratch_, context_.preflight),
          .shipper = LogShipper(
              context.loop(), options, scratch_.folder(), own.incarnation,
              [this](const AttemptReport& ended) { send_report(ended); },
              [this] { next_advance_.start_within(0); }),
          .shuffle = {.context = context,
                      .disk = context_.disk,
                      .outputs = std::make_shared<shuffle::OutputReader>(engine::find_partitions),
                      .name = offer_.name,
                      .host = offer_.host,
                      .same_host_shortcut = options.settings.same_host_shortcut,
                      .patience_s = options.settings.recovery.worker_timeout_s,
                      .tcp = {options.shuffle.own.secret_key, options.shuffle.jobtracker_host},
                      .slots = offer_.capacity.slots},
          .on_urgent_progress = listeners_.on_urgent_progress,
          .on_ended = [this] { next_advance_.start_within(0); }},
      shuffle_server_(context, options.shuffle.own, offer_.shuffle_folder, context_.shuffle.outputs,
                      state::request_handler(scratch_.state_root()), options.shuffle.listener.get()),
      keepers_(options.state, options.name, own.incarnation),
      slots_(context.loop(),
             {own.lock_fd, keepers_, scratch_.folder(), own.user_open_files, options.group.cores},
             offer_.capacity.slots),
      listers_(context.loop(), kDiskThreads),
      shutdown_timeout_(context.loop(), [this] { on_shut_down_(); }),
      reports_(context.loop(), [this](const AttemptReport& ended) { context_.shipper.report(ended); }),
      next_advance_(context.loop(), [this] { advance(); }),
      next_tick_(context.loop(), [this] { tick(); }),
      tick_s_(std::min(kLongestTickS, options.settings.recovery.worker_timeout_s / kTicksPerTimeout)) {
  log_.info("started with {} slots, and {} scratch folder {}", offer_.capacity.slots,
            scratch_.was_intact() ? "the earlier" : "a new", scratch_.folder());
}

void Worker::handle(const Order& order) {
  const auto with_id = [](AttemptId attempt) {
    return [attempt](const Assignment& each) { return each.launch.attempt == attempt; };
  };
  std::visit(Overloaded{[&](const OpenJob& opening) { open(opening); },
                        [&](const OpenStage& opening) {
                          if (const auto job = jobs_.find(opening.job); job != jobs_.end())
                            job->second.stage = opening.spec;
                        },
                        [&](const CopyOutput& copying) { copy(copying); },
                        [&](const ListInput& listing) { list(listing); },
                        [&](const Launch& launch) { accept(launch); },
                        [&](const Stop& stop) {
                          cancel_copy(stop.attempt);
                          stop_if(with_id(stop.attempt), stop.moving);
                        },
                        [&](const SaveCheckpoint& save) {
                          for (const auto& attempt : running_) {
                            if (attempt->report().attempt == save.attempt) attempt->save_checkpoint();
                          }
                        },
                        [&](const Recall& recall) { withdraw_if(with_id(recall.attempt)); },
                        [&](const DropOutput& drop) {
                          ::unlink(shuffle::output_file(offer_.shuffle_folder, drop.output).c_str());
                        },
                        [&](const CloseJob& closing) { close(closing.job); },
                        [&](const CopyState& copying) { copy(copying); },
                        [&](const DropState& drop) { context_.states.drop(drop.origin); },
                        [&](const Thaw& thawing) { thaw(thawing.attempt); },
                        [&](const KeepState& keep) { context_.states.finish_pending_keep(keep.origin); },
                        [&](const DropSaved& drop) { drop_saved(drop.origin, /*was_deferred=*/false); },
                        [&](const Resize& resizing) { resize(resizing); },
                        [&](const ClusterRules& rules) {
                          shuffle_server_.admit(rules.worker_keys);
                          context_.checkpoints.choose(rules);
                          context_.environment.set_cluster_id(rules.cluster_id);
                        }},
             order);
  advance();
}

void Worker::open(const OpenJob& order) {
  if (!order.spec) return;
  OpenedJob& job = jobs_[order.job];
  job.spec = order.spec;
  if (!job.log) job.log = context_.shipper.open(order.job);
}

void Worker::accept(const Launch& launch) {
  const auto job = jobs_.find(launch.task.job);
  Assignment assignment{launch, job != jobs_.end() ? job->second : OpenedJob{}};
  if (const std::string_view problem = problem_with_launch(assignment, offer_.capacity); !problem.empty()) {
    return report({.attempt = launch.attempt, .ending = Ending::failed, .error = std::string(problem)});
  }
  assignment.need = assignment.stage().need;
  if (assignment.stage().state) {
    // Drop a stale state folder now. If the worker died before the attempt began, its next incarnation would
    // take the folder for a good one.
    if (launch.fresh_state) context_.states.drop(launch.origin);
    context_.states.record_pending_keep(launch.origin, assignment.state_paths());
  }
  // A launch on lent slots goes first, since those in the queue may be waiting for the lender to end.
  waiting_.insert(launch.borrowed_slots > 0 ? waiting_.begin() : waiting_.end(), std::move(assignment));
}

void Worker::copy(const CopyState& order) {
  Copy& copying = copies_[order.copy];
  copying.job = order.task.job;
  copying.state =
      context_.states.copy(order, context_.shuffle, [this](const AttemptReport& ended) { end_copy(ended); });
}

void Worker::copy(const CopyOutput& order) {
  const HeldOutput& output = order.source.outputs.at(0);
  Copy& copying = copies_[order.copy];
  copying.job = output.job;
  copying.output.emplace(
      context_.shuffle, order.source, output, offer_.shuffle_folder,
      [this, id = order.copy, start_s = context_.loop.now_s()](const shuffle::Fetched& fetched) {
        end_copy({.attempt = id,
                  .ending = fetched.ending,
                  .run_s = context_.loop.now_s() - start_s,
                  .transfer_s = fetched.transfer_s,
                  .transfer_bytes = fetched.transfer_bytes,
                  .error = fetched.error,
                  .bad_sources = fetched.bad_sources,
                  .transfers = fetched.transfers});
      });
}

void Worker::list(const ListInput& order) {
  Copy& listing = copies_[order.listing];
  listing.job = order.job;
  try {
    listing.lister.emplace(order, context_.environment, listers_,
                           [this](const AttemptReport& ended) { end_copy(ended); });
  } catch (const Error& error) {
    end_copy({.attempt = order.listing, .ending = Ending::abandoned, .error = error.what()});
  }
}

void Worker::end_copy(const AttemptReport& ended) {
  report(ended);
  copies_.erase(ended.attempt);
}

void Worker::cancel_copy(AttemptId id) {
  if (copies_.erase(id) > 0) report({.attempt = id, .ending = Ending::stopped});
}

void Worker::resize(const Resize& order) {
  if (!offer_.capacity.holds(order.need)) {
    return log_.warn("attempt {} cannot be given more than this worker has", order.attempt);
  }
  for (Assignment& each : waiting_) {
    if (each.launch.attempt == order.attempt) each.need = order.need;
  }
  for (const auto& attempt : running_) {
    Assignment& each = attempt->assignment();
    if (each.launch.attempt != order.attempt) continue;
    used_ -= each.own_need();
    each.need = order.need;
    used_ += each.own_need();
  }
}

void Worker::close(JobId job) {
  stop_if([job](const Assignment& each) { return each.launch.task.job == job; }, /*moving=*/false);
  for (auto next = copies_.begin(); next != copies_.end();) {
    const auto& [id, copying] = *next++;
    if (copying.job == job) cancel_copy(id);
  }
  context_.localizer.close(job);
  context_.shipper.close(job);
  jobs_.erase(job);
  clean_up_job(job);
}

/// Removes a closed job's idle processes and files. Called again as each of the job's attempts ends, since
/// the attempt may have left a process or files behind.
void Worker::clean_up_job(JobId job) {
  slots_.evict(job);
  context_.shuffle.outputs->forget(job);
  scratch_.discard(shuffle::job_folder(offer_.shuffle_folder, job));
  const auto is_of_job = [job](const auto& attempt) {
    return attempt && attempt->assignment().launch.task.job == job;
  };
  if (std::ranges::none_of(running_, is_of_job)) context_.checkpoints.close(job);
}

void Worker::drop_saved(JobId origin, bool was_deferred) {
  const auto uses_it = [origin](const auto& attempt) {
    return attempt->assignment().launch.origin.job == origin;
  };
  if (std::ranges::any_of(running_, uses_it)) {
    deferred_drops_.insert(origin);
    return;
  }
  context_.checkpoints.drop(origin, was_deferred);
  context_.states.drop_all(origin);
}

void Worker::cut_off() {
  log_.warn("cut off from the JobTracker; freezing the commands that must not run twice at once");
  context_.checkpoints.cut_off();
  withdraw_if(&Assignment::is_exclusive);
  for (const auto& attempt : running_) {
    attempt->cut_off();
    if (on_shut_down_ && attempt->frozen()) attempt->stop(/*moving=*/true);
  }
  advance();
}

void Worker::thaw(AttemptId id) {
  for (const auto& attempt : running_) {
    if (attempt->report().attempt == id) attempt->thaw();
  }
}

bool Worker::has_commands() const {
  const double lease_start_s = context_.lease_end_s - options_.settings.recovery.worker_timeout_s;
  return std::ranges::any_of(running_, is_command) ||
         (last_command_end_s_ > 0 && last_command_end_s_ >= lease_start_s);
}

void Worker::shut_down(rpc::Callback on_done) {
  on_shut_down_ = std::move(on_done);
  reports_.flush();
  for (const auto& attempt : running_) {
    // The tasks will go on elsewhere, so their state is not yet copied to StateSpec::keep.
    if (is_command(attempt)) attempt->stop(/*moving=*/true);
  }
  advance();
}

void Worker::withdraw_if(const std::function<bool(const Assignment&)>& chosen) {
  for (const Assignment& each : waiting_) {
    if (chosen(each)) report({.attempt = each.launch.attempt, .ending = Ending::withdrawn});
  }
  std::erase_if(waiting_, chosen);
}

void Worker::stop_if(const std::function<bool(const Assignment&)>& chosen, bool moving) {
  withdraw_if(chosen);
  for (const auto& attempt : running_) {
    if (chosen(attempt->assignment())) attempt->stop(moving);
  }
}

bool Worker::has_room_for(const Resources& need) const {
  Resources wanted = used_;
  if (need.slots == 0) wanted.slots = 0;
  return offer_.capacity.holds(wanted += need);
}

/// The next attempts start before the last ones are reported, so that no slot idles meanwhile.
void Worker::advance() {
  std::vector<AttemptReport> reports;
  for (auto& attempt : running_) {
    if (!attempt->ended()) continue;
    const JobId job = attempt->assignment().launch.task.job;
    // During a shutdown, stops and failures are not reported: the JobTracker ordered no stop, and the signal
    // may have caused the failure. The JobTracker will count these attempts as lost with the worker.
    const Ending ending = attempt->report().ending;
    if (!on_shut_down_ || (ending != Ending::stopped && ending != Ending::failed))
      reports.push_back(attempt->report());
    if (is_command(attempt)) last_command_end_s_ = context_.loop.now_s();
    used_ -= attempt->assignment().own_need();
    attempt.reset();
    if (!jobs_.contains(job)) clean_up_job(job);
  }
  std::erase(running_, nullptr);
  for (const JobId origin : std::exchange(deferred_drops_, {})) drop_saved(origin, /*was_deferred=*/true);
  while (!on_shut_down_ && !waiting_.empty() && has_room_for(waiting_.front().own_need())) {
    start(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  for (const AttemptReport& ended : reports) report(ended);
  if (!on_shut_down_ || std::ranges::any_of(running_, is_command)) return;
  context_.shipper.idle() ? on_shut_down_() : shutdown_timeout_.start_within(kShutdownTimeoutS);
}

void Worker::start(Assignment assignment) {
  const AttemptId id = assignment.launch.attempt;
  try {
    Slot& slot = slots_.vacant_for(assignment.process_key());
    used_ += assignment.own_need();
    const auto make = assignment.is_command() ? make_command_attempt : make_task_attempt;
    running_.push_back(make(context_, std::move(assignment), slot));
  } catch (const Error& error) {
    const std::optional<std::string> shortage = explain_shortage(error.what());
    return report({.attempt = id,
                   .ending = shortage ? Ending::abandoned : Ending::failed,
                   .error = shortage.value_or(error.what())});
  }
  running_.back()->start();
  if (!next_tick_.pending()) next_tick_.start_in(tick_s_);
}

void Worker::tick() {
  for (const auto& attempt : running_) attempt->tick(tick_s_);
  if (!running_.empty()) next_tick_.start_in(tick_s_);
}

void Worker::report(const AttemptReport& report) {
  if (!report.error.empty()) log_.warn("attempt {}: {}", report.attempt, report.error);
  reports_.add(report, on_shut_down_ ? 0 : waiting_.size());
}

void Worker::send_report(AttemptReport report) {
  context_.checkpoints.confirm(report);
  listeners_.on_report(report);
}

Join Worker::begin_session() {
  reports_.flush();
  Join join{.offer = offer_,
            .disk_intact = scratch_.was_intact(),
            .outputs = shuffle::list_outputs(offer_.shuffle_folder)};
  for (const auto& attempt : running_) join.running.push_back(attempt->report().attempt);
  for (const Assignment& each : waiting_) join.running.push_back(each.launch.attempt);
  for (const auto& [id, copying] : copies_) join.running.push_back(id);
  for (const AttemptId attempt : context_.shipper.held()) join.running.push_back(attempt);
  std::set<JobId> jobs;
  for (const JobId job : context_.checkpoints.origins()) jobs.insert(job);
  for (const JobId job : shuffle::list_jobs(context_.states.root())) jobs.insert(job);
  for (const JobId job : shuffle::list_jobs(offer_.shuffle_folder)) jobs.insert(job);
  for (const auto& [job, opened] : jobs_) jobs.insert(job);
  join.jobs.assign(jobs.begin(), jobs.end());
  return join;
}

std::vector<AttemptProgress> Worker::progress() const {
  std::vector<AttemptProgress> progress;
  progress.reserve(running_.size());
  for (const auto& attempt : running_) progress.push_back(attempt->progress());
  return progress;
}

HostLoad Worker::load() { return context_.host.load_since_last_asked(context_.loop.now_s()); }

}  // namespace formic::agent

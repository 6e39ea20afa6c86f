#include "tasktracker/agent/tasktracker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/rpc/access.h"
#include "common/rpc/address.h"
#include "common/rpc/client.h"
#include "common/rpc/worker_link.h"
#include "tasktracker/agent/offer.h"
#include "tasktracker/agent/worker.h"
#include "tasktracker/state/scratch.h"

namespace formic::agent {
namespace {

constexpr double kExitReportTimeoutS = 1;
constexpr double kLeastTimeLeftS = 1e-3;  ///< WorkerOffer::leaves_s of 0 would mean no limit.

/// Takes the lock on the worker's name. Waits up to two seconds, since the keepers of a killed worker hold
/// the lock until its tasks are gone.
File lock_name(const TaskTrackerOptions& options) {
  constexpr std::chrono::milliseconds kPause{2};
  constexpr int kTries = 1000;
  File lock(fmt::format("{}/tasktracker-{}.lock", options.state.run(), options.name), O_RDWR | O_CREAT);
  for (int tries = 1; !lock.try_lock(); ++tries) {
    if (tries == kTries) {
      throw Error(
          fmt::format("a TaskTracker named {} is already running in {}; stop it, or choose another name",
                      options.name, options.state.root()));
    }
    std::this_thread::sleep_for(kPause);
  }
  return lock;
}

/// A new incarnation number: microseconds since the epoch. The lock file stores the last number, in case the
/// clock has been set back.
Incarnation next_incarnation(File& lock, double now_s) {
  const Incarnation last = parse_number<Incarnation>(trim(read_file(lock.path(), kKiB))).value_or(0);
  const Incarnation next = std::max(last + 1, static_cast<Incarnation>(now_s * 1e6));
  ::lseek(lock.fd(), 0, SEEK_SET);
  lock.write(fmt::format("{:020}\n", next));
  return next;
}

constexpr const char* kAnyHost = "0.0.0.0";
constexpr std::size_t kTagBytes = 8;

/// A file in which the worker remembers something from one start to the next.
std::string memo_path(const TaskTrackerOptions& options, std::string_view what) {
  return fmt::format("{}/tasktracker-{}.{}", options.state.run(), options.name, what);
}

/// Listens on `bound`, and tells other workers to connect to `advertised_host`.
ShuffleAccess serve_on(const TaskTrackerOptions& options, const rpc::Address& bound,
                       const std::string& advertised_host, const std::string& secret_key,
                       const std::string& jobtracker_host) {
  auto listener =
      std::make_shared<rpc::Listener>(rpc::listen_on_recorded_port(bound, memo_path(options, "port")));
  const rpc::TcpEndpoint endpoint{{advertised_host, listener->address().port},
                                  rpc::public_key_of(secret_key),
                                  rpc::random_digits(kTagBytes)};
  return {{endpoint.text(), secret_key}, std::move(listener), jobtracker_host};
}

/// Whether `host` is a name that leads to loopback here, but by which other machines may know this one.
bool is_own_name(const std::string& host) {
  return host.find("localhost") == std::string::npos && host != rpc::resolve(host) && rpc::is_loopback(host);
}

/// For a joined worker. Takes the rules into `options.settings`, and resets a scratch folder that another
/// cluster used.
void adopt_rules(const ClusterRules& rules, TaskTrackerOptions& options, const logging::Logger& log) {
  options.settings.recovery.heartbeat_s = rules.heartbeat_s;
  options.settings.recovery.worker_timeout_s = rules.worker_timeout_s;
  options.settings.same_host_shortcut = rules.same_host_shortcut;

  const std::string scratch = scratch_folder(options.state, options.settings.scratch, options.name);
  const std::string memo = memo_path(options, "cluster");
  const std::string text = fmt::format("1 {} {}\n", rules.cluster_id, scratch);
  if (path_exists(memo) && read_file(memo, kMiB) == text) return;
  if (const std::string aside = reset_scratch(scratch); !aside.empty()) {
    log.warn("{} was used by another cluster, whose state and checkpoints are now in {}", scratch, aside);
  }
  replace_file(memo, text);
}

/// Whether a worker that adopted `adopted` can go on under the rules `now` without a restart.
bool are_compatible(ClusterRules adopted, const ClusterRules& now) {
  adopted.worker_keys = now.worker_keys;
  adopted.checkpoints = now.checkpoints;
  return adopted == now;
}

/// Sets up the shuffle endpoint: a TCP port if the worker is joined or its cluster listens on TCP, and
/// otherwise a local socket. Throws Error.
ShuffleAccess open_shuffle(const TaskTrackerOptions& options) {
  if (const std::optional<Joining>& joining = options.joining) {
    const rpc::Address jobtracker = rpc::parse_tcp(joining->jobtracker.endpoint).value().address;
    if (joining->address.empty() && is_own_name(jobtracker.host)) {
      return serve_on(options, {kAnyHost, joining->port}, kAnyHost, joining->jobtracker.secret_key,
                      jobtracker.host);
    }
    const std::string host = joining->address.empty() ? rpc::own_host_towards(jobtracker) : joining->address;
    // An address that is not this machine's leads here through NAT, so the worker listens on all of its own.
    const std::string any_host = rpc::resolve(host).find(':') == std::string::npos ? kAnyHost : "::";
    return serve_on(options, {rpc::is_own_host(host) ? host : any_host, joining->port}, host,
                    joining->jobtracker.secret_key, jobtracker.host);
  }
  const std::optional<rpc::Address> cluster = config::parse_address(options.settings.listen);
  if (!cluster) return {options.state.shuffle_endpoint(options.name)};
  return serve_on(options, {cluster->host}, kAnyHost, rpc::own_keys(options.state).local_workers,
                  rpc::is_wildcard(cluster->host) ? "127.0.0.1" : cluster->host);
}

/// The worker's process. It runs one incarnation of the Worker after another: a new one starts if the
/// cluster's rules change in a way that the running one cannot follow.
class TaskTracker {
 public:
  TaskTracker(TaskTrackerOptions options, const rlimit& user_open_files)
      : options_(std::move(options)),
        user_open_files_(user_open_files),
        lock_(lock_name(options_)),
        log_(options_.name, options_.state.daemon_log(options_.name), /*also_stderr=*/!options_.supervised) {}
  TaskTracker(const TaskTracker&) = delete;
  TaskTracker& operator=(const TaskTracker&) = delete;

  /// In a Slurm allocation, frees the scratch space: the node goes to other users, and may never run a worker
  /// again.
  ~TaskTracker() {
    worker_.reset();
    if (!options_.allocation.empty())
      free_scratch(scratch_folder(options_.state, options_.settings.scratch, options_.name));
  }

  void run() {
    end_survivors(options_.state);
    if (options_.is_joined())
      rules_ = rpc::await_rules(context_, options_.jobtracker_route(), options_.give_up_s, log_);
    while (!signalled_) {
      configure();
      run_incarnation();
      if (rules_ && !options_.supervised) report_exit();
    }
    log_.info("stopping");
  }

 private:
  void configure() {
    if (options_.is_joined()) {
      adopt_rules(rules_.value(), options_, log_);
    } else if (rules_) {
      const auto address = rpc::listening_address(options_.state);
      options_.settings.listen = address ? address->text() : "";
    }
    options_.shuffle = {};
    options_.shuffle = open_shuffle(options_);
    if (options_.shuffle.listener)
      log_.info("serving output on {}", options_.shuffle.listener->address().text());
  }

  void run_incarnation() {
    outdated_ = false;
    worker_.emplace(
        context_, options_,
        Worker::Process{next_incarnation(lock_, loop_.now_s()), lock_.fd(), user_open_files_},
        Worker::Listeners{.on_report = [this](const AttemptReport& report) { link_->report(report); },
                          .on_urgent_progress = [this] { link_->beat_soon(); }},
        log_);
    const rpc::Route route = options_.jobtracker_route();
    link_.emplace(context_,
                  rpc::WorkerLinkOptions{.endpoint = route.endpoint,
                                         .recovery = options_.settings.recovery,
                                         .faults = options_.group.faults,
                                         .seed = Random(options_.settings.seed).fork(options_.name).next(),
                                         .secret_key = route.secret_key},
                  handlers(), log_);
    start_give_up_timer();
    loop_.run();
    worker_.reset();
    link_.reset();
  }

  rpc::WorkerHandlers handlers() {
    return {.describe = [this] { return describe(); },
            .on_order = [this](const Order& order) { handle(order); },
            .progress = [this] { return worker_->progress(); },
            .load = [this] { return worker_->load(); },
            .on_lease = [this](double end_s) { worker_->renew_lease(end_s); },
            .on_cut_off =
                [this] {
                  worker_->cut_off();
                  if (!worker_->has_commands()) start_give_up_timer();
                },
            .on_refused =
                [this](const std::string& reason) {
                  const std::string message =
                      fmt::format("the JobTracker refused {}: {}", options_.name, reason);
                  if (reason.starts_with(rpc::kNameIsTaken)) throw NameIsTaken(message);
                  throw Error(message);
                }};
  }

  Join describe() {
    Join join = worker_->begin_session();
    if (options_.leaves_at_s > 0)
      join.offer.leaves_s = std::max(kLeastTimeLeftS, options_.leaves_at_s - loop_.now_s());
    return join;
  }

  void handle(const Order& order) {
    if (const auto* rules = std::get_if<ClusterRules>(&order); rules != nullptr && !outdated_) {
      give_up_.cancel();
      const bool listens = !rules->worker_keys.empty();
      outdated_ = options_.is_joined() ? !are_compatible(*rules_, *rules)
                                       : listens != (options_.shuffle.listener != nullptr);
      rules_ = *rules;
      if (outdated_) {
        log_.warn("the cluster has changed; starting afresh");
        loop_.stop();
      }
    }
    if (!outdated_) worker_->handle(order);
  }

  void start_give_up_timer() {
    if (options_.give_up_s > 0) give_up_.start_within(options_.give_up_s);
  }

  void on_signal() {
    if (std::exchange(signalled_, true) || !worker_) return loop_.stop();
    worker_->shut_down([this] { loop_.stop(); });
  }

  /// Tells the JobTracker that this worker is going, so that it need not wait for the timeout. Call only once
  /// the tasks are gone.
  void report_exit() const {
    try {
      rpc::Client(options_.jobtracker_route())
          .ask(WorkerExited{options_.name, ::getpid(), /*orderly=*/true}, kExitReportTimeoutS);
    } catch (const Error& failure) {
      log_.warn("could not say that it is going: {}", failure.what());
    }
  }

  TaskTrackerOptions options_;
  rlimit user_open_files_;
  File lock_;
  logging::Logger log_;
  std::optional<ClusterRules> rules_;  ///< The latest from the JobTracker, if one has been heard.
  bool signalled_ = false;             ///< SIGTERM or SIGINT has come.
  bool outdated_ = false;              ///< The rules call for a new incarnation.
  rpc::EventLoop loop_;
  rpc::SignalWatch signals_{loop_, {SIGTERM, SIGINT}, [this](int) { on_signal(); }};
  /// Ends the process after TaskTrackerOptions::give_up_s without a JobTracker.
  rpc::Timer give_up_{
      loop_, [this] { throw Error(rpc::explain_silence(options_.jobtracker_route(), options_.give_up_s)); }};
  rpc::Context context_{loop_};
  std::optional<rpc::WorkerLink> link_;
  std::optional<Worker> worker_;
};

}  // namespace

void run_tasktracker(const TaskTrackerOptions& options) {
  const rlimit user_open_files = process::allow_many_descriptors();
  require_open_files(options.name);
  process::keep_freed_memory();
  options.state.create();
  TaskTracker(options, user_open_files).run();
}

}  // namespace formic::agent

#include "cli/client/cluster_choice.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "cli/frame/terminal.h"
#include "cli/local/local_cluster.h"
#include "cli/local/pid_lock.h"
#include "cli/local/places.h"
#include "cli/local/usable_cores.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/settings_file.h"
#include "common/link/client.h"
#include "jobtracker/policy/registry.h"

namespace formic::cli {
namespace {

bool comes_up_soon(const config::StateFolder& folder) {
  constexpr useconds_t kPatienceUs = 2'000'000;
  constexpr useconds_t kStepUs = 20'000;
  for (useconds_t waited_us = 0; !is_running(folder); waited_us += kStepUs) {
    if (waited_us >= kPatienceUs) return false;
    ::usleep(kStepUs);
  }
  return true;
}

void require_answer(const std::string& access_file) {
  constexpr double kPatienceS = 5;
  link::Client client(read_access_file(access_file, access::Role::client).route());
  try {
    client.ask(GetCluster{}, kPatienceS);
  } catch (const link::Unreachable& silence) {
    throw Error(
        fmt::format("{}; check that the cluster is up, and that no firewall is in the way", silence.what()));
  }
}

void apply_worker_count(const Arguments& arguments, std::uint32_t fewest, Settings& settings) {
  if (settings.workers.empty())
    settings.workers.push_back({.count = std::min(usable_cores(), kMaxLocalWorkers)});
  const auto count = arguments.count("--workers", fewest, kMaxLocalWorkers);
  if (!count) return;
  if (settings.workers.size() > 1) {
    throw UsageError(
        fmt::format("--workers cannot resize the {} groups of workers in {}; set each group's count",
                    settings.workers.size(), arguments.text("--config").value_or("the job's cluster")));
  }
  settings.workers.front().count = *count;
}

void apply_policy(const Arguments& arguments, Settings& settings) {
  const std::string name = arguments.text("--queue").value_or(std::string(kDefaultQueue));
  const auto queue = std::ranges::find(settings.queues, name, &QueueSettings::name);
  if (queue == settings.queues.end()) {
    std::vector<std::string> known;
    known.reserve(settings.queues.size());
    for (const QueueSettings& other : settings.queues) known.push_back(other.name);
    throw UsageError(fmt::format("--queue: unknown queue '{}'; {}", name, suggest(name, known)));
  }
  const std::string policy = policy_from(arguments);
  if (policy.empty() || policy == queue->policy) return;
  queue->policy = policy;
  queue->options.clear();
}

Settings with_flags(const Arguments& arguments, Settings settings, std::uint32_t fewest_workers) {
  if (arguments.has("--config"))
    settings = config::load_settings(arguments.required("--config"), policy::catalog());
  if (arguments.has("--scratch")) settings.scratch = resolved_path(arguments.required("--scratch"));
  apply_worker_count(arguments, fewest_workers, settings);
  apply_policy(arguments, settings);
  return settings;
}

}  // namespace

std::optional<config::StateFolder> named_folder(const Arguments& arguments) {
  const char* variable = std::getenv("FORMIC_CLUSTER");
  const std::string path = arguments.text("--cluster").value_or(variable == nullptr ? "" : variable);
  if (path.empty()) return std::nullopt;
  return config::StateFolder(resolved_path(path));
}

bool is_remote(const config::StateFolder& folder) {
  struct stat status {};
  return ::stat(folder.root().c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

void require_local(const config::StateFolder& folder, std::string_view what) {
  if (!is_remote(folder)) return;
  throw UsageError(
      fmt::format("{} works only on the cluster's own machine, with its state folder, and {} is a file", what,
                  folder.root()));
}

net::Route route_to(const config::StateFolder& folder) {
  if (!is_remote(folder)) return folder.jobtracker_endpoint();
  return access::read_pass(folder.root(), access::Role::client).route();
}

access::Pass read_access_file(const std::string& path, access::Role role) {
  access::Pass pass = access::read_pass(path, role);
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 && (status.st_mode & S_IROTH) != 0) {
    print_error(fmt::format("other users may read the key in {0}; run `chmod 600 {0}`", path));
  }
  return pass;
}

config::StateFolder chosen_folder(const Arguments& arguments) {
  const auto named = named_folder(arguments);
  if (named) require_local(*named, "this command");
  return named ? *named : default_folder();
}

config::StateFolder running_folder(const Arguments& arguments) {
  if (const auto named = named_folder(arguments)) {
    if (is_remote(*named)) require_answer(named->root());
    if (is_remote(*named) || comes_up_soon(*named)) return *named;
    if (named->root().ends_with(".access"))
      throw Error(fmt::format("there is no access file {}", named->root()));
    throw Error(fmt::format("no cluster is running at {0}; start it with `formic cluster up --cluster {0}`",
                            named->root()));
  }
  if (is_running(default_folder())) return default_folder();
  throw Error("no cluster is running; start one with `formic cluster up`");
}

std::vector<Flag> cluster_flags() {
  return {{"--workers", "N", "workers in a new cluster (default: one for each usable core)"},
          {"--config", "FILE", "a new cluster's TOML file"},
          {"--scratch", "DIR", "where a new cluster keeps spills and map output"},
          {"--policy", "NAME", "the scheduling policy; see `formic policies`"}};
}

Settings settings_from(const Arguments& arguments, Settings defaults) {
  return with_flags(arguments, std::move(defaults), 1);
}

Settings lasting_settings_from(const Arguments& arguments) {
  Settings settings = with_flags(arguments, {}, 0);
  if (const auto listen = arguments.text("--listen")) {
    if (!net::parse_address(*listen))
      throw UsageError(fmt::format("--listen {}, not '{}'", config::kListenRule, *listen));
    settings.listen = *listen;
  }
  return settings;
}

Flag listen_flag() {
  return {"--listen", "HOST:PORT", "take invited workers and clients from other machines"};
}

std::vector<std::string> origin_flags(const Arguments& arguments) {
  const std::string file = arguments.text("--config").value_or("");
  struct stat status {};
  // A name such as /dev/stdin means another file to another process.
  if (file.starts_with("/dev/") || ::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  // A link is followed anew each time, since pointing it elsewhere is a way to change the file.
  std::vector<std::string> words{"--config", file.starts_with('/') ? file : resolved_path(".") + "/" + file};
  for (const char* flag : {"--workers", "--policy", "--listen"}) {
    if (arguments.has(flag)) words.insert(words.end(), {flag, arguments.required(flag)});
  }
  if (arguments.has("--scratch"))
    words.insert(words.end(), {"--scratch", resolved_path(arguments.required("--scratch"))});
  return words;
}

std::string policy_from(const Arguments& arguments) {
  const auto name = arguments.text("--policy");
  if (!name) return "";
  std::vector<std::string> known;
  for (const PolicyInfo& policy : policy::catalog()) known.push_back(policy.name);
  if (std::ranges::find(known, *name) != known.end()) return *name;
  throw UsageError(fmt::format("--policy: unknown policy '{}'; {}", *name, suggest(*name, known)));
}

}  // namespace formic::cli

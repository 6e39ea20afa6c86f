#include "common/process/limits.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/process/host.h"
#include "common/process/proc_text.h"
#include "common/process/spawn.h"
#include "common/process/variables.h"

namespace formic::process {
namespace {

/// The file's trimmed text, or nothing if there is no such file. Any other failure throws Error.
std::optional<std::string> read_if_present(const std::string& path) {
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  return std::string(trim(read_file(path, 64 * kMiB)));
}

struct Mount {
  std::string group;        ///< The cgroup that is at the mount point, with no final slash.
  std::string controllers;  ///< Mount options, separated by commas. Empty for cgroup v2.
};

/// By mount point.
using Mounts = std::map<std::string, Mount>;

[[noreturn]] void refuse_file(const std::string& path, std::string_view text, std::string_view wanted) {
  throw Error(fmt::format("cannot tell this process's limits: {} has '{}' in place of {}", path,
                          text.substr(0, std::min<std::size_t>(text.find('\n'), 80)), wanted));
}

bool lists(std::string_view list, std::string_view name) {
  return std::ranges::count(split(list, ','), name) > 0;
}

/// Decodes a path from mountinfo, where a blank or a backslash is three octal digits. "/" becomes "".
std::string unescaped(std::string_view path) {
  std::string plain;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const bool is_escape = path[at] == '\\' && at + 3 < path.size();
    const auto digit = [&](std::size_t place) { return path[at + place] - '0'; };
    plain += is_escape ? static_cast<char>(64 * digit(1) + 8 * digit(2) + digit(3)) : path[at];
    if (is_escape) at += 3;
  }
  return plain == "/" ? "" : plain;
}

/// A line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". A later mount hides an earlier.
Mounts read_mounts(const std::string& root) {
  const std::string path = root + "/proc/self/mountinfo";
  const std::string text = read_if_present(path).value_or("");
  Mounts mounts;
  for (const std::string_view line : split(text, '\n')) {
    const bool is_v2 = line.find(" - cgroup2 ") != std::string_view::npos;
    if (!is_v2 && line.find(" - cgroup ") == std::string_view::npos) continue;
    const std::vector<std::string_view> words = words_of(line);
    if (words.size() < 9) refuse_file(path, line, "a mount");
    mounts[unescaped(words[4])] = {unescaped(words[3]), std::string(is_v2 ? "" : words.back())};
  }
  return mounts;
}

/// The visible folders of the cgroup and of its ancestors, outermost first. `controller` is empty for cgroup
/// v2.
std::vector<std::string> folders_of(std::string_view group, std::string_view controller,
                                    const Mounts& mounts) {
  std::vector<std::string> most;
  for (const auto& [point, mount] : mounts) {
    if (!lists(mount.controllers, controller) || !(std::string(group) + "/").starts_with(mount.group + "/"))
      continue;
    std::vector<std::string> folders{point};
    const std::vector<std::string_view> names = split(group.substr(mount.group.size()), '/');
    // The group is outside the mount's cgroup namespace.
    if (std::ranges::count(names, std::string_view("..")) > 0) continue;
    for (const std::string_view name : names) {
      if (!name.empty()) folders.push_back(fmt::format("{}/{}", folders.back(), name));
    }
    if (folders.size() > most.size()) most = std::move(folders);
  }
  return most;
}

/// Reads the limits in one cgroup's folder.
class Group {
 public:
  Group(const std::string& root, std::string folder, Limits& limits)
      : root_(root), folder_(std::move(folder)), limits_(limits) {}

  void add_memory(std::string_view file) {
    const std::optional<std::string> text = read(file);
    if (text && *text != "max") add(limits_.memory, number_in(file, *text, 0), file);
  }

  /// Cgroup v1 reports the least limit of the ancestor groups, whose folders a container cannot see.
  void add_inherited_memory() {
    constexpr std::string_view kFile = "memory.stat";
    const std::uint64_t bytes = count_after(read(kFile).value_or(""), "hierarchical_memory_limit");
    const auto is_looser = [&](const Limit& limit) { return limit.amount > bytes; };
    if (bytes > 0 && std::ranges::all_of(limits_.memory, is_looser)) add(limits_.memory, bytes, kFile);
  }

  void add_v2_quota() {
    constexpr std::string_view kFile = "cpu.max";
    const std::optional<std::string> text = read(kFile);
    if (!text) return;
    const std::vector<std::string_view> words = words_of(*text);
    if (words.size() != 2) refuse_file(path_of(kFile), *text, "a quota and a period");
    if (words[0] == "max") return;
    add(limits_.cpus, divide_up(number_in(kFile, words[0]), number_in(kFile, words[1])), kFile);
  }

  void add_v1_quota() {
    constexpr std::string_view kQuota = "cpu.cfs_quota_us";
    constexpr std::string_view kPeriod = "cpu.cfs_period_us";
    const std::optional<std::string> text = read(kQuota);
    if (!text || *text == "-1") return;
    const std::uint64_t quota_us = number_in(kQuota, *text);
    add(limits_.cpus, divide_up(quota_us, number_in(kPeriod, read(kPeriod).value_or(""))), kQuota);
  }

 private:
  [[nodiscard]] std::string path_of(std::string_view file) const {
    return fmt::format("{}{}/{}", root_, folder_, file);
  }

  [[nodiscard]] std::optional<std::string> read(std::string_view file) const {
    return read_if_present(path_of(file));
  }

  [[nodiscard]] std::uint64_t number_in(std::string_view file, std::string_view text,
                                        std::uint64_t least = 1) const {
    const auto number = parse_number<std::uint64_t>(text);
    if (!number || *number < least) refuse_file(path_of(file), text, "a limit");
    return *number;
  }

  /// Appends a limit. Its id is the folder's inode, since containers give different groups the same path.
  void add(std::vector<Limit>& kind, std::uint64_t amount, std::string_view file) const {
    struct stat status {};
    if (::stat(path_of(".").c_str(), &status) != 0) throw_errno("inspect", path_of("."));
    kind.push_back({amount, fmt::format("cgroup-{}-{}-{}", status.st_dev, status.st_ino, file),
                    fmt::format("the cgroup ({}/{})", folder_, file)});
  }

  const std::string& root_;
  std::string folder_;
  Limits& limits_;
};

/// A line of the file is "NUMBER:CONTROLLERS:GROUP", with no controllers for cgroup v2.
void add_cgroup_limits(const std::string& root, Limits& limits) {
  const std::string path = root + "/proc/self/cgroup";
  const std::string text = read_if_present(path).value_or("");
  if (text.empty()) return;
  const Mounts mounts = read_mounts(root);
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || !fields[2].starts_with('/')) refuse_file(path, line, "a cgroup");
    const auto folders = [&](std::string_view controller) {
      const std::string_view group = line.substr(fields[0].size() + fields[1].size() + 2);
      return lists(fields[1], controller) ? folders_of(group, controller, mounts)
                                          : std::vector<std::string>();
    };
    for (const std::string& folder : folders("")) {
      Group group(root, folder, limits);
      group.add_memory("memory.max");
      group.add_v2_quota();
    }
    for (const std::string& folder : folders("cpu")) Group(root, folder, limits).add_v1_quota();
    const std::vector<std::string> memory = folders("memory");
    for (const std::string& folder : memory) Group(root, folder, limits).add_memory("memory.limit_in_bytes");
    if (!memory.empty() && !mounts.at(memory.front()).group.empty())
      Group(root, memory.front(), limits).add_inherited_memory();
  }
}

[[noreturn]] void refuse_variable(std::string_view name, std::string_view text, std::string_view wanted) {
  throw Error(fmt::format("Slurm's variable {} is '{}', not {}; mend or unset it", name, text, wanted));
}

/// What Slurm has given to a batch script or a step on this node. The tasks of a step share it evenly.
class Step {
 public:
  Step(std::span<const std::string> environment, std::string job)
      : environment_(environment),
        job_(std::move(job)),
        step_tasks_(count_on_node("SLURM_STEP_TASKS_PER_NODE", /*of_steps_nodes=*/true)) {}

  void add_to(Limits& limits) const {
    const std::optional<Amount> cpus = usable_cpus();
    if (cpus) add(limits.cpus, *cpus);
    if (const std::uint64_t bytes = size_bytes("SLURM_MEM_PER_NODE"); bytes > 0)
      add(limits.memory, {bytes, "SLURM_MEM_PER_NODE"});
    add_memory_for_each(limits, "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE", [&] { return cpus; });
    add_memory_for_each(limits, "SLURM_MEM_PER_GPU", "SLURM_GPUS_ON_NODE", [&] { return gpus(); });
  }

 private:
  struct Amount {
    std::uint64_t count = 0;
    std::string_view variable;
  };

  [[nodiscard]] std::string_view text(std::string_view name) const {
    return find_variable(environment_, name).value_or("");
  }

  /// Reads a size variable. 0 if it is not set, or stands for all of the node's memory.
  [[nodiscard]] std::uint64_t size_bytes(std::string_view name) const {
    std::string_view digits = text(name);
    if (digits.empty()) return 0;
    const std::size_t unit = std::string_view("kmgt").find(to_lower(digits).back());
    if (unit != std::string_view::npos) digits.remove_suffix(1);
    const auto count = parse_number<std::uint32_t>(digits);
    const std::uint64_t unit_bytes = unit == std::string_view::npos ? kMiB : kKiB << (10 * unit);
    if (!count || *count > UINT64_MAX / unit_bytes) refuse_variable(name, text(name), "a size in megabytes");
    return *count * unit_bytes;
  }

  /// Reads this node's count from a list such as "2(x3),1": two on each of three nodes, then one. Unless the
  /// list is of the step's nodes, this node's position in it is unknown, and the largest count is taken.
  [[nodiscard]] std::optional<std::uint64_t> count_on_node(std::string_view name, bool of_steps_nodes) const {
    if (text(name).empty()) return std::nullopt;
    const std::uint64_t node = slurm_number(environment_, "SLURM_NODEID").value_or(0);
    std::uint64_t first = 0;
    std::uint64_t largest = 0;
    std::optional<std::uint64_t> own;
    for (const std::string_view run : split(text(name), ',')) {
      const std::size_t times = run.ends_with(')') ? run.find("(x") : std::string_view::npos;
      const std::uint64_t count = parse_number<std::uint32_t>(run.substr(0, times)).value_or(0);
      const auto nodes = times == std::string_view::npos
                             ? std::optional(1U)
                             : parse_number<std::uint32_t>(run.substr(times + 2, run.size() - times - 3));
      if (count == 0 || !nodes) refuse_variable(name, text(name), "a count for each node, such as 2(x3),1");
      if (node >= first && node < first + *nodes) own = count;
      first += *nodes;
      largest = std::max(largest, count);
    }
    return of_steps_nodes ? own.value_or(largest) : largest;
  }

  /// Under --hint=nomultithread or --threads-per-core, SLURM_CPUS_ON_NODE also counts hardware threads that
  /// the step may not use and gets no memory for. The job's count and SLURM_CPUS_PER_TASK leave those out.
  [[nodiscard]] std::optional<Amount> usable_cpus() const {
    constexpr std::string_view kOnNode = "SLURM_CPUS_ON_NODE";
    constexpr std::string_view kOfJob = "SLURM_JOB_CPUS_PER_NODE";
    constexpr std::string_view kPerTask = "SLURM_CPUS_PER_TASK";
    const std::optional<std::uint64_t> on_node = slurm_number(environment_, kOnNode);
    if (on_node == 0U) refuse_variable(kOnNode, text(kOnNode), "a number of CPUs");
    const std::string_view step_nodes = text("SLURM_STEP_NODELIST");
    const auto of_job = count_on_node(kOfJob, step_nodes.empty() || step_nodes == text("SLURM_JOB_NODELIST"));
    if (of_job && (!on_node || *of_job < *on_node)) return Amount{*of_job, kOfJob};
    if (!on_node) return std::nullopt;
    const bool spares_threads =
        slurm_number(environment_, "SLURM_THREADS_PER_CORE") || text("SLURM_HINT") == "nomultithread";
    const std::uint64_t asked =
        spares_threads ? step_tasks_.value_or(0) * slurm_number(environment_, kPerTask).value_or(0) : 0;
    return asked > 0 && 2 * asked <= *on_node ? Amount{asked, kPerTask} : Amount{*on_node, kOnNode};
  }

  [[nodiscard]] std::optional<Amount> gpus() const {
    constexpr std::string_view kOnNode = "SLURM_GPUS_ON_NODE";
    if (const auto count = slurm_number(environment_, kOnNode)) return Amount{*count, kOnNode};
    for (const std::string_view list : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}) {
      if (!text(list).empty()) return Amount{split(text(list), ',').size(), list};
    }
    return std::nullopt;
  }

  template <class Count>
  void add_memory_for_each(Limits& limits, std::string_view name, std::string_view counter,
                           const Count& count_them) const {
    const std::uint64_t each_bytes = size_bytes(name);
    if (each_bytes == 0) return;
    const std::optional<Amount> things = count_them();
    if (!things) {
      throw Error(
          fmt::format("Slurm's variable {} is set, but not {}, so the job's memory is not known; set "
                      "that, or ask Slurm for --mem",
                      name, counter));
    }
    if (things->count > 0 && each_bytes <= UINT64_MAX / things->count)
      add(limits.memory, {each_bytes * things->count, name});
  }

  void add(std::vector<Limit>& kind, const Amount& amount) const {
    const std::uint64_t tasks = step_tasks_.value_or(1);
    kind.push_back(
        {std::max<std::uint64_t>(1, amount.count / tasks),
         fmt::format("slurm-{}.{}.{}-{}", job_, text("SLURM_STEP_ID"), text("SLURM_PROCID"), amount.variable),
         fmt::format("Slurm job {} ({}{})", job_, amount.variable,
                     tasks > 1 ? fmt::format(", shared by {} tasks", tasks) : "")});
  }

  std::span<const std::string> environment_;
  std::string job_;
  std::optional<std::uint64_t> step_tasks_;  ///< The step's tasks on this node. Empty for a batch script.
};

void add_slurm_limits(std::span<const std::string> environment, Limits& limits) {
  if (auto job = slurm_job(environment)) Step(environment, std::move(*job)).add_to(limits);
}

Limit machine_memory(const std::string& root) {
  const std::string path = root + "/proc/meminfo";
  const std::uint64_t bytes = parse_memory(read_file(path, kMiB)).total_bytes;
  if (bytes == 0) throw Error(fmt::format("{} does not give the machine's memory as MemTotal", path));
  return {bytes, "machine", "the machine"};
}

void add_task_limit(std::span<const std::string> environment, Limits& limits) {
  const std::string_view text = find_variable(environment, kCpusVariable).value_or("");
  if (text.empty()) return;
  const std::uint32_t cpus = parse_number<std::uint32_t>(text).value_or(0);
  if (cpus == 0)
    throw Error(fmt::format("{} is '{}', not a number of cores; mend or unset it", kCpusVariable, text));
  limits.cpus.push_back({cpus, "task", fmt::format("the task that started it ({})", kCpusVariable)});
}

}  // namespace

Limits read_limits(const std::string& root, std::span<const std::string> environment, std::size_t cores) {
  Limits limits{{{cores, "machine", "the machine and its CPU affinity"}}, {machine_memory(root)}};
  const std::uint64_t machine_bytes = limits.memory_bytes();
  add_cgroup_limits(root, limits);
  add_slurm_limits(environment, limits);
  add_task_limit(environment, limits);
  // Cgroup v1 writes "no limit" as a huge number.
  std::erase_if(limits.memory, [&](const Limit& limit) { return limit.amount > machine_bytes; });
  const std::string boot(trim(read_proc(root + "/proc/sys/kernel/random/boot_id")));
  for (std::vector<Limit>* kind : {&limits.cpus, &limits.memory}) {
    std::ranges::stable_sort(*kind, {}, &Limit::amount);
    for (Limit& limit : *kind) limit.id = fmt::format("{}:{}", boot, limit.id);
  }
  return limits;
}

Limits own_limits() { return read_limits("", current_environment(), usable_cores().size()); }

std::optional<std::uint32_t> slurm_number(std::span<const std::string> environment, std::string_view name) {
  const std::string_view text = find_variable(environment, name).value_or("");
  const auto number = parse_number<std::uint32_t>(text);
  if (!number && !text.empty()) refuse_variable(name, text, "a whole number");
  return number;
}

std::optional<std::string> slurm_job(std::span<const std::string> environment) {
  const auto has = [&](std::string_view name) {
    return !find_variable(environment, name).value_or("").empty();
  };
  // The shell of `salloc` has the job's id, but runs on no node of it.
  if (!has("SLURMD_NODENAME") && !has("SLURM_CPUS_ON_NODE")) return std::nullopt;
  const auto job = slurm_number(environment, "SLURM_JOB_ID");
  return job ? std::optional(std::to_string(*job)) : std::nullopt;
}

rlimit allow_many_descriptors() {
  rlimit before{};
  if (::getrlimit(RLIMIT_NOFILE, &before) != 0) throw_errno("read", "the limit on open files");
  limit_descriptors(0, {before.rlim_max, before.rlim_max});
  return before;
}

void keep_freed_memory() {
  ::mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
}

void limit_descriptors(pid_t pid, const rlimit& limit) {
  if (::prlimit(pid, RLIMIT_NOFILE, &limit, nullptr) != 0) throw_errno("set", "the limit on open files");
}

}  // namespace formic::process

#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a process may really use of its machine. Files are read under `root`, which is empty for the real
// ones. A file or variable that is there but cannot be understood throws an Error that names it.
namespace formic::process {

struct Limit {
  std::uint64_t amount = 0;  ///< Cores or bytes.
  std::string id;            ///< Equal for two processes exactly when they share this limit.
  std::string source;        ///< For messages, after the words "the limit of".
};

/// Each list is sorted with the tightest limit first, and always holds the machine's own.
struct Limits {
  std::vector<Limit> cpus;
  std::vector<Limit> memory;

  [[nodiscard]] std::uint32_t cores() const { return static_cast<std::uint32_t>(cpus.front().amount); }
  [[nodiscard]] std::uint64_t memory_bytes() const { return memory.front().amount; }
};

/// Gathers the limits of the machine, of cgroups, of a Slurm job and of a Formic task. `cores` is the size of
/// the CPU affinity mask.
Limits read_limits(const std::string& root, std::span<const std::string> environment, std::size_t cores);

/// The limits on this process.
Limits own_limits();

/// The Slurm job's id, if the environment is that of a process on one of the job's nodes.
std::optional<std::string> slurm_job(std::span<const std::string> environment);

/// The value of one of Slurm's variables that holds a whole number, if it is set.
std::optional<std::uint32_t> slurm_number(std::span<const std::string> environment, std::string_view name);

/// Raises this process's limit on open files, usually 1,024, to its hard limit. Returns the earlier limit.
rlimit allow_many_descriptors();

/// Sets a child's limit on open files. Some users' programs fail with a descriptor above 1,023.
void limit_descriptors(pid_t pid, const rlimit& limit);

/// Lets malloc keep some MiB of freed memory. A process that takes and frees as much over and over would
/// otherwise pay the kernel for every page each time.
void keep_freed_memory();

}  // namespace formic::process

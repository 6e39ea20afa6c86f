#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The kernel's counters for the whole machine. Each parser takes the text of the file that it names.
namespace formic::process {

struct CpuTicks {
  std::uint64_t busy = 0;
  std::uint64_t idle = 0;  ///< Waiting for a disk is idle too.
};

struct MemoryFigures {
  std::uint64_t total_bytes = 0;
  std::uint64_t used_bytes = 0;  ///< Caches that can be dropped do not count.
};

struct DiskCounters {
  std::uint64_t reads = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t writes = 0;
  std::uint64_t written_bytes = 0;
  std::uint32_t waited_ms = 0;  ///< By all requests. It wraps, as does the next.
  std::uint32_t busy_ms = 0;
};

/// /proc/stat, summed over `cores`, which are in rising order.
CpuTicks parse_cpu_ticks(std::string_view text, std::span<const std::uint32_t> cores);

/// /proc/meminfo
MemoryFigures parse_memory(std::string_view text);

/// /proc/diskstats. For a filesystem that names no disk, as overlays and Btrfs do, it is the most used one.
DiskCounters parse_disk(std::string_view text, dev_t device);

/// All of the machine's, whatever limits this process has.
std::uint64_t physical_memory_bytes();

/// Unlike any other machine's, and new each time that this one starts.
std::string boot_id();

/// Those that this process may run on, in rising order.
std::vector<std::uint32_t> usable_cores();

/// Confines a process of one thread, and all that it starts from now on. Throws Error.
void pin(pid_t pid, std::span<const std::uint32_t> cores);

}  // namespace formic::process

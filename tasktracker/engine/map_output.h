#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/base/file.h"
#include "common/model/job.h"

namespace formic::engine {

inline constexpr std::uint32_t kMapOutputVersion = 1;

/// The index that ends a map output file, given where each partition's run ends.
std::string encode_index(std::span<const std::uint64_t> partition_ends);

/// Where partition `first` of a map output file starts, and then where it and the next ones end, up to `most`
/// of them. A partition's bytes, in place or copied elsewhere, are one of a reducer's RunTask::segments; the
/// reducer verifies their checksums. Throws Error if the file is cut short, or the entry of `first` is
/// missing or damaged.
std::vector<std::uint64_t> find_partitions(const File& file, std::uint32_t first, std::uint32_t most);

/// The same for one partition.
FileRange find_partition(const std::string& path, std::uint32_t partition);

}  // namespace formic::engine

#pragma once

#include <formic/detail/pages.h>
#include <formic/detail/records.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace formic::engine {

/// Records in a fixed amount of memory, which can be read back by partition and key.
///
///     | entries ->   | as much again, for the sort |   free   |   <- records |
class SortArena {
 public:
  SortArena(std::uint64_t memory_bytes, std::uint32_t partitions);

  /// False if there is no room.
  bool try_add(std::uint32_t partition, std::string_view key, std::string_view value);

  [[nodiscard]] bool empty() const { return count_ == 0; }

  /// Call once, after the last record.
  void group_by_partition();
  /// Sorts one partition. Null if it has no records.
  std::unique_ptr<detail::RecordSource> sorted(std::uint32_t partition);

  /// Empties the arena, and gives its memory back if `release` is set.
  void clear(bool release);

 private:
  bool grow(std::size_t wanted_bytes);

  std::size_t size_bytes_;
  // The arena starts small, on the heap, since a short task would spend its time on taking pages from the
  // kernel.
  std::unique_ptr<char[]> first_bytes_;
  detail::Pages pages_;
  char* data_ = nullptr;
  std::size_t capacity_bytes_ = 0;
  std::size_t count_ = 0;
  std::size_t records_start_ = 0;
  /// Each partition's number of entries; after group_by_partition, where they end.
  std::vector<std::uint32_t> partition_ends_;
};

}  // namespace formic::engine

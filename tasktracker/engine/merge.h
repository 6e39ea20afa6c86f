#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tasktracker/engine/attempt.h"
#include "tasktracker/engine/run_file.h"
#include "tasktracker/engine/sort_arena.h"

namespace formic::engine {

/// Merges sorted runs into one stream in key order; among equal keys, an earlier run's records come first. If
/// there are more runs than `memory_bytes` can hold open, the constructor merges
/// some into spill files.
class MergedRuns : public RecordSource {
 public:
  MergedRuns(Attempt& attempt, std::vector<StoredRun> runs, std::uint64_t memory_bytes);
  ~MergedRuns() override;

  std::span<const Record> next_batch() override;

  /// From 0 to 1.
  [[nodiscard]] double fraction_read() const;

  /// Of the runs that it was given.
  [[nodiscard]] std::uint64_t stored_bytes() const { return stored_bytes_; }

 private:
  /// False if the records do not fit.
  bool sort_in_memory(std::span<const StoredRun> runs, std::uint64_t memory_bytes);
  StoredRun merge_to_spill(std::span<const StoredRun> runs);

  Attempt& attempt_;
  std::vector<std::string> spill_paths_;
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t total_bytes_ = 0;  ///< Of the runs that `merged_` reads.
  std::uint64_t bytes_read_ = 0;
  std::optional<SortArena> arena_;
  std::unique_ptr<RecordSource> merged_;
};

/// The task's segments that came along one edge.
std::vector<StoredRun> runs_of_edge(const RunTask& order, std::size_t edge);

/// A reduce task's segments, merged. It reports the attempt's progress and counts what it reads. Throws
/// DamagedSegment, which run_attempt reports so that the map runs again.
class ReduceInput final : public MergedRuns {
 public:
  /// Reads the first edge, with all the task's memory.
  explicit ReduceInput(Attempt& attempt);
  ReduceInput(Attempt& attempt, std::vector<StoredRun> runs, std::uint64_t memory_bytes);

  std::span<const Record> next_batch() override;

 private:
  Attempt& reporter_;
  std::int64_t& record_count_;
};

}  // namespace formic::engine

#pragma once

#include <formic/detail/records.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/units.h"
#include "common/model/job.h"
#include "tasktracker/engine/attempt.h"

// A run is records in key order, stored as checksummed blocks. Spills and map output are files of runs.
namespace formic::engine {

using detail::Record;
using detail::RecordSource;

inline constexpr std::size_t kBlockBytes = 64 * kKiB;

/// For a key and its value together. Each of the two can be as long as the longest line allowed.
inline constexpr std::size_t kMaxRecordBytes = 640 * kMiB;

/// A reducer's input that is missing or fails its checksum.
class DamagedSegment : public Error {
 public:
  DamagedSegment(const std::string& message, std::uint32_t position) : Error(message), segment(position) {}

  std::uint32_t segment;  ///< A position in RunTask::segments.
};

/// Writes runs, one after another, to a new file.
class RunWriter {
 public:
  /// If `digested` is set, the writer makes a digest of each run, reading its values in that form. With a
  /// RunTask::wrong_seed, it leaves one record out.
  explicit RunWriter(const std::string& path, std::optional<ValueForm> digested = std::nullopt,
                     std::uint64_t wrong_seed = 0);

  /// Throws InputError for a record beyond kMaxRecordBytes.
  void add(std::string_view key, std::string_view value);
  void add_all(RecordSource& records);

  /// Returns where the records since the last call lie. They can be read after `finish`.
  FileRange end_run();
  /// Appends `trailer` and writes out what is buffered. Returns the file's size.
  std::uint64_t finish(std::string_view trailer = {});

  [[nodiscard]] std::uint64_t record_count() const { return record_count_; }
  /// For each ended run: the sum of its records' hashes, or a hash of them all if they are `ordered`.
  [[nodiscard]] const std::vector<Digest>& digests() const { return digests_; }

 private:
  void make_room(std::size_t record_bytes);
  void leave_out_a_record();
  void end_block();
  std::uint32_t compress(std::span<char> records);
  void flush();

  File file_;
  std::unique_ptr<char[]> buffer_;  ///< Finished blocks, then the open one.
  std::size_t capacity_ = 0;
  std::size_t block_start_ = 0;
  std::size_t used_ = 0;
  std::string compressed_;
  std::uint32_t blocks_to_skip_ = 0;  ///< How many blocks to leave uncompressed before LZ4 is tried again.
  std::uint32_t next_skip_ = 1;       ///< `blocks_to_skip_` after LZ4's next failure.
  std::uint64_t flushed_bytes_ = 0;
  std::uint64_t run_start_ = 0;
  std::uint64_t record_count_ = 0;
  std::optional<ValueForm> digested_;
  std::uint64_t wrong_seed_;
  Digest run_digest_ = 0;  ///< Of the open run's ended blocks.
  std::vector<Digest> digests_;
};

struct StoredRun {
  FileRange range;
  std::optional<std::uint32_t> segment;  ///< Set for a reducer's input, whose faults throw DamagedSegment.
};

/// Reads a run, verifying each block. The keys are padded for padded_key_prefix. The stored size of each
/// block read is added to `bytes_read`.
std::unique_ptr<RecordSource> read_run(const StoredRun& run, std::uint64_t& bytes_read);

/// A reader for each run, to be read side by side. However many there are, they keep only a share of the
/// limit on open files.
std::vector<std::unique_ptr<RecordSource>> read_runs(std::span<const StoredRun> runs,
                                                     std::uint64_t& bytes_read);

/// Reads the runs one after another, at little cost for each. `runs` must outlive the reader.
std::unique_ptr<RecordSource> read_in_turn(std::span<const StoredRun> runs, std::uint64_t& bytes_read);

}  // namespace formic::engine

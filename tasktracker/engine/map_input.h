#pragma once

#include <formic/detail/ports.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/storage/format/line_reader.h"
#include "tasktracker/engine/row_input.h"

namespace formic::engine {

/// `lines` with each `\r\n` turned into `\n`, and each other `\r` too if `lone_cr_ends_line`. The result
/// views `lines` or `storage`, and in `storage` it is padded as a LineChunk is.
std::string_view with_plain_line_ends(std::string_view lines, bool lone_cr_ends_line, std::string& storage);

/// The reader of every map task: it reads a split's records, counts them, and reports progress. A C++ job
/// takes them one by one, through LineSource::for_each or `rows`. A pipe job takes them a chunk at a time.
class MapInput final : public detail::LineSource {
 public:
  /// Called every few lines with the fraction read.
  using Watcher = std::function<void(double fraction)>;
  /// `offset` is the record's place in its file. `stored_bytes` includes its delimiter.
  using RecordVisitor =
      std::function<void(std::string_view record, std::uint64_t offset, std::size_t stored_bytes)>;

  /// With `bad`, it leaves those records out, and adds malformed rows to them.
  MapInput(Split split, Watcher watcher, storage::LineRules rules = {}, BadRecords* bad = nullptr);
  ~MapInput();

  /// Null at the end. The chunk is valid until the next call.
  const storage::LineChunk* next_chunk();
  /// The chunk's lines, each ending in a plain `\n`. Requires that `\n` is the delimiter.
  std::string_view chunk_as_lines();
  /// In place of chunk_as_lines, for any delimiter.
  void for_each_in_chunk(const RecordVisitor& visit);

  /// Null unless the split is CSV. Its chunks are then those of RowInput::next_text.
  [[nodiscard]] RowInput* rows() const { return rows_.get(); }

  /// Of the latest chunk. Requires that the split is not CSV.
  [[nodiscard]] const FileRange& range() const { return reader_.range(); }

  /// For a C++ job. Without a handler, what its map throws ends the reading.
  void on_failure(FailureHandler handler);
  // These two are for that handler, and require BadRecords.
  [[nodiscard]] std::uint64_t record_number() const;
  /// While `map` runs, the input is the failed record alone. `map` must not throw.
  void replay_record(const std::function<void()>& map);

  /// Without those that were left out.
  [[nodiscard]] std::uint64_t line_count() const {
    return rows_ ? rows_->row_count() : line_count_ - left_out_count_;
  }
  [[nodiscard]] std::uint64_t bytes_read() const {
    return rows_ ? rows_->reader().bytes_read() : reader_.bytes_read();
  }
  /// Whether a sample's latest record may be false, as when it starts inside a quoted field; see
  /// CsvReader::is_guessed.
  [[nodiscard]] bool is_guessed() const { return rows_ && rows_->reader().is_guessed(); }

  /// The line that a C++ job is mapping, such as "line 7 (byte 120) of /data/a.txt", written into `buffer`;
  /// or the block of lines; empty between them. A split that starts inside a file knows no line numbers. Safe
  /// in a signal handler.
  [[nodiscard]] std::string_view describe_position(std::span<char> buffer) const;

  /// From now on, a crash or an exit inside `map` prints the position to stderr first.
  static void report_crashes();

 private:
  const detail::LineBatch* next_batch() override;
  const detail::LineBatch* next_block() override;
  [[nodiscard]] bool traces_failures() const override { return bad_ != nullptr || on_failure_; }
  bool skips_failed_record() override { return on_failure_ && on_failure_(); }
  bool start_chunk();
  /// How many lines come before the next bad one, counting from the first that is not in `line_count_`.
  [[nodiscard]] std::uint64_t good_lines_ahead() const;
  std::string_view without_bad_lines(std::string_view lines);

  storage::LineRules rules_;
  std::unique_ptr<RowInput> rows_;
  storage::LineReader reader_;  ///< It has no ranges if `rows_` reads them.
  Watcher watcher_;
  double fraction_ = 0;  ///< The fraction of the split that was read before this chunk.
  std::optional<storage::LineChunk> chunk_;
  std::string plain_lines_;
  std::vector<std::uint32_t> ends_;  ///< Of the chunk's lines.
  std::size_t next_end_ = 0;
  std::size_t chunk_lines_ = 0;
  volatile bool is_in_block_ = false;  ///< A signal handler reads it.
  detail::LineBatch batch_;
  storage::TextOrigin origin_;  ///< Of the batch.
  std::uint64_t line_count_ = 0;
  std::uint64_t first_line_number_ = 0;  ///< Of the chunk; 0 if unknown.

  BadRecords* bad_;
  FailureHandler on_failure_;
  Replay replay_ = Replay::none;
  std::uint64_t left_out_count_ = 0;  ///< Of `line_count_`.
  std::string good_lines_;
};

}  // namespace formic::engine

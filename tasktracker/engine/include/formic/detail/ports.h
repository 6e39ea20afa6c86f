#pragma once

#include <formic/detail/byte_buffer.h>
#include <formic/detail/records.h>
#include <formic/line.h>
#include <formic/lines.h>
#include <formic/row.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

// Where a job's inlined loops meet the compiled runtime.
namespace formic {
class Context;
class Output;
}  // namespace formic

namespace formic::engine {
struct Shuffle;
}  // namespace formic::engine

namespace formic::detail {

std::uint32_t reducer_count(const engine::Shuffle& shuffle);
std::uint64_t table_memory_bytes(const engine::Shuffle& shuffle);
/// The key's partition: by hash, or by range in a job with a total order.
std::uint32_t default_partition(const engine::Shuffle& shuffle, std::string_view key);
void send_record(engine::Shuffle& shuffle, std::uint64_t partition, std::string_view key,
                 std::string_view value);

class LineSource {
 public:
  LineSource(const LineSource&) = delete;
  LineSource& operator=(const LineSource&) = delete;

  /// Calls `on_chunk(text)` when the memory that lines are in may have changed, and `on_line(line)` for each.
  template <class OnChunk, class OnLine>
  void for_each(OnChunk on_chunk, OnLine on_line) {
    while (const LineBatch* batch = next_batch()) {
      on_chunk(batch->chunk);
      const char* const chunk = batch->chunk.data();
      std::uint32_t start = batch->start;
      for (const std::uint32_t& end : std::span(batch->ends, batch->count)) {
        current_end_ = &end;
        try {
          on_line(Line({chunk + start, end - start}, *batch));
        } catch (...) {
          const bool goes_on = skips_failed_record();
          current_end_ = &end;
          if (!goes_on) throw;
        }
        start = end + 1;
      }
      current_end_ = nullptr;
    }
    on_chunk({});
  }

  /// In place of for_each: calls `on_lines(lines)` with a chunk at a time, or with single lines if failures
  /// must be traced to them.
  template <class OnChunk, class OnLines>
  void for_each_block(OnChunk on_chunk, OnLines on_lines) {
    if (traces_failures()) {
      return for_each(on_chunk, [&](const Line& line) {
        on_lines(Lines({line.bytes_.data(), line.bytes_.size() + 1}, *line.batch_));
      });
    }
    while (const LineBatch* batch = next_block()) {
      on_chunk(batch->chunk);
      on_lines(Lines(batch->chunk, *batch));
    }
    on_chunk({});
  }

  /// In place of for_each: the next line, which lasts until the next call. Empty at the end.
  std::optional<Line> next() {
    const std::uint32_t* end = current_end_;
    std::uint32_t start = 0;
    if (end != nullptr && end + 1 != pulled_->ends + pulled_->count) {
      start = *end++ + 1;
    } else {
      current_end_ = nullptr;
      pulled_ = next_batch();
      if (pulled_ == nullptr) return std::nullopt;
      start = pulled_->start;
      end = pulled_->ends;
    }
    current_end_ = end;
    return Line({pulled_->chunk.data() + start, *end - start}, *pulled_);
  }

 protected:
  LineSource() = default;
  ~LineSource() = default;

  /// Null at the end.
  virtual const LineBatch* next_batch() = 0;
  /// In place of next_batch: a whole chunk, with no `ends`.
  virtual const LineBatch* next_block() = 0;
  [[nodiscard]] virtual bool traces_failures() const = 0;
  /// Called while the exception of a line's map is handled. It may call for_each itself.
  virtual bool skips_failed_record() = 0;
  /// The batch's entry for the line that is being mapped, or null.
  [[nodiscard]] const std::uint32_t* current_end() const { return current_end_; }

 private:
  const std::uint32_t* volatile current_end_ = nullptr;  ///< A signal handler reads it.
  const LineBatch* pulled_ = nullptr;                    ///< The batch that `next` is in.
};

/// Sorted records, taken a key at a time.
class Groups {
 public:
  explicit Groups(RecordSource& records) : records_(records), record_(records.next()) {}

  /// Starts a group at the current record, and copies its key. False at the end.
  bool open() {
    if (record_ == nullptr) return false;
    key_.truncate(0);
    key_.append(record_->key);
    in_group_ = true;
    ++count_;
    return true;
  }

  /// Groups by the first bytes of the key alone.
  void narrow(std::size_t key_bytes) {
    key_.truncate(key_bytes);
    by_prefix_ = true;
  }

  void advance() {
    record_ = records_.next();
    in_group_ = record_ != nullptr &&
                (by_prefix_ ? record_->key.starts_with(key()) : same_bytes(record_->key, key()));
  }

  /// Passes over what is left of the group.
  void close() {
    while (in_group_) advance();
  }

  [[nodiscard]] bool has_record() const { return record_ != nullptr; }
  [[nodiscard]] bool in_group() const { return in_group_; }
  [[nodiscard]] const Record& record() const { return *record_; }
  [[nodiscard]] std::string_view key() const { return key_.view(); }
  [[nodiscard]] std::uint64_t count() const { return count_; }

 private:
  RecordSource& records_;
  const Record* record_;
  ByteBuffer key_;
  bool in_group_ = false;
  bool by_prefix_ = false;
  std::uint64_t count_ = 0;
};

/// Reads a key's values again, for the repeated loops over one side of a join.
class GroupRereader {
 public:
  GroupRereader() = default;
  GroupRereader(const GroupRereader&) = delete;
  GroupRereader& operator=(const GroupRereader&) = delete;
  virtual ~GroupRereader() = default;

  /// Keys must be asked for in order. The records have values only, and can be read until another key is
  /// asked for.
  virtual std::unique_ptr<RecordSource> read(std::string_view key) = 0;
};

class RecordSink {
 public:
  virtual void add(std::string_view key, std::string_view value) = 0;

 protected:
  ~RecordSink() = default;
};

/// How a job passes pairs to the `map` of the next job in the same task.
template <class Key, class Value>
class PairConsumer {
 public:
  virtual void take(const Key& key, const Value& value) = 0;

 protected:
  ~PairConsumer() = default;
};

/// Where a step's results go. Exactly one is set.
struct Target {
  Output* text = nullptr;
  void* next_map = nullptr;  ///< A PairConsumer of the step's types.
  RecordSink* records = nullptr;
  engine::Shuffle* shuffle = nullptr;
};

class PackedTable;

/// One of a job's constructor arguments: a packed value, or a table.
struct Argument {
  std::string_view bytes;
  std::shared_ptr<const PackedTable> table;
};

/// One job's map or reduce within a task. Exactly one of the sources is set.
struct Step {
  Context& context;
  std::vector<Argument> arguments;
  Target target;

  LineSource* lines = nullptr;
  RowSource* rows = nullptr;  ///< Beside `lines`, if the files are CSV.
  RecordSource* records = nullptr;
  std::array<Groups*, 2> groups{};                    ///< A reduce has the first, and a join both.
  std::array<GroupRereader*, 2> rereaders{};          ///< For the sides of a join.
  std::function<void(void* next_map)> earlier_steps;  ///< Runs them, with that as their target.
};

/// A job's record loops, with its functions inlined. A loop that the job does not need is null.
struct JobCode {
  std::string_view (*type_names)() = nullptr;  ///< The compiler's text for the job, its input and arguments.
  void (*construct)(const Step&) = nullptr;
  /// Returns the number of pairs that it emitted to a shuffle.
  std::uint64_t (*map)(const Step&) = nullptr;
  /// Returns the number of keys. A join has `reduce` and no `map`.
  std::uint64_t (*reduce)(const Step&) = nullptr;
  /// Reads sorted records, and gives each key once.
  std::unique_ptr<RecordSource> (*combined)(RecordSource&) = nullptr;
  void (*print_key)(std::string_view packed, Output&) = nullptr;
  std::uint64_t (*pair_limit)(const Step&) = nullptr;
  bool reads_rows = false;  ///< Its `map` takes a Row.
  bool combines_in_table = false;
  bool total_order = false;
  bool has_own_reduce = false;  ///< Otherwise `reduce` passes on what `combined`, or the shuffle, gives.
  bool gives_text = false;
  bool keeps_partitioning = false;  ///< Reducer i gives, in order, only keys that hash to partition i.
};

}  // namespace formic::detail

#include <fcntl.h>
#include <fmt/format.h>
#include <lz4.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "common/base/error.h"
#include "tasktracker/engine/key_prefix.h"
#include "tasktracker/engine/run_block.h"
#include "tasktracker/engine/run_file.h"

namespace formic::engine {
namespace {

/// Whether a RunWriter could have made the header. A checksum proves nothing of a block that a peer sent.
bool has_possible_sizes(const BlockHeader& header) {
  const std::size_t most_bytes =
      header.stored_bytes == header.record_bytes ? kSizesBytes + kMaxRecordBytes : kBlockBytes;
  return header.stored_bytes > 0 && header.stored_bytes <= header.record_bytes &&
         header.record_bytes <= most_bytes;
}

/// Memory for one block at a time, which does not stay large after a huge record. It is padded, since reading
/// a record's sizes or a key's prefix may run past the block's end.
class BlockBuffer {
 public:
  char* hold(std::size_t bytes) {
    if (bytes > capacity_ || capacity_ > std::max(bytes, 2 * kBlockBytes)) {
      bytes_.reset();
      bytes_ = std::make_unique_for_overwrite<char[]>(bytes + std::max(kSizesBytes, kPrefixReadBytes));
      capacity_ = bytes;
    }
    return bytes_.get();
  }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t capacity_ = 0;
};

/// A file of runs. It is opened at the first read.
class RunFile {
 public:
  enum class Use : std::uint8_t { kept_open, opened_for_each_read, held_whole_if_small };

  RunFile(std::string path, Use use) : path_(std::move(path)), use_(use) {}

  [[nodiscard]] const std::string& path() const { return path_; }

  /// As File::read_at.
  std::size_t read_at(std::uint64_t offset, std::span<char> buffer) {
    if (whole_)
      return whole_->copy(buffer.data(), buffer.size(), std::min<std::uint64_t>(offset, whole_->size()));
    if (use_ == Use::opened_for_each_read) return File(path_, O_RDONLY).read_at(offset, buffer);
    if (!file_) file_.emplace(path_, O_RDONLY);
    if (use_ == Use::held_whole_if_small && buffer.size() < kSmallReadBytes &&
        ++small_reads_ == kManySmallReads)
      read_whole_if_small(*file_);
    return file_->read_at(offset, buffer);
  }

 private:
  // A worker gathers the small runs of many maps into one file, which is best read at once.
  static constexpr std::size_t kSmallReadBytes = 4 * kKiB;
  static constexpr std::size_t kManySmallReads = 32;
  static constexpr std::uint64_t kMostWholeBytes = 8 * kMiB;

  void read_whole_if_small(const File& file) {
    if (const std::uint64_t size_bytes = file.size_bytes(); size_bytes <= kMostWholeBytes) {
      std::string bytes(size_bytes, '\0');
      bytes.resize(file.read_at(0, bytes));
      whole_ = std::move(bytes);
    }
  }

  std::string path_;
  Use use_;
  std::optional<File> file_;
  std::size_t small_reads_ = 0;
  std::optional<std::string> whole_;
};

class RunReader final : public RecordSource {
 public:
  explicit RunReader(std::uint64_t& bytes_read) : bytes_read_(bytes_read) {}

  /// Requires that any earlier run has been read to its end.
  void start(const StoredRun& run, std::shared_ptr<RunFile> file) {
    file_ = std::move(file);
    start_ = run.range.offset;
    length_ = run.range.length;
    segment_ = run.segment;
    offset_ = 0;
  }

  std::span<const Record> next_batch() override {
    try {
      if (next_ == end_ && offset_ < length_) load_block();
      return take_batch();
    } catch (const Error& error) {
      if (segment_ && !explain_shortage(error.what())) throw DamagedSegment(error.what(), *segment_);
      throw;
    }
  }

 private:
  std::span<const Record> take_batch() {
    const char* next = next_;
    const char* const end = end_;
    std::size_t count = 0;
    for (; count < batch_.size() && next < end; ++count) {
      const std::size_t key_bytes = get_size(next);
      const std::size_t value_bytes = get_size(next);
      if (static_cast<std::ptrdiff_t>(key_bytes + value_bytes) > end - next) [[unlikely]]
        throw_overrun();
      batch_[count] = {{next, key_bytes}, {next + key_bytes, value_bytes}};
      next += key_bytes + value_bytes;
    }
    next_ = next;
    return {batch_.data(), count};
  }

  void load_block() {
    if (offset_ == 0) read(0, reinterpret_cast<char*>(&header_), sizeof header_);
    const BlockHeader header = header_;
    const std::uint64_t end = offset_ + sizeof header + header.stored_bytes;
    if (!has_possible_sizes(header) || end > length_) throw_damaged();
    // The next block's header comes with the same read.
    const std::size_t extra_bytes = end < length_ ? sizeof header_ : 0;
    char* records = stored_.hold(header.stored_bytes + extra_bytes);
    read(offset_ + sizeof header, records, header.stored_bytes + extra_bytes);
    if (header.checksum != checksum_of(header, records, offset_)) throw_damaged();
    std::memcpy(&header_, records + header.stored_bytes, extra_bytes);

    if (header.stored_bytes != header.record_bytes) {
      const char* compressed = std::exchange(records, unpacked_.hold(header.record_bytes));
      const auto size = static_cast<int>(header.record_bytes);
      if (LZ4_decompress_safe(compressed, records, static_cast<int>(header.stored_bytes), size) != size)
        throw_damaged();
    }
    next_ = records;
    end_ = records + header.record_bytes;
    bytes_read_ += end - offset_;
    offset_ = end;
  }

  void read(std::uint64_t offset, char* bytes, std::size_t count) const {
    if (file_->read_at(start_ + offset, {bytes, count}) != count) throw_damaged();
  }

  [[noreturn]] void throw_damaged() const {
    throw Error(fmt::format("the block at byte {} of {} is cut short or fails its checksum", start_ + offset_,
                            file_->path()));
  }

  [[noreturn]] void throw_overrun() const {
    throw Error(fmt::format("the block that ends at byte {} of {} is shorter than its records",
                            start_ + offset_, file_->path()));
  }

  std::uint64_t& bytes_read_;
  std::shared_ptr<RunFile> file_;
  std::uint64_t start_ = 0;  ///< Of the run, within the file.
  std::uint64_t length_ = 0;
  std::optional<std::uint32_t> segment_;
  std::uint64_t offset_ = 0;  ///< Of the next block, within the run.
  BlockHeader header_{};      ///< Of that block.
  BlockBuffer stored_;
  BlockBuffer unpacked_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  std::array<Record, 128> batch_;
};

class RunsInTurn final : public RecordSource {
 public:
  RunsInTurn(std::span<const StoredRun> runs, std::uint64_t& bytes_read) : runs_(runs), reader_(bytes_read) {}

  std::span<const Record> next_batch() override {
    std::span<const Record> batch = reader_.next_batch();
    for (; batch.empty() && !runs_.empty(); runs_ = runs_.subspan(1)) {
      reader_.start(runs_.front(), file_at(runs_.front().range.path));
      batch = reader_.next_batch();
    }
    return batch;
  }

 private:
  /// Two are kept open, since the runs of a gathered file may have others among them.
  const std::shared_ptr<RunFile>& file_at(const std::string& path) {
    if (latest_ && latest_->path() == path) return latest_;
    std::swap(latest_, earlier_);
    if (!latest_ || latest_->path() != path)
      latest_ = std::make_shared<RunFile>(path, RunFile::Use::held_whole_if_small);
    return latest_;
  }

  std::span<const StoredRun> runs_;
  RunReader reader_;
  std::shared_ptr<RunFile> latest_;
  std::shared_ptr<RunFile> earlier_;
};

}  // namespace

std::unique_ptr<RecordSource> read_run(const StoredRun& run, std::uint64_t& bytes_read) {
  auto reader = std::make_unique<RunReader>(bytes_read);
  reader->start(run, std::make_shared<RunFile>(run.range.path, RunFile::Use::kept_open));
  return reader;
}

std::vector<std::unique_ptr<RecordSource>> read_runs(std::span<const StoredRun> runs,
                                                     std::uint64_t& bytes_read) {
  constexpr std::uint64_t kOwnDescriptors =
      16;  // Standard streams, the task's socket, output files and pipes.
  // A join and its rereading make four merges, and half of the spare descriptors are left to the job's own
  // code.
  const std::uint64_t most_open =
      (std::max<std::uint64_t>(open_files_limit(), kOwnDescriptors) - kOwnDescriptors) / 8;
  std::unordered_map<std::string_view, std::shared_ptr<RunFile>> files;
  std::vector<std::unique_ptr<RecordSource>> readers;
  readers.reserve(runs.size());
  for (const StoredRun& run : runs) {
    std::shared_ptr<RunFile>& file = files[run.range.path];
    if (!file) {
      file = std::make_shared<RunFile>(run.range.path, files.size() <= most_open
                                                           ? RunFile::Use::kept_open
                                                           : RunFile::Use::opened_for_each_read);
    }
    auto reader = std::make_unique<RunReader>(bytes_read);
    reader->start(run, file);
    readers.push_back(std::move(reader));
  }
  return readers;
}

std::unique_ptr<RecordSource> read_in_turn(std::span<const StoredRun> runs, std::uint64_t& bytes_read) {
  return std::make_unique<RunsInTurn>(runs, bytes_read);
}

}  // namespace formic::engine

#include "tasktracker/engine/run_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <lz4.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/base/error.h"
#include "tasktracker/engine/key_prefix.h"

namespace formic::engine {
namespace {

constexpr std::size_t kFlushBytes = 2 * kBlockBytes;
constexpr std::size_t kSizesBytes = 10;  // Two lengths of up to five bytes.
constexpr std::size_t kSmallestCompressedBlock = 512;
constexpr std::uint32_t kLongestSkipBlocks = 256;
constexpr int kLz4Acceleration = 4;
constexpr std::size_t kBatchRecords = 128;
constexpr std::size_t kSmallRunBytes = 16 * kKiB;
constexpr std::uint64_t kOwnDescriptors = 16;  // Standard streams, the task's socket, output files and pipes.

/// The records follow, as an LZ4 block if `stored_bytes` is less than `record_bytes`.
struct BlockHeader {
  std::uint32_t stored_bytes;
  std::uint32_t record_bytes;
  std::uint64_t checksum;
};

/// The checksum also covers the header and the block's place in its run, so a block that is repeated or
/// missing shows too.
std::uint64_t checksum_of(const BlockHeader& header, const char* stored, std::uint64_t offset_in_run) {
  return XXH3_64bits_withSeed(stored, header.stored_bytes,
                              offset_in_run ^ std::uint64_t{header.record_bytes} << 32);
}

char* put_size(char* out, std::size_t size) {
  for (; size >= 0x80; size >>= 7) *out++ = static_cast<char>(size | 0x80);
  *out++ = static_cast<char>(size);
  return out;
}

/// Reads a varint of at most five bytes.
std::size_t get_size(const char*& in) {
  std::size_t size = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(*in++);
    size |= std::size_t{byte & 0x7FU} << shift;
    if (byte < 0x80 || shift == 28) [[likely]]
      return size;
  }
}

/// Hashes each record with its sizes, which tell where its key ends.
[[gnu::flatten]] Digest sum_plain_records(const char* next, const char* end) {
  Digest sum = 0;
  while (next < end) {
    const char* const start = next;
    const std::size_t key_bytes = get_size(next);
    const std::size_t value_bytes = get_size(next);
    next += key_bytes + value_bytes;
    sum += XXH3_64bits(start, static_cast<std::size_t>(next - start));
  }
  return sum;
}

[[gnu::flatten]] Digest sum_counted_records(const char* next, const char* end) {
  Digest sum = 0;
  while (next < end) {
    const std::size_t key_bytes = get_size(next);
    const std::size_t value_bytes = get_size(next);
    const Digest key_hash = XXH3_64bits(next, key_bytes);
    const char* value = next + key_bytes;
    next = value + value_bytes;
    std::uint64_t count = 0;
    for (int shift = 0; value < next && shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(*value++);
      count |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    sum += count * XXH3_64bits_withSeed(value, static_cast<std::size_t>(next - value), key_hash);
  }
  return sum;
}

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

class RunReader final : public RecordSource {
 public:
  RunReader(StoredRun run, std::uint64_t& bytes_read, std::shared_ptr<RunFiles> files)
      : run_(std::move(run)),
        bytes_read_(bytes_read),
        files_(std::move(files)),
        batch_(std::clamp<std::uint64_t>(run_.range.length / sizeof(Record), 4, kBatchRecords)) {}

  std::span<const Record> next_batch() override {
    try {
      if (next_ == end_ && offset_ < run_.range.length) load_block();
      return take_batch();
    } catch (const Error& error) {
      if (run_.segment && !explain_shortage(error.what())) throw DamagedSegment(error.what(), *run_.segment);
      throw;
    }
  }

 private:
  std::span<const Record> take_batch() {
    const char* next = next_;
    const char* const end = end_;
    std::size_t count = 0;
    const std::span<Record> batch = batch_;
    for (; count < batch.size() && next < end; ++count) {
      const std::size_t key_bytes = get_size(next);
      const std::size_t value_bytes = get_size(next);
      if (static_cast<std::ptrdiff_t>(key_bytes + value_bytes) > end - next) [[unlikely]]
        throw_overrun();
      batch[count] = {{next, key_bytes}, {next + key_bytes, value_bytes}};
      next += key_bytes + value_bytes;
    }
    next_ = next;
    return {batch_.data(), count};
  }

  void load_block() {
    if (offset_ == 0) open();
    const BlockHeader header = header_;
    const std::uint64_t end = offset_ + sizeof header + header.stored_bytes;
    if (!has_possible_sizes(header) || end > run_.range.length) throw_damaged();
    // The next block's header comes with the same read.
    const std::size_t extra_bytes = end < run_.range.length ? sizeof header_ : 0;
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

  void open() {
    if (run_.range.length <= kSmallRunBytes) {
      std::string whole(run_.range.length, '\0');
      file_ = files_ ? files_->keep_open(run_.range.path) : nullptr;
      read(0, whole.data(), whole.size());
      small_run_ = std::move(whole);
    } else {
      file_ = files_ ? files_->keep_open(run_.range.path)
                     : std::make_shared<const File>(run_.range.path, O_RDONLY);
    }
    read(0, reinterpret_cast<char*>(&header_), sizeof header_);
  }

  void read(std::uint64_t offset, char* bytes, std::size_t count) const {
    const auto read_from = [&](const File& file) {
      return file.read_at(run_.range.offset + offset, {bytes, count});
    };
    const std::size_t got = !small_run_.empty() ? small_run_.copy(bytes, count, offset)
                            : file_             ? read_from(*file_)
                                                : read_from(File(run_.range.path, O_RDONLY));
    if (got != count) throw_damaged();
  }

  [[noreturn]] void throw_damaged() const {
    throw Error(fmt::format("the block at byte {} of {} is cut short or fails its checksum",
                            run_.range.offset + offset_, run_.range.path));
  }

  [[noreturn]] void throw_overrun() const {
    throw Error(fmt::format("the block that ends at byte {} of {} is shorter than its records",
                            run_.range.offset + offset_, run_.range.path));
  }

  StoredRun run_;
  std::uint64_t& bytes_read_;
  std::shared_ptr<RunFiles> files_;
  std::shared_ptr<const File> file_;
  std::string small_run_;     ///< All of the run, if one read took it.
  std::uint64_t offset_ = 0;  ///< Of the next block, within the run.
  BlockHeader header_{};      ///< Of that block.
  BlockBuffer stored_;
  BlockBuffer unpacked_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  std::vector<Record> batch_;
};

}  // namespace

RunWriter::RunWriter(const std::string& path, std::optional<ValueForm> digested, std::uint64_t wrong_seed)
    : file_(path, O_WRONLY | O_CREAT | O_TRUNC, 0600),
      buffer_(std::make_unique_for_overwrite<char[]>(kFlushBytes + 2 * kBlockBytes)),
      capacity_(kFlushBytes + 2 * kBlockBytes),
      used_(sizeof(BlockHeader)),
      digested_(digested),
      wrong_seed_(wrong_seed) {}

void RunWriter::add(std::string_view key, std::string_view value) {
  const std::size_t most_bytes = kSizesBytes + key.size() + value.size();
  if (used_ - block_start_ + most_bytes > kBlockBytes) [[unlikely]]
    make_room(most_bytes);
  char* out = put_size(put_size(buffer_.get() + used_, key.size()), value.size());
  out = detail::copy_bytes(value, detail::copy_bytes(key, out));
  used_ = static_cast<std::size_t>(out - buffer_.get());
  ++record_count_;
}

void RunWriter::add_all(RecordSource& records) {
  while (const Record* record = records.next()) add(record->key, record->value);
}

void RunWriter::make_room(std::size_t record_bytes) {
  if (record_bytes - kSizesBytes > kMaxRecordBytes) {
    throw InputError(fmt::format("a key and its value take {}, over the limit of {}; emit them in pieces",
                                 format_bytes(record_bytes), format_bytes(kMaxRecordBytes)));
  }
  end_block();
  if (used_ + record_bytes + sizeof(BlockHeader) <= capacity_) return;
  flush();
  capacity_ = std::max(capacity_, record_bytes + 2 * sizeof(BlockHeader));
  buffer_.reset();
  buffer_ = std::make_unique_for_overwrite<char[]>(capacity_);
}

void RunWriter::leave_out_a_record() {
  std::vector<std::size_t> starts{block_start_ + sizeof(BlockHeader)};
  while (starts.back() < used_) {
    const char* next = buffer_.get() + starts.back();
    const std::size_t key_bytes = get_size(next);
    const std::size_t value_bytes = get_size(next);
    starts.push_back(static_cast<std::size_t>(next - buffer_.get()) + key_bytes + value_bytes);
  }
  if (starts.size() == 1) return;
  const std::size_t chosen = std::exchange(wrong_seed_, 0) / 2 % (starts.size() - 1);
  std::memmove(buffer_.get() + starts[chosen], buffer_.get() + starts[chosen + 1],
               used_ - starts[chosen + 1]);
  used_ -= starts[chosen + 1] - starts[chosen];
}

void RunWriter::end_block() {
  if (wrong_seed_ != 0) leave_out_a_record();
  char* const records = buffer_.get() + block_start_ + sizeof(BlockHeader);
  const auto record_bytes = static_cast<std::uint32_t>(buffer_.get() + used_ - records);
  if (record_bytes == 0) return;
  // A block at a time, while it is in the cache, so that `add` pays nothing for it.
  if (digested_ == ValueForm::plain) run_digest_ += sum_plain_records(records, records + record_bytes);
  if (digested_ == ValueForm::counted) run_digest_ += sum_counted_records(records, records + record_bytes);
  if (digested_ == ValueForm::ordered) run_digest_ = XXH3_64bits_withSeed(records, record_bytes, run_digest_);
  BlockHeader header{compress({records, record_bytes}), record_bytes, 0};
  header.checksum = checksum_of(header, records, flushed_bytes_ + block_start_ - run_start_);
  std::memcpy(buffer_.get() + block_start_, &header, sizeof header);
  block_start_ += sizeof header + header.stored_bytes;
  used_ = block_start_ + sizeof header;
  if (block_start_ >= kFlushBytes) flush();
}

/// Compresses the records in place if LZ4 halves them, and returns their stored size. Less is not worth LZ4's
/// time. Each failure doubles the number of blocks until the next try.
std::uint32_t RunWriter::compress(std::span<char> records) {
  const auto size = static_cast<std::uint32_t>(records.size());
  if (size < kSmallestCompressedBlock || size > kBlockBytes) return size;
  if (blocks_to_skip_ > 0) {
    --blocks_to_skip_;
    return size;
  }
  compressed_.resize(size / 2);
  const int stored = LZ4_compress_fast(records.data(), compressed_.data(), static_cast<int>(size),
                                       static_cast<int>(compressed_.size()), kLz4Acceleration);
  if (stored <= 0) {
    blocks_to_skip_ = std::exchange(next_skip_, std::min(2 * next_skip_, kLongestSkipBlocks));
    return size;
  }
  next_skip_ = 1;
  return static_cast<std::uint32_t>(compressed_.copy(records.data(), static_cast<std::size_t>(stored)));
}

/// Requires that the open block is empty.
void RunWriter::flush() {
  file_.write({buffer_.get(), block_start_});
  flushed_bytes_ += std::exchange(block_start_, 0);
  used_ = sizeof(BlockHeader);
}

FileRange RunWriter::end_run() {
  end_block();
  if (digested_) digests_.push_back(std::exchange(run_digest_, 0));
  const std::uint64_t start = std::exchange(run_start_, flushed_bytes_ + block_start_);
  return {file_.path(), start, run_start_ - start};
}

std::uint64_t RunWriter::finish(std::string_view trailer) {
  end_block();
  flush();
  file_.write(trailer);
  return flushed_bytes_ + trailer.size();
}

// A join and its rereading make four merges, and half of the spare descriptors are left to the job's own
// code.
RunFiles::RunFiles()
    : most_open_((std::max<std::uint64_t>(open_files_limit(), kOwnDescriptors) - kOwnDescriptors) / 8) {}

std::shared_ptr<const File> RunFiles::keep_open(const std::string& path) {
  if (const auto found = open_.find(path); found != open_.end()) return found->second;
  if (open_.size() == most_open_) return nullptr;
  return open_.emplace(path, std::make_shared<const File>(path, O_RDONLY)).first->second;
}

std::unique_ptr<RecordSource> read_run(StoredRun run, std::uint64_t& bytes_read,
                                       std::shared_ptr<RunFiles> files) {
  return std::make_unique<RunReader>(std::move(run), bytes_read, std::move(files));
}

}  // namespace formic::engine

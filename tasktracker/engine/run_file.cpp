#include "tasktracker/engine/run_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <lz4.h>

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "tasktracker/engine/run_block.h"

namespace formic::engine {
namespace {

constexpr std::size_t kFlushBytes = 2 * kBlockBytes;
constexpr std::size_t kSmallestCompressedBlock = 512;
constexpr std::uint32_t kLongestSkipBlocks = 256;
constexpr int kLz4Acceleration = 4;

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

}  // namespace formic::engine

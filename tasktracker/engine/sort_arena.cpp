#include "tasktracker/engine/sort_arena.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "tasktracker/engine/key_prefix.h"

namespace formic::engine {
namespace {

using detail::Record;

constexpr std::size_t kSmallestArenaBytes = 1024;
constexpr std::size_t kFirstArenaBytes = std::size_t{1} << 20;
constexpr std::size_t kCacheLineBytes = 64;

struct Entry {
  std::uint64_t prefix;
  std::uint32_t offset;
  std::uint32_t partition;
};

/// Before each record's key and value.
struct Sizes {
  std::uint32_t key;
  std::uint32_t value;
};

Record record_at(const char* arena, const Entry& entry) {
  Sizes sizes{};
  std::memcpy(&sizes, arena + entry.offset, sizeof sizes);
  const char* key = arena + entry.offset + sizeof sizes;
  return {{key, sizes.key}, {key + sizes.key, sizes.value}};
}

/// A stable radix sort from the most significant bit down. It touches the records only to load the next seven
/// bytes of keys whose prefixes tie.
class EntrySorter {
 public:
  EntrySorter(const char* arena, Entry* home, Entry* spare) : arena_(arena), home_(home), spare_(spare) {}

  /// Leaves the result in `home`.
  void sort(std::uint32_t count, bool in_spare) {
    schedule({0, count, 0, in_spare});
    while (!waiting_.empty()) {
      const Bucket bucket = waiting_.back();
      waiting_.pop_back();
      divide(bucket);
    }
  }

 private:
  static constexpr std::uint32_t kInsertionCount = 24;
  static constexpr int kWidestDigitBits = 11;

  struct Bucket {
    std::uint32_t start;
    std::uint32_t count;
    /// How many key bytes all its entries share. Their prefixes start after those bytes.
    std::uint32_t depth;
    bool in_spare;
  };

  [[nodiscard]] std::span<Entry> entries(const Bucket& bucket) const {
    return {(bucket.in_spare ? spare_ : home_) + bucket.start, bucket.count};
  }

  void schedule(const Bucket& bucket) {
    if (bucket.count > kInsertionCount) return waiting_.push_back(bucket);
    const Entry* const from = entries(bucket).data();
    Entry* const to = home_ + bucket.start;
    for (std::uint32_t next = 0; next < bucket.count; ++next) {
      const Entry entry = from[next];
      std::uint32_t hole = next;
      for (; hole > 0 && is_before(entry, to[hole - 1], bucket.depth); --hole) to[hole] = to[hole - 1];
      to[hole] = entry;
    }
  }

  [[nodiscard]] bool is_before(const Entry& left, const Entry& right, std::size_t depth) const {
    if (left.prefix != right.prefix) [[likely]]
      return left.prefix < right.prefix;
    return goes_on(left.prefix) &&
           record_at(arena_, left).key.substr(depth) < record_at(arena_, right).key.substr(depth);
  }

  void divide(const Bucket& bucket) {
    const std::span<Entry> all = entries(bucket);
    std::uint64_t differing = 0;
    for (const Entry& entry : all) differing |= entry.prefix ^ all.front().prefix;
    if (differing != 0) return distribute(bucket, static_cast<int>(std::bit_width(differing)));
    if (goes_on(all.front().prefix)) return deepen(bucket);
    if (bucket.in_spare) std::copy(all.begin(), all.end(), home_ + bucket.start);
  }

  /// For a bucket whose prefixes all tie: loads the next seven bytes of each key.
  void deepen(Bucket bucket) {
    constexpr std::size_t kAhead = 16;
    bucket.depth += kPrefixBytes;
    const std::span<Entry> all = entries(bucket);
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (index + kAhead < all.size()) __builtin_prefetch(arena_ + all[index + kAhead].offset);
      all[index].prefix = padded_key_prefix(record_at(arena_, all[index]).key.substr(bucket.depth));
    }
    waiting_.push_back(bucket);
  }

  void distribute(const Bucket& bucket, int differing_bits) {
    const int digit_bits =
        std::min({static_cast<int>(std::bit_width(bucket.count)), kWidestDigitBits, differing_bits});
    const int shift = differing_bits - digit_bits;
    const std::span<std::uint32_t> next(positions_.data(), std::size_t{1} << digit_bits);
    const auto digit = [&, mask = next.size() - 1](const Entry& entry) {
      return (entry.prefix >> shift) & mask;
    };

    std::fill(next.begin(), next.end(), 0);
    for (const Entry& entry : entries(bucket)) ++next[digit(entry)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), bucket.start);
    Entry* const target = bucket.in_spare ? home_ : spare_;
    for (const Entry& entry : entries(bucket)) target[next[digit(entry)]++] = entry;

    // Neighbouring small buckets are finished by one insertion sort, which saves a branch for each.
    std::uint32_t start = bucket.start;
    std::uint32_t reached = bucket.start;
    for (const std::uint32_t end : next) {
      if (end - start > kInsertionCount) {
        schedule({start, reached - start, bucket.depth, !bucket.in_spare});
        start = reached;
      }
      reached = end;
    }
    schedule({start, reached - start, bucket.depth, !bucket.in_spare});
  }

  const char* arena_;
  Entry* home_;
  Entry* spare_;
  std::vector<Bucket> waiting_;
  std::array<std::uint32_t, std::size_t{1} << kWidestDigitBits> positions_;
};

/// Visits records in the entries' order, fetching each a batch before it is needed.
class Gatherer final : public detail::RecordSource {
 public:
  Gatherer(const char* arena, std::span<const Entry> entries) : arena_(arena), entries_(entries) {}

  std::span<const Record> next_batch() override {
    const std::size_t count = std::min(batch_.size(), entries_.size());
    for (std::size_t index = 0; index < count; ++index) {
      if (index + batch_.size() < entries_.size()) {
        const char* ahead = arena_ + entries_[index + batch_.size()].offset;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + std::min(last_record_bytes_, kCacheLineBytes));
        __builtin_prefetch(ahead + std::min(last_record_bytes_, 2 * kCacheLineBytes));
      }
      batch_[index] = record_at(arena_, entries_[index]);
    }
    last_record_bytes_ = sizeof(Sizes) + batch_[0].key.size() + batch_[0].value.size();
    entries_ = entries_.subspan(count);
    return {batch_.data(), count};
  }

 private:
  const char* arena_;
  std::span<const Entry> entries_;
  std::array<Record, 16> batch_;
  std::size_t last_record_bytes_ = 0;
};

}  // namespace

SortArena::SortArena(std::uint64_t memory_bytes, std::uint32_t partitions)
    : size_bytes_(std::clamp<std::uint64_t>(memory_bytes, kSmallestArenaBytes,
                                            std::numeric_limits<std::uint32_t>::max())),
      partition_ends_(partitions) {
  clear(/*release=*/false);
}

bool SortArena::try_add(std::uint32_t partition, std::string_view key, std::string_view value) {
  const std::size_t record_bytes = sizeof(Sizes) + key.size() + value.size();
  const std::size_t wanted_bytes = 2 * sizeof(Entry) * (count_ + 1) + record_bytes;
  if (wanted_bytes > records_start_ && !grow(wanted_bytes)) return false;
  records_start_ -= record_bytes;
  char* const record = data_ + records_start_;
  const Sizes sizes{static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size())};
  std::memcpy(record, &sizes, sizeof sizes);
  detail::copy_bytes(value, detail::copy_bytes(key, record + sizeof sizes));
  const std::uint64_t prefix = key_prefix(key);
  reinterpret_cast<Entry*>(data_)[count_++] = {prefix, static_cast<std::uint32_t>(records_start_), partition};
  ++partition_ends_[partition];
  return true;
}

/// Makes `wanted_bytes` of room before the records, if the arena's size allows.
bool SortArena::grow(std::size_t wanted_bytes) {
  const std::size_t end_bytes = data_ == nullptr ? kPrefixReadBytes : capacity_bytes_ - records_start_;
  if (wanted_bytes + end_bytes > size_bytes_) return false;
  if (data_ == nullptr && wanted_bytes + end_bytes <= kFirstArenaBytes) {
    capacity_bytes_ = std::min(size_bytes_, kFirstArenaBytes);
    first_bytes_ = std::make_unique_for_overwrite<char[]>(capacity_bytes_);
    data_ = first_bytes_.get();
    records_start_ = capacity_bytes_ - end_bytes;
    return true;
  }
  pages_ = detail::Pages(size_bytes_);
  const std::size_t new_start = size_bytes_ - end_bytes;
  if (data_ != nullptr) std::memcpy(pages_.data() + new_start, data_ + records_start_, end_bytes);
  auto* moved = reinterpret_cast<Entry*>(pages_.data());
  for (Entry entry : std::span(reinterpret_cast<const Entry*>(data_), count_)) {
    entry.offset += static_cast<std::uint32_t>(new_start - records_start_);
    *moved++ = entry;
  }
  first_bytes_.reset();
  data_ = pages_.data();
  capacity_bytes_ = size_bytes_;
  records_start_ = new_start;
  return true;
}

void SortArena::group_by_partition() {
  if (partition_ends_.size() == 1) return;
  auto* const home = reinterpret_cast<Entry*>(data_);
  Entry* const spare = home + count_;
  std::exclusive_scan(partition_ends_.begin(), partition_ends_.end(), partition_ends_.begin(),
                      std::uint32_t{0});
  for (const Entry& entry : std::span(home, count_)) spare[partition_ends_[entry.partition]++] = entry;
}

std::unique_ptr<detail::RecordSource> SortArena::sorted(std::uint32_t partition) {
  const std::uint32_t start = partition == 0 ? 0 : partition_ends_[partition - 1];
  const std::uint32_t count = partition_ends_[partition] - start;
  if (count == 0) return nullptr;
  Entry* const home = reinterpret_cast<Entry*>(data_) + start;
  EntrySorter(data_, home, home + count_).sort(count, partition_ends_.size() > 1);
  return std::make_unique<Gatherer>(data_, std::span(home, count));
}

void SortArena::clear(bool release) {
  if (release) {
    first_bytes_.reset();
    pages_ = {};
    data_ = nullptr;
  }
  count_ = 0;
  records_start_ = data_ == nullptr ? 0 : capacity_bytes_ - kPrefixReadBytes;
  std::fill(partition_ends_.begin(), partition_ends_.end(), 0);
}

}  // namespace formic::engine

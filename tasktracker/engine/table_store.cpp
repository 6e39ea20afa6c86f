#include <formic/detail/table_store.h>
#include <xxhash.h>

#include <algorithm>

namespace formic::detail {
namespace {

constexpr int kFirstSlotBits = 9;
/// Beyond this load, probes often leave the slots that were prefetched. So a table grows if it can.
constexpr std::size_t kGrowthLoadPercent = 50;
constexpr std::size_t kMaxLoadPercent = 70;
// A table of under kSparseBytes is kept sparse, since few collisions are worth more than its memory.
constexpr std::size_t kSparseBytes = std::size_t{8} << 20;
constexpr std::size_t kSparseLoadPercent = 25;

}  // namespace

std::uint64_t hash_bytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

TableStore::TableStore(std::size_t slot_bytes, std::uint64_t memory_bytes)
    : slot_bytes_(slot_bytes),
      memory_bytes_(memory_bytes),
      shift_(64 - kFirstSlotBits),
      slots_(slot_bytes << kFirstSlotBits) {}

bool TableStore::reserve_batch() {
  const auto exceeds = [&](std::size_t percent) {
    return (key_count_ + kBatchKeys) * 100 > slot_count() * percent;
  };
  if (exceeds(slots_.size() < kSparseBytes ? kSparseLoadPercent : kGrowthLoadPercent)) grow();
  return !exceeds(kMaxLoadPercent) &&
         (long_used_ == 0 || slots_.size() + long_used_ + kBatchLongBytes <= memory_bytes_);
}

void TableStore::grow() {
  const auto fits = [&](int bits) {
    return slots_.size() + (slots_.size() << bits) + long_resident_ <= memory_bytes_;
  };
  const int more_bits = slots_.size() <= kSparseBytes && fits(2) ? 2 : 1;
  if (!fits(more_bits)) return;

  Pages larger(slots_.size() << more_bits);
  shift_ -= more_bits;
  const std::size_t mask = slot_count() - 1;
  const auto key_at = [](const char* slot) { return reinterpret_cast<const SlotKey*>(slot); };
  // Slots are chosen by the hash's high bits, so this walks both tables from start to end.
  for (const char* slot = slots_.data(); slot != slots_.data() + slots_.size(); slot += slot_bytes_) {
    if (key_at(slot)->is_free()) continue;
    std::size_t index = key_at(slot)->hash() >> shift_;
    while (!key_at(larger.data() + index * slot_bytes_)->is_free()) index = (index + 1) & mask;
    std::memcpy(larger.data() + index * slot_bytes_, slot, slot_bytes_);
  }
  slots_ = std::move(larger);
}

void TableStore::clear() {
  slots_ = Pages(slots_.size());
  key_count_ = 0;
  long_used_ = 0;
}

std::uint64_t TableStore::keep(std::string_view long_key) {
  if (long_bytes_.size() == 0) long_bytes_ = Pages(memory_bytes_ + kBatchLongBytes);
  const std::size_t offset = long_used_;
  long_used_ += long_key.copy(long_bytes_.data() + offset, long_key.size());
  long_resident_ = std::max(long_resident_, long_used_);
  return offset;
}

}  // namespace formic::detail

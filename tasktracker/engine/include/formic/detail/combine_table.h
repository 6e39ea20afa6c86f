#pragma once

#include <formic/detail/table_store.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace formic::detail {

/// Whether a value can live in a slot of the hash table, which is moved as bytes and never destroyed.
template <class Value>
inline constexpr bool kIsPlainValue =
    std::is_trivially_copy_constructible_v<Value> && std::is_trivially_destructible_v<Value>;

/// Folds the values of equal keys together in bounded memory. Keys are hashed and their slots prefetched as
/// they come, and inserted a batch later, when those slots are in the cache.
///
/// `combine(earlier, later)` returns one value for two. `drain(key, value)` gets the entries, in no order,
/// when the table is full and at `finish`. It also gets the pairs that bypass the table. So it may get a key
/// several times, each time with a later value.
template <class Value, class Combine, class Drain>
class CombineTable {
  static_assert(kIsPlainValue<Value>);
  static_assert(TableStore::kBatchKeys <= 256, "a byte holds a position in a batch");

 public:
  CombineTable(std::uint64_t memory_bytes, Combine combine, Drain drain)
      : store_(sizeof(Slot), memory_bytes), combine_(std::move(combine)), drain_(std::move(drain)) {}

  /// Promises that 24 bytes after `text` are readable until the next call. Keys inside `text` are added
  /// faster.
  void set_padded_text(std::string_view text) {
    padded_start_ = reinterpret_cast<std::uintptr_t>(text.data());
    padded_bytes_ = text.size();
  }

  [[gnu::always_inline]] void add(std::string_view key, const Value& value) {
    if (key.size() >= slow_key_bytes_) [[unlikely]]
      return add_slowly(key, value);
    const bool padded = reinterpret_cast<std::uintptr_t>(key.data()) - padded_start_ < padded_bytes_;
    const SlotKey slot_key = padded ? SlotKey::load(key.data(), key.size()) : SlotKey::of(key);
    enqueue(slot_key, slot_key.short_hash(), value);
  }

  void finish() {
    insert_batch();
    drain_all();
  }

 private:
  static constexpr std::size_t kCacheLineBytes = 64;
  static constexpr std::size_t kLongestKeyBytes = TableStore::kBatchLongBytes / 4;
  static constexpr std::uint64_t kRarestRepeat = 8;  ///< The table pays if one key in this many repeats.
  static constexpr std::uint64_t kPassedTables = 8;  ///< If not, this many tables' worth of keys bypass it.

  struct Slot {
    SlotKey key;
    Value value;
  };
  struct Pending {
    Slot slot;
    std::uint64_t hash;
  };

  [[nodiscard]] Slot* slots() const { return reinterpret_cast<Slot*>(store_.slots()); }

  [[gnu::always_inline]] void enqueue(const SlotKey& key, std::uint64_t hash, const Value& value) {
    __builtin_prefetch(slots() + (hash >> store_.shift()));
    const std::size_t count = pending_count_;
    pending_[count] = {{key, value}, hash};
    pending_count_ = count + 1;
    if (count + 1 == pending_.size()) [[unlikely]]
      insert_batch();
  }

  [[gnu::noinline]] void add_slowly(std::string_view key, const Value& value) {
    if (keys_to_pass_ > 0) {
      if (--keys_to_pass_ == 0) slow_key_bytes_ = SlotKey::kInlineBytes + 1;
      return drain_(key, value);
    }
    if (key.size() > kLongestKeyBytes) return drain_(key, value);
    if (staged_bytes_ + key.size() > staged_.size()) {
      insert_batch();
      return add_slowly(key, value);
    }
    const SlotKey slot_key{hash_bytes(key), staged_bytes_, SlotKey::kLongTag | key.size()};
    staged_bytes_ += key.copy(staged_.data() + staged_bytes_, key.size());
    enqueue(slot_key, slot_key.head, value);
  }

  [[nodiscard]] bool same_key(const SlotKey& held, const SlotKey& key) const {
    if (((held.head ^ key.head) | (held.tail ^ key.tail)) != 0) return false;
    if (key.is_long()) [[unlikely]]
      return held.text(store_.long_bytes()) == key.text(staged_.data());
    return held.middle == key.middle;
  }

  /// Keys that are not in their first slots wait until the rest are done, while their next slots are fetched.
  /// All the pairs of one key take the same way, so they are combined in order.
  [[gnu::noinline]] void insert_batch() {
    if (!store_.reserve_batch() && !start_afresh()) return;
    Slot* const table = slots();
    const int shift = store_.shift();
    const std::size_t count = std::exchange(pending_count_, 0);
    std::array<std::uint8_t, TableStore::kBatchKeys> found;
    std::array<std::uint8_t, TableStore::kBatchKeys> missed;
    std::size_t found_count = 0;
    for (std::size_t position = 0; position < count; ++position) {
      const SlotKey& key = pending_[position].slot.key;
      const SlotKey& held = table[pending_[position].hash >> shift].key;
      // No branch, since it would often be mispredicted.
      const std::size_t is_found = ((held.head ^ key.head) | (held.middle ^ key.middle) |
                                    (held.tail ^ key.tail) | std::uint64_t{key.is_long()}) == 0;
      found[found_count] = missed[position - found_count] = static_cast<std::uint8_t>(position);
      found_count += is_found;
    }
    const std::span later(missed.data(), count - found_count);
    for (const std::uint8_t position : later)
      __builtin_prefetch(reinterpret_cast<const char*>(table + (pending_[position].hash >> shift)) +
                         kCacheLineBytes);
    for (const std::uint8_t position : std::span(found.data(), found_count)) {
      Value& value = table[pending_[position].hash >> shift].value;
      value = combine_(value, pending_[position].slot.value);
    }
    for (const std::uint8_t position : later) probe(pending_[position]);
    keys_seen_ += count;
    staged_bytes_ = 0;
  }

  [[gnu::always_inline]] void probe(const Pending& pending) {
    Slot* const table = slots();
    const std::size_t mask = store_.slot_count() - 1;
    const std::size_t first = pending.hash >> store_.shift();
    const Slot& item = pending.slot;
    for (std::size_t index = first;; index = (index + 1) & mask) {
      Slot& slot = table[index];
      if (same_key(slot.key, item.key)) {
        slot.value = combine_(slot.value, item.value);
        // So common keys come to their first slots. The other key moves on within its run of full slots.
        return std::swap(slot, table[first]);
      }
      if (slot.key.is_free()) {
        slot = item;
        if (item.key.is_long()) slot.key.middle = store_.keep(item.key.text(staged_.data()));
        return store_.count_new_keys(1);
      }
    }
  }

  /// Empties the full table. Returns false if so few keys repeated that the table is not worth its cache
  /// misses; the pending keys and many more then go straight to the drain.
  bool start_afresh() {
    const std::uint64_t seen = std::exchange(keys_seen_, 0);
    const bool paid = seen - store_.key_count() >= seen / kRarestRepeat;
    drain_all();
    if (paid) return true;
    for (const Pending& pending : std::span(pending_).first(std::exchange(pending_count_, 0))) {
      drain_(pending.slot.key.text(staged_.data()), pending.slot.value);
    }
    staged_bytes_ = 0;
    keys_to_pass_ = seen * kPassedTables;
    slow_key_bytes_ = 0;
    return false;
  }

  void drain_all() {
    const Slot* const end = slots() + store_.slot_count();
    for (const Slot* slot = slots(); slot != end; ++slot) {
      if (!slot->key.is_free()) drain_(slot->key.text(store_.long_bytes()), slot->value);
    }
    store_.clear();
  }

  TableStore store_;
  Combine combine_;
  Drain drain_;
  std::uintptr_t padded_start_ = 0;
  std::size_t padded_bytes_ = 0;
  /// Keys of this length or more go to add_slowly. 0 while keys bypass the table.
  std::size_t slow_key_bytes_ = SlotKey::kInlineBytes + 1;
  std::uint64_t keys_to_pass_ = 0;  ///< How many more keys bypass the table.
  std::uint64_t keys_seen_ = 0;     ///< Since the table was empty.
  std::size_t pending_count_ = 0;
  std::size_t staged_bytes_ = 0;
  std::array<Pending, TableStore::kBatchKeys> pending_{};
  std::array<char, TableStore::kBatchLongBytes> staged_{};  ///< The bytes of the pending long keys.
};

}  // namespace formic::detail

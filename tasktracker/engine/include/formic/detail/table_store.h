#pragma once

#include <formic/detail/pages.h>
#include <formic/detail/short_bytes.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace formic::detail {

/// A key as a hash table holds it. The last byte is 0 in a free slot.
///
///     short:  | the key, padded with zeros to 23 bytes | length + 1 |
///     long:   | hash | offset of its bytes | length    | 0xFF       |
struct SlotKey {
  static constexpr std::size_t kInlineBytes = 23;
  static constexpr int kTagShift = 56;
  static constexpr std::uint64_t kLongTag = std::uint64_t{0xFF} << kTagShift;

  std::uint64_t head;
  std::uint64_t middle;
  std::uint64_t tail;

  /// The SlotKey of a short key. 24 bytes must be readable at `padded`.
  static SlotKey load(const char* padded, std::size_t size) {
    static constexpr auto kMasks = [] {
      std::array<char, 2 * sizeof(SlotKey)> masks{};
      for (std::size_t byte = 0; byte < sizeof(SlotKey); ++byte) masks[byte] = '\xFF';
      return masks;
    }();
    const char* mask = kMasks.data() + sizeof(SlotKey) - size;
    return {word(padded) & word(mask), word(padded + 8) & word(mask + 8),
            (word(padded + 16) & word(mask + 16)) | (size + 1) << kTagShift};
  }

  /// The same with no padding.
  [[gnu::always_inline]] static SlotKey of(std::string_view key) {
    const char* const bytes = key.data();
    const std::uint64_t tag = (key.size() + 1) << kTagShift;
    if (key.size() <= 8) return {load_short(bytes, key.size()), 0, tag};
    if (key.size() <= 16) return {word(bytes), load_short(bytes + 8, key.size() - 8), tag};
    return {word(bytes), word(bytes + 8), load_short(bytes + 16, key.size() - 16) | tag};
  }

  static std::uint64_t word(const char* bytes) { return load_word<std::uint64_t>(bytes); }

  [[nodiscard]] bool is_free() const { return tail == 0; }
  [[nodiscard]] bool is_long() const { return tail >= kLongTag; }

  /// The high bits are the best mixed, so they choose the slot.
  [[nodiscard]] std::uint64_t hash() const { return is_long() ? head : short_hash(); }
  [[nodiscard]] std::uint64_t short_hash() const {
    const __uint128_t product = __uint128_t{head ^ 0xA3F1C97D5B28E465} * (middle ^ 0xD96E84B2F70C3A5B);
    return (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64) ^ tail) *
           0x9E3779B97F4A7C15;
  }

  /// A short key's view points into this object; a long one's into `long_bytes`.
  [[nodiscard]] std::string_view text(const char* long_bytes) const {
    if (is_long()) return {long_bytes + middle, tail - kLongTag};
    return {reinterpret_cast<const char*>(this), (tail >> kTagShift) - 1};
  }
};

std::uint64_t hash_bytes(std::string_view bytes);

/// The memory of an open-addressing table whose slots each start with a SlotKey. It stays within its budget,
/// growth included, except that one batch always fits.
class TableStore {
 public:
  static constexpr std::size_t kBatchKeys = 256;
  static constexpr std::size_t kBatchLongBytes = 16384;

  TableStore(std::size_t slot_bytes, std::uint64_t memory_bytes);

  /// Makes room for one more batch, growing if need be. False if the table must be emptied first.
  bool reserve_batch();
  void clear();

  /// Copies a long key and returns its offset.
  std::uint64_t keep(std::string_view long_key);
  void count_new_keys(std::size_t count) { key_count_ += count; }

  [[nodiscard]] char* slots() const { return slots_.data(); }
  [[nodiscard]] std::size_t slot_count() const { return std::size_t{1} << (64 - shift_); }
  [[nodiscard]] std::size_t key_count() const { return key_count_; }
  /// A key's first slot is its hash shifted right by this.
  [[nodiscard]] int shift() const { return shift_; }
  [[nodiscard]] const char* long_bytes() const { return long_bytes_.data(); }

 private:
  void grow();

  std::size_t slot_bytes_;
  std::uint64_t memory_bytes_;
  int shift_;
  Pages slots_;
  Pages long_bytes_;
  std::size_t key_count_ = 0;
  std::size_t long_used_ = 0;      ///< The bytes in use in `long_bytes_`.
  std::size_t long_resident_ = 0;  ///< The most that ever were, since those pages stay resident.
};

}  // namespace formic::detail

#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

// Most keys and values have a few bytes, for which a call of memcpy or memcmp costs more than its work. These
// take the two ends of a short text, which may overlap, and touch nothing outside it.
namespace formic::detail {

template <class Word>
[[gnu::always_inline]] inline Word load_word(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// Up to eight bytes as a little-endian number.
[[gnu::always_inline]] inline std::uint64_t load_short(const char* bytes, std::size_t size) {
  if (size >= 4) {
    return load_word<std::uint32_t>(bytes) | std::uint64_t{load_word<std::uint32_t>(bytes + size - 4)}
                                                 << (8 * (size - 4));
  }
  if (size == 0) return 0;
  const auto* const octets = reinterpret_cast<const std::uint8_t*>(bytes);
  return std::uint64_t{octets[0]} | std::uint64_t{octets[size / 2]} << (8 * (size / 2)) |
         std::uint64_t{octets[size - 1]} << (8 * (size - 1));
}

template <std::size_t kBytes>
[[gnu::always_inline]] inline void copy_ends(std::string_view from, char* to) {
  std::memcpy(to, from.data(), kBytes);
  std::memcpy(to + from.size() - kBytes, from.data() + from.size() - kBytes, kBytes);
}

/// Returns the end of the copy.
[[gnu::always_inline]] inline char* copy_bytes(std::string_view from, char* to) {
  const std::size_t size = from.size();
  if (size > 16) {
    std::memcpy(to, from.data(), size);
  } else if (size >= 8) {
    copy_ends<8>(from, to);
  } else if (size >= 4) {
    copy_ends<4>(from, to);
  } else if (size > 0) {
    copy_ends<1>(from, to);
    to[size / 2] = from[size / 2];
  }
  return to + size;
}

[[gnu::always_inline]] inline bool same_bytes(std::string_view left, std::string_view right) {
  const std::size_t size = left.size();
  if (size != right.size()) return false;
  if (size <= 8) return load_short(left.data(), size) == load_short(right.data(), size);
  return load_word<std::uint64_t>(left.data()) == load_word<std::uint64_t>(right.data()) && left == right;
}

}  // namespace formic::detail

#pragma once

#include <formic/detail/short_bytes.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

// A key's prefix is one number that sorts as the key does: its first seven bytes, then its length capped at
// eight. Keys with equal prefixes are equal, unless goes_on says that they are longer than seven bytes.
namespace formic::engine {

inline constexpr std::size_t kPrefixBytes = 7;
/// padded_key_prefix reads this many bytes at the start of a key, however short the key is.
inline constexpr std::size_t kPrefixReadBytes = 8;

inline std::uint64_t padded_key_prefix(std::string_view key) {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, key.data(), kPrefixReadBytes);
  const std::uint64_t unused = ~std::uint64_t{0} >> (8 * std::min(key.size(), kPrefixBytes));
  return (__builtin_bswap64(bytes) & ~unused) | std::min(key.size(), kPrefixBytes + 1);
}

inline std::uint64_t key_prefix(std::string_view key) {
  if (key.size() >= kPrefixReadBytes) return padded_key_prefix(key);
  return __builtin_bswap64(detail::load_short(key.data(), key.size())) | key.size();
}

inline bool goes_on(std::uint64_t prefix) { return (prefix & 0xFF) > kPrefixBytes; }

}  // namespace formic::engine

#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>

// The form of a run's blocks, for their writer and their reader.
namespace formic::engine {

inline constexpr std::size_t kSizesBytes = 10;  ///< Before a record: two lengths of up to five bytes.

/// The records follow, as an LZ4 block if `stored_bytes` is less than `record_bytes`.
struct BlockHeader {
  std::uint32_t stored_bytes;
  std::uint32_t record_bytes;
  std::uint64_t checksum;
};

/// The checksum also covers the header and the block's place in its run, so a block that is repeated or
/// missing shows too.
inline std::uint64_t checksum_of(const BlockHeader& header, const char* stored, std::uint64_t offset_in_run) {
  return XXH3_64bits_withSeed(stored, header.stored_bytes,
                              offset_in_run ^ std::uint64_t{header.record_bytes} << 32);
}

inline char* put_size(char* out, std::size_t size) {
  for (; size >= 0x80; size >>= 7) *out++ = static_cast<char>(size | 0x80);
  *out++ = static_cast<char>(size);
  return out;
}

/// Reads a varint of at most five bytes.
inline std::size_t get_size(const char*& in) {
  std::size_t size = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(*in++);
    size |= std::size_t{byte & 0x7FU} << shift;
    if (byte < 0x80 || shift == 28) [[likely]]
      return size;
  }
}

}  // namespace formic::engine

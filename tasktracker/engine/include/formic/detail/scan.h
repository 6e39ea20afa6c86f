#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

// Byte scans with the widest vectors that the processor has.
namespace formic::detail {

inline constexpr std::size_t kScanBytes = 64;

/// Words are found a piece of text at a time, which spares the loop over them its unpredictable branches.
inline constexpr std::size_t kPieceBytes = 1024;
using WordEdges = std::array<std::uint32_t, kPieceBytes + kScanBytes>;

struct WordPiece {
  std::uint32_t bytes = 0;
  std::uint32_t edge_count = 0;
};

/// Lists the start and the end of each word in a first piece of `text`, which cuts no word. `padding_bytes`
/// after `text` may be read.
WordPiece find_words(std::string_view text, std::size_t padding_bytes, WordEdges& edges);

/// Replaces `ends` with the position of each `\n`. `text` must be under 4 GiB, and be followed by kScanBytes
/// readable bytes.
void find_line_ends(std::string_view text, std::vector<std::uint32_t>& ends);

}  // namespace formic::detail

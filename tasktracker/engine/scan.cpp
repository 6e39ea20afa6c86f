#include <fmt/format.h>
#include <formic/detail/scan.h>
#include <formic/line.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "common/storage/format/scanners.h"

namespace formic::detail {

static_assert(kScanBytes == storage::kScanBlockBytes);

WordPiece find_words(std::string_view text, std::size_t padding_bytes, WordEdges& edges) {
  std::size_t bytes = std::min(text.size(), kPieceBytes);
  const char* start = text.data();
  std::array<char, kPieceBytes + kScanBytes> padded;
  if (text.size() + padding_bytes < bytes + kScanBytes) {
    std::fill_n(std::copy_n(text.data(), bytes, padded.data()), kScanBytes, ' ');
    start = padded.data();
  }
  const std::size_t count = storage::fastest_scanner().list_word_edges(start, bytes, edges.data());
  if (count > 0 && edges[count - 1] == bytes) {
    while (bytes < text.size() && text[bytes] != ' ' && (text[bytes] < '\t' || text[bytes] > '\r')) ++bytes;
    edges[count - 1] = static_cast<std::uint32_t>(bytes);
  }
  return {static_cast<std::uint32_t>(bytes), static_cast<std::uint32_t>(count)};
}

void find_line_ends(std::string_view text, std::vector<std::uint32_t>& ends) {
  constexpr std::size_t kStepBytes = 2048;
  std::array<std::uint32_t, kStepBytes + kScanBytes> found;
  ends.clear();
  for (std::size_t start = 0; start < text.size(); start += kStepBytes) {
    const std::size_t stop = std::min(start + kStepBytes, text.size());
    const std::size_t count =
        storage::fastest_scanner().list_newlines(text.data(), start, stop, found.data());
    ends.insert(ends.end(), found.data(), found.data() + count);
  }
}

void throw_no_field(std::size_t position, std::size_t field_count) {
  throw std::out_of_range(fmt::format("the line has {} field{}, so there is no fields[{}]", field_count,
                                      field_count == 1 ? "" : "s", position));
}

}  // namespace formic::detail

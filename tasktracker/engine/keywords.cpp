#include <formic/lines.h>

#include <algorithm>
#include <bit>

#include "common/storage/format/scanners.h"

namespace formic {
namespace {

constexpr std::size_t kKeywordGroups = 8;
constexpr std::size_t kFurthestProbe = 7;

constexpr char ascii_lower(char byte) {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte | ' ') : byte;
}

/// Lets the byte of `keyword` at the probe's offset pass, in either case, or any byte if the keyword is
/// shorter.
void admit(storage::KeywordFilter::Probe& probe, std::string_view keyword, std::size_t group) {
  for (unsigned byte = 0; byte < 256; ++byte) {
    if (probe.offset < keyword.size() && ascii_lower(static_cast<char>(byte)) != keyword[probe.offset])
      continue;
    probe.by_low_half[byte & 0xF] |= 1U << group;
    probe.by_high_half[byte >> 4] |= 1U << group;
  }
}

}  // namespace

struct Keywords::Search {
  explicit Search(std::vector<std::string> keywords) {
    for (std::string& keyword : keywords) std::ranges::transform(keyword, keyword.begin(), ascii_lower);
    // Neighbours share a group, since keywords that start alike let the fewest other texts pass.
    std::ranges::sort(keywords);
    // Bytes that lie apart are rarer together than neighbours are.
    std::size_t last = kFurthestProbe;
    for (const std::string& keyword : keywords) {
      if (keyword.size() > 3) last = std::min(last, keyword.size() - 1);
    }
    if (std::ranges::none_of(keywords, [](const std::string& keyword) { return keyword.size() > 3; }))
      last = 2;
    filter.probes[1].offset = 1;
    filter.probes[2].offset = last;
    for (std::size_t index = 0; index < keywords.size(); ++index) {
      const std::size_t group = index * kKeywordGroups / keywords.size();
      for (storage::KeywordFilter::Probe& probe : filter.probes) admit(probe, keywords[index], group);
      groups.at(group).push_back(std::move(keywords[index]));
    }
  }

  /// `place` is the start of `text`, in memory that the probes can read.
  [[nodiscard]] bool starts_with_one(std::string_view text, const char* place) const {
    unsigned passed = 0xFF;
    for (const storage::KeywordFilter::Probe& probe : filter.probes) {
      const auto byte = static_cast<unsigned char>(place[probe.offset]);
      passed &= probe.by_low_half[byte & 0xF] & probe.by_high_half[byte >> 4];
    }
    for (; passed != 0; passed &= passed - 1) {
      for (const std::string& keyword : groups[static_cast<std::size_t>(std::countr_zero(passed))]) {
        if (std::ranges::equal(text.substr(0, keyword.size()), keyword, {}, ascii_lower)) return true;
      }
    }
    return false;
  }

  /// Searches the blocks of `text` that start before `stop`, as they stand in `padded`.
  [[nodiscard]] std::size_t find(std::string_view text, const char* padded, std::size_t stop) const {
    for (std::size_t start = 0; start < stop;) {
      auto [block, places] = storage::fastest_scanner().find_candidates(padded, start, stop, filter);
      for (; places != 0; places &= places - 1) {
        const std::size_t place = block + static_cast<std::size_t>(std::countr_zero(places));
        if (place <= text.size() && starts_with_one(text.substr(place), padded + place)) return place;
      }
      start = block + storage::kScanBlockBytes;
    }
    return std::string_view::npos;
  }

  storage::KeywordFilter filter;
  std::array<std::vector<std::string>, kKeywordGroups> groups;  ///< In lower case.
};

Keywords::Keywords(std::vector<std::string> keywords)
    : search_(std::make_shared<const Search>(std::move(keywords))) {}

std::size_t Keywords::find(std::string_view text) const {
  constexpr std::size_t kBlock = storage::kScanBlockBytes;
  // The last bytes are searched in a copy, so that nothing past the text is read.
  const std::size_t body_bytes = (text.size() - std::min(text.size(), kFurthestProbe)) / kBlock * kBlock;
  if (const std::size_t found = search_->find(text, text.data(), body_bytes); found != std::string_view::npos)
    return found;
  const std::string_view tail = text.substr(body_bytes);
  std::array<char, 2 * kBlock + kFurthestProbe> padded{};
  tail.copy(padded.data(), tail.size());
  const std::size_t found = search_->find(tail, padded.data(), tail.size() + 1);
  return found == std::string_view::npos ? found : body_bytes + found;
}

}  // namespace formic

#pragma once

#include <array>
#include <cstdint>
#include <vector>

// Byte scans in vector instructions, for the record formats.
namespace formic::storage {

inline constexpr std::size_t kScanBlockBytes = 64;

/// Tells where one of some keywords may start, from three bytes of each. The keywords are in eight groups,
/// one for each bit. A place passes if some group's bit is set in the entries of both halves of all three
/// bytes.
struct KeywordFilter {
  struct Probe {
    std::size_t offset = 0;
    std::array<std::uint8_t, 16> by_low_half{};
    std::array<std::uint8_t, 16> by_high_half{};
  };
  std::array<Probe, 3> probes;
};

/// A block of kScanBlockBytes, with a bit for each place in it that passes a KeywordFilter.
struct KeywordCandidates {
  std::size_t block = 0;
  std::uint64_t places = 0;
};

/// The scans, compiled for one instruction set. Each reads whole blocks of kScanBlockBytes.
struct Scanner {
  /// Lists where each run of bytes between ASCII white space starts and ends, and returns how many positions
  /// that is. `edges` needs room for as many as there are bytes, and kScanBlockBytes more.
  std::size_t (*list_word_edges)(const char* text, std::size_t size, std::uint32_t* edges);
  /// Lists the newlines from `start` to `stop` and returns their number. `ends` needs room for as many as
  /// there are bytes, and kScanBlockBytes more.
  std::size_t (*list_newlines)(const char* text, std::size_t start, std::size_t stop, std::uint32_t* ends);
  /// The same for the bytes that CSV gives a meaning: `separator`, quotes, `\n` and `\r`.
  std::size_t (*list_csv_marks)(const char* text, std::size_t start, std::size_t stop, char separator,
                                std::uint32_t* marks);
  std::size_t (*count_newlines)(const char* text, std::size_t size);
  /// The first block with candidates that starts from `start` on and before `stop`; or else, with none, the
  /// first that starts later. It reads further by the probes' offsets.
  KeywordCandidates (*find_candidates)(const char* text, std::size_t start, std::size_t stop,
                                       const KeywordFilter& filter);
};

/// The scanners that this processor can run, the fastest first.
std::vector<Scanner> supported_scanners();

Scanner first_supported_scanner();

/// Inline, since a job's record loop calls it for every line.
inline const Scanner& fastest_scanner() {
  static const Scanner chosen = first_supported_scanner();
  return chosen;
}

}  // namespace formic::storage

#include "common/storage/format/scanners.h"

// Highway compiles this file once for each instruction set, by including it again.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL)
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_F16C
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/storage/format/scanners.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace formic::storage::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// One bit for each of 64 bytes: whether it is one of `wanted`, or with kSpaces any of \t \n \v \f \r.
template <bool kSpaces, class... Bytes>
HWY_INLINE std::uint64_t match(const char* text, char wanted, Bytes... more_wanted) {
  const hn::CappedTag<std::uint8_t, kScanBlockBytes> tag;
  std::uint64_t matches = 0;
  HWY_UNROLL(4)
  for (std::size_t lane = 0; lane < kScanBlockBytes; lane += hn::Lanes(tag)) {
    const auto bytes = hn::LoadU(tag, reinterpret_cast<const std::uint8_t*>(text) + lane);
    auto found = hn::Eq(bytes, hn::Set(tag, static_cast<std::uint8_t>(wanted)));
    ((found = hn::Or(found, hn::Eq(bytes, hn::Set(tag, static_cast<std::uint8_t>(more_wanted))))), ...);
    if constexpr (kSpaces) {
      const auto past_controls =
          hn::SaturatedSub(hn::Sub(bytes, hn::Set(tag, '\t')), hn::Set(tag, '\r' - '\t'));
      found = hn::Or(found, hn::Eq(past_controls, hn::Zero(tag)));
    }
    std::uint64_t bits = 0;
    hn::StoreMaskBits(tag, found, reinterpret_cast<std::uint8_t*>(&bits));
    matches |= bits << lane;
  }
  return matches;
}

std::size_t list_word_edges(const char* text, std::size_t size, std::uint32_t* edges) {
  const hn::CappedTag<std::uint32_t, 16> tag;
  const auto lanes = static_cast<std::uint32_t>(hn::Lanes(tag));
  auto positions = hn::Iota(tag, 0);
  std::uint32_t* out = edges;
  std::uint64_t is_in_word = 0;
  for (std::size_t block = 0; block < size; block += kScanBlockBytes) {
    std::uint64_t letters = ~match</*kSpaces=*/true>(text + block, ' ');
    if (size - block < kScanBlockBytes) letters &= (std::uint64_t{1} << (size - block)) - 1;
    const std::uint64_t changes = letters ^ (letters << 1 | is_in_word);
    is_in_word = letters >> 63;
    HWY_UNROLL(4)
    for (std::size_t lane = 0; lane < kScanBlockBytes; lane += lanes) {
      const std::uint64_t bits = changes >> lane & ((std::uint64_t{1} << lanes) - 1);
      hn::StoreU(hn::CompressBits(positions, reinterpret_cast<const std::uint8_t*>(&bits)), tag, out);
      out += hwy::PopCount(bits);
      positions = hn::Add(positions, hn::Set(tag, lanes));
    }
  }
  *out = static_cast<std::uint32_t>(size);
  return static_cast<std::size_t>(out - edges) + is_in_word;
}

/// Lists the positions of the `wanted` bytes. Writes kBurst positions at a time, even if a block has fewer.
/// That keeps the usual block free of unpredictable branches.
template <int kBurst, class... Bytes>
HWY_INLINE std::size_t list(const char* text, std::size_t start, std::size_t stop, std::uint32_t* positions,
                            Bytes... wanted) {
  std::size_t total = 0;
  for (std::size_t block = start; block < stop; block += kScanBlockBytes) {
    std::uint64_t bits = match</*kSpaces=*/false>(text + block, wanted...);
    if (stop - block < kScanBlockBytes) bits &= (std::uint64_t{1} << (stop - block)) - 1;
    std::uint32_t* out = positions + total;
    total += hwy::PopCount(bits);
    do {
      HWY_UNROLL(8)
      for (int step = 0; step < kBurst; ++step) {
        *out++ = static_cast<std::uint32_t>(
            block + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits | std::uint64_t{1} << 63));
        bits &= bits - 1;
      }
    } while (bits != 0);
  }
  return total;
}

std::size_t list_newlines(const char* text, std::size_t start, std::size_t stop, std::uint32_t* ends) {
  return list<4>(text, start, stop, ends, '\n');
}

std::size_t list_csv_marks(const char* text, std::size_t start, std::size_t stop, char separator,
                           std::uint32_t* marks) {
  return list<8>(text, start, stop, marks, separator, '"', '\n', '\r');
}

std::size_t count_newlines(const char* text, std::size_t size) {
  std::size_t count = 0;
  std::size_t block = 0;
  for (; block + kScanBlockBytes <= size; block += kScanBlockBytes)
    count += hwy::PopCount(match</*kSpaces=*/false>(text + block, '\n'));
  if (block == size) return count;
  return count +
         hwy::PopCount(match</*kSpaces=*/false>(text + block, '\n') << (block + kScanBlockBytes - size));
}

KeywordCandidates find_candidates(const char* text, std::size_t start, std::size_t stop,
                                  const KeywordFilter& filter) {
  const hn::CappedTag<std::uint8_t, kScanBlockBytes> tag;
  const auto groups_at = [&](const char* place, const KeywordFilter::Probe& probe) HWY_ATTR {
    const auto bytes = hn::LoadU(tag, reinterpret_cast<const std::uint8_t*>(place) + probe.offset);
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(tag,
                   probe.by_low_half[hn::GetLane(bytes) & 0xF] & probe.by_high_half[hn::GetLane(bytes) >> 4]);
#else
    return hn::And(
        hn::TableLookupBytes(hn::LoadDup128(tag, probe.by_low_half.data()),
                             hn::And(bytes, hn::Set(tag, 0xF))),
        hn::TableLookupBytes(hn::LoadDup128(tag, probe.by_high_half.data()), hn::ShiftRight<4>(bytes)));
#endif
  };
  const KeywordFilter held = filter;  // A copy, which the compiler may keep in registers.
  for (; start < stop; start += kScanBlockBytes) {
    std::uint64_t places = 0;
    HWY_UNROLL(4)
    for (std::size_t lane = 0; lane < kScanBlockBytes; lane += hn::Lanes(tag)) {
      const char* const place = text + start + lane;
      const auto groups = hn::And(hn::And(groups_at(place, held.probes[0]), groups_at(place, held.probes[1])),
                                  groups_at(place, held.probes[2]));
      std::uint64_t bits = 0;
      hn::StoreMaskBits(tag, hn::Not(hn::Eq(groups, hn::Zero(tag))), reinterpret_cast<std::uint8_t*>(&bits));
      places |= bits << lane;
    }
    if (places != 0) return {start, places};
  }
  return {start, 0};
}

constexpr Scanner kScanner{list_word_edges, list_newlines, list_csv_marks, count_newlines, find_candidates};

}  // namespace formic::storage::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace formic::storage {

// Highway's own dispatch needs its shared library, which spends 4 ms measuring a timer whenever a process
// starts. So the choice is made here, and only its headers are used.
std::vector<Scanner> supported_scanners() {
  std::vector<Scanner> scanners;
#if HWY_ARCH_X86
  __builtin_cpu_init();
#endif
#if HWY_TARGETS & HWY_AVX3
  // The processors before VBMI2 lower their clock for 512-bit vectors.
  if (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vl"))
    scanners.push_back(N_AVX3::kScanner);
#endif
#if HWY_TARGETS & HWY_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma"))
    scanners.push_back(N_AVX2::kScanner);
#endif
#if HWY_TARGETS & HWY_SSE4
  if (__builtin_cpu_supports("sse4.2")) scanners.push_back(N_SSE4::kScanner);
#endif
  scanners.push_back(HWY_STATIC_DISPATCH(kScanner));
  return scanners;
}

Scanner first_supported_scanner() { return supported_scanners().front(); }

}  // namespace formic::storage
#endif

#include <formic/codec.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace formic {
namespace {

constexpr unsigned kFirstLongTag = detail::kZeroTag + detail::kSmallIntegers;
constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;

// In encoded text, NUL is followed by one of these. So a text's end sorts before any longer text.
constexpr unsigned kEndOfText = 0x00;
constexpr unsigned kEscapedNul = 0xFF;

void append_big_endian(detail::ByteBuffer& bytes, std::uint64_t bits, unsigned count) {
  const std::uint64_t word = __builtin_bswap64(bits << (8 * (sizeof bits - count)));
  std::memcpy(bytes.extend(sizeof word), &word, sizeof word);
  bytes.truncate(bytes.size() - sizeof word + count);
}

}  // namespace

void detail::ByteBuffer::grow(std::size_t count) { storage_.resize(std::max(size_ + count + 64, 2 * size_)); }

void Encoder::put_long_integer(std::uint64_t bits, bool negative) {
  const auto count = static_cast<unsigned>(std::bit_width((negative ? ~bits : bits) | 1) + 7) / 8;
  bytes_.append(static_cast<char>(negative ? detail::kZeroTag - count : kFirstLongTag + count - 1));
  append_big_endian(bytes_, bits, count);
}

std::uint64_t Decoder::get_long_integer(unsigned tag) {
  const bool negative = tag < detail::kZeroTag;
  const unsigned count = negative ? detail::kZeroTag - tag : tag - kFirstLongTag + 1;
  const std::uint64_t sign_bits = negative && count < 8 ? ~std::uint64_t{0} << (8 * count) : 0;
  return sign_bits | get_big_endian(count);
}

std::uint64_t Decoder::get_big_endian(unsigned count) {
  if (rest_.size() < count) throw_exhausted();
  const std::uint64_t stored = detail::load_short(rest_.data(), count);
  rest_.remove_prefix(count);
  return __builtin_bswap64(inversion_ == 0 ? stored : ~stored) >> (8 * (8 - count));
}

void Encoder::put_real(double number) {
  // Equal numbers must be one key, so -0 becomes 0; and every NaN becomes the same one, after infinity.
  const double canonical = std::isnan(number) ? std::numeric_limits<double>::quiet_NaN() : number + 0.0;
  const auto bits = std::bit_cast<std::uint64_t>(canonical);
  append_big_endian(bytes_, (bits & kSignBit) != 0 ? ~bits : bits | kSignBit, sizeof bits);
}

double Decoder::get_real() {
  const std::uint64_t bits = get_big_endian(sizeof(double));
  return std::bit_cast<double>((bits & kSignBit) != 0 ? bits ^ kSignBit : ~bits);
}

void Encoder::put_text(std::string_view text) {
  for (;;) {
    const std::size_t nul = text.find('\0');
    bytes_.append(text.substr(0, nul));
    bytes_.append('\0');
    if (nul == std::string_view::npos) return bytes_.append(static_cast<char>(kEndOfText));
    bytes_.append(static_cast<char>(kEscapedNul));
    text.remove_prefix(nul + 1);
  }
}

std::string_view Decoder::get_text() {
  const std::size_t nul = rest_.find('\0');
  if (inversion_ == 0 && nul < rest_.size() - 1 && rest_[nul + 1] == kEndOfText) {
    const std::string_view text = rest_.substr(0, nul);
    rest_.remove_prefix(nul + 2);
    return text;
  }
  // The first reservation covers every later text of this record, so earlier views never move.
  const std::size_t start = unescaped_.size();
  char* const text = unescaped_.extend(rest_.size());
  std::size_t size = 0;
  for (unsigned byte = get_byte(); byte != 0 || get_byte() == kEscapedNul; byte = get_byte()) {
    text[size++] = static_cast<char>(byte);
  }
  unescaped_.truncate(start + size);
  return {text, size};
}

void Encoder::invert_from(std::size_t start) {
  char* const bytes = bytes_.data();
  std::transform(bytes + start, bytes + bytes_.size(), bytes + start,
                 [](char byte) { return static_cast<char>(~byte); });
}

void Decoder::throw_exhausted() {
  throw std::logic_error("a Codec's decode reads more than its encode wrote");
}

}  // namespace formic

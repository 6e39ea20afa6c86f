#pragma once

#include <formic/detail/byte_buffer.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

// Keys and values travel as bytes that sort as the originals do, so sorting never calls back into a job.
namespace formic {

/// The Value of a job that needs only keys.
struct None {};

/// Sorts from the largest to the smallest.
template <class T>
struct Descending {
  T value;
};

/// Specialise it to use a type of your own as a key or value:
///
///     static void encode(Encoder& out, const T& item);  // put() its fields, the most significant first
///     static T decode(Decoder& in);                     // get() them in the same order
template <class T>
struct Codec;

namespace detail {

class Packer;

// An integer from 0 to below kSmallIntegers is one byte: itself plus kZeroTag. Any other starts with a byte
// that gives its sign and length.
inline constexpr unsigned kZeroTag = 8;
inline constexpr unsigned kSmallIntegers = 240;

template <class T>
inline constexpr bool kIsText = std::is_same_v<T, std::string_view> || std::is_same_v<T, std::string>;

}  // namespace detail

class Encoder {
 public:
  template <class... Fields>
  void put(const Fields&... fields) {
    (put_one(fields), ...);
  }

 private:
  template <class>
  friend struct Codec;
  friend detail::Packer;

  template <class T>
  void put_one(const T& field) {
    if constexpr (detail::kIsText<T>) {
      put_text(field);
    } else if constexpr (std::is_enum_v<T>) {
      put_one(static_cast<std::underlying_type_t<T>>(field));
    } else if constexpr (std::is_integral_v<T>) {
      static_assert(sizeof(T) <= sizeof(std::uint64_t));
      put_integer(static_cast<std::uint64_t>(+field), std::cmp_less(+field, 0));
    } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, float>) {
      put_real(field);
    } else {
      Codec<T>::encode(*this, field);
    }
  }

  void put_integer(std::uint64_t bits, bool negative) {
    if (bits >= detail::kSmallIntegers) return put_long_integer(bits, negative);
    bytes_.append(static_cast<char>(bits + detail::kZeroTag));
  }
  void put_long_integer(std::uint64_t bits, bool negative);
  void put_real(double number);
  void put_text(std::string_view text);
  void invert_from(std::size_t start);

  detail::ByteBuffer bytes_;
};

class Decoder {
 public:
  /// Throws if the bytes have run out, as they do when `decode` does not mirror `encode`.
  template <class T>
  T get() {
    if constexpr (detail::kIsText<T>) {
      return T(get_text());
    } else if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
      const unsigned tag = get_byte();
      const bool small = tag - detail::kZeroTag < detail::kSmallIntegers;
      return static_cast<T>(small ? tag - detail::kZeroTag : get_long_integer(tag));
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(get_real());
    } else {
      return Codec<T>::decode(*this);
    }
  }

 private:
  template <class>
  friend struct Codec;
  friend detail::Packer;

  unsigned get_byte() {
    if (rest_.empty()) [[unlikely]]
      throw_exhausted();
    const unsigned byte = static_cast<unsigned char>(rest_.front()) ^ inversion_;
    rest_.remove_prefix(1);
    return byte;
  }
  std::uint64_t get_long_integer(unsigned tag);
  std::uint64_t get_big_endian(unsigned count);  ///< Of 1 to 8 bytes.
  double get_real();
  std::string_view get_text();
  [[noreturn]] static void throw_exhausted();

  std::string_view rest_;
  unsigned inversion_ = 0;        ///< 0xFF inside a Descending.
  detail::ByteBuffer unescaped_;  ///< Holds decoded text that was stored escaped or inverted.
};

template <>
struct Codec<None> {
  static void encode(Encoder& /*out*/, None /*item*/) {}
  static None decode(Decoder& /*in*/) { return {}; }
};

template <class T>
struct Codec<Descending<T>> {
  static void encode(Encoder& out, const Descending<T>& item) {
    const std::size_t start = out.bytes_.size();
    out.put(item.value);
    out.invert_from(start);
  }
  static Descending<T> decode(Decoder& in) {
    in.inversion_ ^= 0xFF;
    Descending<T> item{in.get<T>()};
    in.inversion_ ^= 0xFF;
    return item;
  }
};

template <class First, class Second>
struct Codec<std::pair<First, Second>> {
  static void encode(Encoder& out, const std::pair<First, Second>& item) { out.put(item.first, item.second); }
  static std::pair<First, Second> decode(Decoder& in) { return {in.get<First>(), in.get<Second>()}; }
};

template <class... Fields>
struct Codec<std::tuple<Fields...>> {
  static void encode(Encoder& out, const std::tuple<Fields...>& item) {
    std::apply([&](const Fields&... fields) { out.put(fields...); }, item);
  }
  static std::tuple<Fields...> decode(Decoder& in) { return std::tuple<Fields...>{in.get<Fields>()...}; }
};

template <class T>
struct Codec<std::vector<T>> {
  static void encode(Encoder& out, const std::vector<T>& items) {
    for (const T& item : items) out.put(true, item);
    out.put(false);
  }
  static std::vector<T> decode(Decoder& in) {
    std::vector<T> items;
    while (in.get<bool>()) items.push_back(in.get<T>());
    return items;
  }
};

namespace detail {

/// Turns whole keys and values into bytes and back. A result is valid until the next pack, or the next
/// unpack, respectively.
class Packer {
 public:
  /// Text on its own needs no terminator, and so no copy.
  template <class T>
  std::string_view pack(const T& item) {
    if constexpr (kIsText<T>) {
      return item;
    } else {
      return pack_field(item);
    }
  }

  /// Packs `item` so that it is no prefix of another item's bytes, and pack_more can append to it.
  template <class T>
  std::string_view pack_field(const T& item) {
    encoder_.bytes_.truncate(0);
    return pack_more(item);
  }

  template <class T>
  std::string_view pack_more(const T& item) {
    encoder_.put(item);
    return encoder_.bytes_.view();
  }

  template <class T>
  T unpack(std::string_view bytes) {
    if constexpr (kIsText<T>) {
      return T(bytes);
    } else {
      return unpack_field<T>(bytes);
    }
  }

  template <class T>
  T unpack_field(std::string_view bytes) {
    decoder_.rest_ = bytes;
    decoder_.unescaped_.truncate(0);
    return decoder_.get<T>();
  }

  /// How many bytes the last unpack_field left unread.
  [[nodiscard]] std::size_t unread_bytes() const { return decoder_.rest_.size(); }

 private:
  Encoder encoder_;
  Decoder decoder_;
};

}  // namespace detail
}  // namespace formic

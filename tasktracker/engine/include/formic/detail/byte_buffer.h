#pragma once

#include <formic/detail/short_bytes.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace formic::detail {

/// A growing string whose appends are inlined.
class ByteBuffer {
 public:
  /// Appends `count` bytes for the caller to fill in.
  char* extend(std::size_t count) {
    if (count > storage_.size() - size_) [[unlikely]]
      grow(count);
    char* start = storage_.data() + size_;
    size_ += count;
    return start;
  }
  void append(char byte) { *extend(1) = byte; }
  [[gnu::always_inline]] void append(std::string_view bytes) { copy_bytes(bytes, extend(bytes.size())); }
  void truncate(std::size_t size) { size_ = size; }

  [[nodiscard]] char* data() { return storage_.data(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::string_view view() const { return {storage_.data(), size_}; }

 private:
  void grow(std::size_t count);

  std::string storage_;
  std::size_t size_ = 0;
};

}  // namespace formic::detail

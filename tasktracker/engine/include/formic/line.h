#pragma once

#include <formic/detail/scan.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace formic {

class Lines;

/// The runs of bytes between ASCII white space, for a range-for loop.
class Words {
 public:
  struct End {};

  class Iterator {
   public:
    std::string_view operator*() const { return {piece_ + edges_[next_], edges_[next_ + 1] - edges_[next_]}; }
    bool operator==(End /*end*/) const { return next_ == edge_count_; }

    [[gnu::always_inline]] Iterator& operator++() {
      next_ += 2;
      if (next_ == edge_count_) [[unlikely]]
        scan();
      return *this;
    }

   private:
    friend Words;

    Iterator(std::string_view text, std::size_t padding_bytes) : rest_(text), padding_bytes_(padding_bytes) {
      scan();
    }

    /// Goes on to the next piece that has words, if there is one.
    void scan() {
      while (next_ == edge_count_ && !rest_.empty()) {
        const detail::WordPiece piece = detail::find_words(rest_, padding_bytes_, edges_);
        piece_ = rest_.data();
        rest_.remove_prefix(piece.bytes);
        next_ = 0;
        edge_count_ = piece.edge_count;
      }
    }

    std::string_view rest_;
    std::size_t padding_bytes_;
    const char* piece_ = nullptr;
    std::size_t next_ = 0;
    std::size_t edge_count_ = 0;
    detail::WordEdges edges_;
  };

  explicit Words(std::string_view text) : text_(text) {}

  [[nodiscard]] Iterator begin() const { return {text_, padding_bytes_}; }
  [[nodiscard]] End end() const { return {}; }

 private:
  friend class Line;
  friend Lines;
  Words(std::string_view text, std::size_t padding_bytes) : text_(text), padding_bytes_(padding_bytes) {}

  std::string_view text_;
  std::size_t padding_bytes_ = 0;
};

namespace detail {

[[noreturn]] void throw_no_field(std::size_t position, std::size_t field_count);

}  // namespace detail

/// The pieces of a text between separators, empty ones included. Quotes mean nothing; for CSV, see Row.
/// `Separator` is a char or a std::string_view.
template <class Separator>
class Fields {
 public:
  struct End {};

  class Iterator {
   public:
    std::string_view operator*() const { return fields_.text_.substr(start_, stop_ - start_); }
    bool operator==(End /*end*/) const { return start_ == kNone; }
    Iterator& operator++() {
      start_ = stop_ == kNone ? kNone : stop_ + fields_.separator_bytes();
      stop_ = fields_.find(start_);
      return *this;
    }

   private:
    friend Fields;
    explicit Iterator(const Fields& fields) : fields_(fields), stop_(fields.find(0)) {}

    Fields fields_;
    std::size_t start_ = 0;
    std::size_t stop_;
  };

  /// An empty separator leaves the text whole.
  Fields(std::string_view text, Separator separator) : text_(text), separator_(separator) {}

  [[nodiscard]] Iterator begin() const { return Iterator(*this); }
  [[nodiscard]] End end() const { return {}; }

  // size() and operator[] scan from the start each time.
  [[nodiscard]] std::size_t size() const {
    std::size_t count = 0;
    for (Iterator field = begin(); field != end(); ++field) ++count;
    return count;
  }
  /// `position` counts from 0. Throws std::out_of_range if there are too few fields.
  std::string_view operator[](std::size_t position) const {
    std::size_t count = 0;
    for (const std::string_view field : *this) {
      if (count++ == position) return field;
    }
    detail::throw_no_field(position, count);
  }

 private:
  static constexpr std::size_t kNone = std::string_view::npos;

  [[nodiscard]] std::size_t separator_bytes() const {
    if constexpr (std::is_same_v<Separator, char>) {
      return 1;
    } else {
      return separator_.size();
    }
  }
  [[nodiscard]] std::size_t find(std::size_t from) const {
    return separator_bytes() == 0 ? kNone : text_.find(separator_, from);
  }

  std::string_view text_;
  Separator separator_;
};

namespace detail {

/// Some lines of one file.
struct LineBatch {
  std::string_view chunk;  ///< Followed by kScanBytes readable bytes.
  std::string_view file;
  std::uint64_t chunk_offset = 0;
  std::uint32_t start = 0;              ///< Of the first line, in `chunk`.
  const std::uint32_t* ends = nullptr;  ///< Where each line's `\n` is in `chunk`.
  std::size_t count = 0;
};

class LineSource;

}  // namespace detail

/// One line of input. It and the views that it gives are valid until `map` returns.
class Line {
 public:
  /// Without its `\n` or `\r\n`.
  [[nodiscard]] std::string_view text() const {
    return bytes_.substr(0, bytes_.size() - (bytes_.ends_with('\r') ? 1 : 0));
  }
  /// Everything before the `\n`, so with the `\r` of a Windows line.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] Words words() const { return {bytes_, detail::kScanBytes}; }
  [[nodiscard]] Fields<char> fields(char separator) const { return {text(), separator}; }
  [[nodiscard]] Fields<std::string_view> fields(std::string_view separator) const {
    return {text(), separator};
  }

  /// The absolute path of the input file. For a member of an archive, a slash and the member's path follow.
  [[nodiscard]] std::string_view file() const { return batch_->file; }
  /// The offset of the line's first byte in that file, once unpacked. If a compressed file is split among
  /// tasks, offsets after the first split are larger than the true ones, but still rise through the file.
  [[nodiscard]] std::uint64_t offset() const {
    return batch_->chunk_offset + static_cast<std::uint64_t>(bytes_.data() - batch_->chunk.data());
  }

 private:
  friend detail::LineSource;
  friend Lines;
  Line(std::string_view bytes, const detail::LineBatch& batch) : bytes_(bytes), batch_(&batch) {}

  std::string_view bytes_;
  const detail::LineBatch* batch_;
};

}  // namespace formic

#pragma once

#include <formic/line.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace formic {

/// Texts to look for all at once, in vector instructions. The case of ASCII letters does not count.
class Keywords {
 public:
  /// An empty keyword is found everywhere. With no keywords, nothing is found.
  explicit Keywords(std::vector<std::string> keywords);

  /// Where the first keyword in `text` starts, or std::string_view::npos.
  [[nodiscard]] std::size_t find(std::string_view text) const;

 private:
  struct Search;
  std::shared_ptr<const Search> search_;
};

/// A block of whole lines of one file, for a `map` that gains from taking many at once. It and the views that
/// it gives are valid until `map` returns.
class Lines {
 public:
  struct End {};

  class Iterator {
   public:
    Line operator*() const { return {line_, *batch_}; }
    bool operator==(End /*end*/) const { return line_.data() == nullptr; }
    Iterator& operator++() {
      constexpr std::size_t kNone = std::string_view::npos;
      const std::size_t found = keywords_ == nullptr ? 0 : keywords_->find(rest_);
      line_ = {};
      if (found >= rest_.size()) return *this;
      const std::size_t before = found == 0 ? kNone : rest_.rfind('\n', found - 1);
      rest_.remove_prefix(before + 1);
      line_ = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(line_.size() + 1);
      return *this;
    }

   private:
    friend Lines;
    Iterator(const Lines& lines, const Keywords* keywords)
        : rest_(lines.text_), batch_(lines.batch_), keywords_(keywords) {
      ++*this;
    }

    std::string_view line_;
    std::string_view rest_;
    const detail::LineBatch* batch_;
    const Keywords* keywords_;
  };

  struct Selection {
    Iterator first;
    [[nodiscard]] Iterator begin() const { return first; }
    [[nodiscard]] End end() const { return {}; }
  };

  /// Never empty. Each line ends in its `\n`, even the last of a file that lacks it.
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] Words words() const { return {text_, detail::kScanBytes}; }

  [[nodiscard]] Iterator begin() const { return {*this, nullptr}; }
  [[nodiscard]] End end() const { return {}; }
  /// The lines in which one of `keywords` starts, for a range-for loop that `keywords` must outlive.
  [[nodiscard]] Selection containing(const Keywords& keywords) const { return {{*this, &keywords}}; }
  void containing(Keywords&&) const = delete;

 private:
  friend detail::LineSource;
  Lines(std::string_view text, const detail::LineBatch& batch) : text_(text), batch_(&batch) {}

  std::string_view text_;
  const detail::LineBatch* batch_;
};

}  // namespace formic

#pragma once

#include <formic/formic.h>

#include <cstdint>
#include <string_view>

namespace formic::examples {

/// Writes `word<TAB>count`. With a combiner and no `reduce`, each key is written with its combined value.
struct WordCount {
  using Key = std::string_view;
  using Value = std::int64_t;

  void map(const Lines& lines, Emitter<WordCount>& out) {
    for (const std::string_view word : lines.words()) out.emit(word, 1);
  }

  static Value combine(Value left, Value right) { return left + right; }
};

}  // namespace formic::examples

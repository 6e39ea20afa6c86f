#pragma once

#include <formic/formic.h>
#include <re2/re2.h>

#include <stdexcept>
#include <string>

#include "grep_pattern.h"

namespace formic::examples {

/// Writes the lines in which the RE2 expression `pattern` matches. With no Key it is map-only, so the parts
/// keep the input's order.
class Grep {
 public:
  explicit Grep(Context& context)
      : pattern_(with_alternatives_apart(valid_pattern(context)), options(context)),
        keywords_(pattern_.ok() ? required_keywords(pattern_)
                                : throw std::invalid_argument(pattern_.error())),
        invert_(context.parameter<bool>("invert", false)),
        matches_(context.counter("matching_lines")) {}

  /// The expression is tried only on the lines that hold one of its keywords.
  void map(const Lines& lines, Output& out) {
    Lines::Iterator unwritten = lines.begin();
    for (const Line& line : lines.containing(keywords_)) {
      if (!RE2::PartialMatch(line.text(), pattern_)) continue;
      if (invert_) {
        for (; (*unwritten).offset() < line.offset(); ++unwritten) write(*unwritten, out);
        ++unwritten;
      } else {
        write(line, out);
      }
    }
    for (; invert_ && unwritten != lines.end(); ++unwritten) write(*unwritten, out);
  }

 private:
  void write(const Line& line, Output& out) {
    matches_.add();
    out.write(line.bytes());
  }

  static std::string valid_pattern(Context& context) {
    const RE2 given(context.parameter("pattern"), options(context));
    if (!given.ok()) throw std::invalid_argument("the pattern is not valid: " + given.error());
    return given.pattern();
  }

  static RE2::Options options(Context& context) {
    RE2::Options chosen(RE2::Quiet);
    chosen.set_case_sensitive(!context.parameter<bool>("ignore_case", false));
    return chosen;
  }

  RE2 pattern_;
  Keywords keywords_;
  bool invert_;
  Counter matches_;
};

}  // namespace formic::examples

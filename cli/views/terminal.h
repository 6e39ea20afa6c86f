#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/printable.h"
#include "common/json/json.h"

namespace formic::cli {

/// The number of characters in valid UTF-8 text.
std::size_t width_of(std::string_view text);

/// A task's text, ready for writing to `fd`: made printable for a terminal, and otherwise unchanged.
std::string shown_on(int fd, std::string_view text);

/// Writes to stdout at once, as it is. Throws Error if it cannot.
void print(std::string_view text);

/// Writes to stderr, as it is. Failures are ignored, there being nowhere to report them.
void print_to_stderr(std::string_view text);

/// Writes "formic: MESSAGE" to stderr, made printable.
void print_error(std::string_view message);

/// Gathers many small texts into few writes to stdout. What is not flushed is lost.
class Printer {
 public:
  void add(std::string_view text);
  void flush();

 private:
  std::string unwritten_;
};

inline void print_json(const Json& json) { print(json.text()); }

/// Aligned columns. Cells may hold anything: they are made printable.
class Table {
 public:
  Table() = default;
  explicit Table(std::vector<std::string> headings) { add(std::move(headings)); }

  void add(std::vector<std::string> cells);
  [[nodiscard]] std::string text() const;

  // In place of those two, for more rows than should be held: `fit` them all, and then take the `line` of
  // each.
  void fit(const std::vector<std::string>& cells);
  [[nodiscard]] std::string line(const std::vector<std::string>& cells) const;

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<std::size_t> widths_;
};

/// The text as a CSV cell: quoted if need be, and with an apostrophe before what a spreadsheet would take for
/// a formula.
std::string csv_cell(std::string_view text);

}  // namespace formic::cli

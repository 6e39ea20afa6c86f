#include "cli/views/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cstdio>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace formic::cli {

std::string shown_on(int fd, std::string_view text) {
  return ::isatty(fd) != 0 ? printable_lines(text) : std::string(text);
}

std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, boost::locale::utf::utf_traits<char>::is_lead));
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw_errno("write", "standard output");
  }
}

void print_to_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void print_error(std::string_view message) {
  print_to_stderr(fmt::format("formic: {}\n", printable_lines(message)));
}

void Printer::add(std::string_view text) {
  unwritten_ += text;
  if (unwritten_.size() >= 64 * kKiB) flush();
}

void Printer::flush() {
  print(unwritten_);
  unwritten_.clear();
}

void Table::add(std::vector<std::string> cells) {
  fit(cells);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::string text;
  for (const auto& row : rows_) text += line(row);
  return text;
}

void Table::fit(const std::vector<std::string>& cells) {
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (std::size_t column = 0; column < cells.size(); ++column)
    widths_[column] = std::max(widths_[column], width_of(printable(cells[column])));
}

std::string Table::line(const std::vector<std::string>& cells) const {
  constexpr std::size_t kGap = 2;
  std::string text;
  std::size_t padding = 0;
  for (std::size_t column = 0; column < cells.size(); ++column) {
    const std::string cell = printable(cells[column]);
    if (!cell.empty()) text.append(std::exchange(padding, 0), ' ').append(cell);
    padding += widths_[column] - std::min(widths_[column], width_of(cell)) + kGap;
  }
  return text + '\n';
}

std::string csv_cell(std::string_view text) {
  const std::string_view start = trim(text).substr(0, 1);
  const bool is_formula = start.find_first_of("=+-@") == 0 && !parse_number<double>(text);
  if (!is_formula && text.find_first_of("\",;\t\r\n") == std::string_view::npos) return std::string(text);
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace formic::cli

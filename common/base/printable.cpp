#include "common/base/printable.h"

#include <fmt/format.h>

#include <boost/locale/utf.hpp>

#include "common/base/text.h"

namespace formic {
namespace {

std::string escape(std::string_view text, std::string_view spared) {
  namespace utf = boost::locale::utf;
  std::string result;
  while (!text.empty()) {
    const char* end = text.begin();
    const utf::code_point code = utf::utf_traits<char>::decode(end, text.end());
    const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
                         (code >= 0x2066 && code <= 0x2069);
    if (utf::is_valid_codepoint(code) && (!control || spared.find(text.front()) != std::string_view::npos)) {
      result.append(text.begin(), end);
      text = {end, text.end()};
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escape(text, ""); }

std::string printable_lines(std::string_view text) { return escape(text, "\n\t"); }

std::string headline_of(std::string_view error) {
  error = trim(error);
  const std::string_view first = error.substr(0, error.find('\n'));
  if (first.size() == error.size() || !first.ends_with(':')) return std::string(first);
  return fmt::format("{} {}", first, trim(error.substr(error.rfind('\n'))));
}

}  // namespace formic

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Java's view of text and numbers, for the few places where Hadoop does not pass bytes through.
namespace formic::streaming {

/// Each malformed sequence becomes U+FFFD.
std::u16string to_utf16(std::string_view utf8);

/// `utf8` with each malformed sequence replaced by U+FFFD. The result views `utf8` or `storage`.
std::string_view mend_utf8(std::string_view utf8, std::string& storage);

/// At most `count` of them, as valid UTF-8.
std::string first_characters(std::string_view text, std::size_t count);

/// Long.parseLong: an optional sign, then digits.
std::optional<std::int64_t> parse_java_long(std::string_view text);

/// Double.parseDouble.
std::optional<double> parse_java_double(std::string_view text);

/// Double.toString: "3.0", "1.0E7".
std::string format_java_double(double number);

}  // namespace formic::streaming

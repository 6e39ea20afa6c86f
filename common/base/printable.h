#pragma once

#include <string>
#include <string_view>

namespace formic {

/// `text` with control characters, overrides of the text's direction and invalid UTF-8 spelt as \xNN, so that
/// a terminal shows them rather than obeys them.
std::string printable(std::string_view text);

/// As printable, but line ends and tabs stay.
std::string printable_lines(std::string_view text);

/// An error in one line: its first and, if that only introduces a task's last messages, the last of those.
std::string headline_of(std::string_view error);

}  // namespace formic

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/text.h"

// Several texts as one input, with a NUL between them as in a program's arguments.
namespace formic::fuzz {

using Words = std::vector<std::string>;

inline Words words_of(std::string_view input) {
  const std::vector<std::string_view> words = split(input, '\0');
  return {words.begin(), words.end()};
}

inline std::string joined(const Words& words) {
  std::string input;
  for (const std::string& word : words) input.append(word) += '\0';
  input.pop_back();
  return input;
}

}  // namespace formic::fuzz

#include "common/process/proc_text.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/base/file.h"
#include "common/base/text.h"

namespace formic::process {

std::string read_proc(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer;
  for (ssize_t count = 0; file && (count = ::read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words = split(trim(line), ' ');
  std::erase(words, std::string_view());
  return words;
}

std::uint64_t count_at(const std::vector<std::string_view>& words, std::size_t position) {
  return position < words.size() ? parse_number<std::uint64_t>(words[position]).value_or(0) : 0;
}

std::uint64_t count_after(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if (at == 0 || text[at - 1] == '\n') return count_at(words_of(rest.substr(0, rest.find('\n'))), 0);
  }
  return 0;
}

}  // namespace formic::process

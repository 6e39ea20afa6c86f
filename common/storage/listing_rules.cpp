#include "common/storage/listing_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"

namespace formic::storage {

bool is_glob(std::string_view input) { return input.find_first_of("*?[{\\") != std::string_view::npos; }

bool is_hidden(std::string_view name) {
  return name.starts_with('_') || (name.starts_with('.') && name != "." && name != "..");
}

bool skips_match(std::string_view pattern, std::string_view match, const ListRules& rules) {
  while (match.ends_with('/')) match.remove_suffix(1);
  const std::vector<std::string_view> parts = split(match, '/');
  if (rules.hadoop_hidden_names) return is_hidden(parts.back());
  const std::vector<std::string_view> spelt_out = split(pattern, '/');
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return is_hidden(part) && std::ranges::count(spelt_out, part) == 0;
  });
}

void refuse_if_hidden(const std::string& path, std::string_view name, const ListRules& rules) {
  if (!rules.hadoop_hidden_names || !is_hidden(name)) return;
  throw InputError(fmt::format(
      "input {} does not exist for the job, which skips names that start with _ or a dot; rename it", path));
}

void require_room_for_file(std::size_t count) {
  if (count < kMaxInputFiles) return;
  throw InputError(fmt::format("the input has more than {} files; join some of them", kMaxInputFiles));
}

void throw_missing(const std::string& path) {
  throw InputError(fmt::format("input {} does not exist", path));
}

void throw_no_match(const std::string& pattern) {
  throw InputError(
      fmt::format("input {} matches no file (names that start with _ or a dot are skipped)", pattern));
}

void throw_subfolder(const std::string& path) {
  throw InputError(fmt::format(
      "input {} is a folder inside an input folder; name it as an input, or turn recursion on", path));
}

void throw_replaced(const std::string& path) {
  throw InputError(
      fmt::format("{} has been replaced or rewritten since the job was submitted; run the job again when "
                  "nothing writes to it",
                  path));
}

}  // namespace formic::storage

#pragma once

#include <string>
#include <string_view>

#include "common/storage/input_store.h"

// What the listing of inputs does alike in every store. Failures throw InputError.
namespace formic::storage {

bool is_glob(std::string_view input);
bool is_hidden(std::string_view name);

/// Whether a glob passes over one of its matches. A hidden name that `pattern` spells out is wanted.
bool skips_match(std::string_view pattern, std::string_view match, const ListRules& rules);

/// For an input that is named outright, and whose last part is `name`.
void refuse_if_hidden(const std::string& path, std::string_view name, const ListRules& rules);

/// Refuses one more after `count`, if that is kMaxInputFiles.
void require_room_for_file(std::size_t count);

[[noreturn]] void throw_missing(const std::string& path);
[[noreturn]] void throw_no_match(const std::string& pattern);
[[noreturn]] void throw_subfolder(const std::string& path);
[[noreturn]] void throw_replaced(const std::string& path);

}  // namespace formic::storage

#include "common/json/json.h"

#include <nlohmann/json.hpp>

#include "common/base/overloaded.h"

namespace formic {
namespace {

using nlohmann::ordered_json;

ordered_json convert(const Json& json) {
  return std::visit(Overloaded{[](const Json::List& items) {
                                 ordered_json list = ordered_json::array();
                                 for (const Json& item : items) list.push_back(convert(item));
                                 return list;
                               },
                               [](const Json::Object& members) {
                                 ordered_json object = ordered_json::object();
                                 for (const auto& [key, member] : members) object[key] = convert(member);
                                 return object;
                               },
                               [](const auto& scalar) { return ordered_json(scalar); }},
                    json.value);
}

}  // namespace

std::string Json::text() const {
  return convert(*this).dump(2, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace) + '\n';
}

std::string Json::line() const {
  return convert(*this).dump(-1, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace);
}

std::string JsonEscaper::add(std::string_view piece) {
  constexpr std::size_t kLongestCharacterBytes = 4;
  held_ += piece;
  std::string next;
  for (std::size_t back = 1; back < kLongestCharacterBytes && back <= held_.size() && next.empty(); ++back) {
    if (static_cast<unsigned char>(held_[held_.size() - back]) >= 0xC0)
      next = held_.substr(held_.size() - back);
  }
  held_.resize(held_.size() - next.size());
  std::string escaped = finish();
  held_ = std::move(next);
  return escaped;
}

std::string JsonEscaper::finish() {
  if (held_.empty()) return "";
  const std::string quoted = Json(std::exchange(held_, {})).line();
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace formic

#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace formic {

/// A JSON value to print, such as `Json::Object{{"id", 7}, {"names", Json::List{"a", "b"}}}`. Null by
/// default.
struct Json {
  using List = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  ///< Printed in this order.

  Json() = default;
  Json(bool flag) : value(flag) {}
  Json(std::signed_integral auto number) : value(std::int64_t{number}) {}
  Json(std::unsigned_integral auto number) : value(std::uint64_t{number}) {}
  Json(double number) : value(number) {}
  Json(const char* text) : value(std::string(text)) {}
  Json(std::string_view text) : value(std::string(text)) {}
  Json(std::string text) : value(std::move(text)) {}
  Json(List items) : value(std::move(items)) {}
  Json(Object members) : value(std::move(members)) {}

  /// Indented ASCII with a final newline. Invalid UTF-8 becomes U+FFFD; NaN and infinity become null.
  [[nodiscard]] std::string text() const;
  /// The same on one line, with no newline.
  [[nodiscard]] std::string line() const;

  std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, std::string, List, Object> value;
};

/// Makes the inside of a JSON string, as Json does, from text that comes in pieces.
class JsonEscaper {
 public:
  /// Holds back a character that the next piece may complete.
  std::string add(std::string_view piece);
  std::string finish();

 private:
  std::string held_;
};

}  // namespace formic

#pragma once

#if defined(__clang__)
// Clang rejects capnp/blob.h of Cap'n Proto 0.9 in C++20 unless this is declared before it.
namespace kj {
class StringPtr;
bool operator==(const char* left, const StringPtr& right);
}  // namespace kj
#endif

#include <capnp/schema.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace formic::wire {

/// What a schema says of a value and where it lies, in plain tables. Asking the schema itself for each field
/// of each message takes most of the time of a short task.
struct Shape {
  enum class Kind : std::uint8_t {
    unset,
    boolean,
    signed_integer,
    unsigned_integer,
    real,
    choice,
    bytes,
    record,
    list
  };

  Kind kind = Kind::unset;
  const char* name = "";
  std::uint32_t width_bytes = 0;  ///< Of a number or a choice.
  std::uint32_t offset = 0;       ///< In its struct's data, in its own widths; or else among its pointers.
  std::uint32_t choices = 0;      ///< Of an enum, with "unset".

  std::uint16_t data_words = 0;
  std::uint16_t pointers = 0;
  std::optional<std::uint32_t> tag_offset;  ///< Of a struct that is a union.
  std::vector<Shape> parts;                 ///< A struct's fields, or a list's one kind of item.
};

/// Throws std::logic_error for what no schema here uses, such as a group or a default value.
Shape shape_of(capnp::StructSchema schema);

}  // namespace formic::wire

#pragma once

#include <cstdint>
#include <string>

#include "common/base/random.h"
#include "common/wire/cursor.h"

// For tests that link formic_wire and Cap'n Proto.
namespace formic::test {

/// Makes messages from the schemas alone, with every field set, so a new field or message is tested unasked.
class Inventor {
 public:
  explicit Inventor(std::uint64_t seed) : random_(seed) {}

  std::string message(capnp::StructSchema schema) {
    return wire::write_message(wire::shape_of(schema), [&](wire::Writer root) { fill(root, schema); });
  }

 private:
  void fill(wire::Writer record, capnp::StructSchema schema) {
    const auto fields = schema.getFields();
    if (schema.getUnionFields().size() > 0) {
      const auto at = static_cast<unsigned>(1 + random_.below(fields.size() - 1));
      return fill(record, at, fields[at].getType());
    }
    for (const auto field : fields) fill(record, field.getIndex(), field.getType());
  }

  void fill(wire::Writer& parent, unsigned at, const capnp::Type& type) {
    const std::uint64_t bits = random_.next();
    if (type.isStruct()) return fill(parent.put_struct(at), type.asStruct());
    if (type.isBool()) return parent.put_bool(at, bits % 2 == 0);
    if (type.isUInt32()) return parent.put_unsigned(at, bits >> 32);
    if (type.isUInt64()) return parent.put_unsigned(at, bits);
    if (type.isInt32()) return parent.put_signed(at, static_cast<std::int32_t>(bits));
    if (type.isInt64()) return parent.put_signed(at, static_cast<std::int64_t>(bits));
    if (type.isFloat64()) return parent.put_real(at, random_.uniform(-1e9, 1e9));
    if (type.isEnum()) return parent.put_choice(at, bits % (type.asEnum().getEnumerants().size() - 1));
    // Texts rise, since a map's keys are written in order.
    if (type.isData())
      return parent.put_bytes(at, std::to_string(++texts_) + std::string(bits % 9, '\0') + "\xFF");
    const unsigned length = 1 + bits % 3;
    wire::Writer list = parent.put_list(at, length);
    for (unsigned position = 0; position < length; ++position)
      fill(list, position, type.asList().getElementType());
  }

  Random random_;
  std::uint64_t texts_ = 1'000'000;
};

}  // namespace formic::test

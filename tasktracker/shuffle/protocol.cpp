#include "tasktracker/shuffle/protocol.h"

#include "common/base/error.h"
#include "common/wire/convert.h"
#include "shuffle.capnp.h"

namespace formic::shuffle {

void fields(auto& io, Piece& v) { io(v.output.job, v.output.attempt, v.offset, v.length); }
void fields(auto& io, Message& v) { io(v.kind, v.id, v.partition, v.pieces, v.shortage); }

namespace {

bool is_within_limits(const Message& message) {
  if (message.partition >= kMaxReducers && message.partition != kWholeFile) return false;
  if (message.pieces.size() > kMaxPieces) return false;
  if (message.kind != Kind::read) return true;
  std::uint64_t room_bytes = kMaxReadBytes;
  for (const Piece& piece : message.pieces) {
    if (piece.length == kDamaged) continue;
    if (piece.length > room_bytes) return false;
    room_bytes -= piece.length;
  }
  return true;
}

}  // namespace

std::string pack(const Message& message) {
  return wire::header_of(kProtocol) + wire::encode_as<schema::Message>(message);
}

std::optional<Message> unpack(std::string_view frame) try {
  auto message = wire::decode_as<schema::Message, Message>(wire::after_header(kProtocol, frame));
  if (!is_within_limits(message)) return std::nullopt;
  return message;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace formic::shuffle

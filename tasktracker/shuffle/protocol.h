#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/units.h"
#include "common/model/worker_messages.h"
#include "common/wire/header.h"
#include "tasktracker/shuffle/folder.h"

// How one worker reads another's outputs. The client first asks where a partition lies in a batch of outputs,
// then asks for those bytes. Each request gets one reply of bounded size, and nothing is sent unasked. The
// server keeps no state, so a request can be repeated, even to a server that has restarted.
//
// A request is one frame with a Message. Its reply is that Message filled in, then a frame of raw bytes.
namespace formic::shuffle {

inline constexpr wire::Protocol kProtocol{
    .mark = "FMSH", .version = 2, .name = "shuffle", .remedy = "use one version of formic throughout"};

inline constexpr std::size_t kMaxPieces = 1024;
inline constexpr std::uint64_t kMaxReadBytes = 512 * kKiB;
/// A Piece's length in a reply, if its file is missing or damaged.
inline constexpr std::uint64_t kDamaged = UINT64_MAX;
/// In place of a partition's number: all of the file, with its index.
inline constexpr std::uint32_t kWholeFile = UINT32_MAX;

/// A range of bytes in one output file.
struct Piece {
  HeldOutput output;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  bool operator==(const Piece&) const = default;
};

enum class Kind : std::uint8_t {
  ping,    ///< Answered in order, so its reply shows that earlier unanswered requests were dropped.
  locate,  ///< The reply gives each piece the partition's offset and length.
  read,    ///< The reply has the bytes of the undamaged pieces, end to end.
};

struct Message {
  Kind kind = Kind::ping;
  std::uint64_t id = 0;  ///< Pairs a reply with its request.
  std::uint32_t partition = 0;
  std::vector<Piece> pieces;
  /// In a reply with no pieces: the server was short of descriptors or memory, and this is the cause.
  std::string shortage;

  bool operator==(const Message&) const = default;
};

std::string pack(const Message& message);
/// Empty if the frame is malformed, of another version, or beyond the limits.
std::optional<Message> unpack(std::string_view frame);

}  // namespace formic::shuffle

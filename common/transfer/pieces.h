#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/file.h"

// Files as runs of pieces. Failures throw Error.
namespace formic::transfer {

using Sink = std::function<void(std::string_view bytes)>;
/// Hands all of its bytes to a sink, in order.
using Source = std::function<void(const Sink& sink)>;

/// BLAKE2b-256, in hexadecimal.
std::string hash_of(const Source& source);

/// kPieceBytes, or fewer at the end of the file.
std::string read_piece(const File& file, std::uint64_t offset);
void read_pieces(const File& file, const Sink& sink);
void write_piece(File& file, std::uint64_t offset, std::string_view bytes);

}  // namespace formic::transfer

#include "common/tasklog/frame.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdlib>

#include "common/base/error.h"

namespace formic::tasklog {
namespace {

constexpr std::array<char, 3> kMagic{'F', 'L', 'G'};
constexpr std::uint8_t kVersion = 1;

struct Header {
  std::array<char, 3> magic;
  std::uint8_t version;
  std::uint32_t stream;
  std::uint64_t attempt;
  std::uint32_t stage;
  std::uint32_t index;
  std::uint32_t number;
  std::uint32_t length;
};
using HeaderBytes = std::array<char, 32>;
static_assert(std::endian::native == std::endian::little);

}  // namespace

std::string encode_frame(const Origin& origin, Stream stream, std::string_view bytes) {
  const auto header = std::bit_cast<HeaderBytes>(
      Header{kMagic, kVersion, static_cast<std::uint32_t>(stream), origin.attempt, origin.stage, origin.index,
             origin.number, static_cast<std::uint32_t>(bytes.size())});
  return std::string(header.begin(), header.end()).append(bytes);
}

std::uint64_t scan_frames(const File& file, std::uint64_t offset,
                          const std::function<void(const Frame&)>& visit) {
  const std::uint64_t size_bytes = file.size_bytes();
  for (HeaderBytes bytes{}; file.read_at(offset, bytes) == bytes.size();) {
    const auto header = std::bit_cast<Header>(bytes);
    if (header.magic != kMagic) break;
    if (header.version > kVersion) {
      throw Error(fmt::format("{} was written by a newer Formic; upgrade to read it", file.path()));
    }
    const std::uint64_t start = offset + bytes.size();
    if (header.stream > static_cast<std::uint32_t>(Stream::reply) || header.length > kMaxFrameBytes) break;
    if (start + header.length > size_bytes) break;
    visit({.origin = {header.attempt, header.stage, header.index, header.number},
           .stream = static_cast<Stream>(header.stream),
           .offset = start,
           .length = header.length});
    offset = start + header.length;
  }
  return offset;
}

Origin origin_at(const File& file, std::uint64_t offset) {
  HeaderBytes bytes{};
  if (file.read_at(offset - bytes.size(), bytes) != bytes.size())
    throw Error(fmt::format("{} has been cut short", file.path()));
  const auto header = std::bit_cast<Header>(bytes);
  return {header.attempt, header.stage, header.index, header.number};
}

void cut_torn_frame(const File& file, std::uint64_t whole_bytes) {
  if (whole_bytes < file.size_bytes() && ::ftruncate(file.fd(), static_cast<off_t>(whole_bytes)) != 0) {
    throw_errno("truncate", file.path());
  }
}

File open_spool(const std::string& folder) {
  std::string path = folder + "/formic-spool-XXXXXX";
  if (!Descriptor(::mkostemp(path.data(), O_CLOEXEC))) throw_errno("create a file in", folder);
  File spool(path, O_RDWR | O_APPEND);
  ::unlink(path.c_str());
  return spool;
}

}  // namespace formic::tasklog

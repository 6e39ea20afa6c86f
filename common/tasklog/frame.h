#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/file.h"
#include "common/model/ids.h"

// What a job's attempts print is kept in files that each have one worker as their writer. A file is a run of
// frames, each a 32-byte little-endian header and then the printed bytes:
//
//   "FLG" | version:1 | stream:4 | attempt:8 | stage:4 | index:4 | number:4 | length:4
namespace formic::tasklog {

inline constexpr std::string_view kFileSuffix = ".log";
inline constexpr std::uint32_t kMaxFrameBytes = 1U << 20;
inline constexpr std::uint64_t kMaxReplyBytes = std::uint64_t{192} << 20;  ///< Of one attempt.

/// `out` and `err` are printed text. `reply` is the length of TaskResult::reply in 8 bytes, and then its
/// bytes.
enum class Stream : std::uint8_t { out, err, reply };

/// Which attempt of a job wrote a frame.
struct Origin {
  AttemptId attempt = 0;
  std::uint32_t stage = 0;
  std::uint32_t index = 0;   ///< From 0 within the stage.
  std::uint32_t number = 0;  ///< From 1 within the task.

  bool operator==(const Origin&) const = default;
};

struct Frame {
  Origin origin;
  Stream stream = Stream::out;
  std::uint64_t offset = 0;  ///< Where its bytes start in the file.
  std::uint32_t length = 0;
};

struct LogFile {
  std::string name;
  std::uint64_t size_bytes = 0;
};

/// `bytes` is at most kMaxFrameBytes long.
std::string encode_frame(const Origin& origin, Stream stream, std::string_view bytes);

/// Visits the frames from `offset` up to the first torn (incomplete or damaged) frame, and returns where the
/// last whole one ends. Throws Error for a frame of a newer version.
std::uint64_t scan_frames(const File& file, std::uint64_t offset,
                          const std::function<void(const Frame&)>& visit);

/// The origin of a frame that scan_frames has given with this Frame::offset.
Origin origin_at(const File& file, std::uint64_t offset);

/// Drops what follows the last whole frame, which ends at `whole_bytes`, since readers cannot get past it.
void cut_torn_frame(const File& file, std::uint64_t whole_bytes);

/// Opens a nameless file to append frames to. It is gone once it is closed.
File open_spool(const std::string& folder);

}  // namespace formic::tasklog

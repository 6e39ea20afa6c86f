#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <span>

#include "common/model/job.h"
#include "common/storage/s3/input.h"

namespace formic::storage {

/// Opens the ranges of a split, in order. Each request to S3 takes a round trip, so those for the next few
/// ranges are made meanwhile.
class RangeOpener {
 public:
  /// So many bytes before a range are read with it.
  explicit RangeOpener(std::uint64_t lead_bytes) : lead_bytes_(lead_bytes) {}

  /// The stored bytes of the first of `rest`, the ranges that have not been opened. They start with its lead,
  /// or at 0 in a compressed file. Throws InputError if the file is not the one that was listed.
  std::unique_ptr<ByteSource> open(std::span<const FileRange> rest);

 private:
  [[nodiscard]] std::uint64_t start_of(const FileRange& range) const;

  std::uint64_t lead_bytes_;
  std::optional<S3Reader> s3_;
  std::deque<std::future<std::unique_ptr<ByteSource>>> ahead_;  ///< For the first ranges of the next `rest`.
};

}  // namespace formic::storage

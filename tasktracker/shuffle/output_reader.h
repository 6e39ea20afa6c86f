#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/file.h"
#include "common/base/units.h"
#include "tasktracker/shuffle/protocol.h"

namespace formic::shuffle {

/// As engine::find_partitions.
using FindPartitions =
    std::function<std::vector<std::uint64_t>(const File& file, std::uint32_t first, std::uint32_t most)>;

/// Answers shuffle requests from the files of this host, on any thread.
///
/// With thousands of small outputs, opening each for every partition costs far more than the data. So a
/// request for many outputs also reads, from each, the small partitions that follow, and keeps that *window*
/// for the next reducers.
class OutputReader {
 public:
  /// A request for at least this many outputs uses windows.
  static constexpr std::size_t kManyOutputs = 32;
  static constexpr std::uint64_t kWindowBytes = 16 * kKiB;

  /// A window lasts until it has not been used for a second, and others are. Outputs whose windows do not fit
  /// in `memory_bytes` are read from their files each time.
  explicit OutputReader(FindPartitions find_partitions, std::uint64_t memory_bytes = 64 * kMiB)
      : find_partitions_(std::move(find_partitions)), memory_bytes_(memory_bytes) {}

  // Both mark a piece as kDamaged if its file is missing or damaged, and throw Error if descriptors or memory
  // run short.

  /// Fills in the pieces of a locate request.
  void locate(const std::string& folder, Message& request);
  /// The bytes of the undamaged pieces, end to end.
  std::string read(const std::string& folder, std::vector<Piece>& pieces);

  void forget(JobId job);

 private:
  using Clock = std::chrono::steady_clock;

  struct Window {
    JobId job = 0;
    std::uint32_t first_partition = 0;
    std::vector<std::uint64_t> borders;  ///< Where its first partition starts, and where each ends.
    std::string bytes;
    Clock::time_point used_at;

    [[nodiscard]] std::uint64_t size_bytes() const {
      return sizeof(Window) + bytes.size() + borders.size() * sizeof(std::uint64_t);
    }
  };
  using Windows = std::unordered_map<AttemptId, Window>;

  /// Requires the lock.
  void free_windows(const std::function<bool(const Window&)>& is_stale);
  /// Returns the pieces for which `use(window, piece)` is false, or that have no window.
  std::vector<Piece*> try_windows(const std::string& folder, std::vector<Piece>& pieces, const auto& use);
  /// Reads a window too, if `makes_window` is set and the partition is small.
  void locate_in_file(const std::string& folder, std::uint32_t partition, Piece& piece, bool makes_window);
  [[nodiscard]] bool has_room_for(const std::string& folder, const HeldOutput& output);

  FindPartitions find_partitions_;
  std::uint64_t memory_bytes_;
  std::mutex mutex_;
  std::map<std::string, Windows> by_folder_;
  std::uint64_t used_bytes_ = 0;
  Clock::time_point swept_at_;
};

}  // namespace formic::shuffle

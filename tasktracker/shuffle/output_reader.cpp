#include "tasktracker/shuffle/output_reader.h"

#include <fcntl.h>

#include <algorithm>

#include "common/base/error.h"

namespace formic::shuffle {
namespace {

constexpr std::uint32_t kMostWindowPartitions = 64;
constexpr std::chrono::seconds kWindowLife{1};

/// Runs `step`, and marks the piece as damaged if that throws for any cause but a shortage.
void mark_if_damaged(Piece& piece, const auto& step) {
  try {
    step();
  } catch (const Error& error) {
    if (explain_shortage(error.what())) throw;
    piece.length = kDamaged;
  }
}

void read_exactly(const File& file, std::uint64_t offset, std::span<char> buffer) {
  if (file.read_at(offset, buffer) != buffer.size()) throw Error(file.path() + " is cut short");
}

}  // namespace

void OutputReader::locate(const std::string& folder, Message& request) {
  const bool uses_windows = request.pieces.size() >= kManyOutputs && request.partition != kWholeFile;
  const Clock::time_point now = Clock::now();
  if (uses_windows) free_windows([&](const Window& window) { return now - window.used_at > kWindowLife; });
  for (Piece& piece : request.pieces) {
    if (uses_windows && locate_in_window(folder, request.partition, piece, now)) continue;
    mark_if_damaged(piece, [&] {
      locate_in_file(folder, request.partition, piece, uses_windows && has_room_for(folder, piece.output));
    });
  }
}

OutputReader::Window* OutputReader::window_of(const std::string& folder, const HeldOutput& output) {
  const auto windows = by_folder_.find(folder);
  if (windows == by_folder_.end()) return nullptr;
  const auto window = windows->second.find(output.attempt);
  return window == windows->second.end() || window->second.job != output.job ? nullptr : &window->second;
}

bool OutputReader::locate_in_window(const std::string& folder, std::uint32_t partition, Piece& piece,
                                    Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Window* const window = window_of(folder, piece.output);
  if (window == nullptr || partition < window->first_partition) return false;
  const std::size_t index = partition - window->first_partition;
  if (index + 1 >= window->borders.size()) return false;
  piece.offset = window->borders[index];
  piece.length = window->borders[index + 1] - piece.offset;
  window->used_at = now;
  return true;
}

bool OutputReader::has_room_for(const std::string& folder, const HeldOutput& output) {
  const std::lock_guard lock(mutex_);
  return used_bytes_ + kWindowBytes <= memory_bytes_ || window_of(folder, output) != nullptr;
}

void OutputReader::locate_in_file(const std::string& folder, std::uint32_t partition, Piece& piece,
                                  bool makes_window) {
  const File file(output_file(folder, piece.output), O_RDONLY);
  if (partition == kWholeFile) {
    find_partitions_(file, 0, 1);  // Throws if the file is cut short, or is no map output.
    piece = {piece.output, 0, file.size_bytes()};
    return;
  }
  std::vector<std::uint64_t> borders =
      find_partitions_(file, partition, makes_window ? kMostWindowPartitions : 1);
  piece = {piece.output, borders[0], borders[1] - borders[0]};
  if (!makes_window || piece.length > kWindowBytes) return;

  borders.erase(std::ranges::upper_bound(borders, borders.front() + kWindowBytes), borders.end());
  Window window{piece.output.job, partition, borders, std::string(borders.back() - borders.front(), '\0'),
                Clock::now()};
  read_exactly(file, borders.front(), window.bytes);
  const std::lock_guard lock(mutex_);
  const auto [kept, is_new] = by_folder_[folder].try_emplace(piece.output.attempt);
  const std::uint64_t other_bytes = used_bytes_ - (is_new ? 0 : kept->second.size_bytes());
  if (other_bytes + window.size_bytes() > memory_bytes_) {
    used_bytes_ = other_bytes;
    by_folder_[folder].erase(kept);
  } else {
    used_bytes_ = other_bytes + window.size_bytes();
    std::swap(kept->second, window);
  }
}

std::string OutputReader::read(const std::string& folder, std::vector<Piece>& pieces) {
  std::string bytes;
  for (Piece& piece : pieces) {
    if (piece.length == kDamaged) continue;
    const std::size_t start = bytes.size();
    bytes.resize(start + piece.length);
    const std::span<char> buffer = std::span(bytes).subspan(start);
    if (read_from_window(folder, piece, buffer)) continue;
    mark_if_damaged(piece, [&] {
      read_exactly(File(output_file(folder, piece.output), O_RDONLY), piece.offset, buffer);
    });
    if (piece.length == kDamaged) bytes.resize(start);
  }
  return bytes;
}

bool OutputReader::read_from_window(const std::string& folder, const Piece& piece, std::span<char> buffer) {
  const std::lock_guard lock(mutex_);
  const Window* const window = window_of(folder, piece.output);
  if (window == nullptr || piece.offset < window->borders.front() || piece.offset > window->borders.back())
    return false;
  return window->bytes.copy(buffer.data(), buffer.size(), piece.offset - window->borders.front()) ==
         buffer.size();
}

void OutputReader::forget(JobId job) {
  free_windows([job](const Window& window) { return window.job == job; });
}

void OutputReader::free_windows(const std::function<bool(const Window&)>& is_stale) {
  const std::lock_guard lock(mutex_);
  for (auto& [folder, windows] : by_folder_) {
    for (auto window = windows.begin(); window != windows.end();) {
      if (!is_stale(window->second)) {
        ++window;
      } else {
        used_bytes_ -= window->second.size_bytes();
        window = windows.erase(window);
      }
    }
  }
  std::erase_if(by_folder_, [](const auto& folder) { return folder.second.empty(); });
}

}  // namespace formic::shuffle

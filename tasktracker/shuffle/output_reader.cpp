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

std::vector<Piece*> OutputReader::try_windows(const std::string& folder, std::vector<Piece>& pieces,
                                              const auto& use) {
  std::vector<Piece*> rest;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (now - swept_at_ > kWindowLife) {
    swept_at_ = now;
    free_windows([&](const Window& window) { return now - window.used_at > kWindowLife; });
  }
  Windows& windows = by_folder_[folder];
  for (Piece& piece : pieces) {
    const auto found = windows.find(piece.output.attempt);
    if (found != windows.end() && found->second.job == piece.output.job && use(found->second, piece)) {
      found->second.used_at = now;
    } else {
      rest.push_back(&piece);
    }
  }
  return rest;
}

void OutputReader::locate(const std::string& folder, Message& request) {
  const std::uint32_t partition = request.partition;
  const bool uses_windows = request.pieces.size() >= kManyOutputs && partition != kWholeFile;
  const auto locate_in_window = [&](const Window& window, Piece& piece) {
    const std::size_t index = partition - window.first_partition;
    if (!uses_windows || partition < window.first_partition || index + 1 >= window.borders.size())
      return false;
    piece = {piece.output, window.borders[index], window.borders[index + 1] - window.borders[index]};
    return true;
  };
  for (Piece* piece : try_windows(folder, request.pieces, locate_in_window)) {
    mark_if_damaged(*piece, [&] {
      locate_in_file(folder, partition, *piece, uses_windows && has_room_for(folder, piece->output));
    });
  }
}

bool OutputReader::has_room_for(const std::string& folder, const HeldOutput& output) {
  const std::lock_guard lock(mutex_);
  return used_bytes_ + kWindowBytes <= memory_bytes_ || by_folder_[folder].contains(output.attempt);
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
  std::vector<std::size_t> starts{0};
  starts.reserve(pieces.size() + 1);
  for (const Piece& piece : pieces)
    starts.push_back(starts.back() + (piece.length == kDamaged ? 0 : piece.length));
  std::string bytes(starts.back(), '\0');
  const auto place_of = [&](const Piece& piece) {
    const auto index = static_cast<std::size_t>(&piece - pieces.data());
    return std::span(bytes).subspan(starts[index], starts[index + 1] - starts[index]);
  };
  const auto read_from_window = [&](const Window& window, const Piece& piece) {
    if (piece.offset < window.borders.front() || piece.offset > window.borders.back()) return false;
    const std::span<char> place = place_of(piece);
    return window.bytes.copy(place.data(), place.size(), piece.offset - window.borders.front()) ==
           place.size();
  };
  // From the last, so that closing a gap moves no place that is yet to be filled.
  const std::vector<Piece*> rest = try_windows(folder, pieces, read_from_window);
  for (auto next = rest.rbegin(); next != rest.rend(); ++next) {
    Piece& piece = **next;
    if (piece.length == kDamaged) continue;
    const std::span<char> place = place_of(piece);
    mark_if_damaged(
        piece, [&] { read_exactly(File(output_file(folder, piece.output), O_RDONLY), piece.offset, place); });
    if (piece.length == kDamaged)
      bytes.erase(static_cast<std::size_t>(place.data() - bytes.data()), place.size());
  }
  return bytes;
}

void OutputReader::forget(JobId job) {
  const std::lock_guard lock(mutex_);
  free_windows([job](const Window& window) { return window.job == job; });
}

void OutputReader::free_windows(const std::function<bool(const Window&)>& is_stale) {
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

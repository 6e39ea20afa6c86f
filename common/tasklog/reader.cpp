#include "common/tasklog/reader.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "common/base/error.h"

namespace formic::tasklog {

std::vector<LogFile> list_files(const std::string& folder) {
  std::vector<LogFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != kFileSuffix) continue;
    std::error_code gone;
    const std::uint64_t size_bytes = entry->file_size(gone);
    if (!gone) files.push_back({entry->path().filename(), size_bytes});
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw Error(fmt::format("cannot list {}: {}", folder, error.message()));
  }
  std::ranges::sort(files, {}, &LogFile::name);
  return files;
}

Reader::Reader(std::string folder, std::function<void()> on_open)
    : folder_(std::move(folder)), on_open_(std::move(on_open)) {
  refresh();
}

Reader::Reader(RemoteFolder remote, std::string spool_folder)
    : folder_(std::move(spool_folder)), remote_(std::move(remote)) {
  refresh();
}

void Reader::refresh() {
  const auto sort = [this] {
    untaken_.sort();
    replies_.sort();
  };
  try {
    for (const LogFile& file : remote_ ? remote_->list() : list_files(folder_)) catch_up(file);
  } catch (const Error&) {
    sort();
    throw;
  }
  sort();
}

void Reader::catch_up(const LogFile& file) {
  const auto [entry, is_new] =
      files_.try_emplace(file.name, LogProgress{static_cast<std::uint32_t>(names_.size())});
  if (is_new) names_.push_back(file.name);
  auto& [number, scanned_bytes] = entry->second;
  while (scanned_bytes < file.size_bytes) {
    const std::uint64_t end = remote_ ? scanned_bytes + spool(remote_->read(file.name, scanned_bytes))
                                      : scan(number, scanned_bytes);
    if (std::exchange(scanned_bytes, end) == end) break;
  }
}

const File& Reader::open(std::uint32_t file) {
  constexpr std::size_t kMostOpenFiles = 64;
  if (spool_) return *spool_;
  if (const auto found = open_.find(file); found != open_.end()) return found->second;
  if (open_.size() == kMostOpenFiles) open_.erase(open_.begin());
  File opened(folder_ + "/" + names_.at(file), O_RDONLY);
  if (on_open_) on_open_();
  return open_.emplace(file, std::move(opened)).first->second;
}

std::uint64_t Reader::scan(std::uint32_t file, std::uint64_t offset) {
  return scan_frames(open(file), offset, [&](const Frame& frame) {
    (frame.stream == Stream::reply ? replies_ : untaken_).add(frame, file);
  });
}

std::uint64_t Reader::spool(std::string_view bytes) {
  if (!spool_) spool_ = open_spool(folder_);
  const std::uint64_t start = spool_->size_bytes();
  spool_->write(bytes);
  const std::uint64_t end = scan(0, start);
  cut_torn_frame(*spool_, end);
  return end - start;
}

std::string Reader::bytes_of(const FrameIndex::Entry& entry) {
  std::string bytes(entry.length, '\0');
  bytes.resize(open(entry.file).read_at(entry.offset, bytes));
  return bytes;
}

std::vector<Origin> Reader::origins_in(const FrameIndex& index) {
  std::vector<Origin> origins;
  index.for_each_first(
      [&](const FrameIndex::Entry& entry) { origins.push_back(origin_at(open(entry.file), entry.offset)); });
  return origins;
}

std::vector<Origin> Reader::attempts_with_text() {
  std::vector<Origin> origins = origins_in(untaken_);
  std::ranges::sort(origins, {}, [](const Origin& origin) {
    return std::tuple(origin.stage, origin.index, origin.number, origin.attempt);
  });
  return origins;
}

void Reader::take(AttemptId attempt, const Sink& sink) {
  for (const FrameIndex::Entry& entry : untaken_.of(attempt))
    sink(static_cast<Stream>(entry.stream), bytes_of(entry));
  untaken_.remove(attempt);
}

std::uint64_t Reader::peek(AttemptId attempt, Stream stream, std::uint64_t most_bytes,
                           const std::function<void(std::string_view)>& sink) {
  const FrameIndex::Entries entries = untaken_.of(attempt);
  std::uint64_t total_bytes = 0;
  for (const FrameIndex::Entry& entry : entries)
    total_bytes += static_cast<Stream>(entry.stream) == stream ? entry.length : 0;
  std::uint64_t skipped_bytes = total_bytes - std::min(total_bytes, most_bytes);
  for (const FrameIndex::Entry& entry : entries) {
    if (static_cast<Stream>(entry.stream) != stream) continue;
    if (skipped_bytes < entry.length) {
      const std::string bytes = bytes_of(entry);
      sink(std::string_view(bytes).substr(std::min<std::uint64_t>(skipped_bytes, bytes.size())));
    }
    skipped_bytes -= std::min<std::uint64_t>(skipped_bytes, entry.length);
  }
  return total_bytes;
}

std::optional<std::string> Reader::reply_of(AttemptId attempt) {
  std::string stored;
  for (const FrameIndex::Entry& entry : replies_.of(attempt)) stored += bytes_of(entry);
  std::uint64_t length = 0;
  if (stored.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, stored.data(), sizeof length);
  stored.erase(0, sizeof length);
  return stored.size() == length ? std::optional(std::move(stored)) : std::nullopt;
}

std::vector<Origin> Reader::attempts_with_replies() { return origins_in(replies_); }

void Reader::discard_reply(AttemptId attempt) {
  constexpr std::uint32_t kLeastHoleBytes = 16 * 1024;
  for (const FrameIndex::Entry& entry : replies_.of(attempt)) {
    if (entry.length < kLeastHoleBytes) continue;
    // If this fails, the space is freed when the job is forgotten.
    const int fd = open(entry.file).fd();
    const Descriptor file(remote_
                              ? ::fcntl(fd, F_DUPFD_CLOEXEC, 0)
                              : ::open(fmt::format("/proc/self/fd/{}", fd).c_str(), O_WRONLY | O_CLOEXEC));
    ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(entry.offset),
                entry.length);
  }
  replies_.remove(attempt);
}

}  // namespace formic::tasklog

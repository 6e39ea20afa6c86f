#include "tasktracker/engine/part_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/units.h"

namespace formic::engine {
namespace {

constexpr std::uint64_t kWriteBackBytes = 8 * kMiB;
constexpr std::uint64_t kPageBytes = 64 * kKiB;  // The largest page size of common machines.

PartFormat as_ordered(PartFormat format, const RunTask& order) {
  if (!order.compression.empty()) format.codec = storage::output_codec_named(order.compression);
  return format;
}

/// Whether the stage's input, with the job's input and output, would about fill this host's memory. The
/// output would then push the unread part of the shuffle out of the page cache.
bool outgrows_cache(const RunTask& order) {
  std::uint64_t input_bytes = order.split.size_bytes();
  for (const FileRange& segment : order.segments) input_bytes += segment.length;
  if (input_bytes < kWriteBackBytes) return false;
  const auto memory_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return input_bytes * (order.segments.empty() ? order.maps : order.reducers) > memory_bytes / 4;
}

std::string with_a_wrong_letter(std::string_view bytes, std::uint64_t seed) {
  std::string text(bytes);
  const auto letter = std::find_if(text.begin() + static_cast<std::ptrdiff_t>(seed / 2 % text.size()),
                                   text.end(), [](char byte) { return byte >= '0'; });
  (letter == text.end() ? text.front() : *letter) ^= 1;
  return text;
}

}  // namespace

PartFile::PartFile(Attempt& attempt, PartFormat format, std::string subfolder, std::string suffix)
    : attempt_(attempt),
      format_(as_ordered(format, attempt.order())),
      subfolder_(std::move(subfolder)),
      suffix_(std::move(suffix)),
      compressor_(storage::make_compressor(format_.codec)),
      outgrows_cache_(outgrows_cache(attempt.order())) {
  if (attempt.order().keeps_text) kept_.emplace(attempt.order().output_path);
}

std::string PartFile::name() const {
  return fmt::format("{}{}part-{:05}{}{}", subfolder_, subfolder_.empty() ? "" : "/",
                     attempt_.order().task.index, suffix_, storage::suffix_of(format_.codec));
}

File& PartFile::file() {
  if (!file_) file_ = attempt_.output().create_file(name());
  return *file_;
}

void PartFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  std::string changed;
  if (const std::uint64_t seed = attempt_.order().wrong_seed; std::exchange(is_empty_, false) && seed != 0)
    bytes = changed = with_a_wrong_letter(bytes, seed);
  compressor_->write(bytes, /*is_last=*/false, [this](std::string_view compressed) { store(compressed); });
  attempt_.keep_alive();
}

void PartFile::store(std::string_view compressed) {
  hash_.add(compressed);
  written_bytes_ += compressed.size();
  if (kept_) return kept_->write(compressed);
  file().write(compressed);
  if (written_bytes_ - started_bytes_ < kWriteBackBytes || attempt_.output().is_uploaded()) return;
  // Whole pages only, since a write to a page that is on its way to the disk may have to wait. Failures show
  // in the final sync.
  const std::uint64_t length = (written_bytes_ - started_bytes_) / kPageBytes * kPageBytes;
  ::sync_file_range(file().fd(), static_cast<off_t>(started_bytes_), static_cast<off_t>(length),
                    SYNC_FILE_RANGE_WRITE);
  started_bytes_ += length;
  release_cache();
}

/// Only pages that have reached the disk go.
void PartFile::release_cache() {
  if (outgrows_cache_ && !attempt_.output().is_uploaded())
    ::posix_fadvise(file().fd(), 0, static_cast<off_t>(started_bytes_), POSIX_FADV_DONTNEED);
}

void PartFile::finish() {
  if (is_empty_ && attempt_.order().wrong_seed != 0) write(fmt::format("{}\n", attempt_.order().wrong_seed));
  if (is_empty_ && format_.omits_empty && !kept_) return attempt_.set_digests({0});
  compressor_->write({}, /*is_last=*/true, [this](std::string_view compressed) { store(compressed); });
  if (kept_) {
    kept_->finish();
  } else {
    if (!attempt_.output().is_uploaded()) file().sync();
    release_cache();
    // Some filesystems report a failed write only on a close, of any descriptor.
    if (::close(::dup(file().fd())) != 0) throw_errno("close", file().path());
    attempt_.set_files({{name(), written_bytes_}});
  }
  attempt_.set_digests({hash_.digest()});
  attempt_.count(counter::kOutputBytes, written_bytes_);
  attempt_.add_output_bytes(written_bytes_);
}

}  // namespace formic::engine

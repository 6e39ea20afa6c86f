#include "tasktracker/runtime/part_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "common/base/units.h"
#include "tasktracker/runtime/upload.h"

namespace formic::runtime {
namespace {

constexpr std::uint64_t kWriteBackBytes = 8 * kMiB;
constexpr std::uint64_t kPageBytes = 64 * kKiB;  // The largest in use.

}  // namespace

PartFile::PartFile(Attempt& attempt, std::string_view suffix)
    : attempt_(attempt),
      file_(fmt::format("{}/part-{:05}{}", attempt.order().output_path, attempt.order().task.index, suffix),
            O_WRONLY | O_CREAT | O_TRUNC) {}

void PartFile::write(std::string_view bytes) {
  file_.write(bytes);
  written_bytes_ += bytes.size();
  attempt_.keep_alive();
  if (written_bytes_ - started_bytes_ < kWriteBackBytes || is_uploaded(attempt_.order())) return;
  // Whole pages only, since a write to a page that is on its way to the disk may have to wait. Failures show
  // in the final sync.
  const std::uint64_t length = (written_bytes_ - started_bytes_) / kPageBytes * kPageBytes;
  ::sync_file_range(file_.fd(), static_cast<off_t>(started_bytes_), static_cast<off_t>(length),
                    SYNC_FILE_RANGE_WRITE);
  started_bytes_ += length;
}

void PartFile::finish() {
  if (!is_uploaded(attempt_.order())) file_.sync();
  attempt_.count(counter::kOutputBytes, written_bytes_);
  attempt_.add_output_bytes(written_bytes_);
}

}  // namespace formic::runtime

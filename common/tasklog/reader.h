#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/tasklog/frame.h"
#include "common/tasklog/frame_index.h"

namespace formic::tasklog {

/// The log files in a job's folder, by name. None if it is missing.
std::vector<LogFile> list_files(const std::string& folder);

/// A job's log folder on another machine. Its calls may throw Error.
struct RemoteFolder {
  std::function<std::vector<LogFile>()> list;
  /// Returns the file's bytes from `offset` on: at least a whole frame, if one starts there.
  std::function<std::string(const std::string& name, std::uint64_t offset)> read;
};

/// Reads what a job's attempts printed, while they run or afterwards. It keeps only the frames' offsets in
/// memory. All that an attempt printed is in its file before the attempt's end is reported.
class Reader {
 public:
  using Sink = std::function<void(Stream stream, std::string_view bytes)>;

  /// `folder` is StateFolder::job_logs, and is missing until something is printed. `on_open` is called after
  /// each file is opened, and may throw Error to refuse it. Calls `refresh`.
  explicit Reader(std::string folder, std::function<void()> on_open = {});
  /// Reads from another machine, through a spool file in `spool_folder`. Calls `refresh`.
  Reader(RemoteFolder remote, std::string spool_folder);

  /// Finds what was written since the last call.
  void refresh();

  /// Whether it has found any text that is yet to be taken.
  [[nodiscard]] bool has_text() const { return !untaken_.empty(); }
  [[nodiscard]] bool has_text(AttemptId attempt) const { return !untaken_.of(attempt).empty(); }
  /// The attempts that have text to take, by stage, index and number.
  [[nodiscard]] std::vector<Origin> attempts_with_text();

  /// Passes to `sink`, in order and in pieces, whatever text of the attempt has not been taken before.
  void take(AttemptId attempt, const Sink& sink);
  /// Passes on the last `most_bytes` of one stream's untaken text, and leaves it untaken. Returns the length
  /// of it all.
  std::uint64_t peek(AttemptId attempt, Stream stream, std::uint64_t most_bytes,
                     const std::function<void(std::string_view)>& sink);

  /// The attempt's reply, which is no part of its text. Empty unless all of it has been found.
  std::optional<std::string> reply_of(AttemptId attempt);
  /// The attempts of which some reply has been found and not discarded, by rising id.
  [[nodiscard]] std::vector<Origin> attempts_with_replies();
  /// Forgets a reply, and frees its space on this machine's disk if it is large.
  void discard_reply(AttemptId attempt);

 private:
  struct LogProgress {
    std::uint32_t number = 0;  ///< Its place in `names_`.
    std::uint64_t scanned_bytes = 0;
  };

  void catch_up(const LogFile& file);
  /// The spool, for a remote folder.
  const File& open(std::uint32_t file);
  std::string bytes_of(const FrameIndex::Entry& entry);
  std::vector<Origin> origins_in(const FrameIndex& index);
  std::uint64_t scan(std::uint32_t file, std::uint64_t offset);
  /// Appends the whole frames in `bytes` to the spool, and returns their length.
  std::uint64_t spool(std::string_view bytes);

  std::string folder_;
  std::function<void()> on_open_;
  std::map<std::uint32_t, File> open_;  ///< A bounded number.
  std::optional<RemoteFolder> remote_;
  std::optional<File> spool_;
  std::vector<std::string> names_;
  std::map<std::string, LogProgress> files_;
  FrameIndex untaken_;
  FrameIndex replies_;
};

}  // namespace formic::tasklog

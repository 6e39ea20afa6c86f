#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/storage/codec/codec.h"
#include "tasktracker/engine/attempt.h"
#include "tasktracker/engine/kept_text.h"

namespace formic::engine {

struct PartFormat {
  storage::Codec codec = storage::Codec::none;
  bool omits_empty = false;  ///< A task that writes no byte leaves no file.
};

/// The writer of every task's output: `part-NNNNN` in its output folder, with the codec's suffix. It starts
/// writing back early, so that the last sync is short. With RunTask::keeps_text it writes blocks instead.
class PartFile {
 public:
  /// The file goes in `subfolder` of the output, unless that is empty. A compression in the attempt's order
  /// takes the place of the format's codec. `suffix` comes before the codec's.
  explicit PartFile(Attempt& attempt, PartFormat format = {}, std::string subfolder = {},
                    std::string suffix = {});

  /// Not buffered: give it large pieces.
  void write(std::string_view bytes);
  /// Syncs the file, and makes it the attempt's result.
  void finish();

 private:
  /// The file's path within the output.
  [[nodiscard]] std::string name() const;
  /// Creates the file at the first call.
  File& file();
  void store(std::string_view compressed);
  void release_cache();

  Attempt& attempt_;
  PartFormat format_;
  std::string subfolder_;
  std::string suffix_;
  std::unique_ptr<storage::Compressor> compressor_;
  bool outgrows_cache_;
  std::optional<File> file_;
  std::optional<KeptTextWriter> kept_;
  Hash hash_;
  bool is_empty_ = true;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t started_bytes_ = 0;  ///< The bytes whose write-back has been started.
};

}  // namespace formic::engine

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace formic::transfer {

/// A folder of read-only, executable files, each named by its hash. It is made when it is first written to.
/// Calls block, and throw Error. `holds`, `keep` and `trim` are for one thread at a time.
class FileStore {
 public:
  enum class Durability : std::uint8_t { cache, synced };

  FileStore(std::string folder, Durability durability)
      : folder_(std::move(folder)), durability_(durability) {}

  [[nodiscard]] std::string path_of(const std::string& hash) const { return folder_ + "/" + hash; }

  /// Reads the file through, and removes it if it is damaged. It counts as a use.
  [[nodiscard]] bool holds(const std::string& hash) const;

  /// The piece at offset 0 starts the draft afresh.
  void put(std::uint64_t draft, std::uint64_t offset, std::string_view bytes) const;
  /// Makes the draft a file if it has this hash, and otherwise removes it. Returns whether the file is held.
  [[nodiscard]] bool keep(std::uint64_t draft, const std::string& hash) const;

  /// Of the files that are not `needed`, removes the least recently used until `spare_bytes` are left at
  /// most. Also removes drafts that were given up. It skips what it cannot remove.
  void trim(std::uint64_t spare_bytes, const std::set<std::string>& needed) const;

 private:
  [[nodiscard]] std::string draft_path(std::uint64_t draft) const;

  std::string folder_;
  Durability durability_;
};

}  // namespace formic::transfer

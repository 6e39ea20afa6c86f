#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "common/base/file.h"
#include "common/model/reports.h"

namespace formic::cli {

/// A job's attempts in another order than that of their ids. There may be millions, so beyond the first MiB
/// they wait in a temporary file, and each takes 16 bytes of memory.
class SortedAttempts {
 public:
  struct Key {
    std::uint32_t group = 0;
    std::uint32_t position = 0;

    auto operator<=>(const Key&) const = default;
  };

  void add(Key key, const AttemptRecord& attempt);
  /// Call once, after the last `add`. Attempts of one key stay in the order in which they came.
  void sort();

  [[nodiscard]] std::size_t size() const { return places_.size(); }
  [[nodiscard]] Key key(std::size_t index) const { return places_[index].key; }
  [[nodiscard]] AttemptRecord at(std::size_t index) const;

 private:
  struct Place {
    Key key;
    std::uint64_t offset = 0;  ///< Of a length in four bytes, and then the record.

    auto operator<=>(const Place&) const = default;
  };

  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t most_bytes) const;

  std::deque<Place> places_;
  std::optional<File> spool_;
  std::uint64_t spooled_bytes_ = 0;
  std::string unspooled_;
};

}  // namespace formic::cli

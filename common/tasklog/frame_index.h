#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "common/tasklog/frame.h"

namespace formic::tasklog {

/// Where each attempt's frames are. A job may have millions, so each takes only 24 bytes.
class FrameIndex {
 public:
  struct Entry {
    AttemptId attempt = 0;
    std::uint64_t offset = 0;  ///< As Frame::offset.
    std::uint32_t length : 24 = 0;
    std::uint32_t stream : 7 = 0;
    std::uint32_t is_removed : 1 = 0;
    std::uint32_t file = 0;
  };
  struct Entries {
    std::deque<Entry>::const_iterator first;
    std::deque<Entry>::const_iterator last;

    [[nodiscard]] auto begin() const { return first; }
    [[nodiscard]] auto end() const { return last; }
    [[nodiscard]] bool empty() const { return first == last; }
  };

  /// The frames of one attempt must be added in their order.
  void add(const Frame& frame, std::uint32_t file);
  /// Call after adding, and before anything else.
  void sort();

  [[nodiscard]] bool empty() const { return removed_count_ == entries_.size(); }
  /// In order. They last until the index changes.
  [[nodiscard]] Entries of(AttemptId attempt) const;
  /// Visits the first entry of each attempt, by rising id.
  void for_each_first(const std::function<void(const Entry&)>& visit) const;
  void remove(AttemptId attempt);

 private:
  std::deque<Entry> entries_;  ///< By attempt. An attempt's removed entries come before its others.
  std::size_t sorted_count_ = 0;
  std::size_t removed_count_ = 0;
};

}  // namespace formic::tasklog

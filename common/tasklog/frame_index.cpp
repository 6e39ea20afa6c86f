#include "common/tasklog/frame_index.h"

#include <algorithm>
#include <tuple>

namespace formic::tasklog {

static_assert(kMaxFrameBytes < 1U << 24);

void FrameIndex::add(const Frame& frame, std::uint32_t file) {
  entries_.push_back({.attempt = frame.origin.attempt,
                      .offset = frame.offset,
                      .length = frame.length & 0xFFFFFF,
                      .stream = static_cast<std::uint32_t>(frame.stream) & 0x7F,
                      .file = file});
}

void FrameIndex::sort() {
  const auto fresh = entries_.begin() + static_cast<std::ptrdiff_t>(sorted_count_);
  if (fresh == entries_.end()) return;
  std::ranges::sort(fresh, entries_.end(), {},
                    [](const Entry& entry) { return std::tuple(entry.attempt, entry.file, entry.offset); });
  const auto first_moved =
      std::ranges::upper_bound(entries_.begin(), fresh, fresh->attempt, {}, &Entry::attempt);
  std::ranges::inplace_merge(first_moved, fresh, entries_.end(), {}, &Entry::attempt);
  sorted_count_ = entries_.size();
}

FrameIndex::Entries FrameIndex::of(AttemptId attempt) const {
  const auto first = std::ranges::partition_point(entries_, [attempt](const Entry& entry) {
    return entry.attempt < attempt || (entry.attempt == attempt && entry.is_removed != 0);
  });
  return {first, std::find_if(first, entries_.end(),
                              [attempt](const Entry& entry) { return entry.attempt != attempt; })};
}

void FrameIndex::for_each_first(const std::function<void(const Entry&)>& visit) const {
  const Entry* last = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.is_removed != 0 || (last != nullptr && last->attempt == entry.attempt)) continue;
    visit(entry);
    last = &entry;
  }
}

void FrameIndex::remove(AttemptId attempt) {
  const Entries found = of(attempt);
  const auto first = entries_.begin() + (found.begin() - entries_.cbegin());
  std::for_each_n(first, found.end() - found.begin(), [](Entry& entry) { entry.is_removed = 1; });
  removed_count_ += static_cast<std::size_t>(found.end() - found.begin());
  if (removed_count_ <= entries_.size() / 2) return;
  std::erase_if(entries_, [](const Entry& entry) { return entry.is_removed != 0; });
  sorted_count_ = entries_.size();
  removed_count_ = 0;
}

}  // namespace formic::tasklog

#include "jobtracker/web/attempt_index.h"

#include <algorithm>
#include <utility>

#include "common/base/units.h"

namespace formic::web {
namespace {

static_assert(sizeof(AttemptIndex::Row) == 64);

constexpr std::size_t kErrorStartBytes = 400;
constexpr std::size_t kErrorEndBytes = 1600;
/// Beyond this, only the start of an error's first line is kept, which many errors share.
constexpr std::uint64_t kMostTextBytes = 64 * kMiB;
constexpr std::size_t kSharedErrorBytes = 24;

std::string shortened(const std::string& error, bool is_room_short) {
  if (is_room_short)
    return error.size() <= kSharedErrorBytes ? error : error.substr(0, kSharedErrorBytes) + "…";
  if (error.size() <= kErrorStartBytes + kErrorEndBytes) return error;
  return error.substr(0, kErrorStartBytes) + "…" + error.substr(error.size() - kErrorEndBytes);
}

std::uint64_t input_bytes_of(const AttemptRecord& attempt) {
  std::uint64_t bytes = 0;
  for (const char* name : {"input_bytes", "shuffle_bytes"}) {
    if (const auto found = attempt.counters.find(name); found != attempt.counters.end())
      bytes += static_cast<std::uint64_t>(found->second);
  }
  return bytes;
}

bool gave_result(AttemptState state) {
  return state == AttemptState::succeeded || state == AttemptState::voided;
}

}  // namespace

std::uint32_t AttemptIndex::keep(std::string text) {
  const auto [entry, is_new] = text_positions_.try_emplace(std::move(text), texts_.size());
  if (is_new) {
    texts_.push_back(&entry->first);
    text_bytes_ += entry->first.size();
  }
  return entry->second;
}

AttemptIndex::Row& AttemptIndex::row_for(const AttemptRecord& attempt) {
  if (attempt.id <= last_id()) return *std::ranges::lower_bound(rows_, attempt.id, {}, &Row::id);
  const auto [job, stage, task] = attempt.task;
  steps_.resize(std::max<std::size_t>(steps_.size(), stage + 1));
  steps_[stage] = attempt.step();
  std::vector<std::uint32_t>& last_rows = stages_[stage].last_rows;
  last_rows.resize(std::max<std::size_t>(last_rows.size(), task + 1), kNone);
  const std::uint32_t previous = std::exchange(last_rows[task], rows_.size());
  return rows_.emplace_back(
      Row{.id = attempt.id, .task = attempt.index, .stage = stage, .previous = previous});
}

void AttemptIndex::put(const AttemptRecord& attempt) {
  Row& row = row_for(attempt);
  bool is_first_result = gave_result(attempt.state);
  for (const Row* each = &row; each != nullptr && is_first_result; each = before(*each))
    is_first_result = !gave_result(each->state);
  if (is_first_result) {
    stages_[row.stage].input_bytes += input_bytes_of(attempt);
    stages_[row.stage].output_bytes += attempt.output_bytes;
  }
  row.started_s = attempt.started_s;
  row.run_s = attempt.run_s;
  row.trust = static_cast<float>(attempt.trust);
  row.saved_after_s = static_cast<float>(attempt.saves.until_s);
  row.number = attempt.number;
  row.worker = keep(attempt.worker);
  if (row.error == 0 && !attempt.error.empty())
    row.error = keep(shortened(attempt.error, text_bytes_ > kMostTextBytes));
  row.saves = static_cast<std::uint16_t>(std::min<std::uint32_t>(attempt.saves.count, UINT16_MAX));
  row.state = attempt.state;
  row.is_backup = attempt.backup;
  row.has_moved = attempt.arrival.has_value();
  row.is_recheck = attempt.is_recheck;
  row.is_checked = attempt.check == CheckOutcome::agreed;
  row.failed_for_good = attempt.failed_for_good;
  if (attempt.state == AttemptState::running) {
    running_.insert(attempt.id);
  } else {
    running_.erase(attempt.id);
  }
}

const AttemptIndex::Row* AttemptIndex::before(const Row& row) const {
  std::uint32_t position = row.previous;
  while (position != kNone && rows_[position].state == AttemptState::withdrawn)
    position = rows_[position].previous;
  return position == kNone ? nullptr : &rows_[position];
}

}  // namespace formic::web

#include "jobtracker/web/attempt_index.h"

#include <algorithm>
#include <utility>

#include "common/base/units.h"

namespace formic::web {
namespace {

static_assert(sizeof(AttemptIndex::Row) == 72);

/// For errors, and again for inputs. Beyond it, only the start of an error is kept, which many errors share,
/// and only the inputs of tasks that failed for good.
constexpr std::uint64_t kMostTextBytes = 64 * kMiB;
constexpr std::size_t kTextOverheadBytes = 100;

struct KeptEnds {
  std::size_t start_bytes = 0;
  std::size_t end_bytes = 0;
};
constexpr KeptEnds kErrorEnds{400, 1600};
constexpr KeptEnds kSharedErrorEnds{24, 0};
constexpr KeptEnds kInputEnds{100, 100};

std::string shortened(const std::string& text, KeptEnds ends) {
  if (text.size() <= ends.start_bytes + ends.end_bytes) return text;
  return text.substr(0, ends.start_bytes) + "…" + text.substr(text.size() - ends.end_bytes);
}

std::uint64_t counter_of(const AttemptRecord& attempt, const char* name) {
  const auto found = attempt.counters.find(name);
  return found == attempt.counters.end() ? 0 : static_cast<std::uint64_t>(found->second);
}

bool gave_result(AttemptState state) {
  return state == AttemptState::succeeded || state == AttemptState::voided;
}

}  // namespace

std::uint32_t AttemptIndex::keep(std::string text) {
  const auto [entry, is_new] = text_positions_.try_emplace(std::move(text), texts_.size());
  if (is_new) texts_.push_back(&entry->first);
  return entry->second;
}

std::uint32_t AttemptIndex::keep(std::string text, std::uint64_t& used_bytes) {
  const std::size_t known = texts_.size();
  const std::uint32_t position = keep(std::move(text));
  if (position == known) used_bytes += texts_.back()->size() + kTextOverheadBytes;
  return position;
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
    stages_[row.stage].input_bytes += counter_of(attempt, "input_bytes");
    stages_[row.stage].shuffle_bytes += counter_of(attempt, "shuffle_bytes");
    stages_[row.stage].output_bytes += attempt.output_bytes;
  }
  row.started_s = attempt.started_s;
  row.run_s = attempt.run_s;
  row.trust = static_cast<float>(attempt.trust);
  row.saved_after_s = static_cast<float>(attempt.saves.until_s);
  row.number = attempt.number;
  row.worker = keep(attempt.worker);
  if (row.error == 0 && !attempt.error.empty())
    row.error = keep(shortened(attempt.error, error_bytes_ < kMostTextBytes ? kErrorEnds : kSharedErrorEnds),
                     error_bytes_);
  if (row.input == 0 &&
      (input_bytes_ < kMostTextBytes || (attempt.failed_for_good && input_bytes_ < 2 * kMostTextBytes)))
    row.input = keep(shortened(attempt.input, kInputEnds), input_bytes_);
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

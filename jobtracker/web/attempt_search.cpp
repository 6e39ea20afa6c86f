#include "jobtracker/web/attempt_search.h"

#include <algorithm>
#include <optional>

#include "common/base/text.h"

namespace formic::web {
namespace {

using Row = AttemptIndex::Row;

bool is_trouble(AttemptState state) {
  using enum AttemptState;
  return state == failed || state == lost || state == wrong || state == voided;
}

/// What AttemptQuery::find asks for.
class Sought {
 public:
  Sought(const JobReport& job, const AttemptIndex& index, std::string_view find) : index_(index) {
    const std::string words = to_lower(trim(find));
    const std::size_t number_start = words.rfind(' ') + 1;
    const std::string_view name = trim(std::string_view(words).substr(0, number_start));
    task_ = parse_number<std::int64_t>(std::string_view(words).substr(number_start));
    for (const StageReport& step : job.stages)
      steps_.push_back(name.empty() || name == "task" || name == to_lower(step.label()));
    if (task_ && std::ranges::count(steps_, true) > 0) return;

    task_.reset();
    const auto holds_words = [&](std::string_view text) {
      return to_lower(text).find(words) != std::string::npos;
    };
    steps_.clear();
    for (const StageReport& step : job.stages) steps_.push_back(holds_words(step.label()));
    for (const std::string* text : index.texts()) texts_.push_back(words.empty() || holds_words(*text));
  }

  [[nodiscard]] bool matches(const Row& row) const {
    const bool is_in_step = steps_[index_.step_of(row.stage)];
    return task_ ? is_in_step && row.task == *task_
                 : is_in_step || texts_[row.worker] || texts_[row.error] || texts_[row.input];
  }

 private:
  const AttemptIndex& index_;
  std::optional<std::int64_t> task_;
  std::vector<bool> steps_;
  std::vector<bool> texts_;
};

std::vector<const Row*> rows_in_state(const JobReport& job, const AttemptIndex& index,
                                      std::string_view wanted) {
  if (wanted == "failed-tasks") return failed_tasks(job, index);
  std::vector<bool> admitted;
  for (unsigned number = 0; number <= static_cast<unsigned>(AttemptState::voided); ++number) {
    const auto state = static_cast<AttemptState>(number);
    admitted.push_back(state != AttemptState::withdrawn && (wanted.empty() || wanted == name_of(state) ||
                                                            (wanted == "trouble" && is_trouble(state))));
  }
  const bool wants_rechecks = wanted == "rechecks";
  std::vector<const Row*> rows;
  for (const Row& row : index.rows()) {
    const bool was_compared = row.state == AttemptState::compared || row.state == AttemptState::wrong ||
                              (row.is_recheck && row.state != AttemptState::withdrawn);
    if (wants_rechecks ? was_compared : admitted[static_cast<std::size_t>(row.state)]) rows.push_back(&row);
  }
  return rows;
}

}  // namespace

double run_time_s(const JobReport& job, const Row& row) {
  if (row.state != AttemptState::running) return row.run_s;
  return std::max(0.0, job.submitted_s + job.elapsed_s - row.started_s);
}

std::vector<const Row*> failed_tasks(const JobReport& job, const AttemptIndex& index) {
  std::vector<const Row*> rows;
  if (brief_of(job).stages.front().failed == 0) return rows;
  for (const Row& row : index.rows()) {
    if (row.failed_for_good) rows.push_back(&row);
  }
  if (!rows.empty() || !has_ended(job.state)) return rows;
  // An older journal has no marks, so there a task has failed if its last attempt has.
  for (const auto& [number, stage] : index.stages()) {
    for (const std::uint32_t last : stage.last_rows) {
      if (last == AttemptIndex::kNone || job.stages[index.step_of(number)].failed == 0) continue;
      const Row& row = index.rows()[last];
      if (row.state == AttemptState::failed || row.state == AttemptState::lost) rows.push_back(&row);
    }
  }
  std::ranges::sort(rows, {}, &Row::id);
  return rows;
}

FoundAttempts search(const JobReport& job, const AttemptIndex& index, const AttemptQuery& query) {
  std::vector<const Row*> rows = rows_in_state(job, index, query.state);
  const Sought sought(job, index, query.find);
  std::erase_if(rows, [&](const Row* row) { return !sought.matches(*row); });
  if (rows.empty()) return {};
  std::ranges::reverse(rows);  // The newest usually go first, and a partial sort is quickest so.

  const bool by_time = query.order == "slowest";
  const bool by_urgency = !by_time && query.order != "newest";
  const auto rank = [&](const Row* row) {
    const int urgency = row->failed_for_good                  ? 3
                        : is_trouble(row->state)              ? 2
                        : row->state == AttemptState::running ? 1
                                                              : 0;
    return std::pair(by_time ? run_time_s(job, *row) : by_urgency ? urgency : 0, row->id);
  };
  const std::size_t offset = std::min(query.offset, (rows.size() - 1) / query.limit * query.limit);
  const auto end = rows.begin() + static_cast<std::ptrdiff_t>(std::min(rows.size(), offset + query.limit));
  std::ranges::partial_sort(rows, end, std::greater(), rank);
  return {{rows.begin() + static_cast<std::ptrdiff_t>(offset), end}, offset, rows.size()};
}

}  // namespace formic::web

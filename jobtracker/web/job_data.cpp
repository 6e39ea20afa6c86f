#include "jobtracker/web/job_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "common/json/views.h"
#include "common/process/placeholders.h"
#include "jobtracker/web/attempt_search.h"

namespace formic::web {
namespace {

using Row = AttemptIndex::Row;

/// From the first start to the last end of some attempts.
struct Extent {
  double start_s = std::numeric_limits<double>::infinity();
  double end_s = -std::numeric_limits<double>::infinity();

  void add(const JobReport& job, const Row& row) {
    start_s = std::min(start_s, row.started_s);
    end_s = std::max(end_s, row.started_s + run_time_s(job, row));
  }
  [[nodiscard]] double length_s() const { return std::max(0.0, end_s - start_s); }
};

struct StepTotals {
  std::uint32_t rounds = 0;
  double start_s = std::numeric_limits<double>::infinity();
  double time_s = 0;  ///< The sum of its rounds' extents.
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  bool is_critical = false;
};

std::vector<StepTotals> totals_of(const JobReport& job, const AttemptIndex& index) {
  std::vector<Extent> extents(index.stages().empty() ? 0 : index.stages().rbegin()->first + 1);
  for (const Row& row : index.rows()) {
    if (row.state != AttemptState::withdrawn) extents[row.stage].add(job, row);
  }
  std::vector<StepTotals> totals(job.stages.size());
  std::vector<std::optional<double>> ends_s(job.stages.size());
  for (const auto& [number, stage] : index.stages()) {
    if (std::isinf(extents[number].end_s)) continue;
    const std::uint32_t step = index.step_of(number);
    const StageReport& report = job.stages[step];
    StepTotals& own = totals[step];
    ends_s[step] = std::max(ends_s[step], std::optional(extents[number].end_s));
    own.start_s = std::min(own.start_s, extents[number].start_s);
    own.input_bytes += stage.input_bytes;
    if (report.is_in_flow) {
      // Its stages are not rounds but one job, which has written what the last of them has.
      own.rounds = 1;
      own.time_s = *ends_s[step] - own.start_s;
      own.output_bytes = report.done == report.total ? stage.output_bytes : 0;
    } else {
      ++own.rounds;
      own.time_s += extents[number].length_s();
      own.input_bytes += stage.shuffle_bytes;
      own.output_bytes += stage.output_bytes;
    }
  }
  for (const std::uint32_t step : critical_steps(job, ends_s)) totals[step].is_critical = true;
  return totals;
}

/// The least and the greatest number that a task of the step has.
Json::List task_numbers_of(const JobReport& job, const StageReport& step) {
  const std::int64_t span = step.greatest_index - step.least_index + 1;
  if (step.kind == StageKind::command && span >= step.total &&
      (step.least_index != 0 || step.greatest_index != 0))
    return {step.least_index, step.greatest_index};
  const std::int64_t first = step.kind == StageKind::command && !step.is_in_flow ? job.first_index : 0;
  return {first, first + step.total - 1};
}

/// The kind of a task's further attempt, and a clause on why it was made. Empty for a first attempt.
std::optional<std::pair<std::string_view, std::string>> origin_of(const AttemptIndex& index, const Row& row) {
  const Row* const before = index.before(row);
  if (before == nullptr) return std::nullopt;
  const auto because = [&](std::string_view kind, std::string_view what) {
    return std::pair(
        kind, fmt::format("attempt {} on {} {}", before->number, *index.texts()[before->worker], what));
  };
  if (row.has_moved) return because("migration", "was moved, with its state");
  if (row.is_backup) return because("backup", "was slow");
  switch (before->state) {
    case AttemptState::failed:
      return because("recovery", "failed");
    case AttemptState::lost:
      return because("recovery", before->saves > 0 ? "was lost after a checkpoint" : "was lost");
    case AttemptState::compared:
    case AttemptState::wrong:
      return because("recheck", "gave a result that was to be checked");
    case AttemptState::voided:
      return because("recovery", "gave an unchecked result, which was voided when its host was outvoted");
    case AttemptState::succeeded:
      return row.is_recheck ? because("recheck", "gave a result that was to be checked")
                            : because("recovery", "gave a result that was then lost, or whose input changed");
    default:
      return because("recovery", "was stopped");
  }
}

/// What few attempts have is left out of the others.
Json::Object row_json(const JobReport& job, const AttemptIndex& index, const Row& row, double run_s) {
  const std::uint32_t step = index.step_of(row.stage);
  Json::Object json{{"id", row.id},
                    {"job", job.id},
                    {"step", step},
                    {"stage", job.stages[step].label()},
                    {"task", row.task},
                    {"attempt", row.number},
                    {"state", name_of(row.state)},
                    {"worker", *index.texts()[row.worker]},
                    {"trust", static_cast<double>(row.trust)},
                    {"started_s", row.started_s},
                    {"run_s", run_s}};
  if (job.stages[step].kind == StageKind::reduce) json.emplace_back("reduces", true);
  if (row.error != 0) json.emplace_back("error", *index.texts()[row.error]);
  if (row.input != 0) json.emplace_back("input", *index.texts()[row.input]);
  if (row.failed_for_good) json.emplace_back("for_good", true);
  if (row.is_checked) json.emplace_back("checked", true);
  if (auto origin = origin_of(index, row)) {
    json.emplace_back("origin", origin->first);
    json.emplace_back("why", std::move(origin->second));
  }
  if (row.saves > 0) {
    json.emplace_back("checkpoints", row.saves);
    json.emplace_back("saved_after_s", static_cast<double>(row.saved_after_s));
  }
  return json;
}

struct Bar {
  const Row* first = nullptr;
  Extent extent;
  std::uint32_t count = 0;
};

/// Adds about `most_bars` for the rows: each worker's are merged by outcome, within equal stretches of time.
void add_bars(const JobReport& job, const AttemptIndex& index, const std::vector<const Row*>& rows,
              std::size_t most_bars, Json::List& bars) {
  if (rows.size() <= most_bars) {
    for (const Row* row : rows) bars.emplace_back(row_json(job, index, *row, run_time_s(job, *row)));
    return;
  }
  Extent all;
  std::vector<bool> has_rows(index.texts().size());
  for (const Row* row : rows) {
    all.add(job, *row);
    has_rows[row->worker] = true;
  }
  constexpr std::size_t kMostStretches = 1000;  // About the pixels of a timeline.
  const auto workers = static_cast<std::size_t>(std::ranges::count(has_rows, true));
  const double stretch_s = std::max(all.length_s(), 1e-3) / static_cast<double>(std::clamp<std::size_t>(
                                                                most_bars / workers, 1, kMostStretches));
  std::map<std::tuple<std::uint32_t, AttemptState, std::uint32_t>, Bar> merged;
  for (const Row* row : rows) {
    Bar& bar = merged[{row->worker, row->state,
                       static_cast<std::uint32_t>((row->started_s - all.start_s) / stretch_s)}];
    if (bar.count++ == 0) bar.first = row;
    bar.extent.add(job, *row);
  }
  for (const auto& [key, bar] : merged) {
    Row shown = *bar.first;
    shown.started_s = bar.extent.start_s;
    Json::Object json = row_json(job, index, shown, bar.extent.length_s());
    if (bar.count > 1) json.emplace_back("count", bar.count);
    bars.emplace_back(std::move(json));
  }
}

}  // namespace

Json::Object job_with_steps(const JobReport& job, const AttemptIndex& index) {
  const std::vector<StepTotals> totals = totals_of(job, index);
  Json::List steps;
  for (const StageReport& step : job.stages) {
    const StepTotals& own = totals[steps.size()];
    steps.emplace_back(Json::Object{{"name", step.label()},
                                    {"state", state_of(step, job)},
                                    {"after", Json::List(step.after.begin(), step.after.end())},
                                    {"tasks", step.total},
                                    {"done", step.done},
                                    {"running", step.running},
                                    {"failed", step.failed},
                                    {"numbers", task_numbers_of(job, step)},
                                    {"unlisted", step.awaits_listing},
                                    {"unrepeatable", step.is_unrepeatable},
                                    {"output", step.output},
                                    {"error", step.error},
                                    {"rounds", own.rounds},
                                    {"time_s", own.time_s},
                                    {"input_bytes", own.input_bytes},
                                    {"output_bytes", own.output_bytes},
                                    {"critical", own.is_critical}});
  }
  JobReport summed = job;
  summed.stages = brief_of(job).stages;
  summed.open = false;
  Json::Object json = job_json(summed);
  json.emplace_back("steps", std::move(steps));
  return json;
}

Json::List rows_json(const JobReport& job, const AttemptIndex& index, std::span<const Row* const> rows) {
  Json::List list;
  for (const Row* row : rows) list.emplace_back(row_json(job, index, *row, run_time_s(job, *row)));
  return list;
}

Json::List bars_json(const JobReport& job, const AttemptIndex& index, std::size_t most_bars, TimeSpan span) {
  std::vector<const Row*> plain;
  std::vector<const Row*> notable;
  for (const Row& row : index.rows()) {
    const double start_s = row.started_s - job.submitted_s;
    if (row.state == AttemptState::withdrawn || start_s > span.to_s ||
        start_s + run_time_s(job, row) < span.from_s)
      continue;
    const bool is_plain = row.state == AttemptState::succeeded && row.number == 1 && row.saves == 0;
    (is_plain ? plain : notable).push_back(&row);
  }
  Json::List bars;
  add_bars(job, index, notable, std::max(most_bars / 2, most_bars - std::min(most_bars, plain.size())), bars);
  add_bars(job, index, plain, std::max(most_bars / 2, most_bars - std::min(most_bars, bars.size())), bars);
  return bars;
}

Json::Object detail_json(const JobReport& job, const AttemptRecord& attempt, tasklog::Reader& logs,
                         std::size_t log_bytes) {
  const StageReport& step = step_of(job, attempt);
  const process::TaskFacts facts{job.id, attempt.index, attempt.number, attempt.input};
  Json::Object log;
  std::uint64_t longest_bytes = 0;
  for (const auto& [stream, name, pattern] :
       {std::tuple(tasklog::Stream::out, "stdout", &step.stdout_path),
        std::tuple(tasklog::Stream::err, "stderr", &step.stderr_path)}) {
    std::string tail;
    const std::uint64_t total_bytes =
        logs.peek(attempt.id, stream, log_bytes, [&](std::string_view bytes) { tail += bytes; });
    log.emplace_back(name, std::move(tail));
    log.emplace_back(fmt::format("{}_bytes", name), total_bytes);
    log.emplace_back(fmt::format("{}_file", name),
                     pattern->empty() ? Json() : Json(process::expand_path(*pattern, facts, job.folder)));
    longest_bytes = std::max(longest_bytes, total_bytes);
  }
  log.emplace_back("cut", longest_bytes > log_bytes);
  return {{"attempt", attempt_json(job, attempt)}, {"log", std::move(log)}};
}

}  // namespace formic::web

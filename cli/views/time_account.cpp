#include "cli/views/time_account.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "common/base/units.h"
#include "tasktracker/engine/attempt.h"

namespace formic::cli {
namespace {

/// A delay is reported if it is at least this long, and at least this share of the job's time.
constexpr double kLeastDelayS = 0.1;
constexpr double kLeastShare = 0.1;
/// A task's time or input is an outlier at this multiple of the median.
constexpr double kOutlier = 1.5;

std::int64_t count_in(const Counters& counters, std::string_view name) {
  const auto found = counters.find(std::string(name));
  return found == counters.end() ? 0 : found->second;
}

/// The median of `field` over the runs that succeeded and are `wanted`; 0 if there are none.
template <class Runs, class Field, class Wanted>
double median_of(const Runs& runs, Field field, Wanted wanted) {
  std::vector<double> values;
  for (const auto& run : runs) {
    if (run.succeeded() && wanted(run)) values.push_back(static_cast<double>(run.*field));
  }
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

std::string skew_advice(StageKind kind) {
  return kind == StageKind::map
             ? "Lower --split-size. A compressed file may be one task whatever its size: cut it into several."
             : "Many records share few keys. Combine them in the map, or spread the commonest keys.";
}

}  // namespace

void TimeAccount::add(const AttemptRecord& attempt) {
  auto& [name, share] = *workers_.try_emplace(attempt.worker).first;
  if (share.attempts++ == 0) share.first_trust = attempt.trust;
  share.last_trust = attempt.trust;
  share.last_reason = attempt.reason;
  share.busy_s += attempt.run_s;
  if (attempt.state == AttemptState::succeeded) ++share.ended.succeeded;
  if (attempt.state == AttemptState::failed) ++share.ended.failed;
  if (attempt.state == AttemptState::lost) ++share.ended.lost;
  if (attempt.state == AttemptState::killed) ++share.ended.killed;
  const bool is_map = attempt.counters.contains(std::string(engine::counter::kInputBytes));
  stages_.at(attempt.step())
      .push_back({.worker = &name,
                  .stage = attempt.task.stage,
                  .index = attempt.index,
                  .start_s = std::max(0.0, attempt.started_s - job_.submitted_s),
                  .run_s = attempt.run_s,
                  .size = count_in(attempt.counters, is_map ? engine::counter::kInputBytes
                                                            : engine::counter::kReduceInputRecords),
                  .is_map = is_map,
                  .state = attempt.state,
                  .first = attempt.number == 1,
                  .backup = attempt.backup});
}

std::vector<StageTime> TimeAccount::stages() const {
  std::vector<StageTime> times;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    const std::vector<Run>& runs = stages_[stage];
    if (runs.empty()) continue;
    StageTime time{.label = std::string(job_.stages[stage].label()),
                   .start_s = std::ranges::min(runs, {}, &Run::start_s).start_s,
                   .median_s = median_of(runs, &Run::run_s, [](const Run&) { return true; })};
    for (const Run& run : runs) {
      time.span_s = std::max(time.span_s, run.end_s() - time.start_s);
      time.busy_s += run.run_s;
      if (run.succeeded()) time.longest_s = std::max(time.longest_s, run.run_s);
    }
    times.push_back(time);
  }
  return times;
}

std::vector<PathStep> TimeAccount::critical_path() const {
  const auto last_run = [&](std::uint32_t step) {
    return &*std::ranges::max_element(stages_[step], {}, &Run::end_s);
  };
  std::vector<std::optional<double>> ends_s(stages_.size());
  for (std::uint32_t step = 0; step < stages_.size(); ++step) {
    if (!stages_[step].empty()) ends_s[step] = last_run(step)->end_s();
  }
  std::vector<PathStep> path;
  double reached_s = 0;
  for (const std::uint32_t step : critical_steps(job_, ends_s)) {
    const double start_s = std::ranges::min(stages_[step], {}, &Run::start_s).start_s;
    const Run& last = *last_run(step);
    path.push_back({std::string(job_.stages[step].label()), std::max(0.0, start_s - reached_s),
                    last.end_s() - start_s, *last.worker});
    reached_s = last.end_s();
  }
  return path;
}

std::vector<Finding> TimeAccount::findings() const {
  std::vector<Finding> found;
  const auto note = [&](std::optional<Finding> finding) {
    if (finding) found.push_back(std::move(*finding));
  };
  note(retries());
  note(spills());
  if (!has_ended(job_.state)) return found;
  note(driver());
  note(waiting());
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    note(queueing(stage));
    note(long_task(stage));
    note(overtaken(stage));
  }
  std::ranges::stable_sort(found, std::greater{}, &Finding::seconds);
  return found;
}

bool TimeAccount::matters(double seconds) const {
  return seconds >= std::max(kLeastDelayS, kLeastShare * job_.elapsed_s);
}

std::string TimeAccount::noun(std::size_t stage) const {
  const StageReport& step = job_.stages[stage];
  if (step.is_in_flow) return step.name + " task";
  return std::string(step.kind == StageKind::command ? "task" : step.label());
}

std::optional<Finding> TimeAccount::driver() const {
  if (!matters(job_.client_s)) return std::nullopt;
  return Finding{"driver", job_.client_s,
                 fmt::format("For {} the job had nothing to run, and waited for the pipeline's own function.",
                             format_seconds(job_.client_s)),
                 "Do less between calls of counter or collect, or call them less often."};
}

std::optional<Finding> TimeAccount::waiting() const {
  std::vector<std::pair<double, double>> spans{{job_.elapsed_s, job_.elapsed_s}};
  for (const std::vector<Run>& runs : stages_) {
    for (const Run& run : runs) spans.emplace_back(std::min(run.start_s, job_.elapsed_s), run.end_s());
  }
  std::ranges::sort(spans);
  double idle_s = -job_.client_s;  // That time is a finding of its own.
  double covered_s = 0;
  for (const auto& [start_s, end_s] : spans) {
    idle_s += std::max(0.0, start_s - covered_s);
    covered_s = std::max(covered_s, end_s);
  }
  if (!matters(idle_s)) return std::nullopt;
  const double before_s = spans.front().first;
  std::string advice = "Other jobs had the slots, or a daemon was away: see `formic jobs` and the logs.";
  if (job_.client_s > 0)
    advice = "Each round takes a moment to start. Beyond that, see `formic jobs` and the logs.";
  if (2 * before_s >= idle_s)
    advice = "Add workers, ask for fewer resources, or give the job a higher --priority.";
  return Finding{
      "waiting", idle_s,
      fmt::format("No task ran for {}{}, of which {} passed before the first began.", format_seconds(idle_s),
                  job_.client_s > 0 ? " outside the pipeline's function" : "", format_seconds(before_s)),
      advice};
}

std::optional<Finding> TimeAccount::queueing(std::size_t stage) const {
  // A round of a loop cannot begin before the last has ended, so only waits within a round count.
  struct Starts {
    double first_s = 0;
    double last_s = 0;
  };
  std::map<std::uint32_t, Starts> rounds;
  for (const Run& run : stages_[stage]) {
    if (!run.first) continue;
    Starts& starts = rounds.try_emplace(run.stage, Starts{run.start_s, run.start_s}).first->second;
    starts = {std::min(starts.first_s, run.start_s), std::max(starts.last_s, run.start_s)};
  }
  double wait_s = 0;
  for (const auto& [number, starts] : rounds) wait_s += starts.last_s - starts.first_s;
  if (!matters(wait_s)) return std::nullopt;
  double busy_s = 0;
  for (const Run& run : stages_[stage])
    busy_s += std::clamp(rounds[run.stage].last_s - run.start_s, 0.0, run.run_s);
  const std::string summed = rounds.size() > 1 ? fmt::format(", summed over {} rounds", rounds.size()) : "";
  return Finding{"queueing", wait_s,
                 fmt::format("The last {} began {} after the first{}; meanwhile {:.1f} ran at a time.",
                             noun(stage), format_seconds(wait_s), summed, busy_s / wait_s),
                 "More workers or slots would shorten this, if the machine has cores to spare."};
}

std::optional<Finding> TimeAccount::long_task(std::size_t stage) const {
  const std::vector<Run>& runs = stages_[stage];
  const Run* last = nullptr;
  for (const Run& run : runs) {
    if (run.succeeded() && (last == nullptr || run.end_s() > last->end_s())) last = &run;
  }
  if (last == nullptr) return std::nullopt;
  // A step of a flow has both maps and reducers, which are not alike.
  const auto other = [&](const Run& run) {
    return &run != last && (!job_.is_flow() || run.stage == last->stage);
  };
  const double usual_s = median_of(runs, &Run::run_s, other);
  const double excess_s = last->run_s - usual_s;
  if (usual_s == 0 || last->run_s < kOutlier * usual_s || !matters(excess_s)) return std::nullopt;

  const std::string text =
      fmt::format("The last to end, {} {}, took {} on {}; the others' median is {}.", noun(stage),
                  last->index, format_seconds(last->run_s), *last->worker, format_seconds(usual_s));
  const StageKind kind = job_.stages[stage].kind == StageKind::command ? StageKind::command
                         : last->is_map                                ? StageKind::map
                                                                       : StageKind::reduce;
  const double usual_size = median_of(runs, &Run::size, other);
  if (static_cast<double>(last->size) > kOutlier * usual_size) {
    return Finding{"skew", excess_s,
                   fmt::format("{} It read {} {}, against {:.0f}.", text, last->size,
                               kind == StageKind::map ? "bytes" : "records", usual_size),
                   skew_advice(kind)};
  }
  const double here_s =
      median_of(runs, &Run::run_s, [&](const Run& run) { return other(run) && run.worker == last->worker; });
  const double elsewhere_s =
      median_of(runs, &Run::run_s, [&](const Run& run) { return run.worker != last->worker; });
  if (elsewhere_s > 0 && here_s > kOutlier * elsewhere_s) {
    return Finding{"straggler", excess_s,
                   fmt::format("{} That worker's other tasks were slow too: {} against {}.", text,
                               format_seconds(here_s), format_seconds(elsewhere_s)),
                   fmt::format("See its load in `formic workers`, or `formic drain {}`.", *last->worker)};
  }
  if (kind != StageKind::command) {
    return Finding{"straggler", excess_s, text + " Its input was of the usual size.",
                   "Look for costly records in its input, or for other load on the machine."};
  }
  return Finding{"skew", excess_s, text,
                 "If it has more to do, put it first or cut it up. If not, --idempotent allows a backup."};
}

std::optional<Finding> TimeAccount::overtaken(std::size_t stage) const {
  std::set<std::int64_t> rescued;
  for (const Run& run : stages_[stage]) {
    if (run.backup && run.succeeded()) rescued.insert(run.index);
  }
  const Run* worst = nullptr;
  for (const Run& run : stages_[stage]) {
    if (run.state != AttemptState::killed || !rescued.contains(run.index)) continue;
    if (worst == nullptr || run.run_s > worst->run_s) worst = &run;
  }
  if (worst == nullptr) return std::nullopt;
  return Finding{
      "straggler", worst->run_s,
      fmt::format("Backups that won: {}. The longest attempt overtaken, of {} {}, had run {} on {}.",
                  rescued.size(), noun(stage), worst->index, format_seconds(worst->run_s), *worst->worker),
      fmt::format("If it is always that worker, `formic drain {}`.", *worst->worker)};
}

std::optional<Finding> TimeAccount::retries() const {
  const auto setbacks = [](const AttemptCounts& counts) { return counts.failed + counts.lost; };
  const std::uint64_t total = setbacks(job_.attempts);
  if (workers_.empty() || (total == 0 && job_.lost_work_s == 0)) return std::nullopt;
  const auto& [name, worst] = *std::ranges::max_element(
      workers_, {}, [&](const auto& entry) { return setbacks(entry.second.ended); });
  Finding finding{"retries", job_.lost_work_s,
                  fmt::format("Attempts failed: {}, lost: {}. Work wasted, over all workers: {}.",
                              job_.attempts.failed, job_.attempts.lost, format_seconds(job_.lost_work_s)),
                  job_.attempts.failed > 0
                      ? fmt::format("`formic logs {}` shows the errors.", job_.id)
                      : "Workers or their map output went away: see the cluster's logs folder."};
  // Name a worker only if it had most of several failures, and the tasks then succeeded elsewhere.
  const bool has_most = total > 1 && 2 * setbacks(worst.ended) > total;
  if (has_most && job_.state == JobState::succeeded && workers_.size() > 1) {
    finding.text += fmt::format(" {} had {} of the {}.", name, setbacks(worst.ended), total);
    finding.advice += fmt::format(" If it is always that worker, `formic drain {}`.", name);
  }
  return finding;
}

std::optional<Finding> TimeAccount::spills() const {
  const std::int64_t records = count_in(job_.counters, engine::counter::kSpilledRecords);
  if (records == 0) return std::nullopt;
  return Finding{"spills", std::nullopt,
                 fmt::format("Memory was full, so {} records went to disk and were read back.", records),
                 "Raise --memory, or lower --split-size."};
}

}  // namespace formic::cli

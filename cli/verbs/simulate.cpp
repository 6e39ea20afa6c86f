#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/study/live.h"
#include "cli/study/study.h"
#include "cli/verbs/verbs.h"
#include "cli/views/terminal.h"
#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/config/settings_file.h"
#include "jobtracker/sim/scenario_file.h"
#include "jobtracker/sim/simulation.h"

namespace formic::cli {
namespace {

constexpr std::size_t kMaxSweepPoints = 10'000;

config::Document document_of_traces(const Arguments& arguments) {
  const auto workers = arguments.count("--workers", 1, config::kMaxWorkers);
  if (!workers || arguments.has("--tasks") == arguments.has("--swim")) {
    throw UsageError("give a scenario file, or --workers with one of --tasks and --swim");
  }
  config::Document document(
      fmt::format("[recovery]\nmax_lost_attempts = 0\n[[workers]]\ncount = {}\n[[jobs]]\n{}", *workers,
                  arguments.has("--outages") ? "[[events]]\n" : ""),
      "the command line");
  if (arguments.has("--tasks")) document.set("jobs.0.trace", arguments.required("--tasks"));
  if (arguments.has("--swim")) document.set("jobs.0.swim", arguments.required("--swim"));
  if (arguments.has("--outages")) document.set("events.0.trace", arguments.required("--outages"));
  for (const auto& [flag, key] : {std::pair("--checkpoint-cost", "jobs.0.checkpoint_cost"),
                                  std::pair("--checkpoint-every", "jobs.0.checkpoint")}) {
    if (const auto seconds = arguments.seconds(flag, 0, 1e9)) document.set(key, fmt::format("{}", *seconds));
  }
  return document;
}

config::Document document_of(const Arguments& arguments) {
  if (!arguments.has("SCENARIO")) return document_of_traces(arguments);
  for (const std::string_view flag :
       {"--workers", "--tasks", "--swim", "--outages", "--checkpoint-cost", "--checkpoint-every"}) {
    if (!arguments.has(flag)) continue;
    throw UsageError(
        fmt::format("{} is for a run with no scenario; change a scenario's keys with --set", flag));
  }
  return config::Document::load(arguments.required("SCENARIO"));
}

std::pair<std::string, std::string> key_and_value(const std::string& text, std::string_view flag) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw UsageError(fmt::format("{} {}: expected KEY=VALUE, such as jobs.0.tasks=200", flag, text));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// Every combination of the swept values, the last key changing fastest.
std::vector<std::vector<std::string>> read_sweeps(const Arguments& arguments,
                                                  std::vector<std::string>& keys) {
  std::vector<std::vector<std::string>> points(1);
  for (const std::string& sweep : arguments.texts("--sweep")) {
    const auto [key, values] = key_and_value(sweep, "--sweep");
    keys.push_back(key);
    for (const std::vector<std::string>& point : std::exchange(points, {})) {
      for (const std::string_view value : split(values, ','))
        points.emplace_back(point).emplace_back(trim(value));
      if (points.size() <= kMaxSweepPoints) continue;
      throw UsageError(fmt::format("--sweep makes over {} combinations; give fewer values", kMaxSweepPoints));
    }
  }
  return points;
}

/// An empty name stands for the queues' own policies.
std::vector<std::string> policies_to_compare(const Arguments& arguments, const sim::Scenario& scenario) {
  std::vector<std::string> names;
  for (const std::string& list : arguments.texts("--policy")) {
    for (const std::string_view name : split(list, ',')) {
      policy::make_policy(names.emplace_back(trim(name)), {}, 0);
    }
  }
  if (!names.empty()) return names;
  if (!scenario.policies.empty()) return scenario.policies;
  if (scenario.settings.queues.front().policy == "fifo") return {""};
  return {"fifo", ""};
}

void run_point(const Arguments& arguments, const sim::Scenario& scenario,
               const std::vector<std::string>& point, Study& study, std::optional<File>& attempts_file) {
  const std::uint64_t first_seed = arguments.large_count("--seed").value_or(scenario.settings.seed);
  const std::uint32_t seeds =
      arguments.count("--seeds", 1, 1'000'000).value_or(arguments.has("--live") ? 1 : scenario.seeds);
  for (const std::string& policy : policies_to_compare(arguments, scenario)) {
    Series series{point, policy.empty() ? scenario.settings.queues.front().policy : policy, first_seed};
    for (std::uint32_t run = 0; run < seeds; ++run) {
      const Settings settings = sim::settings_for(scenario, policy, first_seed + run);
      const bool drawn = arguments.has("--report") && run == 0 &&
                         (study.series.empty() || study.series.front().point == point);
      const bool keep = attempts_file || drawn;
      const sim::Run outcome = arguments.has("--live") ? run_live(scenario, settings, keep)
                                                       : sim::simulate(scenario, settings, {keep});
      series.runs.push_back(sim::figures_of(outcome));
      if (attempts_file) attempts_file->write(attempts_csv_rows(series, settings.seed, outcome));
      if (drawn) study.timelines.push_back(timeline_of(series.policy, outcome));
    }
    study.series.push_back(std::move(series));
  }
}

void refuse_overwrite(const Arguments& arguments) {
  for (const std::string_view output : {"--csv", "--attempts", "--report"}) {
    for (const std::string_view input : {"SCENARIO", "--tasks", "--swim", "--outages"}) {
      std::error_code absent;
      if (std::filesystem::equivalent(arguments.text(output).value_or(""), arguments.text(input).value_or(""),
                                      absent)) {
        throw UsageError(fmt::format("{} would overwrite {}; choose another file", output, input));
      }
    }
  }
}

int simulate(const Arguments& arguments) {
  refuse_overwrite(arguments);
  config::Document base = document_of(arguments);
  if (arguments.has("--checkpoint-every") && !arguments.has("--checkpoint-cost"))
    throw UsageError("--checkpoint-every needs --checkpoint-cost");
  for (const std::string& setting : arguments.texts("--set")) {
    const auto [key, value] = key_and_value(setting, "--set");
    base.set(key, value);
  }
  Study study;
  const std::vector<std::vector<std::string>> points = read_sweeps(arguments, study.swept_keys);
  const auto scenario_at = [&](const std::vector<std::string>& point) {
    config::Document document = base;
    for (std::size_t key = 0; key < point.size(); ++key) document.set(study.swept_keys[key], point[key]);
    return sim::read_scenario(document);
  };
  // Check every sweep point and output file first, so that a mistake does not show only after long runs.
  for (std::size_t point = 1; point < points.size(); ++point) scenario_at(points[point]);
  for (const std::string_view flag : {"--csv", "--report"}) {
    if (arguments.has(flag)) const File writable(arguments.required(flag), O_WRONLY | O_CREAT);
  }
  std::optional<File> attempts_file;
  if (arguments.has("--attempts")) {
    attempts_file.emplace(arguments.required("--attempts"), O_WRONLY | O_CREAT | O_TRUNC)
        .write(attempts_csv_heading(study));
  }

  for (const std::vector<std::string>& point : points)
    run_point(arguments, scenario_at(point), point, study, attempts_file);
  if (arguments.has("--csv")) File(arguments.required("--csv"), O_WRONLY | O_TRUNC).write(csv_of(study));
  const std::string summary = arguments.has("--json") ? json_of(study).text() : table_of(study);
  if (arguments.has("--report")) {
    File(arguments.required("--report"), O_WRONLY | O_TRUNC)
        .write(report_of(std::move(study), arguments.text("SCENARIO").value_or("traces"),
                         arguments.has("--live")));
  }
  print(summary);
  return kExitSuccess;
}

}  // namespace

Verb simulate_verb() {
  return {
      .name = "simulate",
      .summary = "Compare policies on simulated workers, with the JobTracker's own code",
      .positionals = {{"SCENARIO", "a config file with a workload and timed faults", Arity::optional}},
      .flags = {{"--policy", "P,...", "the policies to compare (default: fifo and the scenario's)"},
                {"--seed", "N", "the first seed"},
                {"--seeds", "N", "how many seeds to run each policy on"},
                {"--set", "KEY=VALUE", "change one key of the scenario"},
                {"--sweep", "KEY=A,B,...", "run once for each value; repeat it to sweep a grid"},
                {"--csv", "FILE", "also write a row for each run"},
                {"--attempts", "FILE", "also write a row for each attempt"},
                {"--report", "FILE", "also write one HTML page with plots and timelines"},
                {"--live", "", "run it on real processes in real time; one seed unless --seeds is given"},
                {"--workers", "N", "with no scenario: this many alike workers of one slot"},
                {"--tasks", "FILE", "with no scenario: a CSV of submit_s,duration_s"},
                {"--swim", "FILE", "with no scenario: a SWIM trace of MapReduce jobs"},
                {"--outages", "FILE", "with no scenario: a CSV of worker,down_s,up_s"},
                {"--checkpoint-cost", "TIME", "with no scenario: tasks save when asked, which takes so long"},
                {"--checkpoint-every", "TIME",
                 "how often they are asked (default: by the worker's failure rate)"},
                json_flag()},
      .examples =
          {"formic simulate examples/scenarios/paper-cluster.toml",
           "formic simulate scenario.toml --sweep jobs.0.tasks=50,100,200 --csv runs.csv",
           "formic simulate --workers 400 --tasks tasks.csv --outages outages.csv --policy fifo,trust-acosa"},
      .run = simulate};
}

}  // namespace formic::cli

#include "cli/views/job_views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "cli/verbs/verb.h"
#include "cli/views/terminal.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/model/bad_records.h"

namespace formic::cli {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

constexpr std::string_view kEraseToEnd = "\x1b[K";

bool is_capable_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string task_label(const JobReport& job, const AttemptRecord& attempt) {
  const StageReport& step = step_of(job, attempt);
  return fmt::format("{} {}", is_plain_array(step) ? "task" : step.label(), attempt.index);
}

std::string stages_text(const JobReport& job) {
  constexpr std::size_t kMostSteps = 6;
  std::vector<std::string> parts;
  const bool is_long = job.stages.size() > kMostSteps;
  if (is_long) {
    const auto is_done = [&](const StageReport& step) { return state_of(step, job) == "done"; };
    parts.push_back(fmt::format("{} {}/{}", job.is_flow() ? "steps" : "stages",
                                std::ranges::count_if(job.stages, is_done), job.stages.size()));
  }
  for (const StageReport& stage : job.stages) {
    const std::string_view state = state_of(stage, job);
    if (is_long && (parts.size() > kMostSteps / 2 || (state != "running" && state != "failed"))) continue;
    const std::string_view label = is_plain_array(stage) ? "tasks" : stage.label();
    if (stage.is_in_flow && stage.total == 0) {
      parts.push_back(fmt::format("{} {}", label, state));
      continue;
    }
    parts.push_back(
        fmt::format("{} {}/{}", label, stage.done, stage.awaits_listing ? "?" : std::to_string(stage.total)));
    if (stage.failed > 0) parts.back() += fmt::format(" ({} failed)", stage.failed);
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::optional<std::uint32_t> chosen_step(const Arguments& arguments, const JobReport& job) {
  const std::optional<std::string> name = arguments.text("--step");
  if (!name) return std::nullopt;
  std::vector<std::string> labels;
  for (const StageReport& step : job.stages) {
    if (step.label() == *name) return static_cast<std::uint32_t>(labels.size());
    labels.emplace_back(step.label());
  }
  throw Error(fmt::format("job {} has no step '{}'; {}", job.id, *name, suggest_nearest(*name, labels)));
}

std::string attempts_text(const AttemptCounts& counts) {
  std::string text = fmt::format("{} succeeded", counts.succeeded);
  if (counts.failed > 0) text += fmt::format(", {} failed", counts.failed);
  if (counts.lost > 0) text += fmt::format(", {} lost", counts.lost);
  if (counts.killed > 0) text += fmt::format(", {} killed", counts.killed);
  return text;
}

std::string kept_text(const JobReport& job, const config::StateFolder& cluster) {
  if (job.kept.empty()) return "";
  std::string text;
  for (const KeptWork& work : job.kept) {
    text += fmt::format("Kept {}{}: {}\n", name_of(work.kind),
                        work.worker.empty() ? "" : " on " + work.worker, work.path);
  }
  const std::string which = fmt::format("--cluster {} {}", shell_word(cluster.root()), job.id);
  const bool are_results = !job.is_flow() && job.kept.front().kind == KeptWork::Kind::results;
  text +=
      fmt::format("`formic rerun {0}` {1}; `formic forget {0}` frees the space.\n", which,
                  are_results ? "tries the commit again, with -o to another place" : "goes on from there");
  return printable_lines(text);
}

std::string rejected_text(const JobReport& job) {
  const auto found = job.counters.find(kRejectedRecordsCounter);
  if (found == job.counters.end() || found->second == 0) return "";
  return fmt::format("Left out {} bad record{}: see the output's _rejected folder.\n", found->second,
                     found->second == 1 ? "" : "s");
}

std::string rechecks_text(const JobReport& job) {
  std::string text;
  if (job.rechecks > 0) {
    text = fmt::format("Rechecks: {}, in {}; wrong results: {}; voided: {}.\n", job.rechecks,
                       format_seconds(job.recheck_s), job.wrong_results, job.voided_results);
  }
  for (const StageReport& step : job.stages) {
    if (step.is_unrepeatable)
      text += fmt::format("The tasks of {} are not repeatable, so they were not checked.\n", step.label());
  }
  return printable_lines(text) + doubt_text(job);
}

std::string doubt_text(const JobReport& job) {
  if (job.doubted_hosts.empty()) return "";
  return printable_lines(
      fmt::format("Job {} is in doubt: it took unchecked results from {}, since caught giving wrong ones. "
                  "Run it again.\n",
                  job.id, fmt::join(job.doubted_hosts, " and ")));
}

std::string wrong_results_text(const JobReport& job) {
  const bool has_stopped = std::ranges::any_of(job.stages, &StageReport::is_unrepeatable);
  return has_stopped || job.wrong_results + job.voided_results > 0 ? rechecks_text(job) : doubt_text(job);
}

int report_start(const JobReport& job, bool as_json) {
  print(as_json ? Json(job_json(job)).text() : fmt::format("{}\n", job.id));
  return kExitSuccess;
}

int report_end(const JobReport& job, bool as_json, const config::StateFolder& cluster) {
  if (as_json) print_json(job_json(job));
  if (job.state == JobState::killed) {
    print_error(fmt::format("job {} was killed", job.id));
  } else if (job.state != JobState::succeeded) {
    print_error(fmt::format("job {} failed: {}", job.id, job.error));
  } else {
    print_to_stderr(fmt::format("Job {} ({}) succeeded in {}: {}; attempts: {}.\n", job.id,
                                printable(job.name), format_seconds(job.elapsed_s), stages_text(job),
                                attempts_text(job.attempts)));
    if (!job.output.empty()) print_to_stderr(fmt::format("Output: {}\n", printable(job.output)));
    for (const StageReport& step : job.stages) {
      if (step.is_in_flow && !step.output.empty())
        print_to_stderr(fmt::format("Output of {}: {}\n", step.name, printable(step.output)));
    }
    print_to_stderr(rejected_text(job) + wrong_results_text(job));
    return kExitSuccess;
  }
  print_to_stderr(kept_text(job, cluster));
  return kExitFailure;
}

ProgressBar::ProgressBar() : on_terminal_(is_capable_terminal()) {}

ProgressBar::~ProgressBar() {
  if (on_terminal_) print_to_stderr(fmt::format("\r{}", kEraseToEnd));
}

std::string progress_line(const JobReport& job) {
  constexpr std::size_t kBarColumns = 24;
  const double progress = std::clamp(progress_of(job), 0.0, 1.0);
  constexpr std::size_t kStagesColumns = 40;
  std::string stages = stages_text(job);
  if (stages.size() > kStagesColumns && !job.is_flow()) {
    JobReport rest{.state = job.state, .stages = job.stages};
    std::erase_if(rest.stages, [](const StageReport& stage) { return stage.done == stage.total; });
    stages = stages_text(rest);
  }
  std::string line = fmt::format("[{:<{}}] {:3.0f}%  {}  {}",
                                 std::string(static_cast<std::size_t>(progress * kBarColumns), '='),
                                 kBarColumns, progress * 100, stages, format_seconds(job.elapsed_s));
  if (job.state == JobState::queued) line += "  queued";
  const std::uint64_t setbacks = job.attempts.failed + job.attempts.lost;
  if (setbacks > 0) line += fmt::format("  {} failed or lost", setbacks);
  return line;
}

void ProgressBar::show(const JobReport& job) const {
  if (on_terminal_)
    print_to_stderr(fmt::format("\r{}{}", progress_line(job).substr(0, terminal_columns() - 1), kEraseToEnd));
}

}  // namespace formic::cli

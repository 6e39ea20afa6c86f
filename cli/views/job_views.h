#pragma once

#include <string>

#include "cli/verbs/verb.h"
#include "cli/views/terminal.h"
#include "common/config/state_folder.h"
#include "common/json/views.h"
#include "common/model/reports.h"

// How jobs and attempts are shown.
namespace formic::cli {

/// Such as "map 3", or "task 17" with the number that the task sees in FORMIC_TASK_INDEX.
std::string task_label(const JobReport& job, const AttemptRecord& attempt);

/// Whether the step is the whole of a job of `formic submit`, whose tasks need no name but their numbers.
inline bool is_plain_array(const StageReport& step) {
  return step.kind == StageKind::command && !step.is_in_flow;
}

/// The position of the step that --step names, if it is given. Throws Error if the job has none of that name.
std::optional<std::uint32_t> chosen_step(const Arguments& arguments, const JobReport& job);
inline Flag step_flag() { return {"--step", "NAME", "only this step of a flow or pipeline"}; }

/// The attempts that --step and --task ask for.
struct AttemptFilter {
  std::optional<std::uint32_t> step;
  std::optional<std::int64_t> task;

  [[nodiscard]] bool admits(const AttemptRecord& attempt) const {
    return (!step || attempt.step() == *step) && (!task || attempt.index == *task);
  }
};

/// Such as "map 8/8, reduce 1/2". For a long flow, how many steps are done, and a few that run or have
/// failed.
std::string stages_text(const JobReport& job);

/// Such as "10 succeeded, 1 lost".
std::string attempts_text(const AttemptCounts& counts);

/// Lines that name what an ended job keeps, and the commands that resume from it or free it. Empty if the job
/// keeps nothing.
std::string kept_text(const JobReport& job, const config::StateFolder& cluster);

/// A line on the records that `--skip-bad` left out, or empty.
std::string rejected_text(const JobReport& job);
/// Lines on what rechecks have found, ending with doubt_text. Empty if there is nothing to say.
std::string rechecks_text(const JobReport& job);
std::string doubt_text(const JobReport& job);
/// rechecks_text if they have found anything, or else doubt_text.
std::string wrong_results_text(const JobReport& job);

/// Prints the id, or the JSON, of a job that the command does not wait for. Returns the exit status.
int report_start(const JobReport& job, bool as_json);

/// Prints an ended job's JSON on stdout if asked. On stderr, prints its summary, or its error and kept work.
/// Returns the exit status that the job's state calls for.
int report_end(const JobReport& job, bool as_json, const config::StateFolder& cluster);

/// The text of a ProgressBar.
std::string progress_line(const JobReport& job);

/// One line on stderr that follows a job and is erased at the end. Shown only if stderr is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const JobReport& job) const;
  /// How often to redraw the line, and so the `hold_s` for a request that waits for the job.
  [[nodiscard]] double interval_s() const { return on_terminal_ ? 0.1 : 10; }

 private:
  bool on_terminal_;
};

}  // namespace formic::cli

#include "cli/client/job_views.h"

#include <fmt/core.h>

#include "cli/frame/terminal.h"
#include "cli/frame/verb.h"
#include "common/base/units.h"

namespace formic::cli {

std::string task_label(const JobReport& job, const AttemptRecord& attempt) {
  const StageKind kind = kind_of(job, attempt.task);
  return fmt::format("{} {}", kind == StageKind::command ? "task" : name_of(kind), attempt.index);
}

std::string stages_text(const JobReport& job) {
  std::string text;
  for (const StageReport& stage : job.stages) {
    text += fmt::format("{}{} {}/{}", text.empty() ? "" : ", ",
                        stage.kind == StageKind::command ? "tasks" : name_of(stage.kind), stage.done,
                        stage.total);
    if (stage.failed > 0) text += fmt::format(" ({} failed)", stage.failed);
  }
  return text;
}

std::string attempts_text(const AttemptCounts& counts) {
  std::string text = fmt::format("{} succeeded", counts.succeeded);
  if (counts.failed > 0) text += fmt::format(", {} failed", counts.failed);
  if (counts.lost > 0) text += fmt::format(", {} lost", counts.lost);
  if (counts.killed > 0) text += fmt::format(", {} killed", counts.killed);
  return text;
}

std::string headline_of(const std::string& error) { return error.substr(0, error.find('\n')); }

int report_start(const JobReport& job, bool as_json) {
  print(as_json ? Json(job_json(job)).text() : fmt::format("{}\n", job.id));
  return kExitSuccess;
}

int report_end(const JobReport& job, bool as_json) {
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
    return kExitSuccess;
  }
  return kExitFailure;
}

}  // namespace formic::cli

#include <fmt/format.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <utility>

#include "cli/client/job_source.h"
#include "cli/client/sorted_attempts.h"
#include "cli/verbs/verbs.h"
#include "cli/views/job_views.h"
#include "cli/views/terminal.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/model/job.h"

namespace formic::cli {
namespace {

/// One task, described by its latest successful attempt, or else by its last attempt.
struct TaskRow {
  const StageReport* step = nullptr;
  std::int64_t index = 0;
  std::string input;
  std::uint32_t attempts = 0;
  AttemptState state = AttemptState::running;
  bool has_exited = false;
  std::int32_t exit_status = 0;
  double run_s = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::string worker;
  std::string error;

  [[nodiscard]] bool is_measured() const { return state != AttemptState::running; }
};

void note(const AttemptRecord& attempt, TaskRow& row) {
  ++row.attempts;
  if (row.state == AttemptState::succeeded && attempt.state != AttemptState::succeeded) return;
  row.index = attempt.index;
  if (!attempt.input.empty()) row.input = attempt.input;
  row.state = attempt.state;
  row.has_exited = attempt.has_exited();
  row.exit_status = attempt.exit_status;
  row.run_s = attempt.run_s;
  row.peak_memory_bytes = attempt.peak_memory_bytes;
  row.worker = attempt.worker;
  row.error = headline_of(attempt.error);
}

/// A job's tasks in order. Rows are made as they are visited, since there may be millions.
class TaskRows {
 public:
  TaskRows(JobSource& source, const JobReport& job, std::optional<std::uint32_t> only_step)
      : job_(job), only_step_(only_step), stages_(job.stages.size()) {
    source.for_each_attempt(job.id, [&](const AttemptRecord& attempt) {
      // An open job may have grown since it was reported.
      if (attempt.step() >= job.stages.size() || !is_shown(attempt.step())) return;
      const StageReport& step = step_of(job, attempt);
      const std::int64_t position = step.kind == StageKind::command ? attempt.task.index : attempt.index;
      if (position < step.total)
        attempts_.add({attempt.step(), static_cast<std::uint32_t>(position)}, attempt);
    });
    attempts_.sort();
    if (job.state != JobState::succeeded && has_unbegun()) read_submission(source);
  }

  void for_each(const std::function<void(const TaskRow&)>& visit) const {
    std::size_t next = 0;
    for (std::uint32_t step = 0; step < job_.stages.size(); ++step) {
      for (std::uint32_t task = 0; is_shown(step) && task < job_.stages[step].total; ++task) {
        TaskRow row = unbegun_row(step, task);
        for (; next < attempts_.size() && attempts_.key(next) == SortedAttempts::Key{step, task}; ++next)
          note(attempts_.at(next), row);
        visit(row);
      }
    }
  }

 private:
  [[nodiscard]] bool is_shown(std::uint32_t step) const { return only_step_.value_or(step) == step; }

  [[nodiscard]] bool has_unbegun() const {
    std::uint64_t left = 0;
    for (std::uint32_t step = 0; step < job_.stages.size(); ++step)
      left += is_shown(step) ? job_.stages[step].total : 0;
    for (std::size_t index = 0; index < attempts_.size(); ++index)
      left -= index == 0 || attempts_.key(index) != attempts_.key(index - 1) ? 1 : 0;
    return left > 0;
  }

  /// Tasks that have not begun are known only from the submission.
  void read_submission(JobSource& source) try {
    StepIndex index;
    std::vector<StageReport> steps;
    for (StageDefinition& stage : source.submission(job_.id).stages) {
      const std::uint32_t step = index.add(stage, steps);
      const std::uint32_t first =
          stage.spec.step ? first_number_in_step(stage.spec) : steps[step].total - stage.spec.task_count;
      if (stage.spec.task_count > 0) stages_.at(step).emplace(first, std::move(stage));
    }
  } catch (const Error&) {
    // A journal may lack the splits of a job that has ended.
    const bool is_command = job_.stages.front().kind == StageKind::command;
    const JobState state = source.job({job_.id}).state;
    if (is_command ? state != JobState::succeeded : !has_ended(state)) throw;
  }

  [[nodiscard]] TaskRow unbegun_row(std::uint32_t step, std::uint32_t position) const {
    TaskRow row{.step = &job_.stages[step], .index = position};
    const auto after = stages_[step].upper_bound(position);
    if (after == stages_[step].begin()) return row;
    const auto& [first, stage] = *std::prev(after);
    const std::uint32_t task = position - first;
    if (task >= stage.spec.task_count) return row;
    row.index = first + stage.tasks.index_of(task);
    if (!stage.tasks.inputs.empty()) row.input = stage.tasks.inputs[task];
    if (!stage.tasks.splits.empty()) row.input = summary_of(stage.tasks.splits[task]);
    return row;
  }

  const JobReport& job_;
  std::optional<std::uint32_t> only_step_;
  SortedAttempts attempts_;
  std::vector<std::map<std::uint32_t, StageDefinition>>
      stages_;  ///< By step, and by the position of their first task.
};

std::string_view state_of(const TaskRow& row, const JobReport& job) {
  if (row.attempts == 0) return has_ended(job.state) || row.step->is_skipped ? "skipped" : "waiting";
  return name_of(row.state == AttemptState::running && has_ended(job.state) ? AttemptState::killed
                                                                            : row.state);
}

std::string shown_if(bool known, const std::string& text) { return known ? text : ""; }

std::vector<std::string> cells_of(const TaskRow& row, const JobReport& job) {
  return {fmt::format("{}{}", shown_if(!is_plain_array(*row.step), fmt::format("{} ", row.step->label())),
                      row.index),
          std::string(state_of(row, job)),
          shown_if(row.has_exited, std::to_string(row.exit_status)),
          shown_if(row.is_measured(), format_seconds(row.run_s)),
          shown_if(row.is_measured(), format_bytes(row.peak_memory_bytes)),
          row.worker,
          std::to_string(row.attempts),
          row.input};
}

void print_table(const TaskRows& rows, const JobReport& job, Printer& out) {
  Table table({"TASK", "STATE", "EXIT", "TIME", "MEMORY", "WORKER", "ATTEMPTS", "INPUT"});
  rows.for_each([&](const TaskRow& row) { table.fit(cells_of(row, job)); });
  out.add(table.text());
  rows.for_each([&](const TaskRow& row) { out.add(table.line(cells_of(row, job))); });
}

std::string csv_line(const TaskRow& row, const JobReport& job) {
  return fmt::format("{},{},{},{},{},{},{},{},{},{}\n", csv_cell(row.step->label()), row.index,
                     csv_cell(row.input), state_of(row, job),
                     shown_if(row.has_exited, std::to_string(row.exit_status)),
                     shown_if(row.is_measured(), fmt::format("{:.3f}", row.run_s)),
                     shown_if(row.is_measured(), std::to_string(row.peak_memory_bytes)), csv_cell(row.worker),
                     row.attempts, csv_cell(row.error));
}

std::string json_line(const TaskRow& row, const JobReport& job) {
  const auto if_known = [](bool known, Json value) { return known ? std::move(value) : Json(); };
  return Json(Json::Object{{"stage", row.step->label()},
                           {"task", row.index},
                           {"input", if_known(!row.input.empty(), row.input)},
                           {"state", state_of(row, job)},
                           {"exit_status", if_known(row.has_exited, row.exit_status)},
                           {"run_s", if_known(row.is_measured(), row.run_s)},
                           {"peak_memory_bytes", if_known(row.is_measured(), row.peak_memory_bytes)},
                           {"worker", if_known(row.attempts > 0, row.worker)},
                           {"attempts", row.attempts},
                           {"error", if_known(!row.error.empty(), row.error)}})
      .line();
}

void print_csv(const TaskRows& rows, const JobReport& job, Printer& out) {
  const bool on_terminal = ::isatty(STDOUT_FILENO) != 0;
  out.add("stage,task,input,state,exit_status,run_s,peak_memory_bytes,worker,attempts,error\n");
  rows.for_each([&](const TaskRow& row) {
    out.add(on_terminal ? printable_lines(csv_line(row, job)) : csv_line(row, job));
  });
}

void print_json_rows(const TaskRows& rows, const JobReport& job, Printer& out) {
  std::string_view separator = "\n  ";
  out.add("[");
  rows.for_each([&](const TaskRow& row) {
    out.add(std::exchange(separator, ",\n  "));
    out.add(json_line(row, job));
  });
  out.add("\n]\n");
}

int list_tasks(const Arguments& arguments) {
  if (arguments.has("--csv") && arguments.has("--json")) throw UsageError("give --csv or --json, not both");
  const JobId id = job_from(arguments);
  JobSource source = JobSource::from(arguments);
  const JobReport job = source.job({id});
  const TaskRows rows(source, job, chosen_step(arguments, job));
  Printer out;
  (arguments.has("--csv")    ? print_csv
   : arguments.has("--json") ? print_json_rows
                             : print_table)(rows, job, out);
  out.flush();
  return kExitSuccess;
}

}  // namespace

Verb tasks_verb() {
  return {.name = "tasks",
          .summary = "List a job's tasks: input, exit status, time, peak memory and worker",
          .positionals = {job_positional()},
          .flags = {step_flag(), {"--csv", "", "print CSV with a header"}, json_flag()},
          .examples = {"formic tasks last", "formic tasks 7 --csv > tasks.csv"},
          .run = list_tasks};
}

}  // namespace formic::cli

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "cli/client/job_source.h"
#include "cli/client/sorted_attempts.h"
#include "cli/local/stopped_cluster.h"
#include "cli/verbs/verbs.h"
#include "cli/views/job_views.h"
#include "cli/views/terminal.h"

namespace formic::cli {
namespace {

/// The attempts that printed something or met an error, by task.
SortedAttempts attempts_to_show(JobSource& source, const JobReport& job, const tasklog::Reader& reader,
                                const AttemptFilter& filter) {
  SortedAttempts attempts;
  source.for_each_attempt(job.id, [&](const AttemptRecord& attempt) {
    if (filter.admits(attempt) && (!attempt.error.empty() || reader.has_text(attempt.id)))
      attempts.add({attempt.task.stage, attempt.task.index}, attempt);
  });
  attempts.sort();
  return attempts;
}

/// Prints attempts' text and errors, with a heading wherever the attempt changes.
class LogPrinter {
 public:
  LogPrinter(const JobReport& job, tasklog::Reader& reader) : job_(job), reader_(reader) {}

  /// Prints the attempt's text that has not been shown yet. The heading gives its state only if `with_state`.
  void show(const AttemptRecord& attempt, bool with_state) {
    reader_.take(attempt.id, [&](tasklog::Stream, std::string_view bytes) {
      turn_to(attempt, with_state);
      print(shown_on(STDOUT_FILENO, bytes));
      in_line_ = !bytes.ends_with('\n');
    });
    if (attempt.state == AttemptState::running) return;
    if (current_ == attempt.id) end_line();
    if (attempt.error.empty()) return;
    turn_to(attempt, with_state);
    print(fmt::format("Error: {}\n", printable(headline_of(attempt.error))));
  }

  void end_line() {
    if (std::exchange(in_line_, false)) print("\n");
  }

 private:
  void turn_to(const AttemptRecord& attempt, bool with_state) {
    if (std::exchange(current_, attempt.id) == attempt.id) return;
    end_line();
    print(fmt::format("== {}, attempt {} on {}{} ==\n", task_label(job_, attempt), attempt.number,
                      printable(attempt.worker),
                      with_state ? fmt::format(": {}", name_of(attempt.state)) : ""));
  }

  const JobReport& job_;
  tasklog::Reader& reader_;
  AttemptId current_ = 0;
  bool in_line_ = false;  ///< The last text printed lacked a line end.
};

/// Prints the job's output as it comes, until the job ends. Each poll reads only the pages of attempts that
/// hold a new attempt or one that was running.
void follow_logs(JobSource& source, JobReport job, const AttemptFilter& filter) {
  constexpr double kPollIntervalS = 0.1;
  tasklog::Reader reader = job_logs(source.folder(), job.id);
  LogPrinter printer(job, reader);
  std::set<AttemptId> running;
  AttemptId newest = 0;
  const auto skip_ended = [&](AttemptId after) {
    const auto next = running.upper_bound(after);
    return next == running.end() ? newest : *next - 1;
  };
  while (true) {
    for (auto page = source.attempts(job.id, skip_ended(0)); !page.empty();
         page = source.attempts(job.id, skip_ended(page.back().id))) {
      reader.refresh();  // After reading the page, so that ended attempts' text is complete.
      for (const AttemptRecord& attempt : page) {
        if (attempt.id <= newest && running.erase(attempt.id) == 0) continue;
        newest = std::max(newest, attempt.id);
        if (!filter.admits(attempt)) continue;
        if (attempt.state == AttemptState::running) running.insert(attempt.id);
        if (attempt.state != AttemptState::withdrawn) printer.show(attempt, /*with_state=*/false);
      }
    }
    if (has_ended(job.state) || !source.is_live()) break;
    job = source.wait_for(job.id, kPollIntervalS);
  }
  printer.end_line();
  if (!has_ended(job.state)) throw_cluster_stopped(job.id);
}

/// Prints each attempt as an object on one line, with its text in pieces, since that may be larger than
/// memory.
void print_logs_json(const JobReport& job, const SortedAttempts& attempts, tasklog::Reader& reader) {
  Printer out;
  out.add("[");
  for (std::size_t index = 0; index < attempts.size(); ++index) {
    const AttemptRecord attempt = attempts.at(index);
    std::string fields = Json(attempt_json(job, attempt)).line();
    fields.pop_back();
    out.add(index == 0 ? "\n  " : ",\n  ");
    out.add(fields);
    for (const auto& [stream, name] :
         {std::pair(tasklog::Stream::out, "stdout"), std::pair(tasklog::Stream::err, "stderr")}) {
      JsonEscaper text;
      out.add(fmt::format(R"(,"{}":")", name));
      reader.peek(attempt.id, stream, UINT64_MAX, [&](std::string_view bytes) { out.add(text.add(bytes)); });
      out.add(text.finish() + '"');
    }
    out.add("}");
  }
  out.add(attempts.size() == 0 ? "]\n" : "\n]\n");
  out.flush();
}

int show_logs(const Arguments& arguments) {
  if (arguments.has("--follow") && arguments.has("--json"))
    throw UsageError("give --follow or --json, not both");
  const JobId id = job_from(arguments);
  JobSource source = JobSource::from(arguments);
  const JobReport job = source.job({id});
  if (path_exists(pruned_logs_marker(source.folder()))) {
    throw Error(
        fmt::format("the logs of job {} were removed, since earlier temporary clusters keep only {} in all",
                    job.id, format_bytes(kKeptTemporaryLogBytes)));
  }
  const AttemptFilter filter{chosen_step(arguments, job), arguments.count("--task")};
  if (arguments.has("--follow")) {
    follow_logs(source, job, filter);
    return kExitSuccess;
  }
  tasklog::Reader reader = job_logs(source.folder(), job.id);
  const SortedAttempts attempts = attempts_to_show(source, job, reader, filter);
  if (arguments.has("--json")) {
    print_logs_json(job, attempts, reader);
    return kExitSuccess;
  }
  LogPrinter printer(job, reader);
  for (std::size_t index = 0; index < attempts.size(); ++index)
    printer.show(attempts.at(index), /*with_state=*/true);
  printer.end_line();
  if (attempts.size() == 0)
    print_to_stderr(fmt::format("Job {} has no output from its tasks to show.\n", job.id));
  return kExitSuccess;
}

}  // namespace

Verb logs_verb() {
  return {.name = "logs",
          .summary = "Show what a job's tasks printed, and their errors",
          .positionals = {job_positional()},
          .flags = {step_flag(),
                    {"--task", "N", "only the tasks with this number"},
                    {"--follow", "", "go on showing output until the job ends", "-f"},
                    json_flag()},
          .examples = {"formic logs last", "formic logs 7 --task 42", "formic logs last --follow"},
          .run = show_logs};
}

}  // namespace formic::cli

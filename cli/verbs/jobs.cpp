#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/client/connection.h"
#include "cli/client/job_source.h"
#include "cli/local/stopped_cluster.h"
#include "cli/verbs/verbs.h"
#include "cli/views/job_views.h"
#include "cli/views/terminal.h"
#include "common/base/file.h"
#include "common/base/units.h"
#include "jobtracker/web/pages.h"

namespace formic::cli {
namespace {

int list_jobs(const Arguments& arguments) {
  Json::List list;
  Table table({"ID", "NAME", "STATE", "QUEUE", "TASKS", "ELAPSED"});
  for (const JobReport& job : JobSource::from(arguments).jobs()) {
    list.emplace_back(job_json(job));
    table.add({std::to_string(job.id), job.name, std::string(name_of(job.state)), job.queue, stages_text(job),
               format_seconds(job.elapsed_s)});
  }
  print(arguments.has("--json") ? Json(std::move(list)).text() : table.text());
  return kExitSuccess;
}

std::string steps_text(const JobReport& job) {
  Table table({"STEP", "STATE", "TASKS", "AFTER", "OUTPUT"});
  for (const StageReport& step : job.stages) {
    constexpr std::size_t kMostNames = 4;
    std::vector<std::string> after;
    for (const std::uint32_t earlier : std::span(step.after).first(std::min(kMostNames, step.after.size())))
      after.push_back(job.stages[earlier].name);
    if (step.after.size() > kMostNames)
      after.back() = fmt::format("{} more", step.after.size() - kMostNames + 1);
    table.add({step.name, std::string(state_of(step, job)),
               step.total == 0 ? "" : fmt::format("{}/{}", step.done, step.total),
               fmt::to_string(fmt::join(after, ", ")), step.output});
  }
  return table.text();
}

std::string details_text(const JobReport& job) {
  Table facts;
  facts.add({"Job", fmt::format("{} ({})", job.id, job.name)});
  facts.add({"State", std::string(name_of(job.state))});
  facts.add({"Queue", fmt::format("{} ({})", job.queue, job.policy)});
  if (!job.after.empty()) facts.add({"After", fmt::to_string(fmt::join(job.after, ", "))});
  facts.add({"Elapsed", format_seconds(job.elapsed_s)});
  facts.add({"Tasks", stages_text(job)});
  facts.add({"Attempts", attempts_text(job.attempts)});
  if (job.lost_work_s > 0) facts.add({"Lost work", format_seconds(job.lost_work_s)});
  const Terms& terms = job.terms;
  facts.add({"Cost", fmt::format("{:.2f}{}", job.cost,
                                 terms.budget > 0 ? fmt::format(" of a budget of {:g}", terms.budget) : "")});
  if (terms.priority != 0) facts.add({"Priority", std::to_string(terms.priority)});
  if (terms.deadline_s > 0) {
    facts.add(
        {"Deadline", fmt::format("{}; late tasks: {}", format_seconds(terms.deadline_s), job.late_tasks)});
  }
  for (const auto& [name, value] : terms.choices) facts.add({"Choice", fmt::format("{} = {}", name, value)});
  if (job.migrations > 0) facts.add({"Migrations", std::to_string(job.migrations)});
  if (job.checkpoints > 0)
    facts.add({"Checkpoints", fmt::format("{}, in {}", job.checkpoints, format_seconds(job.checkpoint_s))});
  if (!job.output.empty()) facts.add({"Output", job.output});
  std::string text = facts.text();
  if (const std::string rechecks = rechecks_text(job); !rechecks.empty()) text += "\n" + rechecks;
  if (job.is_flow()) text += "\n" + steps_text(job);
  Table counters({"COUNTER", "VALUE"});
  for (const auto& [name, value] : job.counters) counters.add({name, std::to_string(value)});
  if (!job.counters.empty()) text += "\n" + counters.text();
  if (!job.error.empty()) text += fmt::format("\nError: {}\n", printable_lines(job.error));
  return text;
}

void write_report(JobSource& source, const JobReport& job, const std::string& path) {
  File file(path, O_WRONLY | O_CREAT | O_TRUNC);
  const auto for_each_attempt = [&](const auto& visit) { source.for_each_attempt(job.id, visit); };
  file.write(web::job_page(job, for_each_attempt, job_logs(source.folder(), job.id)));
}

/// Reads the attempts twice, first for the columns' widths, since there may be millions.
void print_attempts(JobSource& source, const JobReport& job) {
  const auto cells_of = [&](const AttemptRecord& attempt) -> std::vector<std::string> {
    const std::string_view role = attempt.backup       ? " (backup)"
                                  : attempt.arrival    ? " (moved)"
                                  : attempt.is_recheck ? " (recheck)"
                                                       : "";
    return {task_label(job, attempt),
            fmt::format("{}{}", attempt.number, role),
            std::string(name_of(attempt.state)),
            attempt.worker,
            fmt::format("{:.2f}", attempt.trust),
            format_seconds(attempt.run_s),
            headline_of(attempt.error)};
  };
  Table table({"TASK", "ATTEMPT", "STATE", "WORKER", "TRUST", "TIME", "ERROR"});
  source.for_each_attempt(job.id, [&](const AttemptRecord& attempt) { table.fit(cells_of(attempt)); });
  Printer out;
  out.add("\n" + table.text());
  source.for_each_attempt(job.id,
                          [&](const AttemptRecord& attempt) { out.add(table.line(cells_of(attempt))); });
  out.flush();
}

void print_json_with_history(JobSource& source, const JobReport& job) {
  const std::string fields = Json(job_json(job)).text();
  Printer out;
  out.add(fields.substr(0, fields.rfind("\n}")) + ",\n  \"history\": [");
  std::string_view separator = "\n    ";
  source.for_each_attempt(job.id, [&](const AttemptRecord& attempt) {
    out.add(std::exchange(separator, ",\n    "));
    out.add(Json(attempt_json(job, attempt)).line());
  });
  out.add("\n  ]\n}\n");
  out.flush();
}

int show_job(const Arguments& arguments) {
  const JobId id = job_from(arguments);
  JobSource source = JobSource::from(arguments);
  const JobReport job = source.job({id});
  if (arguments.has("--state")) {
    print(arguments.has("--json") ? Json(name_of(job.state)).text()
                                  : fmt::format("{}\n", name_of(job.state)));
    return kExitSuccess;
  }
  if (arguments.has("--report")) write_report(source, job, arguments.required("--report"));
  if (arguments.has("--json")) {
    arguments.has("--attempts") ? print_json_with_history(source, job) : print_json(job_json(job));
    return kExitSuccess;
  }
  print(details_text(job));
  if (!job.kept.empty()) print("\n" + kept_text(job, source.folder()));
  if (arguments.has("--attempts")) print_attempts(source, job);
  return kExitSuccess;
}

JobReport await_end(JobSource& source, JobReport job) {
  const ProgressBar bar;
  while (!has_ended(job.state)) {
    if (!source.is_live()) throw_cluster_stopped(job.id);
    bar.show(job);
    job = source.wait_for(job.id, bar.interval_s());
  }
  return job;
}

/// With --json, prints an object if one ID was given, or else a list.
void print_jobs_if_asked(const Arguments& arguments, const std::vector<JobReport>& jobs) {
  if (!arguments.has("--json")) return;
  Json::List list;
  for (const JobReport& job : jobs) list.emplace_back(job_json(job));
  print_json(arguments.texts("ID").size() == 1 ? list.front() : Json(list));
}

int wait_for_jobs(const Arguments& arguments) {
  const std::vector<JobId> ids = jobs_from(arguments);
  JobSource source = JobSource::from(arguments);
  std::vector<JobReport> jobs = source.jobs(ids);
  int status = kExitSuccess;
  for (JobReport& job : jobs) {
    job = await_end(source, job);
    if (report_end(job, /*as_json=*/false, source.folder()) != kExitSuccess) status = kExitFailure;
  }
  print_jobs_if_asked(arguments, jobs);
  return status;
}

int kill_jobs(const Arguments& arguments) {
  const std::vector<JobId> ids = jobs_from(arguments);
  JobSource source = JobSource::from(arguments);
  std::vector<JobReport> jobs = source.jobs(ids);
  // The latest first, since one that comes after another would fail with it.
  std::map<JobId, JobReport*, std::greater<>> unended;
  for (JobReport& job : jobs) {
    if (!has_ended(job.state) && source.is_live()) unended[job.id] = &job;
  }
  for (const auto& [id, job] : unended) *job = Connection(source.folder()).ask<JobReport>(KillJob{id});
  for (JobReport& job : jobs) {
    job = await_end(source, job);
    print_to_stderr(job.state == JobState::killed
                        ? fmt::format("Job {} is killed.\n", job.id)
                        : fmt::format("Job {} had already {}.\n", job.id, name_of(job.state)));
    print_to_stderr(kept_text(job, source.folder()));
  }
  print_jobs_if_asked(arguments, jobs);
  return kExitSuccess;
}

int forget_jobs(const Arguments& arguments) {
  const std::vector<JobId> ids = jobs_from(arguments);
  const auto named = named_folder(arguments);
  JobSource source = named && path_exists(named->journal()) ? JobSource(*named) : JobSource::from(arguments);
  const std::vector<JobReport> jobs = source.jobs(ids);
  for (const JobReport& job : jobs) {
    if (!has_ended(job.state))
      throw Error(fmt::format("job {} has not ended; wait for it, or kill it", job.id));
  }
  std::optional<StoppedCluster> stopped;
  if (!source.is_live()) stopped.emplace(source.folder());
  for (const JobReport& job : jobs) {
    if (stopped) {
      stopped->forget(job);
    } else {
      Connection(source.folder()).ask<JobReport>(ForgetJob{job.id});
    }
    print_to_stderr(fmt::format("Job {} is forgotten.\n", job.id));
  }
  print_jobs_if_asked(arguments, jobs);
  return kExitSuccess;
}

}  // namespace

Verb jobs_verb() {
  return {.name = "jobs",
          .summary = "List the cluster's jobs, oldest first",
          .flags = {json_flag()},
          .examples = {"formic jobs"},
          .run = list_jobs};
}

Verb job_verb() {
  return {
      .name = "job",
      .summary = "Show a job's state, counters and error",
      .positionals = {job_positional()},
      .flags = {{"--state", "", "print one word: queued, running, succeeded, failed or killed"},
                {"--attempts", "", "list every attempt too"},
                {"--report", "FILE", "also write one HTML page with its timeline"},
                json_flag()},
      .examples = {"formic job last", "formic job 7 --attempts --json", "formic job last --report job.html"},
      .run = show_job};
}

Verb wait_verb() {
  return {.name = "wait",
          .summary = "Wait for jobs to end; fail unless they all succeed",
          .positionals = {jobs_positional()},
          .flags = {json_flag()},
          .examples = {"formic wait last", "formic wait 7 8"},
          .run = wait_for_jobs};
}

Verb kill_verb() {
  return {.name = "kill",
          .summary = "Stop jobs and remove their unfinished output",
          .positionals = {jobs_positional()},
          .flags = {json_flag()},
          .examples = {"formic kill 7"},
          .run = kill_jobs};
}

Verb forget_verb() {
  return {
      .name = "forget",
      .summary = "Remove ended jobs, with their logs and the checkpoints, state and results that they keep",
      .positionals = {jobs_positional()},
      .flags = {json_flag()},
      .examples = {"formic forget last", "formic forget 7 8"},
      .run = forget_jobs};
}

}  // namespace formic::cli

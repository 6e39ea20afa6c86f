#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/client/job_source.h"
#include "cli/verbs/verbs.h"
#include "cli/views/job_views.h"
#include "cli/views/terminal.h"
#include "cli/views/time_account.h"
#include "common/base/units.h"

namespace formic::cli {
namespace {

struct Explanation {
  JobReport job;
  TimeAccount account;
  std::vector<std::string> waits;
  std::optional<std::int64_t> task;
  std::vector<AttemptRecord> placements;  ///< The attempts of `task`.
};

/// Whether the job has a task with this index. Called only for a task that has no attempt.
bool has_task(JobSource& source, const JobReport& job, std::int64_t index) {
  if (job.state == JobState::succeeded) return false;
  if (!is_plain_array(job.stages.front()))
    return std::ranges::any_of(
        job.stages, [&](const StageReport& stage) { return index < stage.total || stage.is_in_flow; });
  const Submission submission = source.submission(job.id);
  for (std::uint32_t task = 0; task < job.stages.front().total; ++task) {
    if (submission.stages.front().tasks.index_of(task) == index) return true;
  }
  return false;
}

std::vector<std::string> waits_of(const JobSource& source, const JobReport& job) {
  if (has_ended(job.state)) return {};
  if (!source.is_live()) return {"The cluster has stopped. The job goes on after `formic cluster up`."};
  return Connection(source.folder()).ask<Remarks>(ExplainJob{job.id}).lines;
}

Json explanation_json(const Explanation& explanation) {
  Json::List workers;
  for (const auto& [name, share] : explanation.account.workers()) {
    workers.emplace_back(Json::Object{{"name", name},
                                      {"attempts", share.attempts},
                                      {"succeeded", share.ended.succeeded},
                                      {"failed", share.ended.failed},
                                      {"lost", share.ended.lost},
                                      {"killed", share.ended.killed},
                                      {"busy_s", share.busy_s},
                                      {"first_trust", share.first_trust},
                                      {"trust", share.last_trust},
                                      {"reason", share.last_reason}});
  }
  Json::List times;
  for (const StageTime& time : explanation.account.stages()) {
    times.emplace_back(Json::Object{{"stage", time.label},
                                    {"start_s", time.start_s},
                                    {"span_s", time.span_s},
                                    {"busy_s", time.busy_s},
                                    {"median_s", time.median_s},
                                    {"longest_s", time.longest_s}});
  }
  Json::List path;
  for (const PathStep& step : explanation.account.critical_path()) {
    path.emplace_back(Json::Object{{"stage", step.label},
                                   {"wait_s", step.wait_s},
                                   {"span_s", step.span_s},
                                   {"last_worker", step.last_worker}});
  }
  Json::List findings;
  for (const Finding& finding : explanation.account.findings()) {
    findings.emplace_back(Json::Object{{"kind", finding.kind},
                                       {"seconds", finding.seconds ? Json(*finding.seconds) : Json()},
                                       {"text", finding.text},
                                       {"advice", finding.advice}});
  }
  Json::List placements;
  for (const AttemptRecord& attempt : explanation.placements)
    placements.emplace_back(attempt_json(explanation.job, attempt));
  Json::Object json = job_json(explanation.job);
  json.emplace_back("workers", std::move(workers));
  json.emplace_back("waits", Json::List(explanation.waits.begin(), explanation.waits.end()));
  json.emplace_back("times", std::move(times));
  json.emplace_back("critical_path", std::move(path));
  json.emplace_back("findings", std::move(findings));
  if (explanation.task) json.emplace_back("placements", std::move(placements));
  return json;
}

std::string workers_text(const TimeAccount& account) {
  if (account.workers().empty()) return "\nNo worker has been chosen.\n";
  Table table({"WORKER", "TRUST", "ATTEMPTS", "FAILED", "LOST", "BUSY", "LAST CHOSEN FOR"});
  for (const auto& [name, share] : account.workers()) {
    const std::string first = fmt::format("{:.2f}", share.first_trust);
    const std::string last = fmt::format("{:.2f}", share.last_trust);
    table.add({name, first == last ? last : fmt::format("{} -> {}", first, last),
               std::to_string(share.attempts), std::to_string(share.ended.failed),
               std::to_string(share.ended.lost), format_seconds(share.busy_s), share.last_reason});
  }
  return "\n" + table.text();
}

std::string path_text(const Explanation& explanation) {
  Table table({"STEP", "WAITED", "LASTED", "ENDED ON"});
  const std::vector<PathStep> path = explanation.account.critical_path();
  for (const PathStep& step : path)
    table.add({step.label, format_seconds(step.wait_s), format_seconds(step.span_s), step.last_worker});
  if (path.empty()) return "";
  std::vector<std::string> names;
  names.reserve(path.size());
  for (const PathStep& step : path) names.push_back(printable(step.label));
  return fmt::format("\nThe critical path{}: {}\n{}", has_ended(explanation.job.state) ? "" : " so far",
                     fmt::join(names, " -> "), table.text());
}

std::string time_text(const Explanation& explanation) {
  std::string text;
  const std::vector<StageTime> stages = explanation.account.stages();
  if (has_ended(explanation.job.state) && !stages.empty()) {
    Table table({"STAGE", "BEGAN", "LASTED", "BUSY", "MEDIAN", "LONGEST"});
    for (const StageTime& time : stages) {
      const auto if_any_succeeded = [&](double run_s) {
        return time.longest_s > 0 ? format_seconds(run_s) : "-";
      };
      table.add({printable(time.label), "+" + format_seconds(time.start_s), format_seconds(time.span_s),
                 format_seconds(time.busy_s), if_any_succeeded(time.median_s),
                 if_any_succeeded(time.longest_s)});
    }
    text = "\n" + table.text();
  }
  if (explanation.job.is_flow() || explanation.job.stages.size() > 2) text += path_text(explanation);
  const std::vector<Finding> findings = explanation.account.findings();
  for (const Finding& finding : findings) {
    text += fmt::format("\n{:<11}{}\n{:<11}{}\n", finding.kind, printable(finding.text), "",
                        printable(finding.advice));
  }
  if (findings.empty() && explanation.job.state == JobState::succeeded)
    text += "\nNothing stands out: no long wait, skew, straggler, spill or retry.\n";
  return text;
}

std::string placements_text(const Explanation& explanation) {
  if (explanation.placements.empty()) return fmt::format("\nTask {} has not begun.\n", *explanation.task);
  std::string text;
  for (const AttemptRecord& attempt : explanation.placements) {
    text += fmt::format("\n{}, attempt {}{}: {}, {}\n  On {}, with trust {:.2f}, {} after submission\n",
                        task_label(explanation.job, attempt), attempt.number,
                        attempt.backup       ? " (backup)"
                        : attempt.is_recheck ? " (recheck)"
                                             : "",
                        name_of(attempt.state), format_seconds(attempt.run_s), printable(attempt.worker),
                        attempt.trust,
                        format_seconds(std::max(0.0, attempt.started_s - explanation.job.submitted_s)));
    text += fmt::format("  Chosen for: {}\n", printable(attempt.reason));
    if (!attempt.error.empty()) text += fmt::format("  Error: {}\n", printable(headline_of(attempt.error)));
  }
  return text;
}

std::string explanation_text(const Explanation& explanation) {
  const JobReport& job = explanation.job;
  Table facts;
  facts.add({"Job", fmt::format("{} ({})", job.id, job.name)});
  facts.add({"State", fmt::format("{}, {}", name_of(job.state), format_seconds(job.elapsed_s))});
  facts.add({"Policy", fmt::format("{}, in queue {}", job.policy, job.queue)});
  facts.add({"Tasks", stages_text(job)});
  if (!job.error.empty()) facts.add({"Error", headline_of(job.error)});
  if (job.checkpoints > 0)
    facts.add(
        {"Saved", fmt::format("{} checkpoints, in {}", job.checkpoints, format_seconds(job.checkpoint_s))});
  std::string text = facts.text();
  if (const std::string rechecks = rechecks_text(job); !rechecks.empty()) text += "\n" + rechecks;
  if (!explanation.waits.empty()) text += "\n";
  for (const std::string& line : explanation.waits) text += printable(line) + "\n";
  return text + workers_text(explanation.account) +
         (explanation.task ? placements_text(explanation) : time_text(explanation));
}

int explain_job(const Arguments& arguments) {
  const JobId id = job_from(arguments);
  const std::optional<std::uint32_t> task = arguments.count("--task");
  JobSource source = JobSource::from(arguments);
  const JobReport job = source.job({id});
  const AttemptFilter filter{chosen_step(arguments, job), task};
  Explanation explanation{job, TimeAccount(job), waits_of(source, job), task};
  source.for_each_attempt(job.id, [&](const AttemptRecord& attempt) {
    explanation.account.add(attempt);
    if (task && filter.admits(attempt)) explanation.placements.push_back(attempt);
  });
  if (task && explanation.placements.empty() && !has_task(source, job, *task))
    throw Error(fmt::format("job {0} has no task {1}; see `formic tasks {0}`", job.id, *task));
  print(arguments.has("--json") ? explanation_json(explanation).text() : explanation_text(explanation));
  return kExitSuccess;
}

}  // namespace

Verb explain_verb() {
  return {.name = "explain",
          .summary = "Say why a job waits, why its workers were chosen, and where its time went",
          .positionals = {job_positional()},
          .flags = {{"--task", "N", "why each attempt of the tasks with this number went where it did"},
                    {"--step", "NAME", "with --task: only that of this step"},
                    json_flag()},
          .examples = {"formic explain last", "formic explain 7 --task 42"},
          .run = explain_job};
}

}  // namespace formic::cli

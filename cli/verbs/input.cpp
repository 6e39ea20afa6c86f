#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "cli/client/job_source.h"
#include "cli/verbs/verbs.h"
#include "cli/views/terminal.h"
#include "common/storage/codec/codec.h"
#include "tasktracker/engine/bad_records.h"
#include "tasktracker/hadoop/task.h"
#include "tasktracker/pipe/mapper_input.h"

namespace formic::cli {
namespace {

/// The step that `name` asks for, or by default the first that maps files.
const StageReport& step_to_print(const JobReport& job, const Submission& submission,
                                 const std::optional<std::string>& name) {
  const auto maps_files = [](const StageDefinition& stage) {
    return !stage.tasks.splits.empty() && !stage.spec.name.ends_with(".sample") && !stage.spec.samples();
  };
  const auto first = std::ranges::find_if(submission.stages, maps_files);
  if (!name && first == submission.stages.end())
    throw Error(fmt::format("job {} has no map that reads files", job.id));
  const std::string_view label = name ? std::string_view(*name) : name_of(first->spec);
  const auto step = std::ranges::find(job.stages, label, &StageReport::label);
  if (step == job.stages.end()) {
    std::vector<std::string_view> labels;
    labels.reserve(job.stages.size());
    for (const StageReport& each : job.stages) labels.push_back(each.label());
    throw Error(fmt::format("job {} has no step '{}'; it has {}", job.id, label, fmt::join(labels, ", ")));
  }
  if (step->kind != StageKind::map || label.ends_with(".sample")) {
    throw Error(fmt::format("the tasks of '{}' {}, and only a map's input can be printed", label,
                            step->kind == StageKind::map      ? "take samples"
                            : step->kind == StageKind::reduce ? "are reducers"
                                                              : "are commands"));
  }
  return *step;
}

/// A task's number runs on through the stages of its step.
std::pair<const StageSpec&, const Split&> find_map(const JobReport& job, const Submission& submission,
                                                   const StageReport& step, std::uint32_t task) {
  if (step.awaits_listing) throw Error(fmt::format("the input of '{}' has not been listed", step.label()));
  if (task >= step.total) {
    throw Error(fmt::format("job {} has no {} task {}: those are 0 to {}, and a reducer's input is not kept",
                            job.id, step.label(), task, step.total - 1));
  }
  for (const StageDefinition& stage : submission.stages) {
    if (name_of(stage.spec) != step.label() || stage.spec.samples()) continue;
    if (task >= stage.spec.task_count) {
      task -= stage.spec.task_count;
      continue;
    }
    if (stage.tasks.splits.empty() ||
        (stage.spec.step && !stage.spec.step->reads.empty() && stage.tasks.splits.at(task).ranges.empty()))
      throw Error(
          fmt::format("the tasks of '{}' read other tasks' results, which are not kept", step.label()));
    return {stage.spec, stage.tasks.splits.at(task)};
  }
  throw Error("only the input of the stages that a pipeline starts with can be printed");
}

/// Throws unless each file is as the job listed it, so that a refusal comes before any text.
void require_same_files(const std::optional<OutputSpec>& output, const Split& split) {
  for (const FileRange& range : split.ranges) {
    const storage::Store& store = storage::store_for(range.path);
    try {
      store.opener(storage::Wait::briefly)(range, range.is_packed ? 0 : range.offset, 1);
    } catch (const Error&) {
      if (!output || !range.path.starts_with(output->staging)) throw;
      throw Error(
          "the task read a pipe, whose copy is gone since the job has ended; save the data in a file, and "
          "run the job on that");
    }
  }
}

void print_records(const Program& program, const StageSpec& stage, const Split& split) {
  std::optional<pipe::Job> script;
  if (program.builtin == pipe::kBuiltinName || program.builtin == hadoop::kBuiltinName) {
    if (stage.plan.empty()) throw Error("the job was submitted by an earlier Formic; run it again");
    script = pipe::decode_job(stage.plan);
  }
  const storage::ReadContext context{.max_window_bytes = storage::kLargestWindowBytes};
  const storage::LineRules rules =
      script ? pipe::line_rules_of(*script, context) : storage::LineRules{.context = context};
  std::optional<engine::BadRecords> malformed =
      engine::BadRecords::if_allowed(program.parameters, split, rules);
  engine::MapInput input(
      split, [](double /*fraction*/) {}, rules, malformed ? &*malformed : nullptr);
  std::optional<pipe::MapperInput> mapper;
  if (script) mapper.emplace(*script, input);
  while (const storage::LineChunk* chunk = input.next_chunk())
    print(mapper ? mapper->lines_of(*chunk) : chunk->text);
}

int print_input(const Arguments& arguments) {
  const JobId id = job_from(arguments);
  const std::optional<std::uint32_t> task = arguments.count("--task");
  if (!task) throw UsageError("--task is missing: the number of a map, as `formic tasks` shows it");
  JobSource source = JobSource::from(arguments);
  const JobReport job = source.job({id});
  if (std::ranges::count(job.stages, StageKind::map, &StageReport::kind) == 0) {
    throw Error(fmt::format(
        "job {0} runs commands, which have no map input; `formic tasks {0}` shows their lines", job.id));
  }
  const Submission submission = source.submission(job.id);
  const std::optional<std::string> step = arguments.text("--step");
  const auto [stage, split] = find_map(job, submission, step_to_print(job, submission, step), *task);
  require_same_files(submission.spec.output_of(stage), split);
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));  // A mapper may stop reading.
  if (pipe::maps_whole_files(split)) {
    for (const FileRange& range : split.ranges) print(range.path + "\n");
  } else {
    print_records(submission.spec.programs.at(stage.program), stage, split);
  }
  return kExitSuccess;
}

}  // namespace

Verb input_verb() {
  return {.name = "input",
          .summary = "Print what one map of a job read",
          .positionals = {job_positional()},
          .flags = {{"--task", "N", "the map's number"},
                    {"--step", "NAME", "of a flow or pipeline (default: the first that reads files)"}},
          .examples = {"formic input last --task 0 | head", "formic input 7 --task 42 | python3 map.py"},
          .run = print_input};
}

}  // namespace formic::cli

#include "tests/sequential/run_job.h"

#include <algorithm>
#include <filesystem>

#include "common/base/error.h"
#include "common/storage/local/paths.h"
#include "common/storage/output.h"
#include "tasktracker/engine/map_output.h"
#include "tasktracker/engine/native/tasks.h"
#include "tasktracker/engine/pipeline/planner.h"
#include "tasktracker/engine/pipeline/stages.h"

namespace formic::test {
namespace {

/// Runs each stage as it is added.
class SequentialCluster {
 public:
  SequentialCluster(OutputSpec output, Parameters parameters, engine::TaskBody body)
      : output_(std::move(output)), parameters_(std::move(parameters)), body_(std::move(body)) {}

  void add(const std::vector<StageDefinition>& stages) {
    for (const StageDefinition& stage : stages) {
      Results& results = results_[static_cast<std::uint32_t>(outcome_.stage_names.size())];
      outcome_.stage_names.push_back(stage.spec.name);
      for (std::uint32_t index = 0; index < stage.spec.task_count; ++index) run_task(stage, index, results);
    }
  }

  PipelineReply answer(const PipelineRequest& request) {
    for (const std::uint32_t stage : request.released) {
      for (const std::string& path : results_.at(stage).blocks) std::filesystem::remove(path);
      results_.erase(stage);
    }
    ++outcome_.request_count;
    outcome_.most_kept_stages = std::max(outcome_.most_kept_stages, results_.size());
    PipelineReply reply;
    for (const std::uint32_t stage : request.awaited) {
      for (const auto& [name, amount] : results_.at(stage).counters) reply.counters[name] += amount;
      reply.bytes += results_.at(stage).replies;
    }
    return reply;
  }

  /// The output is the folder `out` of `home`.
  JobOutcome commit(const TempFolder& home) {
    storage::commit_output(output_, winners_);
    for (const auto& [name, size_bytes] : storage::files_under(home / "out")) {
      const Lines lines = lines_of(home.read("out/" + name));
      if (name.starts_with("part-")) outcome_.parts.push_back(lines);
      if (const std::size_t slash = name.find('/'); slash != std::string::npos)
        std::ranges::copy(lines, std::back_inserter(outcome_.subfolders[name.substr(0, slash)]));
    }
    return outcome_;
  }

 private:
  struct Results {
    std::vector<std::string> blocks;  ///< A file for each task.
    Counters counters;
    std::string replies;
  };

  void run_task(const StageDefinition& stage, std::uint32_t index, Results& results) {
    const auto& [spec, tasks, edges] = stage;
    RunTask order{.task = {.index = index},
                  .kind = spec.kind,
                  .attempt = ++last_attempt_,
                  .maps = edges.empty()
                              ? spec.task_count
                              : static_cast<std::uint32_t>(results_.at(edges[0].from).blocks.size()),
                  .reducers = spec.makes_blocks() || edges.empty() ? spec.partitions : spec.task_count,
                  .memory_bytes = spec.need.memory_bytes,
                  .parameters = parameters_,
                  .plan = spec.plan,
                  .split = tasks.splits.empty() ? Split() : tasks.splits[index],
                  .spill_folder = scratch_.path(),
                  .compression = output_.options.compression};
    for (const Edge& edge : edges) {
      std::span<const std::string> paths = results_.at(edge.from).blocks;
      if (edge.kind == EdgeKind::same_partition) paths = paths.subspan(index, 1);
      for (const std::string& path : paths)
        order.segments.push_back(engine::find_partition(path, edge.kind == EdgeKind::shuffle ? index : 0));
      order.segment_counts.push_back(static_cast<std::uint32_t>(paths.size()));
    }
    if (spec.writes_output) order.output_path = storage::create_attempt_folder(output_, order.attempt);
    if (spec.makes_blocks())
      order.output_path = results.blocks.emplace_back(scratch_ / std::to_string(order.attempt));

    const TaskResult result = engine::run_attempt(order, body_);
    if (result.ending != Ending::succeeded) throw Error(result.error);
    for (const auto& [name, amount] : result.counters) {
      results.counters[name] += amount;
      outcome_.counters[name] += amount;
    }
    results.replies += result.reply;
    if (result.files) winners_.push_back({order.attempt, result.files});
  }

  TempFolder scratch_;
  OutputSpec output_;
  Parameters parameters_;
  engine::TaskBody body_;
  std::map<std::uint32_t, Results> results_;  ///< By stage, until it is released.
  AttemptId last_attempt_ = 0;
  std::vector<Winner> winners_;
  JobOutcome outcome_;
};

}  // namespace

Lines JobOutcome::lines() const {
  Lines all;
  for (const Lines& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

JobOutcome run_job(const Job& job, engine::JobRequest request) {
  const TempFolder home;
  request.program.builtin = "test";
  request.builtin = &job;
  request.output = home / "out";
  const Submission submission = engine::prepare(request);
  SequentialCluster cluster(submission.spec.output.value(), submission.spec.programs.front().parameters,
                            [&](engine::Attempt& attempt) { engine::run_native_task(job, attempt); });
  cluster.add(submission.stages);
  return cluster.commit(home);
}

JobOutcome run_pipeline(const PipelineFunction& function, const engine::JobRequest& request) {
  const TempFolder home;
  engine::PipelineStages stages(request);
  SequentialCluster cluster(storage::stage_output(home / "out"), request.parameters,
                            engine::run_pipeline_task);
  const PipelineRequest last =
      engine::run_pipeline(function, stages.order(), [&](const PipelineRequest& asked) {
        cluster.add(stages.define(asked));
        return cluster.answer(asked);
      });
  if (!last.error.empty()) throw Error(last.error);
  cluster.add(stages.define(last));
  return cluster.commit(home);
}

}  // namespace formic::test

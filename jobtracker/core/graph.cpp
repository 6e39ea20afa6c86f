#include "jobtracker/core/graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "jobtracker/core/blocks.h"
#include "jobtracker/core/lanes.h"
#include "jobtracker/core/lineage.h"
#include "jobtracker/core/steps.h"
#include "jobtracker/core/stranded.h"

namespace formic::core {
namespace {

/// What is wrong with the edge from `source`, if anything. `first_shuffled` is the source of the reader's
/// first shuffle.
std::optional<std::string> problem_with_edge(const StageSpec& reader, const Edge& edge,
                                             const StageSpec& source, const StageSpec& first_shuffled) {
  if (!edge.carries_blocks()) return std::nullopt;
  if (reader.is_command()) return "a command can only come after another stage";
  if (!source.makes_blocks()) return "that makes no blocks";
  if (edge.record_type != source.record_type)
    return fmt::format("that makes records of {}, not of {}", source.record_type, edge.record_type);
  if (reader.awaits_listing()) return std::nullopt;
  const std::uint32_t partitions = edge.kind == EdgeKind::shuffle ? reader.task_count : 1;
  if (source.partitions != partitions)
    return fmt::format("that makes {} partitions, not {}", source.partitions, partitions);
  if (edge.kind == EdgeKind::same_partition &&
      (edge.first_task != 0 || source.task_count != reader.task_count))
    return fmt::format("that has {} tasks, not {}", source.task_count, reader.task_count);
  if (edge.kind == EdgeKind::shuffle && source.partitioner != first_shuffled.partitioner) {
    return fmt::format("that is partitioned by {}, and another input by {}, so equal keys would not meet",
                       source.partitioner, first_shuffled.partitioner);
  }
  return std::nullopt;
}

/// The stage as the edge's source sees it. A stage that will have no tasks reads nothing, so it gets `after`.
Consumer as_consumer(const Stage& stage, const Edge& edge) {
  return {stage.number(), stage.reads_along(edge) ? edge.kind : EdgeKind::after, edge.first_task};
}

/// Ties the stage to its sources, and counts what it has to wait for.
void attach(Job& job, Stage& stage) {
  stage.blocking_edges = stage.edges().empty() && !job.jobs_before.empty() ? 1 : 0;
  for (const Edge& edge : stage.edges()) {
    Stage& source = job.stage(edge.from);
    const Consumer consumer = as_consumer(stage, edge);
    source.consumers.insert(consumer);
    stage.blocking_edges += source.status.holds_back(consumer.kind) ? 1 : 0;
  }
}

void count_tasks(Job& job, const Stage& stage) {
  job.task_count += stage.task_count();
  if (!stage.spec().makes_blocks()) job.final_task_count += stage.task_count();
}

/// Calls `visit(source, consumer)` for each edge along which the stage reads blocks.
void for_each_input(Job& job, const Stage& stage, const auto& visit) {
  if (!stage.reads_blocks()) return;
  for (const Edge& edge : stage.edges()) {
    const Consumer consumer = as_consumer(stage, edge);
    if (consumer.kind == EdgeKind::after) continue;
    Stage& source = job.stage(edge.from);
    visit(source, consumer);
    source.mark_changed();
  }
}

/// For each task whose blocks are gone: makes it wait to run again if a waiting task needs those blocks, and
/// marks it missing otherwise.
void review_missing_blocks(State& state, Job& job, Stage& stage) {
  const bool has_lost_tasks = stage.result_count() > stage.count(TaskState::done);
  if (!has_lost_tasks || !stage.spec().makes_blocks()) return;
  const auto needs_all = [&](const Consumer& consumer) {
    return consumer.kind != EdgeKind::same_partition &&
           job.stage(consumer.stage).count(TaskState::waiting) > 0;
  };
  const bool all_are_needed = std::ranges::any_of(stage.waiting_consumers, needs_all);
  const auto is_needed = [&](std::uint32_t index) {
    return all_are_needed || std::ranges::any_of(stage.waiting_consumers, [&](const Consumer& consumer) {
             return consumer.kind == EdgeKind::same_partition &&
                    job.stage(consumer.stage).wants_attempt(consumer.first_task + index);
           });
  };
  const std::size_t known = stage.known_tasks().size();
  for (auto index = stage.next_waiting(0); index && *index < known; index = stage.next_waiting(*index + 1)) {
    if (!stage.task(*index).has_result || is_needed(*index)) continue;
    write_off_stranded(state, job, {job.id(), stage.number(), *index});
    stage.set_state(*index, TaskState::missing);
  }
  if (stage.waiting_consumers.empty()) return;
  for (auto next = stage.missing().begin(); next != stage.missing().end();) {
    const std::uint32_t index = *next++;
    if (is_needed(index)) stage.set_state(index, TaskState::waiting);
  }
}

/// Tells the stage's sources whether it has tasks waiting for their blocks. `has_new_waiting`: a task has
/// begun to wait since the last call.
void pass_on_waiting(Job& job, Stage& stage, bool has_new_waiting) {
  const bool has_waiting_tasks =
      !stage.is_abandoned && (stage.count(TaskState::waiting) > 0 || !stage.stragglers().empty());
  if (std::exchange(stage.status.has_waiting_tasks, has_waiting_tasks) == has_waiting_tasks &&
      !has_new_waiting)
    return;
  for_each_input(job, stage, [&](Stage& source, const Consumer& consumer) {
    if (has_waiting_tasks) {
      source.waiting_consumers.insert(consumer);
    } else {
      source.waiting_consumers.erase(consumer);
    }
    source.recheck_missing_blocks = true;
  });
}

/// Tells the job and the stage's consumers how far the stage has come.
void publish_progress(State& state, Job& job, Stage& stage) {
  StageStatus& status = stage.status;
  const StageStatus before{status.finished, status.succeeded, status.complete, status.idle};
  const std::uint32_t failed = stage.count(TaskState::failed);
  const std::uint32_t settled = stage.count(TaskState::done) + failed;
  status.finished = stage.task_count() == 0 ? stage.blocking_edges == 0
                                            : stage.result_count() + failed == stage.task_count();
  status.succeeded = status.finished && !stage.has_too_many_failures();
  status.complete = settled == stage.task_count();
  status.idle = settled + stage.count(TaskState::missing) == stage.task_count();
  if (stage.spec().step && stage.spec().writes_output)
    status.finished = status.succeeded = stage.is_committed;
  if (stage.spec().awaits_listing() || stage.is_abandoned) {
    status.finished = stage.is_abandoned;
    status.succeeded = status.complete = status.idle = false;
  }

  if (status.finished != before.finished) job.unfinished_stages += status.finished ? -1 : 1;
  if (status.finished && !before.finished) {
    if (stage.retained || job.report.voided_results > 0) state.effects.progressed_jobs.insert(job.id());
    for (const std::uint32_t number : std::exchange(job.deferred_commits, {}))
      job.stage(number).mark_changed();
  }
  if (status.succeeded == before.succeeded && status.complete == before.complete &&
      status.idle == before.idle)
    return;
  for (const Consumer& consumer : stage.consumers) {
    const bool holds_back = status.holds_back(consumer.kind);
    if (holds_back == before.holds_back(consumer.kind)) continue;
    Stage& later = job.stage(consumer.stage);
    later.blocking_edges = holds_back ? later.blocking_edges + 1 : later.blocking_edges - 1;
    later.mark_changed();
  }
}

/// Brings the counts in the report of the stage's step up to date.
void update_step(Job& job, Stage& stage) {
  StageReport& step = job.report.stages[stage.step];
  const auto recount = [](std::uint32_t& total, std::uint32_t& counted, std::uint32_t now) {
    total += now - std::exchange(counted, now);
  };
  // A task whose blocks are gone counts as done until it has to run again.
  job.ended_task_count -= stage.status.done + stage.status.failed;
  recount(step.done, stage.status.done,
          stage.count(TaskState::done) + stage.count(TaskState::suspended) + stage.count(TaskState::missing));
  recount(step.running, stage.status.moving, stage.count(TaskState::moving));
  recount(step.failed, stage.status.failed, stage.count(TaskState::failed));
  job.ended_task_count += stage.status.done + stage.status.failed;
}

/// Whether a finished stage has other results than StepSpec::earlier_digests ask for.
bool departs_from_earlier_job(const Stage& stage) {
  const std::optional<StepSpec>& step = stage.spec().step;
  if (!step || step->earlier_digests.empty() || stage.number() != step->last_stage()) return false;
  return stage.task_count() != step->earlier_digests.size() ||
         std::ranges::any_of(stage.results, [&](const auto& entry) {
           return entry.second.digests.front() != step->earlier_digests[entry.first];
         });
}

std::optional<std::string> failure_of(const Stage& stage) {
  if (!stage.status.finished || stage.is_abandoned) return std::nullopt;
  if (stage.has_too_many_failures()) {
    if (stage.task_count() == 1) return stage.first_error;
    return fmt::format("{} of {} tasks failed; {}", stage.count(TaskState::failed), stage.task_count(),
                       stage.first_error);
  }
  if (departs_from_earlier_job(stage)) {
    return fmt::format(
        "step {} has given another result than the one that earlier outputs of this flow were made from, so "
        "the outputs would disagree; remove those, and run the flow anew",
        stage.spec().name);
  }
  if (!stage.observed || *stage.observed == digest_of(stage)) return std::nullopt;
  return unrepeatable(stage);
}

/// Whether the stage's blocks must be kept. Unrepeatable ones are kept while they have any consumer, since
/// making them again could void the consumers' results time after time.
bool is_wanted(const Stage& stage) {
  return stage.retained || stage.keeping_consumers > 0 || (stage.is_unrepeatable && !stage.consumers.empty());
}

/// Tells the stage's sources whether it may still need their blocks.
void pass_on_keeping(const State& state, Job& job, Stage& stage) {
  const bool may_be_lost =
      stage.spec().makes_blocks() && is_wanted(stage) && !stage.blocks.freed && !is_replicated(state, stage);
  const bool keeps = !stage.is_abandoned && (!stage.status.finished || !stage.status.idle || may_be_lost);
  if (std::exchange(stage.status.keeps_inputs, keeps) == keeps) return;
  for_each_input(job, stage, [&](Stage& source, const Consumer& /*consumer*/) {
    source.keeping_consumers = keeps ? source.keeping_consumers + 1 : source.keeping_consumers - 1;
  });
}

bool is_unreferenced(const Stage& stage) {
  return !stage.retained && stage.consumers.empty() && stage.status.succeeded && stage.status.idle &&
         !stage.has_output_files && !stage.spec().is_command() && !stage.spec().step &&
         stage.tracked_attempts == 0;
}

void remove_stage(Job& job, const Stage& stage) {
  for (const Edge& edge : stage.edges()) {
    Stage& source = job.stage(edge.from);
    source.consumers.erase(as_consumer(stage, edge));
    // This stage can no longer be checked against what the client saw, so its sources are checked instead.
    if (stage.observed && edge.carries_blocks() && !source.observed) source.observed = digest_of(source);
    source.mark_changed();
  }
  job.excluding_stages.erase(stage.number());
  job.stages.erase(stage.number());
}

void update_stage(State& state, Job& job, Stage& stage) {
  bool has_new_waiting = false;
  for (const std::uint32_t index : stage.take_changes()) {
    const bool wants_attempt = stage.wants_attempt(index);
    const Task& task = stage.task(index);
    has_new_waiting |= wants_attempt;
    stage.recheck_missing_blocks |= task.has_result && (wants_attempt || task.state == TaskState::missing);
  }
  if (std::exchange(stage.recheck_missing_blocks, false) && !job.verdict)
    review_missing_blocks(state, job, stage);
  pass_on_waiting(job, stage, has_new_waiting);
  publish_progress(state, job, stage);
  update_step(job, stage);
  index_ready_tasks(state, job, stage);
  if (std::optional<std::string> failure = failure_of(stage))
    fail_stage(state, job, stage, std::move(*failure));
  if (stage.spec().step) review_step(state, job, stage);
  // The end of the job frees everything at once.
  if (job.verdict || job.failure || job.has_finished()) return;

  if (!stage.status.idle && !stage.is_abandoned) stage.blocks.freed = false;
  if (is_wanted(stage) && !stage.is_abandoned) {
    start_copies(state, job, stage);
  } else if (stage.spec().makes_blocks() && stage.status.finished && !stage.blocks.freed) {
    return free_blocks(state, job, stage);
  }
  pass_on_keeping(state, job, stage);
  if (is_unreferenced(stage)) remove_stage(job, stage);
}

}  // namespace

std::optional<std::string> problem_with_graph(const JobSpec& spec, const Job* job,
                                              std::span<const StageDefinition> stages) {
  const std::uint32_t first = job != nullptr ? job->next_stage : 0;
  if (stages.size() + (job != nullptr ? job->stages.size() : 0) > kMaxStages ||
      stages.size() > INT32_MAX - first)
    return fmt::format("a job may have {} stages at one time; split it into several jobs", kMaxStages);
  const auto source_of = [&](const Edge& edge) -> const StageSpec* {
    if (edge.from >= first) return &stages[edge.from - first].spec;
    const auto earlier = job->stages.find(edge.from);
    return earlier != job->stages.end() && earlier->second.retained ? &earlier->second.spec() : nullptr;
  };
  for (std::uint32_t at = 0; at < stages.size(); ++at) {
    const StageSpec& reader = stages[at].spec;
    const auto describe = [&](std::string_view problem) {
      return fmt::format("stage {} ({}) {}", first + at, name_of(reader), problem);
    };
    if (reader.program >= spec.programs.size() && !spec.programs.empty()) return describe("names no program");
    if (reader.writes_output && !spec.output_of(reader))
      return describe("writes files, but the job has no output");
    const StageSpec* first_shuffled = nullptr;
    for (const Edge& edge : stages[at].edges) {
      const auto describe_edge = [&](std::string_view problem) {
        return describe(fmt::format("depends on stage {}, but {}", edge.from, problem));
      };
      if (edge.from >= first + at)
        return describe_edge("that does not come before it; a job may have no cycle");
      const StageSpec* source = source_of(edge);
      if (source == nullptr) return describe_edge("that has been released");
      if (edge.kind == EdgeKind::shuffle && first_shuffled == nullptr) first_shuffled = source;
      if (auto problem = problem_with_edge(reader, edge, *source, first_shuffled ? *first_shuffled : *source))
        return describe_edge(*problem);
    }
  }
  return std::nullopt;
}

void add_stages(Job& job, const std::shared_ptr<const void>& owner, std::span<const StageDefinition> stages) {
  for (const StageDefinition& definition : stages) {
    const std::uint32_t number = job.next_stage++;
    Stage& stage =
        job.stages
            .try_emplace(number, number, std::shared_ptr<const StageDefinition>(owner, &definition),
                         job.changed_stages)
            .first->second;
    stage.retained = job.is_open;
    ++job.unfinished_stages;
    stage.is_committed = stage.spec().step && stage.spec().step->is_committed;
    count_tasks(job, stage);
    job.has_commands |= stage.spec().is_command();
    stage.step = job.steps.add(definition, job.report.stages);
    job.rounds_by_step.resize(job.report.stages.size());
    stage.round = stage.spec().step ? 1 : ++job.rounds_by_step[stage.step];
    stage.tasks_before = stage.spec().step ? first_number_in_step(stage.spec())
                                           : job.report.stages[stage.step].total - stage.task_count();
    attach(job, stage);
  }
}

void redefine_stage(Job& job, Stage& stage, std::shared_ptr<const StageDefinition> definition) {
  if (std::exchange(stage.status.keeps_inputs, false))
    for_each_input(job, stage,
                   [](Stage& source, const Consumer& /*consumer*/) { --source.keeping_consumers; });
  for (const Edge& edge : stage.edges()) job.stage(edge.from).consumers.erase(as_consumer(stage, edge));
  job.report.stages[stage.step].describe_commands(*definition);
  stage.redefine(std::move(definition));
  count_tasks(job, stage);
  job.report.stages[stage.step].total += stage.task_count();
  job.report.stages[stage.step].awaits_listing = false;
  stage.tasks_before = first_number_in_step(stage.spec());
  attach(job, stage);
}

/// Later stages go first, since they decide which blocks of earlier stages are needed and kept.
void update_graph(State& state, Job& job) {
  while (!job.changed_stages.numbers.empty()) {
    const auto stage = job.stages.find(job.changed_stages.numbers.top());
    job.changed_stages.numbers.pop();
    if (stage != job.stages.end()) update_stage(state, job, stage->second);
  }
  state.changed_jobs.erase(job.id());
}

}  // namespace formic::core

#include "auditor.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace formic::sim {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

}  // namespace

void Auditor::attempt_began(const WorkerOffer& worker, const Attempt& attempt) {
  const Launch& launch = attempt.launch;
  const std::optional<StateShape>& state = attempt.job->shape->state;
  require(attempts_.emplace(launch.attempt, Seen{launch.task, worker.name}).second,
          "an attempt id is used once");
  Task& task = tasks_[launch.task];
  ++task.starts;
  task.latest = launch.attempt;
  start_running(attempt);
  check_room(worker, attempt);
  require(!state || state->constant || !state_is_safe || attempt.done_work_s == task.saved_work_s,
          "no state is lost");
  require(std::ranges::includes(worker.labels, attempt.stage.labels),
          "a task runs only where its labels are");
  check_sources(launch);
}

void Auditor::check_room(const WorkerOffer& worker, const Attempt& attempt) {
  claims_[attempt.launch.attempt] = {worker.name, worker.host, attempt.own_need(), attempt.launch.units};
  std::uint64_t memory_bytes = 0;
  std::set<std::string> gpus;
  for (const auto& [id, claim] : claims_) {
    if (claim.host != worker.host) continue;
    memory_bytes += claim.need.memory_bytes;
    for (const Units& units : claim.units) {
      for (const std::string& name : units.names) require(gpus.insert(name).second, "no unit is given twice");
    }
  }
  for (const HostLimit& limit : worker.limits)
    require(memory_bytes <= limit.amount, "no host is overcommitted");
  const std::vector<Units>& units = attempt.launch.units;
  require(worker.units.empty() ||
              (units.empty() ? 0 : units[0].names.size()) == attempt.stage.need.count_of("gpu"),
          "a task gets its units");
}

void Auditor::attempt_cut_off(const Attempt& attempt) { claims_.erase(attempt.launch.attempt); }

/// A policy may pass up an idle worker for a better one that is busy. So a job starves if a task of it has
/// never been launched, though all the workers that suit it have long been idle, with all their hosts' room
/// free.
void Auditor::check_starvation(const core::Core& core, double now_s) {
  constexpr double kLongestS = 5;
  if (unlaunched_.empty()) return;
  const std::vector<WorkerReport> workers = core.workers(now_s);
  for (const auto& [job, tasks] : unlaunched_) {
    const StageSpec& stage = jobs_.at(job).stages[0].spec;
    const auto suits = [&](const WorkerReport& worker) {
      return worker.state == WorkerState::up && worker.capacity.holds(stage.need) &&
             std::ranges::includes(worker.labels, stage.labels);
    };
    const auto is_busy = [&](const WorkerReport& worker) {
      return suits(worker) && (worker.running > 0 || worker.free != worker.capacity);
    };
    const auto is_sound = [&](const WorkerReport& worker) { return suits(worker) && !worker.is_caught; };
    if (std::ranges::none_of(workers, is_sound) || std::ranges::any_of(workers, is_busy)) {
      starving_since_s_.erase(job);
    } else {
      const double since_s = starving_since_s_.try_emplace(job, now_s).first->second;
      require(now_s - since_s <= kLongestS, "no job starves beside an idle worker that suits it");
    }
  }
}

void Auditor::start_running(const Attempt& attempt) {
  const std::optional<StateShape>& state = attempt.job->shape->state;
  require(++tasks_[attempt.launch.task].running == 1 || (state ? state->constant : attempt.stage.idempotent),
          "a plain command never runs twice at once");
}

void Auditor::attempt_froze_or_thawed(const Attempt& attempt) {
  Task& task = tasks_[attempt.launch.task];
  if (attempt.awaits_thaw) {
    --task.running;
    task.saved_work_s = attempt.done_work_s;
    return;
  }
  const std::optional<StateShape>& state = attempt.job->shape->state;
  require(task.latest == attempt.launch.attempt || (state && state->constant),
          "a command is not thawed once its task has started elsewhere");
  start_running(attempt);
}

void Auditor::check_sources(const Launch& launch) const {
  const Job& job = jobs_.at(launch.task.job);
  auto input = launch.edges.begin();
  for (const Edge& edge : job.stages.at(launch.task.stage).edges) {
    const StageSpec& before = job.stages.at(edge.from).spec;
    const std::uint32_t count = before.task_count;
    require(!before.awaits_listing(), "a step starts after those before it are listed");
    require(!before.step || !before.writes_output ||
                commits_.contains({launch.task.job, before.step->first_stage}),
            "a step starts after the outputs before it are committed");
    if (!edge.carries_blocks()) {
      for (std::uint32_t index = 0; index < count; ++index) {
        const auto earlier = tasks_.find({launch.task.job, edge.from, index});
        require(earlier != tasks_.end() && !earlier->second.accepted.empty(),
                "a stage starts after those that it follows");
      }
      continue;
    }
    std::set<std::uint32_t> makers;
    for (const BlockSource& source : *(input++)->sources) {
      for (std::size_t position = 0; position < source.outputs.size(); ++position) {
        const Seen& maker = attempts_.at(source.outputs[position].attempt);
        require(maker.succeeded && (maker.worker == source.worker || maker.was_copied),
                "a task reads finished output where it is");
        const std::uint32_t index = edge.kind == EdgeKind::same_partition
                                        ? launch.task.index - edge.first_task
                                        : source.task_indexes[position];
        require(maker.task == TaskId{launch.task.job, edge.from, index}, "a source is the task that it says");
        require(makers.insert(index).second, "a task reads each output once");
      }
    }
    const bool is_reader =
        launch.task.index >= edge.first_task && launch.task.index - edge.first_task < count;
    require(makers.size() == (edge.kind != EdgeKind::same_partition ? count
                              : is_reader                           ? 1
                                                                    : 0),
            "a task reads all of its input");
  }
}

void Auditor::attempt_ended(const Attempt& attempt) {
  const bool succeeded = attempt.report.ending == Ending::succeeded;
  claims_.erase(attempt.launch.attempt);
  Seen& seen = attempts_.at(attempt.launch.attempt);
  seen.succeeded = succeeded;
  seen.is_wrong = attempt.wrong_seed != 0;
  seen.made = attempt.report.digests;
  seen.consumed = attempt.consumed;
  if (succeeded && !attempt.stage.is_command()) seen.records = attempt.report.counters.at("records");
  Task& task = tasks_[attempt.launch.task];
  task.completions += succeeded ? 1 : 0;
  if (attempt.awaits_thaw) return;
  --task.running;
  task.saved_work_s = attempt.done_work_s;
}

void Auditor::flushed(core::Core& core, const core::Effects& effects, double now_s) {
  core.check_invariants();
  // An open page asks this at any moment.
  if (++flushes_ % 7 == 0) {
    for (const JobId job : core.unfinished_jobs()) std::ignore = core.explain(job, now_s);
  }
  for (const Record& record : effects.records) note_record(record);
  for (const core::WorkerOrder& order : effects.orders) note_order(order);
  for (const core::SettleOutput& output : effects.outputs) {
    if (output.commit) check_commit(output);
  }
  check_starvation(core, now_s);
}

void Auditor::note_record(const Record& record) {
  if (const auto* added = std::get_if<JobAdded>(&record)) {
    const auto [job, is_new] =
        jobs_.try_emplace(added->job, Job{added->submission->spec, added->submission->stages});
    job->second.stages[0] = added->submission->stages[0];
    for (std::uint32_t task = 0; is_new && task < job->second.stages[0].spec.task_count; ++task)
      unlaunched_[added->job].insert(task);
  }
  if (const auto* extended = std::get_if<JobExtended>(&record)) note_extension(*extended->extension);
  if (const auto* decided = std::get_if<JobDecided>(&record)) unlaunched_.erase(decided->job);
  if (const auto* attempt = std::get_if<AttemptRecord>(&record)) check_record(*attempt);
  if (const auto* judged = std::get_if<AttemptsJudged>(&record)) note_judgement(*judged);
  // A job's end is stored again when it comes into doubt.
  if (const auto* ended = std::get_if<JobEnded>(&record);
      ended != nullptr && ended_.insert(ended->report.id).second)
    check_end(*ended);
  if (const auto* forgotten = std::get_if<JobForgotten>(&record)) owners_.erase(forgotten->job);
  if (const auto* listed = std::get_if<StepListed>(&record))
    std::ranges::copy(*listed->stages,
                      jobs_.at(listed->job).stages.begin() + listed->stages->front().spec.step->first_stage);
}

void Auditor::check_record(const AttemptRecord& record) {
  if (traces_) {
    fmt::print("{:.3f} attempt {} of {}/{}/{} on {}: {} {}\n", record.started_s + record.run_s, record.id,
               record.task.job, record.task.stage, record.task.index, record.worker, name_of(record.state),
               record.error);
  }
  if (const auto job = unlaunched_.find(record.task.job);
      job != unlaunched_.end() && record.task.stage == 0) {
    job->second.erase(record.task.index);
    if (job->second.empty()) unlaunched_.erase(job);
  }
  if (record.state == AttemptState::running) return;
  require(closed_.insert(record.id).second, "an attempt ends once");
  if (record.state != AttemptState::succeeded) return;
  require(attempts_.at(record.id).succeeded, "only a true success is accepted");
  std::vector<AttemptId>& accepted = tasks_[record.task].accepted;
  accepted.push_back(record.id);
  const StageSpec& stage = jobs_.at(record.task.job).stages.at(record.task.stage).spec;
  require(std::exchange(tasks_[record.task].is_voided, false) || accepted.size() == 1 || !stage.is_command(),
          "one attempt of a command wins");
  require(stage.verify != Verify::all || !attempts_.at(record.id).is_wrong,
          "--verify all accepts no wrong result");
}

void Auditor::note_judgement(const AttemptsJudged& judged) {
  for (const AttemptId attempt : judged.attempts)
    tasks_[attempts_.at(attempt).task].is_voided |= judged.state == AttemptState::voided;
}

const Auditor::Seen& Auditor::final_version(const TaskId& task) const {
  const auto found = tasks_.find(task);
  require(found != tasks_.end() && !found->second.accepted.empty(), "every task of a successful job ran");
  return attempts_.at(found->second.accepted.back());
}

void Auditor::note_extension(const ExtendJob& extension) {
  Job& job = jobs_.at(extension.job);
  job.stages.insert(job.stages.end(), extension.stages.begin(), extension.stages.end());
  for (const Observation& observation : extension.observed) {
    for (TaskId task{extension.job, observation.stage}; task.index < job.stages[task.stage].spec.task_count;
         ++task.index)
      job.observed[task] = final_version(task).made;
  }
}

void Auditor::note_order(const core::WorkerOrder& order) {
  if (const auto* copy = std::get_if<CopyOutput>(&order.order)) {
    const HeldOutput& output = copy->source.outputs.at(0);
    attempts_.at(output.attempt).was_copied = true;
    outputs_.emplace(output.job, output.attempt, order.worker);
  }
  if (const auto* launch = std::get_if<Launch>(&order.order))
    outputs_.emplace(launch->task.job, launch->attempt, order.worker);
  if (const auto* drop = std::get_if<DropOutput>(&order.order))
    outputs_.erase({drop->output.job, drop->output.attempt, order.worker});
  most_outputs_ = std::max(most_outputs_, outputs_.size());
}

void Auditor::check_lineage(const TaskId& task) const {
  const Job& job = jobs_.at(task.job);
  auto consumed = final_version(task).consumed.begin();
  for (const Edge& edge : job.stages[task.stage].edges) {
    if (!edge.carries_blocks()) continue;
    const std::vector<Digest>& read = *consumed++;
    for (std::uint32_t index = 0; index < job.stages[edge.from].spec.task_count; ++index) {
      const bool is_own = edge.kind == EdgeKind::same_partition;
      if (is_own && edge.first_task + index != task.index) continue;
      require(read.at(is_own ? 0 : index) == final_version({task.job, edge.from, index})
                                                 .made.at(edge.kind == EdgeKind::shuffle ? task.index : 0),
              "the answer comes from one version of every task");
    }
  }
}

void Auditor::check_commit(const core::SettleOutput& output) {
  const Job& job = jobs_.at(output.job);
  auto winner = output.winners.begin();
  const std::size_t end =
      output.step ? job.stages[*output.step].spec.step->last_stage() + 1 : job.stages.size();
  for (std::uint32_t stage = output.step.value_or(0); stage < end; ++stage) {
    for (TaskId task{output.job, stage}; task.index < job.stages[stage].spec.task_count; ++task.index) {
      check_lineage(task);
      if (!job.stages[stage].spec.writes_output) continue;
      require(winner != output.winners.end() && (winner++)->attempt == tasks_.at(task).accepted.back(),
              "a commit holds each task's winner");
    }
  }
  require(winner == output.winners.end(), "a commit holds nothing else");
  for (const auto& [task, made] : job.observed)
    require(final_version(task).made == made, "what a client has acted on stands");
  require(
      commits_.emplace(std::pair(output.job, output.step), output.winners).first->second == output.winners,
      "a repeated commit is the same commit");
}

void Auditor::check_end(const JobEnded& ended) {
  const JobReport& job = ended.report;
  const auto& [spec, stages, observed] = jobs_.at(job.id);
  const bool succeeded = job.state == JobState::succeeded;
  require(commits_.contains({job.id, {}}) == (succeeded && spec.output), "output appears only with success");
  if (!succeeded) {
    if (stages[0].spec.state) owners_.insert(job.id);
    return;
  }
  Counters counters;
  for (std::uint32_t stage = 0; stage < stages.size(); ++stage) {
    const std::optional<StepSpec>& step = stages[stage].spec.step;
    require(!step || !step->awaits_listing(), "every step of a successful job was listed");
    require(!step || !step->output || commits_.contains({job.id, step->first_stage}),
            "every step of a successful job committed");
    for (std::uint32_t index = 0; index < stages[stage].spec.task_count; ++index) {
      if (step) check_lineage({job.id, stage, index});
      const std::int64_t records = final_version({job.id, stage, index}).records;
      if (stages[stage].spec.is_command()) continue;
      ++counters["tasks"];
      counters["records"] += records;
    }
  }
  require(!spec.output || job.counters == counters, "the counters are those of each task's final version");
}

void Auditor::left_over(const Join& held) {
  require(held.running.empty() && held.finished.empty() && held.outputs.empty() &&
              std::ranges::includes(owners_, held.jobs),
          "nothing of an ended job stays on a worker, but the state of one that did not succeed");
}

int Auditor::starts_on(const std::string& worker) const {
  return static_cast<int>(
      std::ranges::count_if(attempts_, [&](const auto& entry) { return entry.second.worker == worker; }));
}

}  // namespace formic::sim

#include "jobtracker/core/reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/base/units.h"
#include "jobtracker/core/admission.h"
#include "jobtracker/core/avoidance.h"
#include "jobtracker/core/estimates.h"
#include "jobtracker/core/holds.h"
#include "jobtracker/core/rechecks.h"
#include "jobtracker/core/room.h"
#include "jobtracker/core/round.h"

namespace formic::core {
namespace {

std::optional<std::string> why_no_worker_may_take(const State& state, const Job& job,
                                                  const policy::ReadyTask& task) {
  const StageSpec& stage = job.stage(task.id.stage).spec();
  const auto any_worker = [&](const auto& test) { return std::ranges::any_of(state.workers.active(), test); };
  const auto suited = [&](WorkerId id) { return suits(state.workers[id].view.offer, stage); };
  if (any_worker([&](WorkerId id) { return may_take(state, job, task.id, id); })) return std::nullopt;
  if (std::ranges::any_of(state.expected_kinds, [&](const WorkerOffer& kind) {
        return could_finish_on(state, job, task.id, kind);
      }))
    return "an allocation has yet to bring a worker for it; see `formic alloc list`";
  if (auto problem = why_never(state, stage)) return problem;
  for (const WorkerId id : state.workers.active()) {
    if (suited(id) && !rechecks_allow(state, job, task.id, id))
      return why_rechecks_bar(state, job, task.id, id);
  }
  if (any_worker([&](WorkerId id) { return suited(id) && has_time_for(state, job, task.id, id); }))
    return "the workers that could take it are passed over";
  if (std::ranges::any_of(state.expected_kinds,
                          [&](const WorkerOffer& kind) { return outlasts(job, task.id, kind); })) {
    return "allocations keep ending before it does, and it saves no checkpoint; give one a longer time limit";
  }
  if (any_worker(suited) || std::ranges::any_of(state.expected_kinds, [&](const WorkerOffer& kind) {
        return suits(kind, stage);
      })) {
    return fmt::format(
        "it is expected to take {}, and no allocation has that long; give one a longer time limit",
        format_seconds(task.expected_s * state.trust.usual_slowness()));
  }
  if (state.workers.active().empty()) return "no worker is up and taking work; see `formic workers`";
  return "every worker with its resources and labels is lost, draining or on standby";
}

/// Why the task does not start on a worker that suits it and has the resources, if there is a reason.
std::optional<std::string> why_not_there(const State& state, const Job& job, const policy::ReadyTask& task,
                                         WorkerId id) {
  const std::string& name = state.workers[id].name();
  const Stage& stage = job.stage(task.id.stage);
  if (!has_time_for(state, job, task.id, id)) {
    return fmt::format("it is expected to take {}, and the allocation of {}, which has room, ends sooner",
                       format_seconds(expected_whole_s(state, job, task.id, id)), name);
  }
  if (exclusion_of(state, stage, id) != nullptr)
    return fmt::format("{}, which has room, is passed over", name);
  if (!rechecks_allow(state, job, task.id, id)) {
    if (!state.caught_hosts.contains(state.host_of(id))) return why_rechecks_bar(state, job, task.id, id);
    return fmt::format(
        "no sound worker is free for it, and {}, which has room, is on a host that has given wrong results",
        name);
  }
  if (const Hold* hold = hold_against(state, id, task.id))
    return fmt::format("the room on {} is held for job {}", name, hold->job);
  if (stage.avoids(task.id.index, id, state.now_s)) {
    const auto is_there = [&](const Setback& setback) {
      return setback.worker == id && setback.avoid_until_s > state.now_s;
    };
    const Setback::Kind kind = std::ranges::find_if(stage.setbacks(task.id.index), is_there)->kind;
    const char* cause = kind == Setback::Kind::failure      ? "it has just failed"
                        : kind == Setback::Kind::bad_output ? "its output was lost or damaged"
                                                            : "its state could not be copied";
    return fmt::format("it keeps away from {}, where {}", name, cause);
  }
  return std::nullopt;
}

std::string why_it_waits(State& state, const Job& job, const policy::ReadyTask& task,
                         const LaneRound& round) {
  Stage& stage = state.stage_of(task.id);
  if (const auto children = state.children.find(task.id); children != state.children.end())
    return fmt::format("job {}, which its last attempt submitted, has yet to end", *children->second.begin());
  if (auto cause = why_no_worker_may_take(state, job, task)) return std::move(*cause);
  if (const Task& known = stage.task(task.id.index);
      known.has_state && !state.workers[known.holder].present()) {
    const Worker& holder = state.workers[known.holder];
    const double left_s = holder.absent_since_s + state.settings.recovery.state_patience_s - state.now_s;
    if (left_s > 0) {
      return fmt::format("its state is on {}, which is lost; it starts from its seed in {}", holder.name(),
                         format_seconds(left_s));
    }
  }
  if (const std::optional<WorkerId> free = round.first_fit(task)) {
    return fmt::format("{} has room, but the policy {} would rather wait", state.workers[*free].name(),
                       state.lanes[job.lane].policy_name);
  }
  const std::string held = stage.held_worker ? fmt::format("; room is being gathered for it on {}",
                                                           state.workers[*stage.held_worker].name())
                                             : "";
  for (const WorkerId id : state.workers.with_room()) {
    const Worker& worker = state.workers[id];
    if (!suits(worker.view.offer, stage.spec()) || !worker.view.free.holds(task.need)) continue;
    if (auto cause = why_not_there(state, job, task, id)) return std::move(*cause);
  }
  return (state.workers.with_room().empty()
              ? fmt::format("all {} slots are busy", state.workers.active_slots())
              : why_not_now(state, stage.spec())) +
         held;
}

/// If the job has ready tasks, adds lines about the jobs ahead of it, and about the other busy queues.
void add_rivals(const State& state, const Job& job, std::vector<std::string>& lines) {
  const Lane& lane = state.lanes[job.lane];
  const Queue& queue = state.queues[lane.queue];
  std::set<JobId> ahead;
  const auto own = std::ranges::find(lane.ready_stages, job.id(), &Rank::job);
  if (own == lane.ready_stages.end()) return;
  for (auto rank = lane.ready_stages.begin(); rank != own; ++rank) ahead.insert(rank->job);
  if (!ahead.empty()) {
    lines.push_back(fmt::format(
        "Jobs ahead of it in queue '{}': {}, the first being job {}. A higher --priority goes before them.",
        queue.settings.name, ahead.size(), lane.ready_stages.begin()->job));
  }
  std::set<std::size_t> waiting_queues;
  for (const Lane& other : state.lanes) {
    if (other.ready_count > 0) waiting_queues.insert(other.queue);
  }
  double weights = 0;
  for (std::size_t at = 0; at < state.queues.size(); ++at) {
    if (state.queues[at].used_slots > 0 || waiting_queues.contains(at))
      weights += state.queues[at].settings.weight;
  }
  if (weights <= queue.settings.weight) return;
  lines.push_back(fmt::format(
      "Queue '{}' uses {} slots, and its share beside the other busy queues is {:.1f}.", queue.settings.name,
      queue.used_slots, static_cast<double>(state.workers.active_slots()) * queue.settings.weight / weights));
}

/// Adds a line for each thing that delays the stage or its consumers, other than a lack of room.
void add_delays(const State& state, const Job& job, const Stage& stage, std::vector<std::string>& lines) {
  const std::string tasks = plural_of(stage.spec());
  for (const auto& [worker, exclusion] : stage.exclusions) {
    if (exclusion.until_s > state.now_s && stage.status.has_waiting_tasks && stage.blocking_edges == 0)
      lines.push_back(fmt::format("{} is passed over: {}", state.workers[worker].name(), exclusion.why));
  }
  for (const auto& [worker, held] : stage.blocks.by_worker) {
    if (!held.suspended_until_s) continue;
    lines.push_back(
        fmt::format("Finished {} on {}, which is out of reach: {}. They run again in {} unless it is back.",
                    tasks, state.workers[worker].name(), held.tasks.size(),
                    format_seconds(std::max(0.0, *held.suspended_until_s - state.now_s))));
  }
  for (const Consumer& consumer : stage.consumers) {
    const Stage& later = job.stage(consumer.stage);
    if (stage.blocking_edges > 0 && stage.count(TaskState::waiting) > 0) break;
    if (stage.spec().awaits_listing() || later.is_abandoned) continue;
    if (stage.spec().is_in_flow() && later.step != stage.step && stage.status.holds_back(consumer.kind)) {
      lines.push_back(fmt::format("Step {} waits for step {}.", later.spec().name, stage.spec().name));
      if (lines.size() > 1 && lines.back() == lines[lines.size() - 2]) lines.pop_back();
      continue;
    }
    if (!stage.status.holds_back(consumer.kind) || later.count(TaskState::waiting) == 0) continue;
    std::string line = fmt::format("{} wait for the {}, of which {} of {} are done.", plural_of(later.spec()),
                                   tasks, stage.count(TaskState::done), stage.task_count());
    line.front() = static_cast<char>(std::toupper(line.front()));
    lines.push_back(std::move(line));
  }
  if (const std::uint32_t stranded = stage.count(TaskState::stranded); stranded > 0) {
    lines.push_back(
        fmt::format("Tasks on workers that have fallen silent: {}. They go on if those are back soon, or "
                    "else start again.",
                    stranded));
  }
  if (const std::uint32_t moving = stage.count(TaskState::moving); moving > 0) {
    lines.push_back(fmt::format("Tasks that are stopped while their state is copied: {}.", moving));
  }
}

/// Adds a line for each step that waits for its listing or its commit.
void add_steps(const State& state, const Job& job, std::vector<std::string>& lines) {
  const auto of_step = [&](std::uint32_t stage) {
    return job.stage(stage).spec().is_in_flow() ? " of " + job.stage(stage).spec().name : "";
  };
  for (auto next = state.unlisted_steps.lower_bound({job.id()});
       next != state.unlisted_steps.end() && next->first.job == job.id(); ++next) {
    const auto& [step, unlisted] = *next;
    lines.push_back(unlisted.listing == 0
                        ? fmt::format("The input{} waits for a worker to list it.", of_step(step.stage))
                        : fmt::format("{} is listing the input{}.", state.workers[unlisted.worker].name(),
                                      of_step(step.stage)));
  }
  for (const std::uint32_t stage : job.settling_steps)
    lines.push_back(fmt::format("The output{} is being committed.", of_step(stage)));
}

WorkerState state_of(const State& state, WorkerId id) {
  if (!state.workers[id].present()) return WorkerState::lost;
  if (state.workers.is_active(id)) return WorkerState::up;
  return state.spare_workers.contains(id) ? WorkerState::standby : WorkerState::draining;
}

std::uint32_t running_on(const State& state, WorkerId id) {
  const Worker& worker = state.workers[id];
  const auto has_begun = [&](AttemptId attempt) { return state.attempts.at(attempt).begun; };
  const auto is_leaving = [&](const TaskId& task) {
    const Move& move = state.moves.at(task);
    return move.from == id && move.phase == Move::Phase::final_copy;
  };
  return static_cast<std::uint32_t>(std::ranges::count_if(worker.attempts, has_begun) +
                                    std::ranges::count_if(worker.moves, is_leaving));
}

/// Whether the worker has attempts or moves, or blocks or state that a job needs.
bool is_needed(const State& state, WorkerId id) {
  const Worker& worker = state.workers[id];
  const auto waits_with_state = [&](const Task& task) {
    return task.has_state && task.holder == id && task.state == TaskState::waiting;
  };
  const auto has_files_there = [&](JobId job_id) {
    const Job& job = state.jobs.at(job_id);
    const auto holds_blocks = [&](std::uint32_t number) {
      return job.stage(number).blocks.by_worker.contains(id);
    };
    const auto holds_state = [&](std::uint32_t number) {
      const Stage& stage = job.stage(number);
      return stage.spec().state && std::ranges::any_of(stage.known_tasks(), waits_with_state);
    };
    return std::ranges::any_of(job.stages_with_blocks, holds_blocks) ||
           std::ranges::any_of(job.ready_stages, holds_state);
  };
  return !worker.attempts.empty() || !worker.moves.empty() ||
         std::ranges::any_of(worker.jobs, has_files_there);
}

/// The share of a worker that one task takes, by the resource that runs out first. The task must fit in
/// `capacity`.
double share_taken(const Resources& need, const Resources& capacity) {
  std::uint64_t at_once = capacity.slots / need.slots;
  const auto limit_by = [&](std::uint64_t needed, std::uint64_t present) {
    if (needed > 0) at_once = std::min(at_once, present / needed);
  };
  limit_by(need.memory_bytes, capacity.memory_bytes);
  limit_by(need.disk_bytes, capacity.disk_bytes);
  limit_by(need.bandwidth_bytes_per_s, capacity.bandwidth_bytes_per_s);
  for (const Counted& some : need.counted) limit_by(some.count, capacity.count_of(some.name));
  return 1 / static_cast<double>(at_once);
}

/// Adds the workers that the stage's waiting tasks could keep busy to the first expected kind that could
/// finish them.
void add_wanted_workers(State& state, Job& job, const Stage& stage, std::vector<double>& wanted) {
  if (wanted.empty()) return;
  std::optional<std::uint32_t> first = stage.next_waiting(0);
  std::uint32_t waiting = stage.count(TaskState::waiting);
  const auto is_outlasted = [&](const WorkerOffer& kind) {
    return outlasts(job, {job.id(), stage.number(), *first}, kind);
  };
  for (; first && std::ranges::all_of(state.expected_kinds, is_outlasted); --waiting)
    first = stage.next_waiting(*first + 1);
  if (!first) return;
  const TaskId task{job.id(), stage.number(), *first};
  forget_blocking_estimate(state, job, task);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    const WorkerOffer& kind = state.expected_kinds[at];
    if (!could_finish_on(state, job, task, kind)) continue;
    wanted[at] += waiting * share_taken(stage.spec().need, kind.capacity);
    return;
  }
}

}  // namespace

std::vector<std::string> explain_waits(State& state, Job& job) {
  constexpr std::size_t kMaxLines = 30;
  if (job.verdict)
    return {job.settling ? "Its output is being committed or removed." : "Its tasks are being stopped."};
  if (!job.jobs_before.empty()) {
    const std::size_t others = job.jobs_before.size() - 1;
    return {fmt::format(
        "It comes after job {}{}.", *job.jobs_before.begin(),
        others == 0 ? ", which has not ended" : fmt::format(" and {} more that have not ended", others))};
  }
  std::vector<std::string> lines;
  add_steps(state, job, lines);
  LaneRound round(state, job.lane, 0);
  for (const std::uint32_t number : job.ready_stages) {
    Stage& stage = job.stage(number);
    const std::optional<policy::ReadyTask> task = round.first_waiting(job, stage);
    if (!task || lines.size() >= kMaxLines / 2) continue;
    lines.push_back(fmt::format("Waiting {} tasks: {}. The first waits because {}.", name_of(stage.spec()),
                                stage.count(TaskState::waiting), why_it_waits(state, job, *task, round)));
  }
  if (!lines.empty()) add_rivals(state, job, lines);
  for (const auto& [number, stage] : job.stages) {
    if (lines.size() < kMaxLines) add_delays(state, job, stage, lines);
  }
  for (const AttemptId id : job.attempts) {
    const auto awaited = state.waiters.find(id);
    if (awaited == state.waiters.end() || awaited->second.empty() || lines.size() >= kMaxLines) continue;
    lines.push_back(fmt::format("Task {} waits for job {}.", state.attempts.at(id).record.index,
                                *awaited->second.begin()));
  }
  if (job.is_open && job.unfinished_stages == 0)
    lines.emplace_back("It waits for its program to add a stage.");
  lines.resize(std::min(lines.size(), kMaxLines));
  return lines;
}

WorkerReport report_of(const State& state, WorkerId id, double now_s) {
  // A time of 0 means "none" in a report, so real times are at least this.
  constexpr double kLeastSeconds = 1e-3;
  const Worker& worker = state.workers[id];
  const WorkerOffer& offer = worker.view.offer;
  const double idle_since_s = std::max(worker.view.idle_since_s, worker.joined_s);
  return {.name = offer.name,
          .host = offer.host,
          .state = state_of(state, id),
          .pid = worker.present() ? offer.pid : 0,
          .slots = offer.capacity.slots,
          .running = running_on(state, id),
          .trust = state.trust.trust(id, now_s),
          .capacity = offer.capacity,
          .free = worker.view.free,
          .labels = offer.labels,
          .price = offer.price,
          .speed = offer.speed,
          .load = worker.view.load,
          .allocation = offer.allocation,
          .time_left_s =
              worker.present() && offer.leaves_s > 0 ? std::max(kLeastSeconds, offer.leaves_s - now_s) : 0,
          .idle_s = is_needed(state, id) ? 0 : std::max(kLeastSeconds, now_s - idle_since_s),
          .link_trust = state.trust.link_trust(id),
          .limits = offer.limits,
          .checked_results = worker.checked_results,
          .wrong_results = worker.wrong_results,
          .is_caught = state.caught_hosts.contains(offer.host)};
}

std::vector<WorkerReport> worker_reports(const State& state, double now_s) {
  std::map<std::string, std::set<JobId>> in_doubt;  // By host.
  const auto note_doubts = [&](const JobReport& job) {
    for (const std::string& host : job.doubted_hosts) in_doubt[host].insert(job.id);
  };
  for (const auto& [id, ended] : state.ended_jobs) note_doubts(ended.report);
  for (const auto& [id, job] : state.jobs) note_doubts(job.report);
  std::vector<WorkerReport> reports;
  for (WorkerId id = 0; id < state.workers.size(); ++id) {
    const auto doubts = in_doubt.find(state.host_of(id));
    const bool has_doubts = doubts != in_doubt.end();
    if (!state.workers[id].listed && !(has_doubts && state.workers[id].wrong_results > 0)) continue;
    reports.push_back(report_of(state, id, now_s));
    if (has_doubts) reports.back().jobs_in_doubt.assign(doubts->second.begin(), doubts->second.end());
  }
  std::ranges::sort(reports, {}, [](const WorkerReport& report) {
    return std::tuple(group_of(report.name), report.name.size(), std::string_view(report.name));
  });
  return reports;
}

Backlog backlog_of(State& state) {
  constexpr double kRoundingError = 1e-9;
  constexpr double kMostWanted = 1e9;
  std::vector<double> wanted(state.expected_kinds.size());
  for (const Lane& lane : state.lanes) {
    for (const Rank& rank : lane.ready_stages) {
      Job& job = state.jobs.at(rank.job);
      add_wanted_workers(state, job, job.stage(rank.stage), wanted);
    }
  }
  // A step needs some worker to list its input before it has tasks.
  for (const auto& [step, unlisted] : state.unlisted_steps) {
    if (!state.workers.active().empty()) break;
    const auto kind = std::ranges::find_if(
        state.expected_kinds,
        [&stage = state.stage_of(step)](const WorkerOffer& each) { return suits(each, stage.spec()); });
    if (kind == state.expected_kinds.end()) continue;
    double& count = wanted[static_cast<std::size_t>(kind - state.expected_kinds.begin())];
    count = std::max(count, 1.0);
  }
  Backlog backlog;
  for (const double workers : wanted) {
    backlog.wanted_workers.push_back(
        static_cast<std::uint32_t>(std::clamp(std::ceil(workers - kRoundingError), 0.0, kMostWanted)));
  }
  for (WorkerId id = 0; id < state.workers.size(); ++id) {
    const Worker& worker = state.workers[id];
    if (worker.present() && !worker.view.offer.allocation.empty())
      backlog.workers.push_back(report_of(state, id, state.now_s));
  }
  return backlog;
}

}  // namespace formic::core

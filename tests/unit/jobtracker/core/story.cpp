#include "story.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "common/base/overloaded.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "jobtracker/sim/workload.h"

namespace formic::core {

Story::Words::Words(std::string_view line) {
  for (const std::string_view word : split(line, ' ')) {
    const std::size_t equals = word.find('=');
    if (equals != std::string_view::npos) {
      options.emplace(word.substr(0, equals), word.substr(equals + 1));
    } else if (!word.empty()) {
      plain.emplace_back(word);
    }
  }
}

bool Story::Words::has(std::string_view word) const { return std::ranges::count(plain, word) > 0; }

std::vector<std::uint32_t> Story::Words::numbers(const std::string& name) const {
  std::vector<std::uint32_t> all;
  for (auto [next, end] = options.equal_range(name); next != end; ++next)
    all.push_back(parse_number<std::uint32_t>(next->second).value());
  return all;
}

std::uint32_t Story::Words::number(const std::string& name, std::uint32_t otherwise) const {
  return options.contains(name) ? numbers(name).front() : otherwise;
}

std::string Story::Words::text(const std::string& name, const std::string& otherwise) const {
  return options.contains(name) ? options.find(name)->second : otherwise;
}

Story::Story() {
  settings_.queues[0].policy = "fifo";
  settings_.recovery.backups = false;
  core_.emplace(settings_, StoredState{}, now_s_);
}

std::string Story::tell(const std::string& event) {
  const std::vector<std::string_view> lines = split(event, '\n');
  std::vector<StageDefinition> stages;
  for (std::size_t at = 1; at < lines.size(); ++at) stages.push_back(stage_of(Words(lines[at])));
  if (!stages.empty() && stages.front().spec.step) sim::make_steps(stages);
  act(Words(lines.front()), stages);
  flush();
  return said_.empty() ? "nothing\n" : std::exchange(said_, {});
}

StageDefinition Story::stage_of(const Words& words) {
  StageDefinition stage{{.kind = words.has("command") ? StageKind::command : StageKind::map,
                         .task_count = words.number("tasks", 1),
                         .need = {.memory_bytes = words.number("gib", 0) * kGiB},
                         .max_attempts = words.number("attempts", kDefaultMaxAttempts),
                         .name = words.plain.at(0),
                         .partitions = words.number("partitions", 0),
                         .partitioner = words.text("by", "hash"),
                         .record_type = words.text("makes", "text"),
                         .writes_output = words.has("output")}};
  for (const auto& [name, kind] : {std::pair("shuffle", EdgeKind::shuffle),
                                   {"same", EdgeKind::same_partition},
                                   {"broadcast", EdgeKind::broadcast},
                                   {"after", EdgeKind::after}}) {
    for (const std::uint32_t from : words.numbers(name)) stage.edges.push_back({from, kind, "text"});
  }
  for (const std::uint32_t from : words.numbers("reads"))
    stage.edges.insert(stage.edges.begin(), {from, EdgeKind::same_partition, std::string(kTextRecords)});
  if (words.options.contains("shuffle") && words.has("step")) stage.spec.kind = StageKind::reduce;
  if (words.has("step")) stage.spec.step.emplace();
  return stage;
}

void Story::act(const Words& words, const std::vector<StageDefinition>& stages) {
  const std::string& verb = words.plain.at(0);
  if (verb == "submit") return submit(words, stages);
  if (verb == "extend") return extend(words, stages);
  if (verb == "wait") return pass(parse_number<double>(words.plain.at(1)).value());
  if (verb == "queues") {
    settings_.queues.resize(1);
    for (std::size_t at = 1; at < words.plain.size(); ++at)
      settings_.queues.push_back({.name = words.plain[at], .policy = "blacklist", .weight = 3});
    return core_->reconfigure(settings_, now_s_);
  }
  if (verb == "restart-jobtracker") {
    const double stopped_s = std::exchange(now_s_, now_s_ + words.number("after", 0));
    core_.emplace(settings_, journal_.load(), now_s_, policy::make_policy, stopped_s);
    return;
  }
  if (!act_on_worker(words) && !act_on_attempts(words) && !act_on_listings(words)) ask(words);
}

void Story::submit(const Words& words, const std::vector<StageDefinition>& stages) {
  Submission submission{
      .spec = {.queue = words.text("queue", "default")}, .stages = stages, .open = words.has("open")};
  for (const std::uint32_t job : words.numbers("after")) submission.after.push_back(job);
  if (!stages.front().spec.step && (!stages.front().spec.is_command() || !stages.back().spec.is_command()))
    submission.spec.output.emplace();
  if (words.options.contains("from")) submission.waiter = running(words.text("from", "")).at(0);
  const auto answer = core_->submit(std::move(submission), now_s_);
  if (const auto* refusal = std::get_if<Refusal>(&answer)) say("refused: " + refusal->message);
}

void Story::extend(const Words& words, const std::vector<StageDefinition>& stages) {
  const JobId job = words.number("job", 1);
  ExtendJob extension{job,    words.number("serial", extensions_[job]),
                      stages, words.numbers("release"),
                      {},     words.has("close")};
  for (const std::uint32_t stage : words.numbers("observe"))
    extension.observed.push_back({stage, std::get<StageOutcome>(core_->stage(job, stage, now_s_)).digest});
  if (const auto refusal = core_->extend(std::move(extension), now_s_)) say("refused: " + refusal->message);
}

bool Story::act_on_worker(const Words& words) {
  const std::string& verb = words.plain.at(0);
  if (verb != "join" && verb != "silence" && verb != "exit" && verb != "wipe") return false;
  const std::string& name = words.plain.at(1);
  const auto [entry, is_new] = workers_.try_emplace(name);
  Worker& worker = entry->second;
  if (is_new) {
    const std::uint64_t memory_bytes = words.number("gib", 64) * kGiB;
    worker.offer = {.name = name,
                    .host = words.text("host", name),
                    .incarnation = 1,
                    .pid = 1,
                    .capacity = {words.number("slots", 1), memory_bytes},
                    .limits = {{HostLimit::Kind::memory, memory_bytes, "host", "its host"}}};
  }
  if (verb == "silence") core_->worker_lost(worker.id, now_s_);
  if (verb == "exit" || verb == "wipe") {
    core_->worker_exited(worker.id, /*orderly=*/false, now_s_);
    ++worker.offer.incarnation;
    worker.running.clear();
    worker.copying.clear();
    worker.listing.clear();
  }
  if (verb == "wipe") worker.outputs.clear();
  if (verb == "join" || verb == "wipe") join(worker, verb == "join");
  return true;
}

void Story::join(Worker& worker, bool disk_intact) {
  Join held{worker.offer, disk_intact, {worker.running.begin(), worker.running.end()}};
  for (const auto& [copy, output] : worker.copying) held.running.push_back(copy);
  for (const auto& [attempt, job] : worker.outputs) held.outputs.push_back({job, attempt});
  worker.id = std::get<WorkerId>(core_->worker_joined(held, now_s_));
}

bool Story::act_on_attempts(const Words& words) {
  const std::string& verb = words.plain.at(0);
  if (verb == "copied") {
    for (auto& [name, worker] : workers_) {
      for (const auto& [copy, output] : std::exchange(worker.copying, {})) {
        worker.outputs[output.attempt] = output.job;
        core_->attempt_reported(worker.id, {copy, Ending::succeeded}, now_s_);
      }
    }
    return true;
  }
  const std::map<std::string, Ending> endings{{"finish", Ending::succeeded},
                                              {"fail", Ending::failed},
                                              {"stopped", Ending::stopped},
                                              {"damaged", Ending::source_damaged},
                                              {"unreachable", Ending::source_unreachable}};
  if (!endings.contains(verb)) return false;
  for (const AttemptId id : running(words.plain.at(1))) {
    AttemptReport ended{.ending = endings.at(verb), .error = verb == "finish" ? "" : verb};
    for (const EdgeInput& edge : launches_.at(id).edges) {
      for (const BlockSource& source : *edge.sources) {
        for (const HeldOutput& output : source.outputs) {
          if (name_of(output.attempt) == words.text("input", "")) ended.bad_sources.push_back(output.attempt);
        }
      }
    }
    report(id, std::move(ended), words.number("version", 1));
  }
  return true;
}

bool Story::act_on_listings(const Words& words) {
  const std::string& verb = words.plain.at(0);
  if (verb != "listed" && verb != "unlisted") return false;
  for (auto& [name, worker] : workers_) {
    for (const auto& [id, order] : std::exchange(worker.listing, {})) {
      AttemptReport report{.attempt = id, .ending = Ending::failed, .error = "no such file"};
      if (verb == "listed") {
        const std::vector<Split> files(words.number("files", 0), {.ranges = {{}}});
        report = {.attempt = id,
                  .ending = Ending::succeeded,
                  .listing = Listing{.stages = {{.tasks = {.splits = files}}}}};
        for (const std::uint32_t reducers : words.numbers("reducers"))
          report.listing->stages.push_back({.spec = {.task_count = reducers}});
      }
      core_->attempt_reported(worker.id, report, now_s_);
    }
  }
  return true;
}

void Story::report(AttemptId id, AttemptReport report, std::uint32_t version) {
  Worker& worker = worker_of(id);
  const TaskId& task = launches_.at(id).task;
  const StageSpec& stage = stages_.at(task.job).at(task.stage);
  worker.running.erase(id);
  report.attempt = id;
  report.output_bytes = kGiB;
  if (report.ending == Ending::succeeded) report.digests.assign(std::max(1U, stage.partitions), version);
  if (report.ending == Ending::succeeded && stage.makes_blocks()) worker.outputs[id] = task.job;
  core_->attempt_reported(worker.id, report, now_s_);
}

void Story::ask(const Words& words) {
  const std::string& verb = words.plain.at(0);
  const JobId id = words.number("job", 1);
  if (verb == "explain") {
    for (const std::string& line : core_->explain(id, now_s_)) say(line);
  } else if (verb == "resize") {
    const auto refusal = core_->resize({id, {0, words.number("gib", 0) * kGiB}}, now_s_);
    say(refusal ? "refused: " + refusal->message : "resized");
  } else if (verb == "kill") {
    core_->kill(id, now_s_);
  } else if (verb == "lost-work") {
    say(fmt::format("{:.0f} s", core_->job(id, now_s_).value().lost_work_s));
  } else if (verb == "status") {
    const JobReport job = core_->job(id, now_s_).value();
    say(fmt::format("{} in queue {} under {}; {} attempts succeeded", formic::name_of(job.state), job.queue,
                    job.policy, job.attempts.succeeded));
    for (const StageReport& step : job.stages) say(fmt::format("{} {}/{}", step.name, step.done, step.total));
  } else {
    throw std::invalid_argument("unknown event " + verb);
  }
}

void Story::pass(double seconds) {
  for (const double until_s = now_s_ + seconds; now_s_ < until_s; flush())
    now_s_ = std::clamp(core_->next_deadline_s().value_or(until_s), now_s_, until_s);
}

void Story::flush() {
  const Effects effects = core_->flush(now_s_);
  core_->check_invariants();
  std::vector<std::string> ends;
  const auto note_stages = [&](JobId job, const std::vector<StageDefinition>& stages) {
    for (const StageDefinition& stage : stages) stages_[job].push_back(stage.spec);
  };
  for (const Record& record : effects.records) {
    journal_.store(record);
    if (const auto* added = std::get_if<JobAdded>(&record);
        added != nullptr && !stages_.contains(added->job)) {
      note_stages(added->job, added->submission->stages);
    } else if (const auto* extended = std::get_if<JobExtended>(&record)) {
      note_stages(extended->extension->job, extended->extension->stages);
      ++extensions_[extended->extension->job];
    } else if (const auto* listed = std::get_if<StepListed>(&record)) {
      std::uint32_t number = listed->stages->front().spec.step->first_stage;
      for (const StageDefinition& stage : *listed->stages) stages_.at(listed->job).at(number++) = stage.spec;
    } else if (const auto* ended = std::get_if<JobEnded>(&record)) {
      const JobReport& job = ended->report;
      ends.push_back(fmt::format("job {} {}{}{}", job.id, formic::name_of(job.state),
                                 job.error.empty() ? "" : ": ", job.error));
    }
  }
  for (const auto& [id, order] : effects.orders) {
    const auto is_it = [id = id](const auto& entry) { return entry.second.id == id; };
    obey(std::ranges::find_if(workers_, is_it)->second, order);
  }
  for (const std::string& line : ends) say(line);
  for (const SettleOutput& output : effects.outputs) {
    std::vector<std::string> winners;
    winners.reserve(output.winners.size());
    for (const Winner& winner : output.winners)
      winners.push_back(fmt::format("{} #{}", name_of(winner.attempt), launches_.at(winner.attempt).number));
    if (output.commit) say(fmt::format("commit {}", fmt::join(winners, ", ")));
    core_->output_settled(output.job, {}, now_s_, output.step);
    flush();
  }
}

void Story::obey(Worker& worker, const Order& order) {
  const std::string& name = worker.offer.name;
  std::visit(
      Overloaded{[&](const Launch& launch) {
                   launches_[launch.attempt] = launch;
                   worker.running.insert(launch.attempt);
                   say_launch(worker, launch);
                 },
                 [&](const Stop& stop) {
                   const bool is_copy = worker.copying.erase(stop.attempt) > 0;
                   say(fmt::format("{}: stop {}", name, is_copy ? "a copy" : name_of(stop.attempt)));
                 },
                 [&](const Thaw& thaw) { say(fmt::format("{}: thaw {}", name, name_of(thaw.attempt))); },
                 [&](const DropOutput& drop) {
                   worker.outputs.erase(drop.output.attempt);
                   say(fmt::format("{}: drop {}", name, name_of(drop.output.attempt)));
                 },
                 [&](const CopyOutput& copy) {
                   const HeldOutput& output = worker.copying[copy.copy] = copy.source.outputs.at(0);
                   say(fmt::format("{}: copy {} from {}", name, name_of(output.attempt), copy.source.worker));
                 },
                 [&](const ListInput& input) {
                   worker.listing[input.listing] = input;
                   say(fmt::format("{}: list the input of {}", name, input.stage.name));
                 },
                 [](const auto&) {}},
      order);
}

void Story::say_launch(const Worker& worker, const Launch& launch) {
  std::vector<std::string> inputs;
  for (const EdgeInput& edge : launch.edges) {
    for (const BlockSource& source : *edge.sources) {
      for (const HeldOutput& output : source.outputs)
        inputs.push_back(fmt::format("{}@{}", name_of(output.attempt), source.worker));
    }
  }
  say(fmt::format("{}: run {} #{}{}{}", worker.offer.name, name_of(launch.task), launch.number,
                  inputs.empty() ? "" : " on ", fmt::join(inputs, " ")));
}

std::string Story::name_of(const TaskId& task) const {
  return fmt::format("{}.{}", stages_.at(task.job).at(task.stage).name, task.index);
}

std::vector<AttemptId> Story::running(const std::string& name) const {
  std::vector<AttemptId> found;
  for (const auto& [worker_name, worker] : workers_) {
    for (const AttemptId id : worker.running) {
      if (name_of(id) == name || name_of(id).starts_with(name + ".")) found.push_back(id);
    }
  }
  if (found.empty()) throw std::invalid_argument(name + " does not run");
  return found;
}

Story::Worker& Story::worker_of(AttemptId attempt) {
  return std::ranges::find_if(workers_,
                              [&](const auto& entry) { return entry.second.running.contains(attempt); })
      ->second;
}

}  // namespace formic::core

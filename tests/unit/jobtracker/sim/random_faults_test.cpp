#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "auditor.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "common/config/settings_file.h"
#include "jobtracker/sim/simulation.h"
#include "tests/support/seeds.h"

namespace formic::sim {
namespace {

constexpr double kStormSeconds = 60;

/// Most runs leave most kinds of fault out, which reaches states that all of them at once would not.
double sometimes(Random& random, double most) { return random.chance(0.25) ? random.uniform(0, most) : 0; }

std::uint32_t from_one_to(Random& random, std::uint32_t most) {
  return 1 + static_cast<std::uint32_t>(random.below(most));
}

WorkerGroup random_group(Random& random, std::string name) {
  return {.name = std::move(name),
          .count = from_one_to(random, 3),
          .slots = from_one_to(random, 3),
          .price = random.uniform(0, 4),
          .faults = {.task_failure = sometimes(random, 0.9),
                     .crash = sometimes(random, 0.3),
                     .lost_disk = sometimes(random, 0.2),
                     .hang = sometimes(random, 0.2),
                     .damaged_block = sometimes(random, 0.4),
                     .slowness = 1 + sometimes(random, 5),
                     .message_drop = sometimes(random, 0.3),
                     .message_repeat = sometimes(random, 0.5),
                     .message_late = sometimes(random, 0.5),
                     .message_late_s = random.uniform(0, 2)}};
}

/// Adds an edge from `from` to the last stage, if the two can be made to agree on their partitions.
void connect(std::vector<StageShape>& stages, std::uint32_t from, EdgeKind kind) {
  StageShape& source = stages[from];
  StageShape& reader = stages.back();
  if (source.is_command || reader.is_command) kind = EdgeKind::after;
  if (reader.edges.empty() && kind == EdgeKind::same_partition) reader.task_count = source.task_count;
  if (reader.edges.empty() && kind == EdgeKind::shuffle && source.partitions > 0)
    reader.task_count = source.partitions;
  const std::uint32_t partitions = kind == EdgeKind::shuffle ? reader.task_count : 1;
  const bool agree = (source.partitions == 0 || source.partitions == partitions) &&
                     (kind != EdgeKind::same_partition || source.task_count == reader.task_count);
  if (agree && kind != EdgeKind::after) source.partitions = partitions;
  reader.edges.push_back({from, agree ? kind : EdgeKind::after});
}

/// Chains, diamonds, joins and loops, with several sources and outputs.
std::vector<StageShape> random_graph(Random& random) {
  constexpr std::array kKinds{EdgeKind::shuffle,        EdgeKind::shuffle,        EdgeKind::shuffle,
                              EdgeKind::same_partition, EdgeKind::same_partition, EdgeKind::broadcast};
  const std::uint32_t count = 1 + from_one_to(random, random.chance(0.3) ? 24 : 6);
  const double longest_s = random.chance(0.2) ? 0.01 : 30.0 / count;
  const double unrepeatable = random.chance(0.5) ? random.uniform(0, 0.6) : 0;
  const double awaited = random.chance(0.4) ? random.uniform() : 0;
  std::vector<StageShape> stages;
  for (std::uint32_t number = 0; number < count; ++number) {
    stages.push_back({.task_count = from_one_to(random, 4),
                      .duration_s = random.uniform(0.002, longest_s),
                      .bytes = random.below(random.chance(0.5) ? 1000 : 300'000'000),
                      .unrepeatable = random.chance(unrepeatable) ? random.uniform() : 0,
                      .name = random.chance(0.5) ? "loop" : "",
                      .is_command = awaited == 0 && number > 0 && random.chance(0.05),
                      .awaited = number + 1 < count && random.chance(awaited)});
    if (number == 0) continue;
    if (random.chance(0.85)) connect(stages, number - 1, kKinds[random.below(kKinds.size())]);
    while (random.chance(0.3))
      connect(stages, static_cast<std::uint32_t>(random.below(number)), kKinds[random.below(kKinds.size())]);
  }
  // A stage that only the client looks at.
  for (StageShape& stage : stages)
    stage.partitions += stage.awaited && stage.partitions == 0 && random.chance(0.5) ? 1 : 0;
  return stages;
}

/// Steps of commands and of MapReduce, which read files and the text that earlier ones keep.
std::vector<StageShape> random_flow(Random& random) {
  const std::uint32_t count = from_one_to(random, 10);
  const double longest_s = random.chance(0.2) ? 0.01 : 20.0 / count;
  const double unrepeatable = random.chance(0.3) ? random.uniform(0, 0.6) : 0;
  std::vector<StageShape> stages;
  std::vector<std::uint32_t> last_stages;
  for (std::uint32_t step = 0; step < count; ++step) {
    StageShape first{.task_count = from_one_to(random, 3),
                     .duration_s = random.uniform(0.002, longest_s),
                     .bytes = random.below(100'000'000),
                     .unrepeatable = random.chance(unrepeatable) ? random.uniform() : 0,
                     .name = "step" + std::to_string(step),
                     .is_command = random.chance(0.4)};
    first.file_count = first.task_count;
    for (const std::uint32_t earlier : last_stages) {
      if (!random.chance(2.0 / count)) continue;
      const bool reads = !first.is_command && stages[earlier].partitions > 0 && first.task_count < 20;
      first.edges.insert(reads ? first.edges.begin() : first.edges.end(),
                         {earlier, reads ? EdgeKind::same_partition : EdgeKind::after});
      first.task_count += reads ? stages[earlier].task_count : 0;
    }
    stages.push_back(first);
    if (!first.is_command && random.chance(0.6)) {
      first.task_count = stages.back().partitions = from_one_to(random, 3);
      first.edges = {{static_cast<std::uint32_t>(stages.size() - 1), EdgeKind::shuffle}};
      stages.push_back(first);
    }
    if (!first.is_command && random.chance(0.6)) stages.back().partitions = 1;
    last_stages.push_back(static_cast<std::uint32_t>(stages.size() - 1));
  }
  return stages;
}

/// Whether a client or a commit acts on results that may change, which rightly fails the job if they do.
bool may_act_on_changing_results(const Scenario& scenario) {
  return std::ranges::any_of(scenario.jobs, [](const JobShape& job) {
    return (job.is_flow || std::ranges::any_of(job.stages, &StageShape::awaited)) &&
           std::ranges::any_of(job.stages, [](const StageShape& stage) { return stage.unrepeatable > 0; });
  });
}

JobShape random_job(Random& random, const Settings& settings, bool limited) {
  JobShape job{.queue = settings.queues[random.below(settings.queues.size())].name,
               .at_s = random.uniform(0, kStormSeconds / 3),
               .repeat = from_one_to(random, 2),
               .duration_s = random.chance(0.25) ? 0.002 : random.uniform(0.1, 6),
               .spread = random.uniform(),
               .known = random.chance(0.5),
               .transfer_ratio = sometimes(random, 1),
               .checkpoint_s = sometimes(random, 2)};
  job.tasks = {.task_count = from_one_to(random, job.duration_s < 0.1 ? 60 : 12),
               .need = {from_one_to(random, settings.workers[0].slots)},
               .max_attempts = limited ? from_one_to(random, 4) : 0,
               .idempotent = random.chance(0.5),
               .time_limit_s = 5000};
  if (random.chance(0.5)) {
    job.is_flow = random.chance(0.4);
    job.stages = job.is_flow ? random_flow(random) : random_graph(random);
  } else if (random.chance(0.4)) {
    job.reducers = from_one_to(random, 5);
    job.reduce_duration_s = random.uniform(0.01, 5);
    job.shuffle_bytes = random.below(1'000'000'000);
    job.unrepeatable = random.chance(0.6) ? random.uniform() : 0;
  } else if (random.chance(0.7)) {
    job.state = {random.below(400'000'000), random.uniform(), random.chance(0.3), sometimes(random, 1),
                 sometimes(random, 2)};
    job.tasks.task_count = from_one_to(random, 4);
    job.duration_s = random.uniform(1, 15);
  }
  job.terms = {static_cast<std::int32_t>(random.below(3)), sometimes(random, 30), sometimes(random, 100)};
  job.use = {random.uniform(0, job.tasks.need.slots), random.below(kGiB), sometimes(random, 100),
             sometimes(random, 100)};
  if (random.chance(0.1)) job.tasks.labels = {"first"};
  job.tasks.need.counted = random.chance(0.1) ? settings.workers[0].counted : std::vector<Counted>{};
  if (random.chance(0.4)) job.tasks.need.memory_bytes = from_one_to(random, 8) * kGiB;
  job.no_queue = random.chance(0.1);
  job.retry = random.chance(0.5);
  if (!job.state && job.stages.empty() && job.reducers == 0 && random.chance(0.5))
    job.checkpoint_cost_s = sometimes(random, 1);
  return job;
}

std::vector<QueueSettings> with_random_policies(Random& random, std::vector<QueueSettings> queues) {
  const std::vector<PolicyInfo> policies = policy::catalog();
  for (QueueSettings& queue : queues) queue.policy = policies[random.below(policies.size())].name;
  return queues;
}

void add_random_requests(Random& random, Scenario& scenario, bool limited) {
  const std::vector<WorkerGroup> workers = config::named_workers(scenario.settings.workers);
  for (std::uint64_t count = random.below(40); count > 0; --count) {
    const double at_s = random.uniform(0, kStormSeconds * 0.6);
    const JobId job = from_one_to(random, 3);
    const std::string& worker = workers[random.below(workers.size())].name;
    const double kind = random.uniform();
    if (kind < 0.85) {
      const MoveTask move{job, static_cast<std::int64_t>(random.below(2)), random.chance(0.5) ? worker : "",
                          static_cast<MoveKind>(random.below(3))};
      scenario.requests.push_back({at_s, move});
      // Most faults would otherwise miss the moment in which a task moves.
      if (!random.chance(0.15)) continue;
      const bool tracker = random.chance(0.3);
      scenario.faults.push_back(
          {tracker || random.chance(0.7) ? FaultKind::kill : FaultKind::cut,
           tracker ? std::string(kJobTrackerName) : workers[random.below(workers.size())].name,
           at_s + random.uniform(0, 2), random.uniform(0, random.chance(0.7) ? 1 : 15)});
    } else if (kind < 0.87) {
      for (AttemptId waiter = 1; waiter <= 8; ++waiter)
        scenario.requests.push_back({at_s, GetJob{job, 0, waiter}});
    } else if (kind < 0.91) {
      scenario.requests.push_back({at_s, DrainWorker{worker, true, random.chance(0.5)}});
      scenario.requests.push_back({2 * kStormSeconds, DrainWorker{worker, false}});
    } else if (kind < 0.95) {
      scenario.requests.push_back(
          {at_s, ResizeJob{job, {from_one_to(random, scenario.settings.workers[0].slots)}}});
    } else if (kind < 0.98) {
      scenario.requests.push_back({at_s, with_random_policies(random, scenario.settings.queues)});
    } else if (limited) {
      scenario.requests.push_back({at_s, KillJob{job}});
    }
  }
}

bool loses_disks(const Scenario& scenario) {
  return std::ranges::any_of(scenario.faults,
                             [](const TimedFault& fault) { return fault.kind == FaultKind::wipe; }) ||
         std::ranges::any_of(scenario.settings.workers,
                             [](const WorkerGroup& group) { return group.faults.lost_disk > 0; });
}

/// With `limited` false there is no limit on attempts, so every job must succeed.
Scenario random_scenario(Random& random, bool limited) {
  Scenario scenario;
  Settings& settings = scenario.settings;
  if (random.chance(0.3))
    settings.queues.push_back({.name = "other", .weight = random.uniform(0.5, 3), .max_jobs = 2});
  settings.queues = with_random_policies(random, settings.queues);
  settings.workers = {random_group(random, "first"), random_group(random, "second")};
  settings.workers[1].standby = random.chance(0.2);
  settings.workers[0].labels = {"first"};
  settings.workers[0].counted = {{"gpu", 1}};
  settings.workers[0].speed = random.uniform(0.5, 2);
  for (WorkerGroup& group : settings.workers) group.host = random.chance(0.4) ? "shared" : "";
  settings.kept_jobs = from_one_to(random, 4);
  settings.recovery = {.heartbeat_s = 0.5,
                       .worker_timeout_s = random.uniform(4, 12),
                       .task_timeout_s = random.uniform(5, 30),
                       .max_lost_attempts = limited ? from_one_to(random, 5) : 0,
                       .backups = random.chance(0.8),
                       .straggler_factor = random.uniform(1, 3),
                       .straggler_min_s = random.uniform(0, 3)};
  scenario.conditions = {.latency_s = random.chance(0.3) ? 0 : random.uniform(0, 0.1),
                         .repair_s = random.uniform(0, 8),
                         .host_memory_bytes = random.chance(0.7) ? 8 * kGiB : 0,
                         .host_gpus = static_cast<std::uint32_t>(random.below(3)),
                         .link_failures_per_s = {{"first", sometimes(random, 1)}},
                         .calm_at_s = kStormSeconds};
  for (std::uint32_t count = from_one_to(random, 3); count > 0; --count) {
    scenario.jobs.push_back(random_job(random, settings, limited));
  }

  // More tasks than a round shows, ahead of all the others.
  if (random.chance(0.005)) {
    scenario.jobs.push_back({.tasks = {.task_count = 1100,
                                       .need = {.counted = {{"gpu", 1}}},
                                       .max_attempts = 0,
                                       .time_limit_s = 5000},
                             .duration_s = 0.5});
  }
  constexpr std::array kKinds{FaultKind::kill, FaultKind::wipe, FaultKind::pause, FaultKind::cut,
                              FaultKind::corrupt};
  const std::vector<WorkerGroup> workers = config::named_workers(settings.workers);
  const bool may_wipe = random.chance(0.5);
  for (std::uint64_t count = random.below(16); count > 0; --count) {
    TimedFault fault{kKinds[random.below(kKinds.size())], workers[random.below(workers.size())].name,
                     random.uniform(0, kStormSeconds / 2), random.uniform(0, random.chance(0.5) ? 1 : 25)};
    if (fault.kind == FaultKind::wipe && !may_wipe) continue;
    if (fault.kind == FaultKind::kill && random.chance(0.6)) fault.target = kJobTrackerName;
    // Some land among the first messages of a job, where a job of short tasks is most exposed.
    if (random.chance(0.3)) fault.at_s = scenario.jobs[0].at_s + random.uniform(0, 0.3);
    scenario.faults.push_back(std::move(fault));
  }
  if (random.chance(0.6)) add_random_requests(random, scenario, limited);
  return scenario;
}

TEST(RandomFaults, BreakNoPromiseAndEveryJobEnds) {
  test::for_each_seed(400, [](std::uint64_t seed) {
    Random random(seed);
    const bool limited = random.chance(0.4);
    const Scenario scenario = random_scenario(random, limited);
    Auditor auditor;
    auditor.state_is_safe = !loses_disks(scenario);
    std::vector<JobReport> jobs;
    ASSERT_NO_THROW(jobs = simulate(scenario, settings_for(scenario, "", seed), {.observer = &auditor}).jobs);
    for (const JobReport& job : jobs) {
      const bool is_unrepeatable =
          may_act_on_changing_results(scenario) && job.error.find("gave other results") != std::string::npos;
      EXPECT_TRUE(limited || is_unrepeatable || job.state == JobState::succeeded) << job.error;
    }
  });
}

/// Adds a host that gives wrong results. Two others can run every task.
void add_wrong_host(Random& random, Scenario& scenario, Verify verify) {
  std::vector<WorkerGroup>& groups = scenario.settings.workers;
  groups[0].count = std::max(groups[0].count, 2U);
  groups[0].host.clear();
  WorkerGroup wrong = random_group(random, "wrong");
  wrong.host = "wrong";
  wrong.labels = {"first"};
  wrong.faults.wrong_result = random.chance(0.3) ? 1 : random.uniform();
  wrong.faults.wrong_from_job = static_cast<double>(random.below(3));
  groups.push_back(std::move(wrong));
  for (JobShape& job : scenario.jobs) {
    job.terms.verify = verify;
    job.tasks.idempotent = true;
    job.state.reset();
    job.checkpoint_cost_s.reset();
    job.unrepeatable = 0;
    for (StageShape& stage : job.stages) stage.unrepeatable = 0;
  }
}

void verify_all_with_a_wrong_host(std::uint64_t seed) {
  Random random(seed);
  Scenario scenario = random_scenario(random, /*limited=*/false);
  add_wrong_host(random, scenario, Verify::all);
  Auditor auditor;
  sim::Run run;
  ASSERT_NO_THROW(run = simulate(scenario, settings_for(scenario, "", seed), {.observer = &auditor}));
  EXPECT_EQ(figures_of(run).wrong_accepted, 0);
  for (const JobReport& job : run.jobs)  // Hosts may be away for longer than a recheck waits.
    EXPECT_TRUE(job.state == JobState::succeeded || job.error.find("add a host") != std::string::npos)
        << job.error;
}

TEST(RandomFaults, BreakNoPromiseWithAWrongHostUnderVerifyAll) {
  test::for_each_seed(100, verify_all_with_a_wrong_host);
}

TEST(RandomFaults, LeaveNoTaskBehindARecheckThatFitsNowhere) {
  verify_all_with_a_wrong_host(80775);  // Under heft.
  verify_all_with_a_wrong_host(85781);  // Under blacklist.
}

TEST(RandomFaults, BreakNoPromiseInGoingBackOverAWrongHost) {
  test::for_each_seed(30, [&](std::uint64_t seed) {
    Random random(seed);
    Scenario scenario = random_scenario(random, /*limited=*/false);
    add_wrong_host(random, scenario, Verify::trust);
    scenario.jobs.insert(scenario.jobs.begin(), {.tasks = {.task_count = 150, .max_attempts = 0},
                                                 .duration_s = 0.01,
                                                 .reducers = 1,
                                                 .reduce_duration_s = 0.01});
    scenario.settings.workers.back().faults.wrong_from_job = 2;
    Auditor auditor;
    ASSERT_NO_THROW(simulate(scenario, settings_for(scenario, "", seed), {.observer = &auditor}));
  });
}

TEST(RandomFaults, AreReplayedByTheirSeed) {
  test::for_each_seed(20, [](std::uint64_t seed) {
    Random random(seed);
    const Scenario scenario = random_scenario(random, true);
    const Settings settings = settings_for(scenario, "", seed);
    EXPECT_TRUE(simulate(scenario, settings).jobs == simulate(scenario, settings).jobs);
  });
}

}  // namespace
}  // namespace formic::sim

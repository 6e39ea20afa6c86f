#include <gmock/gmock.h>

#include <algorithm>

#include "jobtracker/sim/run.h"
#include "jobtracker/sim/simulation.h"
#include "tests/support/seeds.h"

namespace formic::policy {
namespace {

using sim::JobShape;
using sim::Scenario;

/// What a simulation did.
struct Trial final : sim::Observer {
  Trial(const Scenario& scenario, const std::string& policy, std::uint64_t seed = 1,
        const PolicyOptions& options = {}) {
    Settings settings = sim::settings_for(scenario, policy, seed);
    settings.queues.front().options = options;
    const sim::Run run = sim::simulate(scenario, settings, {.observer = this});
    jobs = run.jobs;
    figures = sim::figures_of(run);
  }

  void flushed(core::Core& core, const core::Effects& effects, double now_s) override {
    searches += effects.searches.size();
    for (const Record& record : effects.records) {
      if (const auto* attempt = std::get_if<AttemptRecord>(&record)) attempts[attempt->id] = *attempt;
      if (!std::holds_alternative<JobEnded>(record)) continue;
      for (const WorkerReport& worker : core.workers(now_s)) trust[worker.name].push_back(worker.trust);
    }
  }

  [[nodiscard]] std::size_t count(const std::function<bool(const AttemptRecord&)>& holds) const {
    return std::ranges::count_if(attempts, [&](const auto& entry) { return holds(entry.second); });
  }
  [[nodiscard]] std::size_t count_on(std::string_view prefix, double from_s = 0) const {
    return count([&](const AttemptRecord& attempt) {
      return attempt.worker.starts_with(prefix) && attempt.started_s >= from_s;
    });
  }

  std::vector<JobReport> jobs;
  sim::Figures figures;
  std::map<AttemptId, AttemptRecord> attempts;
  std::map<std::string, std::vector<double>> trust;  ///< At the end of each job.
  std::size_t searches = 0;
};

WorkerGroup group(std::string name, std::uint32_t count, FaultSpec faults = {}) {
  return {.name = std::move(name), .count = count, .faults = faults};
}

JobShape job(std::uint32_t tasks, std::uint32_t repeat = 1, double spread = 0) {
  return {.repeat = repeat, .tasks = {.task_count = tasks, .max_attempts = 0}, .spread = spread};
}

Scenario scenario_of(std::vector<WorkerGroup> workers, std::vector<JobShape> jobs) {
  return {.settings = {.workers = std::move(workers)}, .jobs = std::move(jobs)};
}

TEST(EveryPolicy, FinishesMixedWorkOnUnlikeWorkersAndGivesReasons) {
  JobShape wide = job(6);
  wide.tasks.need.slots = 3;
  JobShape shuffle = job(20, 2, 0.5);
  shuffle.reducers = 3;
  shuffle.shuffle_bytes = 100'000'000;
  const Scenario scenario = scenario_of({group("slow", 1, {.slowness = 4}),
                                         group("flaky", 2, {.task_failure = 0.5}),
                                         {.name = "big", .slots = 4}},
                                        {wide, job(40, 2, 0.9), shuffle});
  for (const PolicyInfo& policy : catalog()) {
    test::for_each_seed(3, [&](std::uint64_t seed) {
      const Trial trial(scenario, policy.name, seed);
      EXPECT_EQ(trial.figures.succeeded, 6 + 80 + 46) << policy.name;
      EXPECT_EQ(trial.count([](const AttemptRecord& attempt) {
        return attempt.reason.empty() || attempt.reason == "the policy left the cluster idle";
      }),
                0)
          << policy.name;
    });
  }
}

TEST(EveryPolicy, LeavesNoHealthyWorkerIdle) {
  for (const PolicyInfo& policy : catalog()) {
    const Trial trial(scenario_of({group("one", 100), {.name = "four", .count = 25, .slots = 4}}, {job(600)}),
                      policy.name);
    EXPECT_NEAR(trial.figures.makespan_s, 3, 0.01) << policy.name;
  }
}

TEST(EveryPolicy, UsesABadWorkerThatIsTheOnlyOne) {
  for (const PolicyInfo& policy : catalog()) {
    const Trial trial(scenario_of({group("bad", 1, {.task_failure = 0.8})}, {job(20)}), policy.name);
    EXPECT_EQ(trial.figures.succeeded, 20) << policy.name;
    EXPECT_NEAR(trial.figures.makespan_s, 20 + trial.figures.failed, 0.01) << policy.name;
  }
}

TEST(MinMaxPolicy, StartWithTheShortestOrTheLongest) {
  const Scenario scenario = scenario_of({group("only", 1)}, {job(10, 1, 0.9)});
  for (const std::string policy : {"min-min", "max-min"}) {
    std::vector<double> runs_s;
    for (const auto& [id, attempt] : Trial(scenario, policy).attempts) runs_s.push_back(attempt.run_s);
    if (policy == "max-min") std::ranges::reverse(runs_s);
    EXPECT_EQ(runs_s.size(), 10);
    EXPECT_TRUE(std::ranges::is_sorted(runs_s)) << policy;
  }
}

TEST(Blacklist, BansAfterRepeatedFailuresAndForgivesAfterThePeriod) {
  const Scenario scenario = scenario_of({group("good", 2), group("bad", 1, {.task_failure = 1})}, {job(100)});
  EXPECT_EQ(Trial(scenario, "blacklist").count_on("bad"), 2);
  EXPECT_EQ(Trial(scenario, "blacklist", 1, {{"period_s", 30}}).count_on("bad"), 4);
}

TEST(TrustAcosa, HalvesFailuresOnThePapersClusterAtLittleCostInTime) {
  for (const double spread : {0.0, 0.5}) {
    const Scenario scenario = scenario_of({group("sound", 10), group("shaky", 6, {.task_failure = 0.5}),
                                           group("failing", 4, {.task_failure = 0.8})},
                                          {job(100, 10, spread)});
    std::map<std::string, std::vector<sim::Figures>> runs;
    for (const std::string policy : {"fifo", "trust-acosa"}) {
      for (std::uint64_t seed = 1; seed <= 4; ++seed)
        runs[policy].push_back(Trial(scenario, policy, seed).figures);
    }
    const sim::Figures fifo = sim::summarize(runs["fifo"]).mean;
    const sim::Figures ours = sim::summarize(runs["trust-acosa"]).mean;
    EXPECT_LE(ours.failed, 0.5 * fifo.failed) << spread;
    EXPECT_LE(ours.makespan_s, 1.05 * fifo.makespan_s) << spread;
  }
}

TEST(TrustAcosa, LetsAMendedWorkerEarnItsTrustBack) {
  Scenario scenario = scenario_of({group("good", 3), group("mended", 1, {.task_failure = 1})}, {job(60, 8)});
  scenario.conditions.calm_at_s = 40;
  const Trial trial(scenario, "trust-acosa");
  EXPECT_LT(trial.trust.at("mended-0").front(), 0.4);
  EXPECT_GT(trial.trust.at("mended-0").back(), 0.95);
  EXPECT_EQ(Trial(scenario, "trust-acosa", 1, {{"probe_share", 0}}).count_on("mended", 40), 0);
}

TEST(TrustAcosa, BlamesNoWorkerForAJobThatFailsEverywhere) {
  JobShape doomed = job(20);
  doomed.tasks.max_attempts = 4;
  const Trial trial(scenario_of({group("any", 4, {.task_failure = 1})}, {doomed}), "trust-acosa");
  EXPECT_EQ(trial.figures.failed_jobs, 1);
  for (const auto& [worker, trust] : trial.trust) EXPECT_EQ(trust.back(), 1) << worker;
}

TEST(TrustAcosa, AvoidsAWorkerThatWasJustRepairedAmongMany) {
  JobShape trickle = job(1, 300);
  trickle.every_s = 0.1;
  Scenario scenario = scenario_of({group("steady", 60), group("shaky", 1)}, {trickle});
  for (const double at_s : {1.0, 2.0, 3.0}) {
    scenario.faults.push_back({.target = "shaky-0", .at_s = at_s, .for_s = 0.5});
  }
  EXPECT_GT(Trial(scenario, "fifo").count_on("shaky", 3), 0);
  EXPECT_EQ(Trial(scenario, "trust-acosa").count_on("shaky", 3), 0);
}

TEST(TrustAcosa, KeepsBackupsOffDistrustedWorkers) {
  JobShape shape = job(30, 10);
  shape.tasks.idempotent = true;
  shape.tasks.silence_limit_s = 600;
  const Trial trial(
      scenario_of({group("good", 4, {.hang = 0.03}), group("bad", 2, {.task_failure = 0.9})}, {shape}),
      "trust-acosa");
  EXPECT_GT(trial.count([](const AttemptRecord& attempt) { return attempt.backup; }), 3);
  EXPECT_EQ(trial.count([](const AttemptRecord& attempt) {
    return attempt.backup && attempt.worker.starts_with("bad") && attempt.trust < 0.3;
  }),
            0);
}

TEST(TrustAcosa, SendsAReducerToItsData) {
  JobShape shape = job(1, 6);
  shape.reducers = 1;
  shape.shuffle_bytes = 1'000'000'000;
  shape.terms.verify = Verify::off;
  Scenario scenario = scenario_of({group("any", 20)}, {shape});
  scenario.settings.same_host_shortcut = false;
  std::map<JobId, std::vector<std::string>> workers;
  for (const auto& [id, attempt] : Trial(scenario, "trust-acosa").attempts) {
    workers[attempt.task.job].push_back(attempt.worker);
  }
  EXPECT_EQ(workers.size(), 6);
  for (const auto& [id, names] : workers) EXPECT_THAT(names, testing::ElementsAre(names[0], names[0]));
}

TEST(TrustAcosa, ShortensAJobOfUnlikeTasksBySearching) {
  const Scenario scenario =
      scenario_of({group("fast", 3), group("slow", 3, {.slowness = 3})}, {job(30, 40, 0.9)});
  const Trial searched(scenario, "trust-acosa");
  const Trial greedy(scenario, "trust-acosa", 1, {{"search_share", 0}});
  EXPECT_GT(searched.searches, 0);
  EXPECT_EQ(greedy.searches, 0);
  EXPECT_LT(searched.figures.makespan_s, 0.99 * greedy.figures.makespan_s);
  EXPECT_LT(greedy.figures.makespan_s, Trial(scenario, "fifo").figures.makespan_s);
}

TEST(TrustAcosa, DoesNotSearchWhereOrderCannotMatter) {
  EXPECT_EQ(Trial(scenario_of({group("any", 4)}, {job(100)}), "trust-acosa").searches, 0);
}

}  // namespace
}  // namespace formic::policy

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>

#include "tests/harness/staged_jobs.h"
#include "tests/support/models.h"

namespace formic::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kOneWorker = "\n[[workers]]\n";

std::string with_one_worker(std::string_view config) { return fmt::format("{}{}", config, kOneWorker); }

/// Such as "grid fifo 2".
Words queues_of(const Sandbox& box) {
  Words queues;
  for (const JsonValue& queue : box.json({"queues"}).items()) {
    queues.push_back(fmt::format("{} {} {}{}", queue["name"].text(), queue["policy"].text(),
                                 queue["weight"].number(),
                                 queue["closed"].dump() == "true" ? " closed" : ""));
  }
  return sorted(queues);
}

Words policies_of(const Sandbox& box) {
  Words names;
  for (const JsonValue& policy : box.json({"policies"}).items()) names.push_back(policy["name"].text());
  return names;
}

TEST(Queues, ServeHigherPrioritiesFirstAndRefuseWhenFull) {
  const Sandbox box;
  box.up(with_one_worker("[queues.default]\npolicy = 'fifo'\nmax_jobs = 4"));
  std::optional<File> gate = closed_gate(box, "gate");
  box.ok({"submit", "flock", "-s", "gate", "true"});
  for (const char* priority : {"-1", "0", "5"}) {
    box.ok({"submit", "--priority", priority, "sh", "-c", "echo $0 >> order", priority});
  }
  expect_refusal(box, box.run({"submit", "true"}), 1, {"'default' is full", "try again in"});
  const JsonValue queue = box.json({"queues"}).items().at(0);
  EXPECT_EQ(queue["jobs"].integer(), 4);
  EXPECT_EQ(queue["waiting_tasks"].integer(), 3);
  EXPECT_EQ(queue["used_slots"].integer(), 1);
  gate.reset();
  box.ok({"wait", "2"});
  EXPECT_EQ(box.read("order"), "5\n0\n-1\n");
}

TEST(Reload, ABadFileChangesNothingAndAGoodOneOutlivesARestart) {
  const Sandbox box;
  box.up(with_one_worker("[queues.grid]\npolicy = 'fifo'"));
  const auto reload = [&](std::string_view config) {
    box.write("cluster.toml", with_one_worker(config));
    return box.run({"reload"});
  };
  expect_refusal(box, reload("[queues.grid]\nweight = 2\npolicy = 'min-mim'"), 2,
                 {"cluster.toml:3", "did you mean 'min-min'"});
  expect_refusal(box, reload("[queues.new]\n[queues.grid]\nwieght = 2"), 2,
                 {"cluster.toml:3", "did you mean 'weight'"});
  expect_refusal(box, reload("[queues.grid]\nweight = 0"), 2, {"cluster.toml:2", "'weight'"});
  EXPECT_THAT(queues_of(box), ElementsAre("default trust-acosa 1", "grid fifo 1"));

  const Result good = reload(
      "[queues.grid]\npolicy = 'min-min'\nweight = 3\n[recovery]\nworker_timeout = 20\n[[workers]]\nname = "
      "'more'");
  EXPECT_EQ(good.status, 0);
  EXPECT_THAT(good.err, AllOf(HasSubstr("grid now has policy min-min, weight 3"),
                              HasSubstr("started again: [[workers]], recovery.worker_timeout")));
  box.shell("rm cluster.toml");
  box.ok({"fault", "kill", "jobtracker"});
  EXPECT_THAT(queues_of(box), ElementsAre("default trust-acosa 1", "grid min-min 3"));
  EXPECT_EQ(box.json({"workers"}).items().size(), 1U);
  expect_refusal(box, box.run({"reload"}), 2, {"cluster.toml"});
}

TEST(Reload, FollowsSighupAndKeepsTheFlagsOfClusterUp) {
  const Sandbox box;
  box.write("lab.toml", "");
  const JsonValue cluster =
      box.json({"cluster", "up", "--config", "lab.toml", "--workers", "1", "--policy", "fifo"});
  int weight = 1;
  for (const char* daemon : {"jobtracker", "supervisor"}) {
    box.write("lab.toml", fmt::format("[queues.default]\npolicy = 'min-min'\nweight = {}", ++weight));
    ASSERT_EQ(::kill(cluster[daemon]["pid"].integer(), SIGHUP), 0);
    await(daemon, [&] { return queues_of(box) == Words{fmt::format("default fifo {}", weight)}; });
  }
  EXPECT_THAT(box.ok({"reload"}).err, AllOf(HasSubstr("Nothing has changed"), HasSubstr("--policy"),
                                            testing::Not(HasSubstr("[[workers]]"))));
  EXPECT_EQ(box.json({"cluster", "status"})["jobtracker"].dump(), cluster["jobtracker"].dump());
  box.ok({"cluster", "down"});
  box.ok({"cluster", "up", "--workers", "1"});
  expect_refusal(box, box.run({"reload"}), 1, {"--config"});
}

TEST(Reload, RemovingAQueueLosesNoneOfItsJobs) {
  const Sandbox box;
  box.up(with_one_worker("[queues.grid]\npolicy = 'fifo'"));
  std::optional<File> gate = closed_gate(box, "gate");
  for (int job = 0; job < 2; ++job)
    box.ok({"submit", "--queue", "grid", "--array", "1-2", "flock", "-s", "gate", "true"});
  box.write("cluster.toml", kOneWorker);
  EXPECT_THAT(box.ok({"reload"}).err, HasSubstr("grid is closed"));
  EXPECT_THAT(queues_of(box), ElementsAre("default trust-acosa 1", "grid fifo 1 closed"));
  expect_refusal(box, box.run({"submit", "--queue", "grid", "true"}), 2, {"no queue 'grid'"});
  box.ok({"fault", "kill", "jobtracker"});
  gate.reset();
  for (const char* job : {"1", "2"}) EXPECT_EQ(box.json({"wait", job})["attempts"]["succeeded"].integer(), 2);
  EXPECT_THAT(queues_of(box), ElementsAre("default trust-acosa 1"));
}

/// Queue qN has the policy `shift` places after the Nth, and a resource qN of which there are two in all.
std::string queue_for_each(const Words& policies, std::size_t shift) {
  std::string text = fmt::format("[queues.default]\npolicy = '{}'\n", policies[shift]);
  std::string workers = fmt::format("[[workers]]\ncount = 2\nslots = {}\n", policies.size() + 2);
  for (std::size_t queue = 0; queue < policies.size(); ++queue) {
    text += fmt::format("[queues.q{}]\npolicy = '{}'\n", queue, policies[(queue + shift) % policies.size()]);
    workers += fmt::format("resources.q{} = 1\n", queue);
  }
  return text + workers;
}

TEST(EveryPolicy, RunsBesideTheOthersAcrossAReloadThatSwapsThem) {
  const Sandbox box;
  const Words policies = policies_of(box);
  box.up(queue_for_each(policies, 0));
  box.ok(probe_job(box, 4, "@map-1", {"--detach"}));
  await_gate(box, "@map-1");
  std::optional<File> gate = closed_gate(box, "gate");
  Words tasks;
  for (std::size_t number = 0; number < policies.size(); ++number) {
    const std::string queue = fmt::format("q{}", number);
    // At most two of the five run at once, so some end before the reload, some span it and some follow it.
    box.ok({"submit", "--queue", queue, "--resource", queue + "=1", "--array", "1-5", "sh", "-c",
            "i=$FORMIC_TASK_INDEX; [ $i = 1 ] || { touch $0.held; flock -s gate true; }; echo $0.$i >> done",
            queue});
    for (int task = 1; task <= 5; ++task) tasks.push_back(fmt::format("{}.{}", queue, task));
  }
  for (std::size_t number = 0; number < policies.size(); ++number) {
    await("a task under " + policies[number], [&] { return box.exists(fmt::format("q{}.held", number)); });
  }
  box.write("cluster.toml", queue_for_each(policies, 1));
  box.ok({"reload"});
  gate.reset();
  open_gate(box, "@map-1");
  for (std::size_t number = 0; number < policies.size(); ++number) {
    const JsonValue job = box.json({"wait", std::to_string(number + 2)});
    EXPECT_EQ(job["policy"].text(), policies[(number + 1) % policies.size()]);
    EXPECT_EQ(job["attempts"].dump(), R"({"failed":0,"killed":0,"lost":0,"succeeded":5})")
        << policies[number];
  }
  EXPECT_EQ(sorted(lines_of(box.read("done"))), sorted(tasks));
  EXPECT_EQ(box.json({"wait", "1"})["policy"].text(), policies[1]);
  expect_counts(box, text_of(box, "in"));
}

TEST(EveryPolicy, RunsAMapReduceJobToTheExactResult) {
  const Sandbox box;
  box.ok({"cluster", "up", "--workers", "3"});
  probe_job(box, 6, "last words");
  for (const std::string& policy : policies_of(box)) {
    SCOPED_TRACE(policy);
    const JsonValue job = box.json({"run", "wordcount", "in", "-o", policy, "--split-size", "2000",
                                    "--reducers", "3", "--policy", policy});
    EXPECT_EQ(job["policy"].text(), policy);
    expect_counts(box, text_of(box, "in"), policy);
  }
}

constexpr std::string_view kTinyScenario = R"([[workers]]
count = 2
price = 3
[[jobs]]
tasks = 4
duration = "50ms"
)";

TEST(Simulate, ComparesPoliciesOnAScenarioOrOnTraces) {
  const Sandbox box;
  box.write("tiny.toml", kTinyScenario);
  const auto results = box.json({"simulate", "tiny.toml", "--policy", "fifo,min-min"}).items();
  ASSERT_EQ(results.size(), 2U);
  EXPECT_EQ(results[1]["policy"].text(), "min-min");
  EXPECT_NEAR(results[0]["makespan_s"].number(), 0.1, 1e-6);
  EXPECT_NEAR(results[0]["cost"].number(), 0.6, 1e-6);
  EXPECT_THAT(box.ok({"simulate", "tiny.toml"}).out, AllOf(HasSubstr("fifo"), HasSubstr("trust-acosa")));
  expect_refusal(box, box.run({"simulate", "tiny.toml", "--set", "jobs.0.taks=1"}), 2,
                 {"did you mean 'tasks'"});

  box.write("tasks.csv", "submit_s,duration_s\n0,10\n");
  box.write("outages.csv", "worker,down_s,up_s\n0,4,6\n");
  const JsonValue traced = box.json({"simulate", "--workers", "1", "--tasks", "tasks.csv", "--outages",
                                     "outages.csv", "--policy", "fifo"})
                               .items()
                               .at(0);
  EXPECT_NEAR(traced["makespan_s"].number(), 16, 1e-6);
  EXPECT_NEAR(traced["lost_work_s"].number(), 4, 1e-6);
}

TEST(Simulate, WritesNoOutputOverItsScenario) {
  const Sandbox box;
  box.write("tiny.toml", kTinyScenario);
  for (const char* flag : {"--csv", "--attempts", "--report"})
    expect_refusal(box, box.run({"simulate", "tiny.toml", flag, "./tiny.toml"}), 2, {"would overwrite"});
  EXPECT_EQ(box.read("tiny.toml"), kTinyScenario);
}

TEST(Simulate, GivesEachRowItsOwnSeed) {
  const Sandbox box;
  box.write("tiny.toml", kTinyScenario);
  box.ok({"simulate", "tiny.toml", "--policy", "fifo", "--sweep", "cluster.seed=3,8", "--csv", "runs.csv"});
  EXPECT_THAT(box.read("runs.csv"), AllOf(HasSubstr("\n3,fifo,3,"), HasSubstr("\n8,fifo,8,")));
}

TEST(Simulate, RunsAScenarioLive) {
  const Sandbox box;
  box.write("tiny.toml", kTinyScenario);
  const JsonValue live = box.json({"simulate", "tiny.toml", "--policy", "fifo", "--live"}).items().at(0);
  EXPECT_EQ(live["attempts"]["succeeded"].number(), 4);
  EXPECT_GE(live["makespan_s"].number(), 0.1);
}

}  // namespace
}  // namespace formic::test

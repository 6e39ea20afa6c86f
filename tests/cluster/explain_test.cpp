#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/harness/staged_jobs.h"

namespace formic::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kUntilGo = "until [ -e go ]; do sleep 0.01; done";

std::string waits_of(const Sandbox& box, const std::string& job) {
  return box.json({"explain", job})["waits"].dump();
}

TEST(Explain, NamesThePolicyTheWorkersAndTheRunnerUpAfterTheClusterHasGone) {
  const Sandbox box;
  box.ok({"submit", "--wait", "--workers", "2", "--name", "\x1b[2J<b>\xff", "--", "true"});
  const JsonValue report = box.json({"explain", "last", "--task", "0"});
  const JsonValue placement = report["placements"].items().at(0);
  const std::string chosen = placement["worker"].text();
  const std::string other = chosen == "worker-0" ? "worker-1" : "worker-0";
  EXPECT_EQ(report["policy"].text(), "trust-acosa");
  EXPECT_EQ(report["workers"].items().at(0)["name"].text(), chosen);
  EXPECT_EQ(report["workers"].items().at(0)["trust"].number(), placement["trust"].number());
  EXPECT_THAT(placement["reason"].text(), ContainsRegex("for risk; runner-up " + other + ": .* for risk"));

  EXPECT_THAT(box.ok({"explain", "last"}).out,
              AllOf(HasSubstr("trust-acosa"), ContainsRegex(chosen + " +[01]\\.[0-9][0-9] "),
                    HasSubstr("\\x1b[2J<b>\\xff"), Not(HasSubstr("\x1b"))));
  const Result missing = box.run({"explain", "last", "--task", "1"});
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("job 1 has no task 1"));
}

TEST(Explain, SaysWhyTasksWait) {
  const Sandbox box;
  box.up("[queues.other]\n[[workers]]\nname = 'only'\n");
  box.ok({"submit", "--array", "1-2", "--", "sh", "-c", kUntilGo});
  box.ok({"submit", "--", "true"});
  box.ok({"submit", "--queue", "other", "--", "true"});
  EXPECT_THAT(waits_of(box, "1"), AllOf(HasSubstr("tasks: 1."), HasSubstr("all 1 slots are busy")));
  EXPECT_THAT(waits_of(box, "2"), HasSubstr("the first being job 1"));
  EXPECT_THAT(waits_of(box, "3"), HasSubstr("Queue 'other' uses 0 slots"));
  EXPECT_THAT(box.ok({"explain", "1", "--task", "2"}).out,
              AllOf(HasSubstr("Task 2 has not begun"), HasSubstr("slots are busy")));

  box.ok({"fault", "kill", "only-0", "--stay-down"});
  await("the worker's loss", [&] { return waits_of(box, "2").find("no worker is up") != std::string::npos; });
  box.write("go", "");
  box.ok({"fault", "resume", "only-0"});
  box.ok({"wait", "1"});
  EXPECT_EQ(waits_of(box, "1"), "[]");
  EXPECT_THAT(box.ok({"explain", "1"}).out, HasSubstr("failed: 0, lost: 1"));
}

TEST(Explain, SaysThatReducersWaitAndLaterThatTheLastMapWasLate) {
  const Sandbox box;
  box.up("[recovery]\nbackups = false\n[[workers]]\ncount = 2\n");
  Running job = box.start(probe_job(box, 4, "@map-1"));
  await_gate(box, "@map-1");
  await("three maps", [&] { return waits_of(box, "last").find("3 of 4 are done") != std::string::npos; });
  await("a long wait", [&] {
    const JsonValue report = box.json({"explain", "last"});
    return report["elapsed_s"].number() > 0.3 + 5 * report["times"].items().at(0)["longest_s"].number();
  });
  open_gate(box, "@map-1");
  EXPECT_EQ(job.finish().status, 0);
  EXPECT_THAT(box.ok({"explain", "last"}).out, ContainsRegex("straggler +[^\n]*map 3"));
}

TEST(Explain, FindsSpills) {
  const Sandbox box;
  box.shell("seq 300000 > in");
  box.ok({"run", "sort", "in", "-o", "out", "--memory", "1MiB", "--split-size", "64MiB"});
  EXPECT_THAT(box.ok({"explain", "last"}).out, AllOf(HasSubstr("\nspills "), HasSubstr("Raise --memory")));
}

TEST(Logs, FollowShowsOutputAsItComesAndEachPieceOnce) {
  const Sandbox box;
  box.up("[[workers]]\nname = 'only'\n");
  box.ok({"submit", "--array", "1-2", "--max-attempts", "1", "--", "sh", "-c",
          std::string("echo early; ") + kUntilGo + "; printf late; [ $FORMIC_TASK_INDEX = 1 ]"});
  process::Command command = box.command({"logs", "last", "--follow"});
  box.write("seen", "");
  const File seen(box / "seen", O_WRONLY);
  command.descriptors = {{seen.fd(), STDOUT_FILENO}};
  Running follower(command);
  const std::string first = "== task 1, attempt 1 on only-0 ==\nearly\n";
  await("the first line", [&] { return box.read("seen") == first; });
  EXPECT_FALSE(follower.has_ended());
  box.write("go", "");
  EXPECT_EQ(follower.finish().status, 0);
  EXPECT_THAT(box.read("seen"), testing::MatchesRegex(first + "late\n== task 2, attempt 1 on only-0 ==\n"
                                                              "early\nlate\nError: [^\n]*\n"));
  EXPECT_EQ(box.ok({"logs", "last", "-f", "--task", "1"}).out, first + "late\n");
  EXPECT_EQ(box.run({"logs", "last", "-f", "--json"}).status, 2);
}

TEST(Completion, FollowsTheVerbTable) {
  const Sandbox box;
  const auto offers = [&](Words words) {
    words.insert(words.begin(), "complete");
    return box.ok(words).out;
  };
  EXPECT_EQ(offers({"ex"}), "explain\n");
  EXPECT_EQ(offers({"kee"}), "");
  EXPECT_EQ(offers({"--cluster", "run", "cluster", ""}), "up\nstatus\ndown\ninvite\ninvitations\nrevoke\n");
  EXPECT_EQ(offers({"logs", "--f"}), "--follow\n");
  EXPECT_EQ(offers({"logs", "--task", "3", ""}), "last\n");
  EXPECT_EQ(offers({"run", "-o", "out", "w"}), "wordcount\n");
  EXPECT_EQ(offers({"run", "sort", "w"}), "");
  EXPECT_EQ(offers({"run", "--policy", "tr"}), "trust-acosa\n");
  EXPECT_EQ(offers({"submit", "ls", "--"}), "");
}

TEST(ManPage, HasEveryVisibleVerbWithItsFlags) {
  const Sandbox box;
  EXPECT_THAT(box.ok({"man-page"}).out,
              AllOf(HasSubstr("formic cluster up [FLAGS]"), HasSubstr("\\-f, \\-\\-follow"),
                    Not(HasSubstr("formic keeper"))));
}

}  // namespace
}  // namespace formic::test

#include <fcntl.h>
#include <gmock/gmock.h>
#include <pty.h>
#include <unistd.h>

#include <array>

#include "common/base/text.h"
#include "tests/harness/staged_jobs.h"

namespace formic::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

/// Runs a command with a terminal for its stdout and stderr.
class OnTerminal {
 public:
  explicit OnTerminal(process::Command command) {
    int near = -1;
    int far = -1;
    if (::openpty(&near, &far, nullptr, nullptr, nullptr) != 0) throw_errno("open", "a terminal");
    near_ = Descriptor(near);
    const Descriptor far_end(far);
    ::fcntl(near, F_SETFL, O_NONBLOCK);
    process::set_variable(command.environment, "TERM", "xterm");
    command.descriptors = {{far, STDOUT_FILENO}, {far, STDERR_FILENO}};
    running_.emplace(command);
  }

  /// Returns all that was shown, once that includes `text`.
  std::string await_text(const std::string& text) {
    await(text, [&] {
      std::array<char, 4096> buffer{};
      const ssize_t count = ::read(near_.get(), buffer.data(), buffer.size());
      if (count > 0) shown_.append(buffer.data(), static_cast<std::size_t>(count));
      return shown_.find(text) != std::string::npos;
    });
    return shown_;
  }
  int finish() { return running_->finish().status; }

 private:
  Descriptor near_;
  std::optional<Running> running_;
  std::string shown_;
};

TEST(Help, EveryVerbHasExamples) {
  const Sandbox box;
  const std::string text = box.ok({"--help"}).out;
  const std::string_view help = text;
  int verbs = 0;
  for (const std::string_view line : split(help.substr(0, help.find("  --cluster")), '\n')) {
    if (!line.starts_with("  ")) continue;
    const std::string verb(split(trim(line), ' ').front());
    EXPECT_THAT(box.ok({"help", verb}).out, HasSubstr("Examples:\n  formic " + verb));
    ++verbs;
  }
  EXPECT_GE(verbs, 20);
  EXPECT_THAT(box.ok({"--version"}).out, testing::MatchesRegex("formic [0-9.]+\n"));
  EXPECT_EQ(box.run({}).status, 2);
}

TEST(Submit, WaitsForFiltersOfACommandsOutputAndForNothingElse) {
  const Sandbox box;
  const std::string script = "exec > >(sort -r | tee copy); sleep 600 & seq 3";
  EXPECT_EQ(box.ok({"submit", "--wait", "--array", "1-4", "--workers", "1", "--", "bash", "-c", script}).out,
            "3\n2\n1\n3\n2\n1\n3\n2\n1\n3\n2\n1\n");
  EXPECT_EQ(box.read("copy"), "3\n2\n1\n");
}

TEST(Run, ReportsOnStderrOrAsJson) {
  const Sandbox box;
  box.write("in", "a b a\n");
  const Result plain = box.ok({"run", "wordcount", "in", "-o", "first"});
  EXPECT_EQ(plain.out, "");
  EXPECT_THAT(plain.err, AllOf(HasSubstr("succeeded"), HasSubstr(box / "first"), Not(HasSubstr("\x1b"))));

  const JsonValue job = box.json({"run", "wordcount", "in", "-o", "out", "--policy", "fifo"});
  EXPECT_EQ(job["id"].integer(), 1);
  EXPECT_EQ(job["state"].text(), "succeeded");
  EXPECT_EQ(job["queue"].text(), "default");
  EXPECT_EQ(job["policy"].text(), "fifo");
  EXPECT_GT(job["elapsed_s"].number(), 0);
  EXPECT_EQ(job["attempts"].dump(), R"({"failed":0,"killed":0,"lost":0,"succeeded":2})");
  EXPECT_NE(job["counters"].dump(), "{}");

  // The cluster has stopped, and its journal answers.
  EXPECT_EQ(box.json({"job", "last"}).dump(), job.dump());
  EXPECT_EQ(box.json({"wait", "last"}).dump(), job.dump());
  EXPECT_EQ(box.json({"jobs"}).dump(), "[" + job.dump() + "]");
  EXPECT_THAT(box.ok({"job", "1", "--attempts"}).out, AllOf(HasSubstr("map 0"), HasSubstr("reduce 0")));
}

TEST(Run, ShowsProgressOnATerminal) {
  const Sandbox box;
  OnTerminal terminal(box.command(probe_job(box, 4, "@map-1", {"--workers", "2"})));
  EXPECT_THAT(terminal.await_text("map 3/4"), HasSubstr("\r[="));
  open_gate(box, "@map-1");
  terminal.await_text("succeeded");
  EXPECT_EQ(terminal.finish(), 0);
}

TEST(Submit, RunsWithNoShellInTheSubmittersSurroundings) {
  Sandbox box;
  box.set_variable("COLOUR", "green");
  const Result result =
      box.ok({"submit", "--wait", "--array", "7-9", "--workers", "3", "--", "sh", "-c",
              R"(echo "$FORMIC_TASK_INDEX $FORMIC_ATTEMPT $COLOUR $1"; pwd -P >&2)", "sh", "$HOME *;"});
  EXPECT_EQ(result.out, "7 1 green $HOME *;\n8 1 green $HOME *;\n9 1 green $HOME *;\n");
  EXPECT_THAT(result.err, HasSubstr(box.path() + "\n"));
  EXPECT_THAT(box.ok({"logs", "last", "--task", "8"}).out,
              AllOf(HasSubstr("8 1 green"), Not(HasSubstr("7 1"))));
  EXPECT_EQ(box.json({"logs", "last"}).items().at(2)["stdout"].text(), "9 1 green $HOME *;\n");
}

TEST(Submit, RetriesUpToTheLimitAndPrintsOneAttempt) {
  const Sandbox box;
  const std::string third_time = "echo try $FORMIC_ATTEMPT; test $FORMIC_ATTEMPT = 3";
  EXPECT_EQ(box.ok({"submit", "--wait", "--", "sh", "-c", third_time}).out, "try 3\n");
  const Result failed =
      box.run({"submit", "--wait", "--json", "--max-attempts", "2", "--", "sh", "-c", third_time});
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(failed.json()["state"].text(), "failed");
  EXPECT_EQ(failed.json()["attempts"]["failed"].integer(), 2);
  EXPECT_THAT(failed.err, HasSubstr("status 1"));
  EXPECT_EQ(box.run({"wait", "last"}).status, 1);
}

TEST(Submit, Refusals) {
  const Sandbox box;
  expect_refusal(box, box.run({"submit", "--", "true"}), 1, {"formic cluster up"});
  for (const char* range : {"5-1", "1-", "a-b", "1-2-3", "1-1000001", "", "1,,2", "1-5:0", "3:2", "1-5,3"}) {
    expect_refusal(box, box.run({"submit", "--wait", "--array", range, "--", "true"}), 2, {"--array"});
  }
  expect_refusal(box, box.run({"submit", "--wait", "--", "no-such-command"}), 1, {"no-such-command"});
  EXPECT_EQ(box.run({"submit", "--wait", "--cpus", "3", "--slots", "3", "--", "true"}).status, 0);

  box.ok({"cluster", "up", "--workers", "1"});
  expect_refusal(box, box.run({"submit", "--cpus", "2", "--", "true"}), 1, {"--cpus"});
  expect_refusal(box, box.run({"submit", "--queue", "grid", "--", "true"}), 2, {"grid"});
  EXPECT_EQ(box.ok({"submit", "--no-queue", "--", "sleep", "600"}).out, "1\n");
  expect_refusal(box, box.run({"submit", "--no-queue", "--", "true"}), 1, {"--no-queue"});
  EXPECT_EQ(box.json({"jobs"}).items().size(), 1U);
  expect_refusal(box, box.run({"job", "7"}), 1, {"7"});
  expect_refusal(box, box.run({"job", "latest"}), 2, {"'latest'"});
}

TEST(Kill, StopsTasksAndRemovesOutput) {
  const Sandbox box;
  box.ok({"cluster", "up", "--workers", "2"});
  box.ok(probe_job(box, 2, "@reduce-1", {"--detach"}));
  await_gate(box, "@reduce-1");
  Running waiter = box.start({"wait", "last"});
  const JsonValue job = box.json({"kill", "last"});
  EXPECT_EQ(job["state"].text(), "killed");
  EXPECT_EQ(job["attempts"]["killed"].integer(), 1);
  expect_refusal(box, waiter.finish(), 1, {"killed"});
  EXPECT_EQ(box.json({"kill", "1"})["state"].text(), "killed");
  const JsonValue history = box.json({"job", "1", "--attempts"})["history"];
  for (const JsonValue& attempt : history.items())
    EXPECT_EQ(attempt["exit_status"].dump(), attempt["state"].text() == "killed" ? "null" : "0");
}

TEST(Text, NeverReachesATerminalRaw) {
  const Sandbox box;
  const std::string escape = "\x1b]0;title\a\xff";
  const Result failed = box.run({"submit", "--wait", "--json", "--max-attempts", "1", "--name", escape, "--",
                                 "sh", "-c", R"(echo "$0" end >&2; false)", escape});
  EXPECT_EQ(failed.json()["name"].text(), "\x1b]0;title\a\xEF\xBF\xBD");
  OnTerminal logs(box.command({"logs", "last"}));
  EXPECT_THAT((Words{failed.err, box.ok({"jobs"}).out, box.ok({"job", "last"}).out, logs.await_text(" end")}),
              Each(AllOf(HasSubstr(R"(\x1b]0;title\x07\xff)"), Not(HasSubstr("\x1b]")))));
}

TEST(Policies, ListsTheDefaultFirst) {
  const Sandbox box;
  const JsonValue first = box.json({"policies"}).items().at(0);
  EXPECT_EQ(first["name"].text(), "trust-acosa");
  EXPECT_EQ(first["default"].dump(), "true");
  EXPECT_THAT(box.ok({"policies"}).out, HasSubstr("\nfifo\n"));
}

}  // namespace
}  // namespace formic::test

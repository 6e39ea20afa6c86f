#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/base/file.h"
#include "common/base/units.h"
#include "common/process/exit_status.h"
#include "common/process/spawn.h"
#include "common/process/tree.h"
#include "common/process/usage.h"
#include "tests/support/temp_folder.h"

namespace formic::process {
namespace {

using testing::HasSubstr;

class Spawn : public testing::Test {
 protected:
  Command command(std::vector<std::string> argv) const {
    return {.argv = std::move(argv), .environment = {"PATH=/usr/bin:/bin"}, .folder = folder.path()};
  }

  std::string output_of(Command run) const {
    const File out(folder / "out", O_WRONLY | O_CREAT | O_TRUNC);
    run.descriptors.push_back({out.fd(), STDOUT_FILENO});
    EXPECT_TRUE(wait_for(spawn(run)).succeeded());
    return folder.read("out");
  }

  /// "STATUS: TEXT" of the StartError.
  static std::string refusal(const Command& run) {
    try {
      wait_for(spawn(run));
    } catch (const StartError& error) {
      return std::to_string(error.shell_status()) + ": " + error.what();
    }
    return "it started";
  }

  std::string refusal_of_script(std::string_view text, mode_t mode = 0755) const {
    ::chmod(folder.write("my-script", text).c_str(), mode);
    return refusal(command({"./my-script"}));
  }

  /// Returns once the script has printed something.
  pid_t start_until_ready(const std::string& script) const {
    std::array<int, 2> fds{};
    EXPECT_EQ(::pipe2(fds.data(), O_CLOEXEC), 0);
    const Descriptor reader(fds[0]);
    const Descriptor writer(fds[1]);
    Command run = command({"sh", "-c", script});
    run.descriptors = {{writer.get(), STDOUT_FILENO}};
    const pid_t pid = spawn(run);
    char byte = 0;
    EXPECT_EQ(::read(reader.get(), &byte, 1), 1);
    return pid;
  }

  test::TempFolder folder;
};

TEST_F(Spawn, GivesWordsFolderAndEnvironmentUntouched) {
  EXPECT_EQ(output_of(command({"printf", "%s|", "a b", "$HOME", "*", ""})), "a b|$HOME|*||");
  folder.write("here", "found");
  EXPECT_EQ(output_of(command({"cat", "here"})), "found");
  Command env = command({"env"});
  set_variable(env.environment, "NAME", "old");
  set_variable(env.environment, "NAMES", "kept");
  set_variable(env.environment, "NAME", "new");
  EXPECT_EQ(output_of(env), "PATH=/usr/bin:/bin\nNAMES=kept\nNAME=new\n");
}

TEST_F(Spawn, PassesOnlyTheNamedDescriptorsEvenWhenTheyCross) {
  const Descriptor first(::open(folder.write("first", "1").c_str(), O_RDONLY));
  const Descriptor second(::open(folder.write("second", "2").c_str(), O_RDONLY));
  const Descriptor secret(::open("/dev/null", O_RDONLY));
  const auto path_of = [](const Descriptor& open) { return "/proc/self/fd/" + std::to_string(open.get()); };
  Command crossed = command({"cat", path_of(first), path_of(second)});
  crossed.descriptors = {{first.get(), second.get()}, {second.get(), first.get()}};
  EXPECT_EQ(output_of(crossed), "21");
  EXPECT_EQ(wait_for(spawn(command({"test", "-e", path_of(secret)}))).code, 1);
}

TEST_F(Spawn, ResetsAnIgnoredSignal) {
  const auto before = std::signal(SIGTERM, SIG_IGN);
  const ExitStatus status = wait_for(spawn(command({"sh", "-c", "kill -TERM $$"})));
  std::signal(SIGTERM, before);
  EXPECT_EQ(status.shell_status(), 128 + SIGTERM);
  EXPECT_THAT(status.describe(), HasSubstr("was killed by SIGTERM"));
}

TEST_F(Spawn, ReportsStatusAndPeakMemory) {
  EXPECT_EQ(wait_for(spawn(command({"sh", "-c", "exit 3"}))).describe(), "exited with status 3");
  const Command hungry = command({"dd", "if=/dev/zero", "of=/dev/null", "bs=96M", "count=1"});
  EXPECT_GE(wait_for(spawn(hungry)).peak_memory_bytes, 96 * kMiB);
}

TEST_F(Spawn, NamesTheCauseOfEachFailureToStart) {
  EXPECT_EQ(refusal(command({"no-such-program"})), "127: cannot run no-such-program: it is not in PATH");
  EXPECT_EQ(refusal(command({"./absent"})), "127: cannot run ./absent: there is no such file");
  EXPECT_THAT(refusal(command({""})), HasSubstr("its name is empty"));
  EXPECT_THAT(refusal(command({"echo hello"})), HasSubstr("no shell splits it"));
  EXPECT_THAT(refusal(command({folder.path()})), HasSubstr("it is a folder"));
  EXPECT_THAT(refusal_of_script("#!/bin/sh\n", 0644), testing::MatchesRegex("126: .*chmod \\+x"));
  EXPECT_THAT(refusal_of_script("#!/bin/sh\r\ntrue\r\n"), HasSubstr("ends in CRLF"));
  EXPECT_THAT(refusal_of_script("\xEF\xBB\xBF#!/bin/sh\n"), HasSubstr("byte order mark"));
  EXPECT_THAT(refusal_of_script("#! /no/python -u\n"), HasSubstr("names /no/python, which is missing"));
  EXPECT_THAT(refusal_of_script("echo hello\n"), HasSubstr("a line such as #!/bin/sh"));
  EXPECT_THAT(refusal(command({"my-script"})), HasSubstr("write ./my-script"));
  Command homeless = command({"true"});
  homeless.folder = folder / "gone";
  EXPECT_THAT(refusal(homeless), HasSubstr("its working folder " + homeless.folder + " is missing"));
}

TEST_F(Spawn, KillsWholeTreesButSparesThoseNamed) {
  adopt_orphans();
  const pid_t spared = start_until_ready("echo; exec sleep 60");
  const OnlyChild only(::getpid());
  EXPECT_TRUE(only.measure());
  const pid_t parent = start_until_ready("setsid sleep 60 & sleep 60 & echo; wait");
  EXPECT_FALSE(only.measure());
  EXPECT_EQ(descendants(parent).size(), 2);

  kill_children(std::array{spared});
  EXPECT_THAT(descendants(::getpid()), testing::ElementsAre(spared));
  EXPECT_TRUE(only.measure());
  kill_children();
  EXPECT_THAT(descendants(::getpid()), testing::IsEmpty());
  EXPECT_FALSE(only.measure());

  start_until_ready("sleep 60 & echo; wait");
  EXPECT_FALSE(OnlyChild(::getpid()).measure());
  kill_children();
}

}  // namespace
}  // namespace formic::process

#include <fmt/format.h>

#include <csignal>

#include "commands.h"
#include "common/base/units.h"
#include "common/process/spawn.h"
#include "tasktracker/agent/offer.h"
#include "tasktracker/slot/meters.h"

namespace formic::agent {
namespace {

using tasklog::Stream;
using testing::ContainsRegex;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr std::string_view kAwaitGo = "until [ -e go ]; do sleep 0.01; done";

/// A command that fills so many MiB and shares them with some children.
std::string hog(int mebibytes, int children = 0) {
  return fmt::format("'{}' hog {} {}", process::own_program({}).argv[0], mebibytes, children);
}

TEST_F(Commands, GetTheirLineOfInput) {
  start_worker();
  TestJob spec = spec_of({"sh", "-c", R"(echo "$0|$1|$FORMIC_INPUT")", "{/.}"});
  spec.programs[0].environment.emplace_back("FORMIC_INPUT=the submitter's");
  const JobId job = open(spec);
  EXPECT_EQ(printed(job, await_report(launch({.task = {job}, .input = "a/$(b) c.d"})).attempt, Stream::out),
            "$(b) c||a/$(b) c.d\n");
  EXPECT_EQ(printed(job, await_report(launch({.task = {job}})).attempt, Stream::out), "{/.}||\n");
}

TEST_F(Commands, WriteToTheirOwnFiles) {
  start_worker();
  TestJob spec = spec_of({"sh", "-c", "echo 1; echo 2 >&2; echo 3; exit $FORMIC_TASK_INDEX"});
  spec.stages[0].stdout_path = "out/{job}/{index}.txt";
  temp.write("out/1/0.txt", "left by an earlier attempt");
  const AttemptReport plain = await_report(launch({.task = {open(spec)}}));
  EXPECT_EQ(temp.read("out/1/0.txt"), "1\n3\n");
  EXPECT_EQ(plain.output_bytes, 4);
  EXPECT_EQ(printed(1, plain.attempt, Stream::out) + printed(1, plain.attempt, Stream::err), "2\n");

  spec.stages[0].stderr_path = temp / "out/./{job}/{index}.txt";
  EXPECT_THAT(await_report(launch({.task = {open(spec)}, .index = 5})).error,
              testing::EndsWith(":\n1\n2\n3"));
  EXPECT_EQ(temp.read("out/2/5.txt"), "1\n2\n3\n");

  spec.stages[0].stderr_path = "out/1/0.txt/{index}";
  EXPECT_THAT(await_report(launch({.task = {open(spec)}})).error,
              HasSubstr("out/1/0.txt/0: Not a directory"));
  const JobId next = open_script("echo to the log");
  EXPECT_EQ(printed(next, await_report(launch({.task = {next}})).attempt, Stream::out), "to the log\n");
}

TEST_F(Commands, ABackupReplacesTheFileOnlyIfItSucceeds) {
  start_worker();
  TestJob spec = spec_of({"sh", "-c", "echo backup; exit $FORMIC_TASK_INDEX"}, {.idempotent = true});
  spec.stages[0].stdout_path = spec.stages[0].stderr_path = temp.write("out", "first\n");
  const JobId job = open(spec);
  const AttemptId failed = await_report(launch({.task = {job}, .backup = true, .index = 1})).attempt;
  EXPECT_FALSE(exists(temp / fmt::format(".out.attempt-{}", failed)));
  EXPECT_EQ(temp.read("out"), "first\n");
  EXPECT_EQ(await_report(launch({.task = {job}, .backup = true})).ending, Ending::succeeded);
  EXPECT_EQ(temp.read("out"), "backup\n");
}

TEST_F(Commands, WritingToAFileIsProgress) {
  start_worker();
  TestJob spec = spec_of({"sh", "-c", "while echo; do sleep 0.01; done"},
                         {.silence_limit_s = 0.35, .time_limit_s = 0.55});
  spec.stages[0].stdout_path = "out";
  EXPECT_THAT(await_report(launch({.task = {open(spec)}})).error, HasSubstr("time limit"));
}

TEST_F(Commands, AreToldTheUnitsOfTheirLaunch) {
  start_worker({"gpu=3"});
  const JobId job =
      open_script("echo $FORMIC_RESOURCE_GPU/${CUDA_VISIBLE_DEVICES-unset}/$FORMIC_RESOURCE_FAST_DISK");
  const auto told = [&](std::vector<Units> units) {
    return printed(job, await_report(launch({.task = {job}, .units = std::move(units)})).attempt,
                   Stream::out);
  };
  EXPECT_EQ(told({{"fast-disk", {"1"}}, {"gpu", {"0", "2"}}}), "0,2/0,2/1\n");
  EXPECT_EQ(told({}), "//\n");
}

TEST_F(Commands, SeeTheGpusOfAWorkerThatOffersNoneUnlessTheLaunchHidesThem) {
  start_worker({"sees_gpus=1"});
  const JobId job = open_script("echo ${CUDA_VISIBLE_DEVICES-unset}/${FORMIC_RESOURCE_GPU-unset}");
  EXPECT_EQ(printed(job, await_report(launch({.task = {job}})).attempt, Stream::out), "0,1/unset\n");
  EXPECT_EQ(printed(job, await_report(launch({.task = {job}, .units = {{"gpu"}}})).attempt, Stream::out),
            "/unset\n");
}

TEST_F(Commands, RunInAsManySlotsAsTheHardLimitOnOpenFilesAllows) {
  const WorkerOffer offer = start_worker({"slots=64", "soft_files=32", "hard_files=200"}).offer;
  ASSERT_EQ(offer.capacity.slots, 9);
  EXPECT_EQ(offer.limits[0].amount, 9);
  EXPECT_THAT(offer.limits[0].source,
              HasSubstr("`ulimit -Hn`, which is 200 open files where 64 slots need 1072"));
  EXPECT_THAT(temp.read("stderr"), HasSubstr("offers 9 slots in place of 64"));
  TestJob spec = spec_of(
      {"sh", "-c", "ulimit -n; touch began-$FORMIC_TASK_INDEX; until [ -e began-8 ]; do sleep 0.01; done"});
  spec.stages[0].stdout_path = "out-{index}";
  spec.stages[0].stderr_path = "err-{index}";
  const JobId job = open(spec);
  for (std::uint32_t index = 0; index < 64; ++index) launch({.task = {job, 0, index}, .index = index});
  for (AttemptId attempt = 1; attempt <= 64; ++attempt) ASSERT_EQ(await_report(attempt).error, "");
  EXPECT_EQ(temp.read("out-63"), "32\n");

  EXPECT_EQ(await_exit(spawn_worker(1, {"soft_files=20", "hard_files=20"})).code, 1);
  EXPECT_THAT(temp.read("stderr"), ContainsRegex("w1 may open only 20 files.*raise `ulimit -Hn`"));
}

TEST(OfferedUnits, AreNumberedOnWithinAHostUnlessTheDevicesAreKnown) {
  const WorkerGroup group{.name = "w", .count = 3, .counted = {{"gpu", 2}, {"tokens", 1025}}};
  WorkerGroup elsewhere = group;
  elsewhere.name = elsewhere.host = "far";
  const TaskTrackerOptions options{config::StateFolder("/"), {.workers = {elsewhere, group}}, "w-1", group};
  using Names = std::vector<std::string>;
  EXPECT_THAT(units_of(options, {}), ElementsAre(Units{"gpu", {"2", "3"}}));
  EXPECT_THAT(units_of(options, {.names = Names{"5"}}), ElementsAre(Units{"gpu", {"5"}}));
  EXPECT_THAT(units_of(options, {.names = Names{}}), ElementsAre());
}

TEST_F(Commands, InLentSlotsTakeNoneOfTheWorkers) {
  start_worker({"slots=2"});
  const AttemptId lender = launch_script(std::string(kAwaitGo), {.need = {.slots = 2}});
  const AttemptId queued = launch_script("true");
  const JobId job = open_script("echo $$ > began; sleep 60");
  const AttemptId borrower = launch({.task = {job}, .borrowed_slots = 1});
  await_pid("began");
  order(Resize{borrower, {.slots = 2}});
  EXPECT_FALSE(reports.contains(queued));
  temp.write("go", "");
  await_report(lender);
  EXPECT_EQ(await_report(queued).ending, Ending::succeeded);
  const AttemptId wide = launch_script("true", {.need = {.slots = 2}});
  order(Recall{wide});
  EXPECT_EQ(await_report(wide).ending, Ending::withdrawn);
}

TEST_F(Commands, ArePinnedToTheirWorkersCores) {
  const std::uint32_t core = process::usable_cores().back();
  EXPECT_EQ(start_worker({fmt::format("core={}", core)}).offer.host_cores, 1);
  const JobId job = open_script("grep Cpus_allowed_list /proc/self/status");
  EXPECT_THAT(printed(job, await_report(launch({.task = {job}})).attempt, Stream::out),
              testing::EndsWith(fmt::format("\t{}\n", core)));
  EXPECT_EQ(await_exit(spawn_worker(1, {"core=9000"})).code, 1);
  EXPECT_THAT(temp.read("stderr"), HasSubstr("w1 cannot use core 9000"));
}

using Memory = Commands;

TEST_F(Memory, ATreeThatIsOverItsLimitIsStopped) {
  start_worker();
  const AttemptReport report =
      await_report(launch_script(fmt::format("{0} & {0} & {0} & wait", hog(40)), {.need = {1, 100 * kMiB}}));
  EXPECT_EQ(report.ending, Ending::failed);
  EXPECT_THAT(report.error, ContainsRegex("it used [0-9.]+ MiB of memory, over the 100(.0)? MiB"));
  EXPECT_GT(report.peak_memory_bytes, 100 * kMiB);
}

TEST_F(Memory, PagesOfAMappedFileCountOnlyOnceTheyAreTheTasksOwn) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's own memory is over the limit";
#endif
  start_worker();
  // The test program is on a disk, whereas the temporary folder may be in memory.
  const std::string program = process::own_program({}).argv[0];
  const auto run = [&](std::string_view how) {
    return launch_script(fmt::format("'{}' map {}", program, how),
                         {.need = {1, 24 * kMiB}, .time_limit_s = 30});
  };
  const AttemptId reader = run("clean");
  await_pid("mapped");
  for (int samples = 0; samples < 2; ++samples) {
    const double cores = progress[reader].use.cores;
    await([&] { return progress[reader].use.cores != cores || reports.contains(reader); });
  }
  order(Stop{reader});
  EXPECT_EQ(await_report(reader).ending, Ending::stopped);
  EXPECT_LT(reports[reader].peak_memory_bytes, 24 * kMiB);
  EXPECT_THAT(await_report(run("dirty")).error, HasSubstr("raise --memory"));
  EXPECT_THAT(await_report(run("shared")).error, HasSubstr("raise --memory"));
}

TEST_F(Memory, SharedPagesCountOnceAndResizingMovesTheLimit) {
  start_worker();
  const AttemptId attempt = launch_script(hog(40, 5), {.need = {1, 150 * kMiB}});
  await([&] { return progress[attempt].use.memory_bytes > 200 * kMiB; });
  const double cores = progress[attempt].use.cores;
  await([&] { return progress[attempt].use.cores != cores; });
  order(Resize{attempt, {1, 20 * kMiB}});
  EXPECT_THAT(await_report(attempt).error, ContainsRegex("over the 20(.0)? MiB"));
}

TEST_F(Commands, ResizingMakesAndTakesRoom) {
  start_worker({"slots=2"});
  const AttemptId wide = launch_script(std::string(kAwaitGo), {.need = {.slots = 2}});
  const AttemptId waiting = launch_script("true");
  order(Resize{wide, {.slots = 1}});
  EXPECT_EQ(await_report(waiting).ending, Ending::succeeded);
  order(Resize{wide, {.slots = 2}});
  const AttemptId blocked = launch_script("true");
  order(Recall{blocked});
  EXPECT_EQ(await_report(blocked).ending, Ending::withdrawn);
}

TEST_F(Commands, ALaterSpecServesLaterLaunches) {
  start_worker();
  const JobId job = open_script(fmt::format("{}; echo old", kAwaitGo));
  launch({.task = {job}});
  const AttemptId before = launch({.task = {job, 0, 1}});
  jobs[job] = spec_of({"echo", "new"});
  open_on(0, job);
  const AttemptId after = launch({.task = {job, 0, 2}});
  await_report(launch({.task = {99}}));
  temp.write("go", "");
  await_report(after);
  EXPECT_EQ(printed(job, before, Stream::out) + printed(job, after, Stream::out), "old\nnew\n");
}

using Measurement = Commands;

TEST_F(Measurement, WorkersOfOneMachineOfferTheSameAndKeepToIt) {
  spawn_worker(1);
  const WorkerOffer offer = start_worker().offer;
  await([&] { return joins[1].offer.pid != 0; });
  EXPECT_GT(offer.capacity.bandwidth_bytes_per_s, 0);
  EXPECT_GT(offer.host_memory_bytes, 0);
  EXPECT_EQ(offer.host_cores, static_cast<double>(process::usable_cores().size()));
  EXPECT_EQ(joins[1].offer.speed, offer.speed);
  EXPECT_EQ(joins[1].offer.capacity.bandwidth_bytes_per_s, offer.capacity.bandwidth_bytes_per_s);
  EXPECT_EQ(start_worker({"speed=7"}, 2).offer.speed, 7);
  temp.write("takes disk", std::string(kMiB, 'x'));
  EXPECT_EQ(rejoin().offer, offer);
  await([&] { return load.memory > 0; });
}

TEST_F(Measurement, AnAttemptIsChargedForItsOwnProcessesAlone) {
  start_worker();
  const AttemptReport busy =
      await_report(launch_script(fmt::format("'{}' spin; true", process::own_program({}).argv[0])));
  EXPECT_GT(busy.use.cores * busy.run_s, 0.09);
  EXPECT_LT(busy.use.cores, 1.2);
  const AttemptReport idle = await_report(launch_script("sleep 0.1"));
  EXPECT_LT(idle.use.cores * idle.run_s, 0.05);
  EXPECT_GT(idle.use.memory_bytes, 0);
  EXPECT_GT(idle.background.memory, 0);
}

/// Four cores and 1000 bytes of memory.
HostReading host_at(double time_s, std::uint64_t busy_ticks, std::uint64_t used_bytes,
                    process::DiskCounters disk = {}) {
  return {
      time_s, {busy_ticks, static_cast<std::uint64_t>(400 * time_s) - busy_ticks}, {1000, used_bytes}, disk};
}

TEST(Meters, LoadBetweenTwoReadings) {
  const HostReading from = host_at(1, 100, 0, {10, 0, 10, 0, UINT32_MAX - 9, UINT32_MAX});
  EXPECT_THAT(load_between(from, host_at(3, 300, 600, {30, 0, 90, 0, 290, 49})),
              FieldsAre(0.25, 0.6, 10, 40, 3, 0.5));
  EXPECT_EQ(load_between(from, from), HostLoad{});
  EXPECT_EQ(load_between(from, {.time_s = 2, .disk = {.waited_ms = 5}}), HostLoad{});
}

TEST(Meters, TheBackgroundIsTheHostLessTheTask) {
  const HostReading start = host_at(0, 0, 100);
  AttemptMeter meter({0, {.cpu_s = 50}, start});
  meter.add({1, {.cpu_s = 52}, host_at(1, 300, 400)}, 300);
  EXPECT_THAT(meter.recent(), FieldsAre(2, 300, 0, 0));
  meter.add({4, {.cpu_s = 52}, host_at(4, 600, 600)}, 100);
  EXPECT_THAT(meter.recent(), FieldsAre(0, 100, 0, 0));

  // It read a quarter of the disk's bytes, and has written more than has reached the disk.
  const auto means =
      meter.means({4, {52, 1000, 9000}, host_at(4, 600, 500, {80, 4000, 20, 3000, 200, 100})}, start, 4);
  EXPECT_THAT(means.use, FieldsAre(0.5, 150, 5, 5));
  EXPECT_THAT(means.background, FieldsAre(0.25, 0.4, 15, 0, 2, 1));
}

TEST(Meters, ATaskBetweenTwoTicksGetsTheLoadOfLate) {
  const HostReading latest = host_at(1, 200, 300);
  const AttemptMeter meter({1.001, {}, latest});
  const auto means = meter.means({1.003, {.cpu_s = 0.002}, latest}, host_at(0.5, 100, 0), 4);
  EXPECT_THAT(means.use.cores, DoubleNear(1, 1e-6));
  EXPECT_THAT(means.background, FieldsAre(0.5, 0.3, 0, 0, 0, 0));
}

}  // namespace
}  // namespace formic::agent

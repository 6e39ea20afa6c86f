#include <gmock/gmock.h>

#include <map>

#include "common/base/random.h"
#include "jobtracker/web/attempt_search.h"
#include "jobtracker/web/history.h"
#include "jobtracker/web/http.h"
#include "jobtracker/web/job_data.h"
#include "jobtracker/web/metrics.h"
#include "jobtracker/web/watched_jobs.h"
#include "tests/support/seeds.h"
#include "tests/support/temp_folder.h"

// Tests of what takes too long to show on a real cluster. tests/web has the rest.
namespace formic::web {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(History, KeepsTenMinutesInFullAndADayThinlyWithEveryOutage) {
  constexpr int kEndS = 100'000;
  History history;
  for (int now_s = 1; now_s <= kEndS; ++now_s) history.add({{.name = "a", .pid = 1 + now_s / 10'007}}, now_s);
  EXPECT_EQ(history.of("a", kEndS - 600).size(), 600U);
  const std::vector<Sample> all = history.of("a", 0);
  EXPECT_NEAR(all.size(), 600 + 715, 2);
  EXPECT_NEAR(all.front().at_s, kEndS - 86'400, 120);
  EXPECT_EQ(std::ranges::count(all, 1, &Sample::outages), 8);
}

TEST(History, OutlivesARestartAndATornFileAndForgetsAWorkerAfterADay) {
  const test::TempFolder folder;
  {
    History first(folder / "history");
    first.add({{.name = "a", .pid = 5, .trust = 0.5}, {.name = "b"}}, 1);
    first.add({{.name = "a", .pid = 5, .wrong_results = 2}}, 2);
  }
  folder.write("history", read_file(folder / "history", 1000) + std::string("a\0torn", 6));
  History(folder / "history").add({{.name = "a", .pid = 6, .wrong_results = 2}}, 3);
  History third(folder / "history");
  const std::vector<Sample> samples = third.of("a", 0);
  ASSERT_EQ(samples.size(), 3U);
  EXPECT_EQ(samples[0].trust, 0.5F);
  EXPECT_EQ(samples[1].wrong_results, 2U);
  EXPECT_EQ(samples[2].outages + samples[2].wrong_results, 0U);
  EXPECT_EQ(third.of("b", 0).size(), 1U);
  third.add({}, 100'000);
  EXPECT_TRUE(third.of("b", 0).empty());
}

TEST(WatchedJobs, EndUpWithTheJournalsAttemptsHoweverLittleEachRefreshReads) {
  test::for_each_seed(30, [](std::uint64_t seed) {
    Random random(seed);
    JobReport job{.id = 1, .stages = {{}}};
    std::map<AttemptId, AttemptRecord> journal;
    const auto read = [&](const ListAttempts& list) {
      std::vector<AttemptRecord> page;
      for (auto next = journal.upper_bound(list.after); next != journal.end() && page.size() < 5; ++next) {
        page.push_back(next->second);
        if (list.through != 0 && next->first >= list.through) break;
      }
      return page;
    };
    WatchedJobs watched;
    AttemptId id = 0;
    for (int event = 0; event < 300; ++event) {
      id += 1 + random.below(80);
      journal[id] = {.id = id, .task = {1, 0, static_cast<std::uint32_t>(random.below(50))}};
      AttemptRecord& some = journal.lower_bound(1 + random.below(id))->second;
      if (some.state == AttemptState::running) {
        some.state = AttemptState::succeeded;
      } else if (some.state == AttemptState::succeeded && random.chance(0.1)) {
        some.state = AttemptState::voided;
        ++job.voided_results;
      }
      if (random.chance(0.5))
        watched.attempts_of(job, read,
                            random.chance(0.8) ? WatchedJobs::Clock::now()
                                               : WatchedJobs::Clock::now() + std::chrono::hours(1));
    }
    while (watched.attempts_of(job, read, WatchedJobs::Clock::now() + std::chrono::hours(1)).is_behind)
      continue;
    const AttemptIndex& index = watched.attempts_of(job, read, {}).index;
    ASSERT_EQ(index.rows().size(), journal.size());
    for (const AttemptIndex::Row& row : index.rows())
      ASSERT_EQ(row.state, journal.at(row.id).state) << row.id;
  });
}

TEST(Bars, StandForEveryAttemptOnceAndKeepTheFewThatFailed) {
  const JobReport job{.id = 1, .state = JobState::failed, .stages = {{.failed = 3}}};
  AttemptIndex index;
  for (std::uint32_t task = 0; task < 3000; ++task) {
    index.put({.id = task + 1,
               .task = {1, 0, task},
               .number = 1,
               .worker = task % 2 == 0 ? "a" : "b",
               .state = task % 1000 == 7 ? AttemptState::failed : AttemptState::succeeded,
               .started_s = task * 0.5,
               .run_s = 1,
               .index = task});
  }
  const Json::List bars = bars_json(job, index, 100);
  EXPECT_LE(bars.size(), 105U);
  std::uint64_t total = 0;
  for (const Json& bar : bars) {
    const auto& [name, value] = std::get<Json::Object>(bar.value).back();
    total += name == "count" ? std::get<std::uint64_t>(value.value) : 1;
  }
  EXPECT_EQ(total, 3000U);
  EXPECT_THAT(bars[2].line(), HasSubstr(R"("task":2007,"attempt":1,"state":"failed")"));
  EXPECT_EQ(bars_json(job, index, 100, {.from_s = 100.2, .to_s = 110.2}).size(), 22U);

  // These records lack the mark of a failure for good, as those of an older journal do.
  std::vector<std::int64_t> failed;
  for (const AttemptIndex::Row* row : failed_tasks(job, index)) failed.push_back(row->task);
  EXPECT_THAT(failed, ElementsAre(7, 1007, 2007));
}

TEST(Target, DecodesWhatABrowserEncodesAndLeavesTheRest) {
  EXPECT_EQ(Target("/x?find=task+1%25%C3%a9%zz%4").decoded("find"), "task 1%é%zz%4");
}

TEST(Metrics, CountersAreTheJobTrackersTotalsAndNotThoseOfTheJobsThatItKeeps) {
  EXPECT_THAT(metrics_text({.totals = {.attempts = {.failed = 7}}}, {{.id = 2, .attempts = {.failed = 4}}}),
              HasSubstr("formic_attempts_total{state=\"failed\"} 7\n"));
}

}  // namespace
}  // namespace formic::web

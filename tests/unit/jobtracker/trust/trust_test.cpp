#include <gtest/gtest.h>

#include <cmath>

#include "common/base/random.h"
#include "jobtracker/trust/trust_model.h"
#include "tests/support/seeds.h"

namespace formic::trust {
namespace {

TrustModel cluster_of(WorkerId workers) {
  TrustModel model;
  for (WorkerId worker = 0; worker < workers; ++worker) model.worker_up(worker, true, 0);
  return model;
}

void outage(TrustModel& model, WorkerId worker, double down_s, double repair_s, bool disk_intact = true) {
  model.worker_down(worker, down_s);
  model.worker_up(worker, disk_intact, down_s + repair_s);
}

TEST(Forecast, SplitsOutagesIntoRiskAndTime) {
  const Rates rates{
      .outages_per_s = 0.01, .recoverable_share = 0.6, .repair_s = 4, .link_failures_per_s = 0.05};
  const Forecast expected = forecast(rates, 10, 2);
  EXPECT_DOUBLE_EQ(expected.risk, 0.4 * 0.1 + 0.05 * 2);
  EXPECT_DOUBLE_EQ(expected.recoveries, 0.06);
  EXPECT_DOUBLE_EQ(expected.recovery_s, 0.06 * (4 + 5));
  EXPECT_DOUBLE_EQ(std::exp(-forecast({.attempt_failure = 0.8}, 10, 0).risk), 0.2);
}

TEST(Trust, IsFullWhereNothingHasFailed) {
  TrustModel model = cluster_of(2);
  model.attempt_succeeded(0, 1, 1, 1);
  EXPECT_EQ(model.trust(0, 2), 1);
  EXPECT_EQ(model.trust(1, 2), 1);
}

TEST(Trust, LearnsEachWorkersChanceAndPutsAStrangerBetween) {
  TrustModel model = cluster_of(3);
  for (int turn = 0; turn < 100; ++turn) {
    model.attempt_succeeded(0, 1, 1, turn);
    model.attempt_blamed(1, turn);
    model.attempt_succeeded(1, 1, 1, turn);
  }
  EXPECT_GT(model.trust(0, 100), 0.95);
  EXPECT_NEAR(model.trust(1, 100), 0.5, 0.1);
  EXPECT_NEAR(model.trust(2, 100), 2.0 / 3, 0.02);
}

TEST(Trust, ReturnsToAMendedWorker) {
  TrustModel model = cluster_of(1);
  for (int turn = 0; turn < 1000; ++turn) model.attempt_blamed(0, 0);
  EXPECT_LT(model.trust(0, 0), 0.05);
  for (int turn = 0; turn < 50; ++turn) model.attempt_succeeded(0, 1, 1, 0);
  EXPECT_GT(model.trust(0, 0), 0.85);
}

TEST(Trust, LearnsRepairTimeRecoverableShareAndLinkRate) {
  TrustModel model = cluster_of(2);
  for (int turn = 0; turn < 40; ++turn) {
    outage(model, 0, turn * 1000.0, 30, turn % 2 == 0);
    model.transfer_ended(0, 2, turn % 4 == 0 ? 1 : 0, turn * 1000.0 + 40);
    model.transfer_ended(1, 2, 0, turn * 1000.0 + 40);
  }
  const Rates rates = model.rates(0, 1, 40'000);
  EXPECT_NEAR(rates.repair_s, 30, 0.01);
  EXPECT_NEAR(rates.recoverable_share, 0.5, 0.05);
  EXPECT_NEAR(rates.link_failures_per_s, 0.125, 0.02);
  EXPECT_LT(model.rates(1, 1, 40'000).link_failures_per_s, 0.01);
}

TEST(Trust, LearnsTheTimeScaleOfBursts) {
  // Workers fail in turn, each twice in quick succession. The same model must serve seconds and days.
  for (const double unit_s : {1.0, 86400.0}) {
    constexpr WorkerId kWorkers = 50;
    TrustModel model = cluster_of(kWorkers);
    double now_s = 0;
    for (WorkerId turn = 0; turn < 2 * kWorkers; ++turn) {
      outage(model, turn % kWorkers, now_s += 100 * unit_s, unit_s);
      outage(model, turn % kWorkers, now_s += 2 * unit_s, unit_s);
    }
    outage(model, 0, now_s += 100 * unit_s, unit_s);
    now_s += unit_s;
    const double just_repaired = model.rates(0, unit_s, now_s).outages_per_s;
    EXPECT_GT(just_repaired, 50 * model.rates(25, unit_s, now_s).outages_per_s) << unit_s;
    EXPECT_LT(model.rates(0, unit_s, now_s + 100 * unit_s).outages_per_s, just_repaired / 20) << unit_s;
  }
}

TEST(Trust, PardonsAnOutageThatATaskCaused) {
  TrustModel model = cluster_of(2);
  outage(model, 0, 10, 1);
  EXPECT_LT(model.trust(0, 11), model.trust(1, 11));
  model.pardon_outage(0, 10, 11);
  EXPECT_EQ(model.trust(0, 11), 1);
}

TEST(Trust, TellsASlowWorkerFromNoise) {
  test::for_each_seed(10, [](std::uint64_t seed) {
    Random random(seed);
    TrustModel model = cluster_of(10);
    for (int turn = 0; turn < 30; ++turn) {
      for (WorkerId worker = 0; worker < 10; ++worker) {
        model.attempt_succeeded(worker, random.uniform(0.5, 1.5) * (worker == 0 ? 4 : 1), 1, turn);
      }
    }
    EXPECT_GT(model.slowness(0), 2.5);
    for (WorkerId worker = 1; worker < 10; ++worker) EXPECT_NEAR(model.slowness(worker), 1, 0.25);
  });
}

TEST(Trust, SurvivesARestart) {
  TrustModel model = cluster_of(2);
  outage(model, 0, 10, 5, false);
  model.attempt_blamed(0, 20);
  model.attempt_succeeded(1, 3, 2, 20);

  TrustModel restored;
  restored.restore_cluster(model.save_cluster());
  for (const WorkerId worker : {0U, 1U}) {
    restored.restore(worker, model.save(worker));
    EXPECT_EQ(restored.save(worker), model.save(worker));
    EXPECT_DOUBLE_EQ(restored.trust(worker, 5000), model.trust(worker, 20));
  }
  EXPECT_LT(restored.trust(0, 5000), restored.trust(1, 5000));
}

TEST(Trust, IgnoresAHistoryOfAnotherVersionOrShape) {
  TrustModel model = cluster_of(1);
  model.attempt_blamed(0, 0);
  TrustHistory newer = model.save(0);
  ++newer.version;
  TrustHistory cut = model.save(0);
  cut.values.pop_back();
  for (const TrustHistory& history : {newer, cut}) {
    TrustModel restored;
    restored.restore(0, history);
    EXPECT_EQ(restored.trust(0, 0), 1);
  }
}

}  // namespace
}  // namespace formic::trust

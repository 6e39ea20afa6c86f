#include "jobtracker/core/links.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/units.h"
#include "jobtracker/core/exclusions.h"
#include "jobtracker/core/membership.h"

namespace formic::core {
namespace {

constexpr std::uint32_t kMaps = 0;
constexpr std::uint32_t kReducers = 1;

/// The share of a transfer's time that was beyond all reason. Transfers run side by side, so each is allowed
/// some multiple of the time that the attempt's whole input should take.
double wasted_share(const State& state, const AttemptReport& report, const Transfer& transfer) {
  constexpr double kLatencySeconds = 0.25;
  constexpr double kSlowFactor = 4;
  const double allowed_s =
      kLatencySeconds + kSlowFactor * static_cast<double>(report.transfer_bytes) / state.link_bytes_per_s;
  return transfer.seconds > allowed_s ? 1 - allowed_s / transfer.seconds : 0;
}

void learn_link_speed(State& state, const AttemptReport& report) {
  // A small transfer measures latency, not speed.
  if (report.transfer_bytes < kMiB) return;
  constexpr double kWeight = 0.2;
  const double speed = static_cast<double>(report.transfer_bytes) / report.transfer_s;
  state.link_bytes_per_s += kWeight * (speed - state.link_bytes_per_s);
}

/// `source` does serve, so those that could not reach it were at fault.
void blame_accusers(State& state, Job& job, WorkerId source, double transfer_s) {
  for (auto& [accuser, exclusion] : job.exclusions[kReducers]) {
    if (exclusion.unreached != source || std::exchange(exclusion.blamed, true)) continue;
    state.trust.transfer_ended(accuser, transfer_s, 1, state.now_s);
    save_worker(state, accuser);
  }
}

/// Two workers behind one link are one witness.
bool has_second_witness(const State& state, const Job& job, WorkerId fetcher, WorkerId holder) {
  const auto host_of = [&](WorkerId id) -> const std::string& { return state.workers[id].view.offer.host; };
  return std::ranges::any_of(job.exclusions[kReducers], [&](const auto& entry) {
    const auto& [other, exclusion] = entry;
    return other != fetcher && exclusion.unreached == holder &&
           (host_of(other) != host_of(fetcher) || host_of(other) == host_of(holder));
  });
}

}  // namespace

void learn_from_fetches(State& state, Job& job, WorkerId fetcher, const AttemptReport& report) {
  if (report.transfer_s <= 0) return;
  // The fetcher's link is no worse than its best transfer.
  double least_wasted = report.transfers.empty() ? 0 : 1;
  for (const Transfer& transfer : report.transfers) {
    const double wasted = wasted_share(state, report, transfer);
    least_wasted = std::min(least_wasted, wasted);
    const std::optional<WorkerId> source = state.workers.find(transfer.worker);
    if (!source) continue;
    state.trust.transfer_ended(*source, transfer.seconds, wasted, state.now_s);
    blame_accusers(state, job, *source, transfer.seconds);
  }
  state.trust.transfer_ended(fetcher, report.transfer_s, least_wasted, state.now_s);
  learn_link_speed(state, report);
}

bool is_out_of_reach(State& state, Job& job, WorkerId fetcher, WorkerId holder, double waited_s) {
  constexpr double kHalfTheBlame = 0.5;
  const bool in_doubt =
      !has_second_witness(state, job, fetcher, holder) &&
      exclude(state, job, kReducers, fetcher,
              {.why = fmt::format("it could not fetch from {}", state.workers[holder].name()),
               .unreached = holder});
  state.trust.transfer_ended(holder, waited_s, in_doubt ? kHalfTheBlame : 1, state.now_s);
  if (in_doubt) return false;
  lift_exclusions(job, holder);
  for (const std::uint32_t stage : {kMaps, kReducers}) {
    exclude(state, job, stage, holder, {.why = "other workers could not fetch from it"});
  }
  return true;
}

}  // namespace formic::core

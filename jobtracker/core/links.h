#pragma once

#include "jobtracker/core/state.h"

// What fetches teach of links. A fetch has two ends, so one that is slow or fails does not say which is bad.
namespace formic::core {

/// For an attempt that succeeded on `fetcher`.
void learn_from_fetches(State& state, Job& job, WorkerId fetcher, const AttemptReport& report);

/// `holder` is up, but `fetcher` waited for it in vain. Has the job's reducers try from other workers, unless
/// that has been done or cannot be. Returns true if so: the job must then do without the holder.
bool is_out_of_reach(State& state, Job& job, WorkerId fetcher, WorkerId holder, double waited_s);

}  // namespace formic::core

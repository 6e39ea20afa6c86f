#pragma once

#include "jobtracker/core/core.h"
#include "jobtracker/sim/attempt.h"
#include "jobtracker/sim/run.h"

namespace formic::sim {

/// Sees what truly happens in a simulation, beside what the JobTracker believes.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void attempt_began(const WorkerOffer& /*worker*/, const Attempt& /*attempt*/) {}
  /// The lease of the attempt's worker has ended, so the JobTracker may give the attempt's room to others.
  virtual void attempt_cut_off(const Attempt& /*attempt*/) {}
  /// Called when the attempt's `awaits_thaw` has changed.
  virtual void attempt_froze_or_thawed(const Attempt& /*attempt*/) {}
  /// Called for every kind of ending. An attempt whose worker died ends as `abandoned`.
  virtual void attempt_ended(const Attempt& /*attempt*/) {}
  virtual void flushed(core::Core& /*core*/, const core::Effects& /*effects*/, double /*now_s*/) {}
  /// Called at the end of the run for each reachable worker, with all that the worker still holds.
  virtual void left_over(const Join& /*held*/) {}
};

struct RunOptions {
  bool keep_attempts = false;
  Observer* observer = nullptr;
  core::PolicyFactory make_policy = policy::make_policy;
};

/// Runs the scenario under these settings, from no history until every job has ended or been turned away.
/// Throws Error if a job could never run or never end.
Run simulate(const Scenario& scenario, const Settings& settings, const RunOptions& options = {});

}  // namespace formic::sim

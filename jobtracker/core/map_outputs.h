#pragma once

#include "jobtracker/core/state.h"

// Finished map output: where it is, and what happens when its worker goes away or comes back.
namespace formic::core {

/// Enters a done map's output at its holder.
void hold_output(State& state, Job& job, std::uint32_t map);

/// Where every map's output is. Requires a complete map stage.
std::shared_ptr<const std::vector<MapSource>> sources_of(const State& state, Job& job);

/// Stops counting on the job's output there, and waits for the worker for as long as that is likely to pay.
void suspend_outputs(State& state, Job& job, WorkerId worker);

/// Gives up on the job's output there, if it is still suspended and its time has come.
void end_patience(State& state, Job& job, WorkerId worker);

/// Takes back what a joining worker offers and is of use, has it drop the rest, and writes off what it lacks.
void reconcile_outputs(State& state, WorkerId worker, const std::vector<HeldOutput>& offered);

/// Acts on a reducer's word that it could not read some maps' output.
void distrust_sources(State& state, Job& job, const Attempt& reducer, const AttemptReport& report);

}  // namespace formic::core

#pragma once

#include "jobtracker/core/state.h"

// Workers that a job passes over, since they cannot see what it needs or cannot exchange its map output. An
// exclusion lapses after a while and is not stored, so a mended worker is tried again and no job waits for
// ever.
namespace formic::core {

/// Null unless one is in force.
const Exclusion* exclusion_of(const State& state, const Job& job, std::uint32_t stage, WorkerId worker);

/// False if that would leave the stage no worker. To avoid that, one for unfitness ends those for links.
bool exclude(State& state, Job& job, std::uint32_t stage, WorkerId worker, Exclusion exclusion);

/// Ends the worker's own exclusions, and those of the workers that could not reach it.
void lift_exclusions(Job& job, WorkerId worker);

}  // namespace formic::core

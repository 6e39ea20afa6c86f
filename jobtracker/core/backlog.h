#pragma once

#include "jobtracker/core/state.h"

// How many of the workers that allocations can bring the waiting tasks call for.
namespace formic::core {

/// Forgets any guess of a run time that would leave its job no worker and no allocation.
Backlog backlog_of(State& state);

}  // namespace formic::core

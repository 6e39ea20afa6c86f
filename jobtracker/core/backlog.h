#pragma once

#include "jobtracker/core/state.h"

// How many of the workers that allocations can bring the waiting tasks call for.
namespace formic::core {

Backlog backlog_of(const State& state);

}  // namespace formic::core

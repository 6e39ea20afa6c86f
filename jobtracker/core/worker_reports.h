#pragma once

#include "jobtracker/core/state.h"

// What clients are told of workers.
namespace formic::core {

WorkerReport report_of(const State& state, WorkerId id, double now_s);

/// The listed ones by name, with NAME-2 before NAME-10.
std::vector<WorkerReport> worker_reports(const State& state, double now_s);

}  // namespace formic::core

#pragma once

#include <cstdint>

#include "cli/client/connection.h"

namespace formic::cli {

/// The slots to split a job for: those of the workers that are up, and of all that the cluster's allocation
/// queues may bring. A client on another machine knows only the first. At least 1.
std::uint32_t cluster_slots(Connection& connection);

}  // namespace formic::cli

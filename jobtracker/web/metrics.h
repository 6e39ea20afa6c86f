#pragma once

#include <string>
#include <vector>

#include "common/model/client_messages.h"

namespace formic::web {

/// A cluster's metrics in Prometheus's text format. `jobs` are all that the JobTracker keeps, and may be
/// brief.
std::string metrics_text(const ClusterReport& cluster, const std::vector<JobReport>& jobs);

}  // namespace formic::web

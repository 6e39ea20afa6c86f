#pragma once

#include <string_view>

#include "common/json/json.h"
#include "jobtracker/web/cluster_view.h"
#include "jobtracker/web/http.h"

namespace formic::web {

inline constexpr std::string_view kApiRoot = "/api/v1/";

/// The answer to a target under kApiRoot. Throws HttpError.
Json answer_api(ClusterView& cluster, const Target& target);

}  // namespace formic::web

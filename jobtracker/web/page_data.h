#pragma once

#include <string_view>

#include "common/json/json.h"
#include "jobtracker/web/cluster_view.h"
#include "jobtracker/web/http.h"

namespace formic::web {

/// Each live page gets all that it shows in one answer of bounded size. These are no part of the API, and may
/// change.
inline constexpr std::string_view kPageDataRoot = "/pages/";

/// Throws HttpError.
Json answer_page(ClusterView& cluster, const Target& target);

}  // namespace formic::web

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/json/json.h"
#include "common/model/reports.h"
#include "common/tasklog/reader.h"

// Whole HTML pages. Each holds its own scripts and styles, and asks nothing of any other host.
namespace formic::web {

/// The dashboard, which reads page_data.h.
std::string live_page();

/// For a browser that gets no page.
std::string refusal_page(std::string_view message);

/// Visits a job's attempts by rising id.
using ForEachAttempt = std::function<void(const std::function<void(const AttemptRecord&)>& visit)>;

/// A report of one job. It goes through the attempts twice.
std::string job_page(const JobReport& job, const ForEachAttempt& for_each_attempt, tasklog::Reader logs);

/// The bars of one job in a timeline of study_page.
Json::List study_bars(const JobReport& job, const ForEachAttempt& for_each_attempt);

/// A report that compares policies. `study` has the members of `Study` in assets/types.d.ts, but for the
/// first two.
std::string study_page(Json::Object study);

// The files of assets/, as the build embedded them.

/// Chart.js, then the pages' own scripts.
std::string_view script_text();
std::string_view style_text();

}  // namespace formic::web

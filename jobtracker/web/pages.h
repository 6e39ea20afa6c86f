#pragma once

#include <string>
#include <vector>

#include "common/json/json.h"
#include "common/model/reports.h"
#include "common/tasklog/reader.h"

// Whole HTML pages. Each holds its own scripts and styles, and asks nothing of any other host.
namespace formic::web {

/// The dashboard, which reads the API.
std::string live_page();

/// A report of one job. `attempts` are by rising id.
std::string job_page(const JobReport& job, const std::vector<AttemptRecord>& attempts, tasklog::Reader logs);

/// A report that compares policies. `results` is what `simulate --json` prints, and each timeline is
/// {policy, attempts} with attempts as brief_json gives them.
std::string study_page(const std::string& scenario, bool live, Json results, Json::List timelines);

}  // namespace formic::web

#include "jobtracker/web/pages.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/base/units.h"
#include "jobtracker/web/attempt_search.h"
#include "jobtracker/web/dashboard.h"
#include "jobtracker/web/job_data.h"

namespace formic::web {
namespace {

constexpr std::size_t kReportBars = 100'000;
constexpr std::size_t kMaxDetailedAttempts = 2000;
constexpr std::size_t kReportLogBytes = 4 * kKiB;

constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; base-uri 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Formic</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script nonce="{nonce}">{script}</script>
</body>
</html>
)";

std::string page_with(const Json& data) {
  // Escape '<', so that users' text cannot close the script element.
  std::string escaped;
  for (const char letter : data.line()) {
    if (letter == '<') {
      escaped += "\\u003c";
    } else {
      escaped += letter;
    }
  }
  return fmt::format(kPage, fmt::arg("nonce", new_token()), fmt::arg("style", style_text()),
                     fmt::arg("data", escaped), fmt::arg("script", script_text()));
}

/// The attempts whose logs the report shows: the last of tasks that failed, others that went wrong, then the
/// slowest.
std::set<AttemptId> attempts_to_detail(const JobReport& job, const AttemptIndex& index) {
  std::set<AttemptId> chosen;
  for (const AttemptQuery& query :
       {AttemptQuery{.state = "failed-tasks"}, {.state = "trouble"}, {.order = "slowest"}}) {
    AttemptQuery first_page = query;
    first_page.limit = kMaxDetailedAttempts;
    for (const AttemptIndex::Row* row : search(job, index, first_page).rows) {
      if (chosen.size() < kMaxDetailedAttempts) chosen.insert(row->id);
    }
  }
  return chosen;
}

void fill(AttemptIndex& index, const JobReport& job, const ForEachAttempt& for_each_attempt) {
  for_each_attempt([&](const AttemptRecord& attempt) {
    if (attempt.step() < job.stages.size()) index.put(attempt);  // An open job may have grown.
  });
}

}  // namespace

std::string live_page() { return page_with(Json::Object{{"kind", "live"}}); }

std::string refusal_page(std::string_view message) {
  return page_with(Json::Object{{"kind", "refusal"}, {"message", message}});
}

std::string job_page(const JobReport& job, const ForEachAttempt& for_each_attempt, tasklog::Reader logs) {
  AttemptIndex index;
  fill(index, job, for_each_attempt);
  const std::set<AttemptId> detailed = attempts_to_detail(job, index);
  Json::List details;
  for_each_attempt([&](const AttemptRecord& attempt) {
    if (detailed.contains(attempt.id)) details.emplace_back(detail_json(job, attempt, logs, kReportLogBytes));
  });
  std::vector<const AttemptIndex::Row*> failures = failed_tasks(job, index);
  failures.resize(std::min(failures.size(), kMaxDetailedAttempts));
  Json::Object data{{"kind", "job"}, {"taken_s", wall_clock_s()}};
  data.emplace_back("job", job_with_steps(job, index));
  data.emplace_back("bars", bars_json(job, index, kReportBars));
  data.emplace_back("failures", rows_json(job, index, failures));
  data.emplace_back("details", std::move(details));
  return page_with(std::move(data));
}

Json::List study_bars(const JobReport& job, const ForEachAttempt& for_each_attempt) {
  AttemptIndex index;
  fill(index, job, for_each_attempt);
  return bars_json(job, index, kReportBars);
}

std::string study_page(Json::Object study) {
  study.emplace_back("kind", "study");
  study.emplace_back("taken_s", wall_clock_s());
  return page_with(std::move(study));
}

}  // namespace formic::web

#include "jobtracker/web/pages.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/units.h"
#include "common/json/views.h"
#include "jobtracker/web/dashboard.h"

namespace formic::web {
namespace {

constexpr std::size_t kBriefErrorBytes = 200;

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

/// The attempts whose logs the report shows: those that went wrong first, then the slowest.
std::vector<const AttemptRecord*> attempts_to_show(const std::vector<AttemptRecord>& attempts) {
  std::vector<const AttemptRecord*> chosen;
  chosen.reserve(attempts.size());
  for (const AttemptRecord& attempt : attempts) chosen.push_back(&attempt);
  std::ranges::sort(chosen, {}, [](const AttemptRecord* attempt) {
    return std::pair(attempt->state == AttemptState::succeeded, -attempt->run_s);
  });
  chosen.resize(std::min(chosen.size(), kMaxDetailedAttempts));
  return chosen;
}

}  // namespace

Json::Object brief_json(const JobReport& job, const AttemptRecord& attempt) {
  const std::string error = attempt.error.substr(0, kBriefErrorBytes);
  return {{"id", attempt.id},
          {"job", job.id},
          {"stage", step_of(job, attempt).label()},
          {"task", attempt.index},
          {"attempt", attempt.number},
          {"state", name_of(attempt.state)},
          {"worker", attempt.worker},
          {"trust", attempt.trust},
          {"backup", attempt.backup},
          {"moved", attempt.arrival.has_value()},
          {"started_s", attempt.started_s},
          {"run_s", attempt.run_s},
          {"error", error.empty() ? Json() : Json(error)}};
}

Json::Object log_json(tasklog::Reader& reader, AttemptId attempt, std::size_t max_bytes) {
  Json::Object log;
  std::uint64_t longest_bytes = 0;
  for (const auto& [stream, name] :
       {std::pair(tasklog::Stream::out, "stdout"), std::pair(tasklog::Stream::err, "stderr")}) {
    std::string tail;
    const std::uint64_t total_bytes =
        reader.peek(attempt, stream, max_bytes, [&](std::string_view bytes) { tail += bytes; });
    log.emplace_back(name, std::move(tail));
    log.emplace_back(fmt::format("{}_bytes", name), total_bytes);
    longest_bytes = std::max(longest_bytes, total_bytes);
  }
  log.emplace_back("cut", longest_bytes > max_bytes);
  return log;
}

std::string live_page() { return page_with(Json::Object{{"kind", "live"}}); }

std::string job_page(const JobReport& job, const std::vector<AttemptRecord>& attempts, tasklog::Reader logs) {
  Json::List briefs;
  for (const AttemptRecord& attempt : attempts) briefs.emplace_back(brief_json(job, attempt));
  Json::List details;
  for (const AttemptRecord* attempt : attempts_to_show(attempts)) {
    details.emplace_back(Json::Object{{"attempt", attempt_json(job, *attempt)},
                                      {"log", log_json(logs, attempt->id, kReportLogBytes)}});
  }
  Json::Object data{{"kind", "job"}, {"job", job_json(job)}};
  data.emplace_back("attempts", std::move(briefs));
  data.emplace_back("details", std::move(details));
  return page_with(std::move(data));
}

std::string study_page(const std::string& scenario, bool live, Json results, Json::List timelines) {
  Json::Object data{{"kind", "study"}, {"scenario", scenario}, {"live", live}};
  data.emplace_back("results", std::move(results));
  data.emplace_back("timelines", std::move(timelines));
  return page_with(std::move(data));
}

}  // namespace formic::web

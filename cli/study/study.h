#pragma once

#include <string>
#include <vector>

#include "cli/views/terminal.h"
#include "jobtracker/sim/run.h"

// The results of `formic simulate`, as a table, JSON or CSV.
namespace formic::cli {

/// The runs of one policy at one point of a sweep.
struct Series {
  std::vector<std::string> point;  ///< A value for each swept key.
  std::string policy;
  std::uint64_t first_seed = 0;
  std::vector<sim::Figures> runs;  ///< By rising seed.
};

struct Study {
  std::vector<std::string> swept_keys;
  std::vector<Series> series;
  Json::List timelines;  ///< For a report: each policy's first run.
};

/// A row for each series, with confidence intervals if there are several seeds.
std::string table_of(const Study& study);
Json json_of(const Study& study);
/// A row for each run.
std::string csv_of(const Study& study);

/// A run's attempts for the report's timeline. The run must have kept them.
Json timeline_of(const std::string& policy, const sim::Run& run);

/// An HTML page, with the figures as table_of rounds them.
std::string report_of(Study study, const std::string& scenario, bool is_live);

/// For a CSV with a row for each attempt, with times counted from the run's start.
std::string attempts_csv_heading(const Study& study);
std::string attempts_csv_rows(const Series& series, std::uint64_t seed, const sim::Run& run);

}  // namespace formic::cli

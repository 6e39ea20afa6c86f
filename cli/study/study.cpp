#include "cli/study/study.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "cli/views/terminal.h"
#include "jobtracker/web/pages.h"

namespace formic::cli {
namespace {

/// How many decimals give about four significant digits.
int decimals_for(double value) {
  return value == std::floor(value) ? 0 : std::clamp(3 - static_cast<int>(std::log10(std::abs(value))), 0, 4);
}

std::string cell_of(double mean, double margin) {
  const int decimals = std::min(decimals_for(mean + margin), margin >= 1 ? 1 : 4);
  if (margin == 0) return fmt::format("{:.{}f}", mean, decimals);
  return fmt::format("{:.{}f} ± {:.{}f}", mean, decimals, margin, decimals);
}

Json::Object members_of(const sim::Figures& figures) {
  Json::Object members;
  Json::Object attempts;
  for (const sim::FigureInfo& figure : sim::figure_list()) {
    const double value = figures.*figure.member;
    const bool whole_count = figure.counts_attempts && value == std::floor(value);
    (figure.counts_attempts ? attempts : members)
        .emplace_back(figure.name, whole_count ? Json(std::llround(value)) : Json(value));
  }
  members.emplace_back("attempts", std::move(attempts));
  return members;
}

std::string csv_cells(const std::vector<std::string>& texts) {
  std::string cells;
  for (const std::string& text : texts) cells += csv_cell(text) + ",";
  return cells;
}

std::map<JobId, const JobReport*> jobs_by_id(const sim::Run& run) {
  std::map<JobId, const JobReport*> jobs;
  for (const JobReport& job : run.jobs) jobs[job.id] = &job;
  return jobs;
}

/// The headings, and then a row for each series.
std::vector<std::vector<std::string>> cells_of(const Study& study) {
  std::vector<sim::Summary> summaries;
  std::set<std::string> policy_figures;
  for (const Series& series : study.series) {
    for (const auto& [name, value] : summaries.emplace_back(sim::summarize(series.runs)).mean.of_policy) {
      policy_figures.insert(name);
    }
  }
  // A figure that is 0 throughout gets no column.
  std::vector<sim::FigureInfo> shown;
  std::ranges::copy_if(sim::figure_list(), std::back_inserter(shown), [&](const sim::FigureInfo& figure) {
    return std::ranges::any_of(summaries,
                               [&](const sim::Summary& summary) { return summary.mean.*figure.member != 0; });
  });

  std::vector<std::string> headings = study.swept_keys;
  headings.emplace_back("policy");
  for (const sim::FigureInfo& figure : shown) headings.emplace_back(figure.name);
  headings.insert(headings.end(), policy_figures.begin(), policy_figures.end());
  std::vector<std::vector<std::string>> rows{std::move(headings)};
  for (std::size_t row = 0; row < summaries.size(); ++row) {
    const auto& [mean, margin] = summaries[row];
    std::vector<std::string> cells = study.series[row].point;
    cells.push_back(study.series[row].policy);
    for (const sim::FigureInfo& figure : shown)
      cells.push_back(cell_of(mean.*figure.member, margin.*figure.member));
    for (const std::string& name : policy_figures) {
      cells.push_back(mean.of_policy.contains(name) ? cell_of(mean.of_policy.at(name), 0) : "-");
    }
    rows.push_back(std::move(cells));
  }
  return rows;
}

}  // namespace

std::string table_of(const Study& study) {
  Table table;
  for (std::vector<std::string>& cells : cells_of(study)) table.add(std::move(cells));
  const std::size_t seeds = study.series.front().runs.size();
  if (seeds == 1) return table.text();
  return fmt::format("{}Means over {} seeds, with 95% confidence intervals.\n", table.text(), seeds);
}

Json json_of(const Study& study) {
  Json::List list;
  for (const Series& series : study.series) {
    const sim::Summary summary = sim::summarize(series.runs);
    Json::Object members = members_of(summary.mean);
    members.emplace(members.begin(), "policy", series.policy);
    members.emplace_back("seeds", series.runs.size());
    members.emplace_back("ci95", series.runs.size() > 1 ? Json(members_of(summary.margin)) : Json());
    members.emplace_back("policy_figures",
                         Json::Object(summary.mean.of_policy.begin(), summary.mean.of_policy.end()));
    Json::Object point;
    for (const std::string& value : series.point) point.emplace_back(study.swept_keys[point.size()], value);
    members.emplace_back("sweep", std::move(point));
    list.emplace_back(std::move(members));
  }
  return list;
}

std::string csv_of(const Study& study) {
  std::string text = csv_cells(study.swept_keys) + "policy,seed";
  for (const sim::FigureInfo& figure : sim::figure_list()) text += fmt::format(",{}", figure.name);
  for (const Series& series : study.series) {
    std::uint64_t seed = series.first_seed;
    for (const sim::Figures& run : series.runs) {
      text += fmt::format("\n{}{},{}", csv_cells(series.point), series.policy, seed++);
      for (const sim::FigureInfo& figure : sim::figure_list()) text += fmt::format(",{}", run.*figure.member);
    }
  }
  return text + '\n';
}

Json timeline_of(const std::string& policy, const sim::Run& run) {
  std::map<JobId, std::map<AttemptId, const AttemptRecord*>> by_job;
  for (const auto& [attempt, alone_s] : run.attempts) by_job[attempt.task.job][attempt.id] = &attempt;
  Json::List bars;
  for (const JobReport& job : run.jobs) {
    const auto for_each_attempt = [&](const auto& visit) {
      for (const auto& [id, attempt] : by_job[job.id]) visit(*attempt);
    };
    std::ranges::move(web::study_bars(job, for_each_attempt), std::back_inserter(bars));
  }
  Json::Object timeline{{"policy", policy}};
  timeline.emplace_back("bars", std::move(bars));
  return timeline;
}

std::string report_of(Study study, const std::string& scenario, bool is_live) {
  Json::List rows;
  for (const std::vector<std::string>& cells : cells_of(study))
    rows.emplace_back(Json::List(cells.begin(), cells.end()));
  Json::Object data{
      {"scenario", scenario}, {"live", is_live}, {"results", json_of(study)}, {"cells", std::move(rows)}};
  data.emplace_back("timelines", std::move(study.timelines));
  return web::study_page(std::move(data));
}

std::string attempts_csv_heading(const Study& study) {
  return csv_cells(study.swept_keys) +
         "policy,seed,job,name,submit_s,deadline_s,budget,stage,task,attempt,worker,state,start_s,run_s,"
         "alone_s,cost,"
         "moved,move_s,pause_s\n";
}

std::string attempts_csv_rows(const Series& series, std::uint64_t seed, const sim::Run& run) {
  const auto jobs = jobs_by_id(run);
  std::string text;
  for (const auto& [attempt, alone_s] : run.attempts) {
    const JobReport& job = *jobs.at(attempt.task.job);
    text += fmt::format("{}{},{},{},{},{},{},{},", csv_cells(series.point), series.policy, seed, job.id,
                        csv_cell(job.name), job.submitted_s, job.terms.deadline_s, job.terms.budget);
    text += fmt::format("{},{},{},{},{},{},{},{},{},", attempt.task.stage, attempt.task.index, attempt.number,
                        attempt.worker, name_of(attempt.state), attempt.started_s, attempt.run_s, alone_s,
                        attempt.cost);
    const std::optional<Arrival>& move = attempt.arrival;
    text += move ? fmt::format("{},{},{}\n", name_of(move->kind), move->move_s, move->pause_s) : ",,\n";
  }
  return text;
}

}  // namespace formic::cli

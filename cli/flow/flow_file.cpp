#include "cli/flow/flow_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "cli/flow/path_links.h"
#include "cli/local/places.h"
#include "cli/verbs/command_jobs.h"
#include "cli/verbs/demands.h"
#include "cli/verbs/run_request.h"
#include "common/base/printable.h"
#include "common/base/text.h"
#include "common/base/topological_order.h"
#include "common/config/document.h"
#include "common/config/settings_file.h"

namespace formic::cli {
namespace {

using config::Table;
using Keys = std::map<std::string, Flag>;

constexpr std::uint64_t kMaxFlowBytes = 64 * kMiB;
constexpr std::size_t kMaxStepNameBytes = 200;
constexpr std::array<std::string_view, 4> kRepeatedFlags{"--label", "--resource", "--param", "--choose"};

std::string key_for(std::string_view flag) {
  std::string key(flag.substr(2));
  std::ranges::replace(key, '-', '_');
  return key;
}

Keys keys_for(std::initializer_list<std::vector<Flag>> lists) {
  Keys keys;
  for (const std::vector<Flag>& flags : lists) {
    for (const Flag& flag : flags) {
      keys[key_for(flag.name)] = flag;
      // A flag that may be repeated is also known by its plural.
      if (std::ranges::count(kRepeatedFlags, flag.name) > 0)
        keys[flag.name == "--choose" ? "choices" : key_for(flag.name) + "s"] = flag;
    }
  }
  keys.erase("no_queue");
  return keys;
}

void read_flag(const Table& table, const std::string& key, const Flag& flag, Arguments& arguments) {
  if (flag.value.empty()) {
    if (table.flag(key, false)) arguments.add(flag.name, "true");
  } else if (std::ranges::count(kRepeatedFlags, flag.name) > 0) {
    for (std::string& word : table.words(key)) arguments.add(flag.name, std::move(word));
  } else {
    arguments.add(flag.name, table.word(key));
  }
}

class FlowReader {
 public:
  Flow read(const std::string& path) {
    config::Document document = config::Document::load(path, kMaxFlowBytes);
    const std::filesystem::path file = std::filesystem::absolute(path);
    flow_ = {.name = file.stem(), .folder = resolved_path(file.parent_path())};
    const Table root = document.root();
    for (const std::string& key : root.keys()) {
      if (key == "steps") continue;
      if (!job_keys_.contains(key)) refuse_key(root, key, job_keys_, {"steps"});
      read_flag(root, key, job_keys_.at(key), flow_.terms);
    }
    const std::vector<Table> tables = root.tables("steps");
    if (tables.empty())
      root.refuse("steps", "is missing; add a [[steps]] table with a name and a command or a job");
    if (tables.size() > kMaxStages / 3)
      root.refuse("steps", fmt::format("has over {} tables; use arrays", kMaxStages / 3));
    for (const Table& table : tables) read_step(table);
    for (std::uint32_t step = 0; step < tables.size(); ++step) link(step, tables[step].texts("after"));
    link_by_paths(flow_);
    sort();
    return std::move(flow_);
  }

 private:
  [[noreturn]] static void refuse_key(const Table& table, const std::string& key, const Keys& keys,
                                      std::vector<std::string> known) {
    for (const auto& [name, flag] : keys) known.push_back(name);
    throw UsageError(fmt::format("{}: unknown key '{}'; {}", table.place_of(key), printable(key),
                                 suggest_nearest(key, known)));
  }

  void read_step(const Table& table) {
    table.require("name");
    FlowStep& step = flow_.steps.emplace_back(FlowStep{.name = table.word("name")});
    if (!config::is_plain_name(step.name) || step.name.size() > kMaxStepNameBytes)
      table.refuse(
          "name",
          fmt::format("must be 1 to {} letters, digits, '_', '-' and '.', starting with a letter or digit",
                      kMaxStepNameBytes));
    step.places["name"] = table.place_of("name");
    if (const auto [other, is_new] = positions_.emplace(step.name, positions_.size()); !is_new)
      step.refuse("name",
                  fmt::format("the step at {} has that name too", flow_.steps[other->second].places["name"]));

    const bool is_command = table.has("command");
    const Keys& keys = is_command ? command_keys_ : run_keys_;
    const std::vector<std::string>& own = is_command ? own_command_keys_ : own_run_keys_;
    for (const std::string& key : table.keys()) {
      step.places[key] = table.place_of(key);
      if (const auto flag = keys.find(key); flag != keys.end()) {
        read_flag(table, key, flag->second, step.arguments);
      } else if (std::ranges::count(own, key) == 0) {
        refuse_misplaced(table, step, key, is_command);
        std::vector<std::string> known = own;
        known.emplace_back("command");
        refuse_key(table, key, keys, std::move(known));
      }
    }
    step.duration_s = table.seconds("duration", 0, {0, 1e9});
    is_command ? read_command(table, step) : read_job(table, step);
  }

  /// Refuses a key that belongs elsewhere in the file.
  void refuse_misplaced(const Table& table, const FlowStep& step, const std::string& key,
                        bool is_command) const {
    if (job_keys_.contains(key))
      step.refuse(key, fmt::format("'{}' is for the whole flow; put it above the first [[steps]]", key));
    if (is_command && (run_keys_.contains(key) || std::ranges::count(own_run_keys_, key) > 0))
      step.refuse(key,
                  fmt::format("'{}' is for a step with a job or a mapper, and this one has a command", key));
    if (!is_command && command_keys_.contains(key) && (table.has("job") || table.has("mapper")))
      step.refuse(key, fmt::format("'{}' is for a step with a command", key));
  }

  static void read_command(const Table& table, FlowStep& step) {
    step.command = table.is_list("command") ? table.words("command")
                                            : std::vector<std::string>{"sh", "-c", table.text("command")};
    if (step.command.empty() || step.command.front().empty()) step.refuse("command", "its command is empty");
    if (step.arguments.has("--null") && !step.arguments.has("--each-line"))
      step.refuse("null", "'null' needs 'each_line'");
    if (step.arguments.text("--each-line") == "-")
      step.refuse("each_line", "a flow cannot read stdin; save the lines in a file");
    if (step.arguments.has("--each-line") && !table.is_list("command"))
      step.refuse(
          "command",
          R"(with 'each_line' the command must be a list, such as ["sh", "-c", "gzip \"$0\"", "{}"], so that no line is read as shell code)");
  }

  static void read_job(const Table& table, FlowStep& step) {
    const bool has_mapper = step.arguments.has("--mapper");
    if (has_mapper == table.has("job"))
      step.refuse("name", has_mapper ? "it has both a job and a mapper; keep one"
                                     : "it needs a command, a job or a mapper");
    if (!has_mapper) step.arguments.add("JOB", table.text("job"));
    step.inputs = table.texts("input");
    if (step.inputs.empty()) step.refuse("name", "it needs an input: files, or the @name of a step");
    if (std::ranges::count(step.inputs, "-") > 0)
      step.refuse("input", "a flow cannot read stdin; save it in a file");
    if (step.arguments.text("--output") == "-")
      step.refuse("output", "a flow cannot print an output; give it a path");
    if (step.arguments.has("--output")) return;
    for (const char* flag : {"--skip-bad", "--overwrite", "--single-file", "--compress"}) {
      if (step.arguments.has(flag))
        step.refuse(key_for(flag), fmt::format("'{}' needs an 'output'", key_for(flag)));
    }
  }

  std::uint32_t position_of(const FlowStep& step, const std::string& key, const std::string& name) const {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(flow_.steps.size());
    for (const FlowStep& other : flow_.steps) names.push_back(other.name);
    step.refuse(key, fmt::format("there is no step '{}'; {}", printable(name), suggest_nearest(name, names)));
  }

  void link(std::uint32_t position, const std::vector<std::string>& after) {
    FlowStep& step = flow_.steps[position];
    for (const std::string& name : after)
      step.after.push_back(position_of(step, "after", name.substr(name.starts_with('@') ? 1 : 0)));
    for (const std::string& input : step.inputs) {
      if (!input.starts_with('@')) {
        step.paths.push_back(input);
        continue;
      }
      const FlowStep& source =
          flow_.steps[step.after.emplace_back(position_of(step, "input", input.substr(1)))];
      if (!source.command.empty()) {
        step.refuse("input", fmt::format("{} is a command, which has no result; have it write files, as with "
                                         "'stdout', and name those as the input",
                                         input));
      }
      if (const auto output = source.arguments.text("--output")) {
        step.paths.push_back(*output);
      } else {
        step.reads.push_back(step.after.back());
      }
    }
  }

  void sort() {
    std::vector<std::vector<std::uint32_t>> parents;
    parents.reserve(flow_.steps.size());
    for (const FlowStep& step : flow_.steps) parents.push_back(step.after);
    const TopologicalOrder order = topological_order(parents);
    if (!order.cycle.empty()) {
      std::vector<std::string_view> names;
      names.reserve(order.cycle.size());
      for (const std::uint32_t step : order.cycle) names.emplace_back(flow_.steps[step].name);
      const FlowStep& first = flow_.steps[order.cycle.front()];
      first.refuse(first.places.contains("after") ? "after" : "input",
                   fmt::format("it waits for itself, in the cycle {} after {}; remove one of those links (a "
                               "step also waits for the steps that write its input)",
                               fmt::join(names, " after "), first.name));
    }
    std::vector<std::uint32_t> positions(order.nodes.size());
    std::vector<FlowStep> sorted;
    for (const std::uint32_t old : order.nodes) {
      positions[old] = static_cast<std::uint32_t>(sorted.size());
      FlowStep& step = sorted.emplace_back(std::move(flow_.steps[old]));
      for (std::uint32_t& other : step.reads) other = positions[other];
      for (std::uint32_t& other : step.after) other = positions[other];
      std::ranges::sort(step.after);
      step.after.erase(std::ranges::unique(step.after).begin(), step.after.end());
    }
    flow_.steps = std::move(sorted);
  }

  const std::vector<Flag> any_step_{{"--max-attempts", "N"}, {"--label", "NAME"}, {"--min-speed", "X"}};
  const Keys command_keys_ = keys_for({task_flags(), command_flags(), any_step_});
  const Keys run_keys_ = keys_for({run_flags(), any_step_});
  const Keys job_keys_ = keys_for({{{"--name", "TEXT"},
                                    {"--queue", "NAME"},
                                    {"--policy", "NAME"},
                                    {"--priority", "N"},
                                    {"--deadline", "TIME"},
                                    {"--budget", "COST"},
                                    {"--choose", "NAME=VALUE"}}});
  const std::vector<std::string> own_command_keys_{"name", "after", "duration", "command"};
  const std::vector<std::string> own_run_keys_{"name", "after", "duration", "job", "input"};
  Flow flow_;
  std::unordered_map<std::string, std::uint32_t> positions_;  ///< By name, in the file's order.
};

}  // namespace

void FlowStep::refuse(const std::string& key, std::string_view problem) const {
  throw UsageError(
      fmt::format("{}: step {}: {}", places.at(places.contains(key) ? key : "name"), name, problem));
}

void FlowStep::with_place(const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    std::string problem = error.what();
    std::string first_key = problem.starts_with("output ")  ? "output"
                            : problem.starts_with("input ") ? "input"
                                                            : "";
    // Flags are called by their keys.
    for (std::size_t start = 0; (start = problem.find("--", start)) != std::string::npos; ++start) {
      const std::size_t length = problem.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", start) - start;
      const std::string key = key_for(std::string_view(problem).substr(start, length));
      if (key.empty() || (start > 0 && problem[start - 1] != ' ')) continue;
      if (first_key.empty() && places.contains(key)) first_key = key;
      problem.replace(start, length, "'" + key + "'");
    }
    refuse(first_key, problem);
  }
}

Flow read_flow(const std::string& path) { return FlowReader().read(path); }

}  // namespace formic::cli

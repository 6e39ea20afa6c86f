#include "tasktracker/engine/native/tasks.h"

#include <fmt/format.h>
#include <formic/formic.h>

#include <algorithm>

#include "common/storage/local/paths.h"
#include "tasktracker/engine/bad_records.h"
#include "tasktracker/engine/block_file.h"
#include "tasktracker/engine/merge.h"
#include "tasktracker/engine/native/group_rereader.h"
#include "tasktracker/engine/native/job_errors.h"
#include "tasktracker/engine/native/planning.h"
#include "tasktracker/engine/native/shuffle.h"
#include "tasktracker/engine/native/stage_plan.h"
#include "tasktracker/engine/native/throw_search.h"
#include "tasktracker/engine/own_parameters.h"
#include "tasktracker/engine/part_file.h"
#include "tasktracker/engine/serve.h"

namespace formic::engine {
namespace {

constexpr double kReadingShare = 0.8;  // Of a map's progress; the rest is its sort.
constexpr std::size_t kShownKeyBytes = 200;
constexpr std::uint64_t kMostRereadingBytes = 8 * kMiB;
constexpr std::uint64_t kLeastTableLimitBytes = kMiB;
constexpr std::uint64_t kMostTableLimitBytes = 2048 * kMiB;

/// The context of some of a task's steps. It keeps their counts apart from the attempt's.
class TaskContext final : public Context {
 public:
  explicit TaskContext(Attempt& attempt) : attempt_(attempt) {}

  void set_status(std::string_view status) override { attempt_.set_status(std::string(status)); }
  [[nodiscard]] const Counters& counters() const { return counters_; }

 private:
  std::optional<std::string_view> find_parameter(std::string_view name) override {
    const Parameters& parameters = attempt_.order().parameters;
    const auto found = parameters.find(std::string(name));
    if (found == parameters.end()) return std::nullopt;
    return found->second;
  }
  std::int64_t& find_counter(std::string_view name) override {
    attempt_.counter(name);  // Refuses a bad name, or one too many.
    return counters_[std::string(name)];
  }

  Attempt& attempt_;
  Counters counters_;
};

class PartOutput final : public Output {
 public:
  PartOutput(Attempt& attempt, const std::string& folder) : attempt_(attempt), file_(attempt, {}, folder) {}

  void finish() {
    attempt_.count(counter::kOutputRecords, close());
    file_.finish();
  }

 private:
  void store(std::string_view bytes) override { file_.write(bytes); }

  Attempt& attempt_;
  PartFile file_;
};

/// The bytes of a PackedTable, for the client.
struct ReplyRecords final : detail::RecordSink {
  void add(std::string_view key, std::string_view value) override {
    if (bytes.size() + key.size() + value.size() > kMaxCollectedBytes)
      throw InputError(too_much_to_collect());
    detail::PackedTable::append(bytes, key, value);
  }

  std::string bytes;
};

class KeyPrinter final : public Output {
 public:
  std::string print(const detail::JobCode& code, std::string_view packed) {
    code.print_key(packed, *this);
    flush();
    return text_;
  }

 private:
  void store(std::string_view bytes) override { text_ += bytes.substr(0, kShownKeyBytes - text_.size()); }

  std::string text_;
};

/// Ends a pass in which the map has thrown for bad records.
struct FoundBadRecords {};

/// What one pass of a task knows beyond its plan.
struct PassRules {
  std::string borders;        ///< Those of a total order, unless an edge brings a sample.
  BadRecords* bad = nullptr;  ///< To be left out.
  bool searches = false;      ///< For more of them.
  std::string advice;         ///< Ends the error of a record that is not left out.
};

/// One pass of a task of a StagePlan. The last step runs outermost, and has the earlier ones feed it, so
/// that every job object and its loop stay in one function.
class NativeTask {
 public:
  NativeTask(const StagePlan& plan, Attempt& attempt, PassRules rules)
      : plan_(plan),
        attempt_(attempt),
        rules_(std::move(rules)),
        next_edge_(plan.inputs.size() + attempt.order().reads.size()) {}

  /// Throws FoundBadRecords if its result is not to be used.
  void run() {
    for (const StagePlan::Step& planned : plan_.steps) {
      detail::Step step{.context = &planned == &plan_.steps.back() ? last_context_ : earlier_context_};
      for (const auto& bytes : planned.arguments)
        step.arguments.push_back(bytes ? detail::Argument{*bytes}
                                       : detail::Argument{{}, read_table(planned)});
      steps_.push_back(std::move(step));
    }
    if (next_edge_ < attempt_.order().segment_counts.size()) read_sample();
    buffer_bytes_ = attempt_.buffer_bytes() - std::min(table_bytes_, attempt_.buffer_bytes() / 2);
    try {
      run_into_sink();
    } catch (const FoundBadRecords&) {
      throw;
    } catch (...) {
      rethrow_from_job("map failed");  // For example in a combiner, after the input has ended.
    }
    if (!samples()) add_counters();
  }

 private:
  [[nodiscard]] bool samples() const { return plan_.sink == StagePlan::Sink::sample; }
  [[nodiscard]] bool sorts() const { return plan_.sink == StagePlan::Sink::shuffle; }
  /// The memory for merging inputs. A task that also sorts keeps most of its memory for the sort.
  [[nodiscard]] std::uint64_t merge_bytes() const {
    if (!plan_.reduces) return 0;
    return sorts() ? buffer_bytes_ / 8 : buffer_bytes_;
  }

  /// Visits the records of the next broadcast edge, task by task.
  void read_broadcast(const auto& visit) {
    for (StoredRun& run : runs_of_edge(attempt_.order(), next_edge_++)) {
      MergedRuns records(attempt_, {std::move(run)}, 0);
      while (const Record* record = records.next()) visit(*record);
    }
  }

  std::shared_ptr<const detail::PackedTable> read_table(const StagePlan::Step& step) {
    const std::uint64_t limit_bytes =
        std::clamp(attempt_.order().memory_bytes / 4, kLeastTableLimitBytes, kMostTableLimitBytes);
    std::string bytes;
    read_broadcast([&](const Record& record) {
      table_bytes_ += record.key.size() + record.value.size() + detail::PackedTable::kOverheadBytes;
      if (table_bytes_ > limit_bytes) {
        throw InputError(fmt::format(
            "the streams that are broadcast to {} take more than {}, the limit for a task with {}; "
            "use a join in place of a table, or raise --memory",
            class_name(*step.code), format_bytes(limit_bytes), format_bytes(attempt_.order().memory_bytes)));
      }
      detail::PackedTable::append(bytes, record.key, record.value);
    });
    return std::make_shared<const detail::PackedTable>(std::move(bytes));
  }

  void read_sample() {
    std::vector<WeightedKey> keys;
    detail::Packer packer;
    read_broadcast([&](const Record& record) {
      keys.push_back({std::string(record.key), packer.unpack<double>(record.value)});
    });
    rules_.borders = plan_ranges(std::move(keys), attempt_.order().reducers);
  }

  void run_into_sink() {
    switch (plan_.sink) {
      case StagePlan::Sink::shuffle:
        return run_into_shuffle();
      case StagePlan::Sink::sample:
        return run_into_sample();
      case StagePlan::Sink::blocks: {
        BlockFile file(attempt_);
        run_into({.records = &file});
        return file.finish();
      }
      case StagePlan::Sink::output: {
        PartOutput out(attempt_, plan_.folder);
        run_into({.text = &out});
        return out.finish();
      }
      case StagePlan::Sink::reply: {
        ReplyRecords reply;
        run_into({.records = &reply});
        if (attempt_.order().wrong_seed != 0) reply.bytes.clear();
        attempt_.set_digests({detail::hash_bytes(reply.bytes)});
        return attempt_.set_reply(std::move(reply.bytes));
      }
    }
  }

  void run_into_shuffle() {
    const detail::JobCode& code = *plan_.steps.back().code;
    const std::uint64_t memory_bytes = buffer_bytes_ - merge_bytes();
    const std::uint64_t limit = pair_limit_of(code, steps_.back());
    const std::uint64_t combining_bytes = code.combines_in_table ? memory_bytes / 2 : 0;
    const std::uint64_t filter_bytes = limit == kNoPairLimit ? 0 : memory_bytes / 8;
    RunCombiner combiner;
    if (code.combined != nullptr && !code.combines_in_table)
      combiner = [&](RecordSource& sorted, RunWriter& out) { out.add_all(*code.combined(sorted)); };
    if (limit != kNoPairLimit) {
      combiner = [&](RecordSource& sorted, RunWriter& out) {
        FirstRecords first(sorted, limit);
        out.add_all(first);
      };
    }
    SortBuffer buffer(attempt_, memory_bytes - combining_bytes - filter_bytes, combiner);
    Shuffle shuffle{
        .reducers = attempt_.order().reducers, .table_memory_bytes = combining_bytes, .buffer = &buffer};
    if (limit != kNoPairLimit) {
      shuffle.reducers = 1;  // Only a reducer that sees all the candidates can tell which are first.
      shuffle.candidates.emplace(limit, filter_bytes);
    } else if (code.total_order) {
      shuffle.ranges.emplace(rules_.borders);
    }
    run_into({.shuffle = &shuffle});
    buffer.finish();
  }

  void run_into_sample() {
    KeySample sample(plan_.ranges,
                     plan_.inputs.empty() && !attempt_.order().samples ? 1 : attempt_.order().maps);
    Shuffle shuffle{.table_memory_bytes = buffer_bytes_ / 2, .sample = &sample};
    run_into({.shuffle = &shuffle});
    BlockFile file(attempt_);
    detail::Packer packer;
    for (const auto& [key, weight] : sample.take()) file.add(key, packer.pack(weight));
    file.finish();
  }

  void run_into(const detail::Target& sink) {
    if (plan_.inputs.empty()) return map_lines(sink);
    if (plan_.reduces) return reduce_inputs(sink);
    MergedRuns records(attempt_, runs_of_edge(attempt_.order(), 0), 0);
    steps_.front().records = &records;
    run_step(steps_, steps_.size() - 1, sink);
  }

  void map_lines(const detail::Target& sink) {
    const double share = sorts() ? kReadingShare : 1;
    storage::LineRules rules = samples() ? probe_rules() : storage::LineRules{};
    rules.context = attempt_.read_context();
    MapInput input(
        attempt_.order().split, [&](double fraction) { attempt_.set_fraction(fraction * share); },
        std::move(rules), rules_.bad);
    if (plan_.steps.front().code->reads_rows != (input.rows() != nullptr))
      throw InputError("the job's program has changed since the job was submitted; run the job again");
    steps_.front().lines = &input;
    steps_.front().rows = input.rows();
    if (samples() && bad_record_limit(attempt_.order().parameters)) input.on_failure([] { return true; });
    std::optional<ThrowSearch> search;
    if (rules_.searches) {
      search.emplace(input, *rules_.bad, sink, [this](const detail::Target& target) {
        std::vector<detail::Step> steps = steps_;
        run_step(steps, steps.size() - 1, target);
      });
    }
    try {
      run_step(steps_, steps_.size() - 1, sink);
    } catch (const Error&) {
      if (!input.is_guessed()) rethrow_from_map(input, {});
    } catch (...) {
      if (search && !search->refusal().empty()) rethrow_from_map(input, search->refusal());
      // What fails after the last record may be the doing of a bad one, which the next pass shows.
      if (!input.is_guessed() && !(search && search->has_found())) rethrow_from_map(input, rules_.advice);
    }
    if (search && search->has_found()) throw FoundBadRecords();
    if (samples()) return;
    attempt_.count(counter::kInputBytes, input.bytes_read());
    attempt_.count(counter::kMapInputRecords, input.line_count());
  }

  /// Only a `counted` reading of a shuffle adds to the task's progress and its counters of input.
  SourceChain open_side(std::size_t side, std::uint64_t memory_bytes, bool counted) {
    const StagePlan::Input& input = plan_.inputs[side];
    std::vector<StoredRun> runs = runs_of_edge(attempt_.order(), side);
    SourceChain sources;
    if (input.is_shuffle && counted) {
      sources.push_back(std::make_unique<ReduceInput>(attempt_, std::move(runs), memory_bytes));
    } else {
      sources.push_back(std::make_unique<MergedRuns>(attempt_, std::move(runs), memory_bytes));
    }
    if (input.combiner != nullptr) sources.push_back(input.combiner->combined(*sources.back()));
    if (const std::uint64_t limit = pair_limit_of(*plan_.steps.front().code, steps_.front());
        limit != kNoPairLimit)
      sources.push_back(std::make_unique<FirstRecords>(*sources.back(), limit));
    return sources;
  }

  void reduce_inputs(const detail::Target& sink) {
    const std::uint64_t side_bytes = merge_bytes() / plan_.inputs.size();
    const std::uint64_t rereading_bytes = std::min(side_bytes / 4, kMostRereadingBytes);
    std::array<SourceChain, 2> sources;
    std::array<std::optional<detail::Groups>, 2> sides;
    std::array<std::optional<SpillingRereader>, 2> rereaders;
    for (std::size_t side = 0; side < plan_.inputs.size(); ++side) {
      sources.at(side) = open_side(side, side_bytes, /*counted=*/true);
      steps_.front().groups.at(side) = &sides.at(side).emplace(*sources.at(side).back());
      const auto reopen = [=, this] { return open_side(side, rereading_bytes, /*counted=*/false); };
      steps_.front().rereaders.at(side) = &rereaders.at(side).emplace(attempt_, reopen, rereading_bytes);
    }
    try {
      run_step(steps_, steps_.size() - 1, sink);
    } catch (...) {
      const detail::JobCode& code = *plan_.steps.front().code;
      std::optional<std::string_view> key;  // The greatest that either side has come to.
      for (const std::optional<detail::Groups>& side : sides) {
        if (side && side->count() > 0) key = std::max(key, std::optional(side->key()));
      }
      if (!key || code.print_key == nullptr) rethrow_from_job("reduce failed");
      rethrow_from_job(fmt::format("reduce failed at the key '{}'", KeyPrinter().print(code, *key)));
    }
  }

  void run_step(std::vector<detail::Step>& steps, std::size_t position, const detail::Target& target) {
    const detail::JobCode& code = *plan_.steps[position].code;
    detail::Step& step = steps[position];
    step.target = target;
    if (position == 0 && plan_.reduces) return attempt_.count(counter::kReduceInputGroups, code.reduce(step));
    if (position > 0) {
      step.earlier_steps = [this, &steps, position](void* map) {
        run_step(steps, position - 1, {.next_map = map});
      };
    }
    const std::uint64_t emitted = code.map(step);
    if (target.shuffle != nullptr && sorts()) attempt_.count(counter::kMapOutputRecords, emitted);
  }

  void add_counters() {
    for (const auto& [name, amount] : last_context_.counters()) attempt_.counter(name) += amount;
    for (const auto& [name, amount] : earlier_context_.counters()) {
      attempt_.counter(name) += amount;
      if (last_context_.counters().contains(name))
        attempt_.counter(std::string(kEarlierStepsPrefix) + name) = amount;
    }
  }

  const StagePlan& plan_;
  Attempt& attempt_;
  PassRules rules_;
  std::size_t next_edge_;
  TaskContext earlier_context_{attempt_};
  TaskContext last_context_{attempt_};
  std::vector<detail::Step> steps_;
  std::uint64_t table_bytes_ = 0;
  std::uint64_t buffer_bytes_ = 0;  ///< The memory that the tables leave.
};

void keep_bad_records(const BadRecords& bad, bool writes_part, Attempt& attempt) {
  const RunTask& order = attempt.order();
  const storage::AttemptFolder folder =
      writes_part ? attempt.output()
                  : storage::AttemptFolder(
                        storage::create_attempt_folder(
                            {.staging = order.parameters.at(kRejectedStagingParameter)}, order.attempt),
                        order.attempt, order.spill_folder + "/side");
  std::vector<ResultFile> files = attempt.result().files.value_or(std::vector<ResultFile>());
  files.insert(files.begin(), bad.keep(attempt, folder));
  attempt.digest_side_files(folder, {files.data(), 1});
  attempt.set_files(std::move(files));
  if (!folder.is_uploaded()) storage::sync_tree(folder.path());
  if (!writes_part) attempt.deliver_files(folder);
}

/// One attempt: a single pass, or two if the first finds bad records.
void run_passes(const StagePlan& plan, Attempt& attempt, PassRules rules) {
  const RunTask& order = attempt.order();
  std::optional<BadRecords> bad =
      BadRecords::if_allowed(order.parameters, order.split, {.context = attempt.read_context()});
  if (!bad || plan.sink == StagePlan::Sink::sample) return NativeTask(plan, attempt, std::move(rules)).run();
  const bool writes_part = plan.sink == StagePlan::Sink::output;
  try {
    NativeTask(plan, attempt, {rules.borders, &*bad, true}).run();
  } catch (const FoundBadRecords&) {
    attempt.start_over(std::span(&attempt.output().path(), writes_part ? 1 : 0));
    NativeTask(
        plan, attempt,
        {rules.borders, &*bad, false,
         "\n  --skip-bad cannot leave this record out, since it failed only once others were left out: the "
         "map needs their context, or fails only now and then"})
        .run();
  }
  if (bad->count() > 0) keep_bad_records(*bad, writes_part, attempt);
}

}  // namespace

std::string too_much_to_collect() {
  return fmt::format(
      "the stream has more than {} of pairs, the limit of collect; reduce it first, or write it",
      format_bytes(kMaxCollectedBytes));
}

void run_native_task(const Job& job, Attempt& attempt) {
  const detail::JobCode& code = code_of(job);
  if ((code.reduce == nullptr) != (attempt.order().reducers == 0)) {
    throw InputError("the job's program has changed since the job was submitted; run the job again");
  }
  StagePlan plan{.reduces = attempt.order().kind == StageKind::reduce, .steps = {{&code}}};
  if (plan.reduces) plan.inputs = {{.is_shuffle = true}};
  if (!plan.reduces && code.reduce != nullptr) plan.sink = StagePlan::Sink::shuffle;
  if (const RunTask& order = attempt.order(); order.samples) {
    plan.sink = StagePlan::Sink::sample;
    plan.ranges = order.reducers;
    // The probes of files were chosen when those were listed.
    if (!order.segments.empty()) attempt.set_split(probes_of({&order.split, 1}, order.reducers));
  }
  run_passes(plan, attempt,
             {.borders = attempt.order().plan, .advice = advice_on_bad_record(attempt.order())});
}

void run_pipeline_task(Attempt& attempt) {
  run_passes(decode_plan(attempt.order().plan), attempt, {.advice = fmt::format("\n  {}", kSkipBadAdvice)});
}

}  // namespace formic::engine

namespace formic {

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to print an error can throw.
int Job::serve() const noexcept {
  engine::MapInput::report_crashes();
  return engine::serve_tasks(
      [this](engine::Attempt& attempt) { engine::run_native_task(*this, attempt); },
      [this](const PlanJob& request) { return engine::plan_native_job(*this, request); });
}

}  // namespace formic

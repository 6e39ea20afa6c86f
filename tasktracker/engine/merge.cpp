#include "tasktracker/engine/merge.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>

#include "common/base/error.h"
#include "tasktracker/engine/key_prefix.h"

namespace formic::engine {
namespace {

constexpr std::uint64_t kOpenRunBytes = 2 * kBlockBytes;

/// Merges sources by a tournament. Each inner node holds the source that lost there, so replacing the winner
/// costs one comparison a level.
class LoserTree final : public RecordSource {
 public:
  explicit LoserTree(std::vector<std::unique_ptr<RecordSource>> sources)
      : sources_(std::move(sources)), heads_(sources_.size()), losers_(sources_.size()) {
    winner_ = sources_.empty() ? Player{kEnded, 0} : play(1);
  }

  /// Refilling a source invalidates its earlier records, so a batch ends where a refill is needed.
  std::span<const Record> next_batch() override {
    Player winner = winner_;
    if (winner.prefix != kEnded && heads_[winner.source].empty()) winner = replay(refill(winner.source));
    std::size_t count = 0;
    while (winner.prefix != kEnded && count < batch_.size()) {
      std::span<const Record>& head = heads_[winner.source];
      batch_[count++] = head.front();
      head = head.subspan(1);
      if (head.empty()) break;
      winner = replay({padded_key_prefix(head.front().key), winner.source});
    }
    winner_ = winner;
    return {batch_.data(), count};
  }

 private:
  static constexpr std::uint64_t kEnded = std::numeric_limits<std::uint64_t>::max();

  struct Player {
    std::uint64_t prefix;
    std::size_t source;
  };

  Player refill(std::size_t source) {
    heads_[source] = sources_[source]->next_batch();
    return {heads_[source].empty() ? kEnded : padded_key_prefix(heads_[source].front().key), source};
  }

  /// Who wins is a coin toss, and short keys often tie, so only a tie of long keys takes a branch.
  [[nodiscard, gnu::always_inline]] bool beats(const Player& left, const Player& right) const {
    const std::uint64_t difference = left.prefix ^ right.prefix;
    if ((difference | ((left.prefix & 0xFF) ^ kPrefixReadBytes)) == 0) [[unlikely]] {
      const int order = heads_[left.source].front().key.compare(heads_[right.source].front().key);
      if (order != 0) return order < 0;
    }
    return (__uint128_t{left.prefix} << 64 | left.source) < (__uint128_t{right.prefix} << 64 | right.source);
  }

  /// Plays the subtree of `node`, and returns its winner. Node n's children are 2n and 2n + 1, and the
  /// sources are the last nodes.
  Player play(std::size_t node) {
    if (node >= sources_.size()) return refill(node - sources_.size());
    Player winner = play(2 * node);
    losers_[node] = play(2 * node + 1);
    if (beats(losers_[node], winner)) std::swap(losers_[node], winner);
    return winner;
  }

  [[gnu::always_inline]] Player replay(Player winner) {
    for (std::size_t node = (winner.source + sources_.size()) / 2; node > 0; node /= 2) {
      // Who wins is a coin toss, so the swap is done with masks instead of a branch.
      Player& loser = losers_[node];
      const std::uint64_t swap = -static_cast<std::uint64_t>(beats(loser, winner));
      const Player change{(loser.prefix ^ winner.prefix) & swap, (loser.source ^ winner.source) & swap};
      loser = {loser.prefix ^ change.prefix, loser.source ^ change.source};
      winner = {winner.prefix ^ change.prefix, winner.source ^ change.source};
    }
    return winner;
  }

  std::vector<std::unique_ptr<RecordSource>> sources_;
  std::vector<std::span<const Record>> heads_;
  std::vector<Player> losers_;
  Player winner_{};
  std::array<Record, 128> batch_;
};

std::unique_ptr<RecordSource> open_merged(std::span<const StoredRun> runs, std::uint64_t& bytes_read) {
  if (runs.size() == 1) return read_run(runs.front(), bytes_read);
  return std::make_unique<LoserTree>(read_runs(runs, bytes_read));
}

std::uint64_t stored_bytes_of(std::span<const StoredRun> runs) {
  std::uint64_t bytes = 0;
  for (const StoredRun& run : runs) bytes += run.range.length;
  return bytes;
}

/// Whether the runs are so many and so short that sorting their records is faster than merging them.
bool are_worth_sorting(std::size_t run_count, std::uint64_t stored_bytes, std::uint64_t memory_bytes) {
  constexpr std::size_t kFewestRuns = 64;
  constexpr std::uint64_t kLongestMeanBytes = 16 * kKiB;
  return run_count >= kFewestRuns && stored_bytes / run_count <= kLongestMeanBytes &&
         stored_bytes <= memory_bytes / 4;
}

}  // namespace

std::vector<StoredRun> runs_of_edge(const RunTask& order, std::size_t edge) {
  const std::vector<std::uint32_t>& counts = order.segment_counts;
  std::uint32_t first = 0;
  for (std::size_t earlier = 0; earlier < edge; ++earlier) first += counts.at(earlier);
  const std::size_t end = counts.empty() ? order.segments.size() : first + counts.at(edge);
  std::vector<StoredRun> runs;
  runs.reserve(end - first);
  for (std::uint32_t at = first; at < end; ++at) runs.push_back({order.segments.at(at), at});
  return runs;
}

MergedRuns::MergedRuns(Attempt& attempt, std::vector<StoredRun> runs, std::uint64_t memory_bytes)
    : attempt_(attempt) {
  std::erase_if(runs, [](const StoredRun& run) { return run.range.length == 0; });
  stored_bytes_ = stored_bytes_of(runs);
  if (are_worth_sorting(runs.size(), stored_bytes_, memory_bytes) && sort_in_memory(runs, memory_bytes))
    return;
  const std::size_t fan_in = std::max<std::uint64_t>(memory_bytes / kOpenRunBytes, 2);
  while (runs.size() > fan_in) {
    // Merging only neighbours keeps equal keys in order, and merging no more than needed saves writing.
    std::vector<StoredRun> fewer;
    for (std::span<const StoredRun> rest = runs; !rest.empty();) {
      const std::size_t excess = std::max(fewer.size() + rest.size(), fan_in) - fan_in;
      const std::size_t count = std::min({excess + 1, fan_in, rest.size()});
      fewer.push_back(count == 1 ? rest.front() : merge_to_spill(rest.first(count)));
      rest = rest.subspan(count);
    }
    runs = std::move(fewer);
  }
  total_bytes_ = stored_bytes_of(runs);
  merged_ = open_merged(runs, bytes_read_);
}

bool MergedRuns::sort_in_memory(std::span<const StoredRun> runs, std::uint64_t memory_bytes) {
  SortArena arena(memory_bytes, 1);
  std::uint64_t bytes_read = 0;
  std::uint64_t reported_bytes = 0;
  const std::unique_ptr<RecordSource> records = read_in_turn(runs, bytes_read);
  for (auto batch = records->next_batch(); !batch.empty(); batch = records->next_batch()) {
    for (const Record& record : batch) {
      if (!arena.try_add(0, record.key, record.value)) return false;
    }
    if (bytes_read >= reported_bytes + kBlockBytes) {
      reported_bytes = bytes_read;
      attempt_.keep_alive();
    }
  }
  arena.group_by_partition();
  merged_ = arena_.emplace(std::move(arena)).sorted(0);
  return merged_ != nullptr;
}

MergedRuns::~MergedRuns() {
  for (const std::string& path : spill_paths_) ::unlink(path.c_str());
}

StoredRun MergedRuns::merge_to_spill(std::span<const StoredRun> runs) {
  RunWriter out(spill_paths_.emplace_back(attempt_.new_spill_path()));
  std::uint64_t bytes_read = 0;
  const std::unique_ptr<RecordSource> records = open_merged(runs, bytes_read);
  for (auto batch = records->next_batch(); !batch.empty(); batch = records->next_batch()) {
    for (const Record& record : batch) out.add(record.key, record.value);
    attempt_.keep_alive();
  }
  StoredRun merged{out.end_run(), std::nullopt};
  out.finish();
  attempt_.count(counter::kSpilledRecords, out.record_count());
  for (const StoredRun& run : runs) {
    if (std::erase(spill_paths_, run.range.path) > 0) ::unlink(run.range.path.c_str());
  }
  return merged;
}

std::span<const Record> MergedRuns::next_batch() {
  attempt_.keep_alive();
  return merged_->next_batch();
}

double MergedRuns::fraction_read() const {
  return total_bytes_ == 0 ? 1 : static_cast<double>(bytes_read_) / static_cast<double>(total_bytes_);
}

ReduceInput::ReduceInput(Attempt& attempt)
    : ReduceInput(attempt, runs_of_edge(attempt.order(), 0), attempt.buffer_bytes()) {}

ReduceInput::ReduceInput(Attempt& attempt, std::vector<StoredRun> runs, std::uint64_t memory_bytes)
    : MergedRuns(attempt, std::move(runs), memory_bytes),
      reporter_(attempt),
      record_count_(attempt.counter(counter::kReduceInputRecords)) {
  attempt.count(counter::kShuffleBytes, stored_bytes());
}

std::span<const Record> ReduceInput::next_batch() {
  const std::span<const Record> batch = MergedRuns::next_batch();
  record_count_ += static_cast<std::int64_t>(batch.size());
  reporter_.set_fraction(fraction_read());
  return batch;
}

}  // namespace formic::engine

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/model/reports.h"

namespace formic::web {

/// What pages show of all of one job's attempts, in 72 bytes each.
class AttemptIndex {
 public:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Row {
    AttemptId id = 0;
    std::int64_t task = 0;  ///< As AttemptRecord::index.
    double started_s = 0;
    double run_s = 0;
    float trust = 0;
    float saved_after_s = 0;  ///< As Saves::until_s.
    std::uint32_t stage = 0;
    std::uint32_t number = 0;
    std::uint32_t worker = 0;  ///< This and the next two are positions in `texts`.
    std::uint32_t error = 0;
    std::uint32_t input = 0;
    std::uint32_t previous = kNone;  ///< The position of its task's row before it.
    std::uint16_t saves = 0;
    AttemptState state = AttemptState::running;
    bool is_backup : 1 = false;
    bool has_moved : 1 = false;
    bool is_recheck : 1 = false;
    bool is_checked : 1 = false;
    bool failed_for_good : 1 = false;
  };

  struct Stage {
    std::vector<std::uint32_t> last_rows;  ///< By task, or kNone.
    std::uint64_t input_bytes = 0;         ///< Of files. Each task counts once.
    std::uint64_t shuffle_bytes = 0;
    std::uint64_t output_bytes = 0;
  };

  AttemptIndex() { keep(""); }
  AttemptIndex(const AttemptIndex&) = delete;
  AttemptIndex& operator=(const AttemptIndex&) = delete;

  /// Adds the attempt, or replaces its row. New attempts must come by rising id.
  void put(const AttemptRecord& attempt);

  /// By rising id, with those that were withdrawn.
  [[nodiscard]] const std::deque<Row>& rows() const { return rows_; }
  /// Workers' names, errors and inputs, each once. The first is empty. A long one lacks its middle.
  [[nodiscard]] const std::vector<const std::string*>& texts() const { return texts_; }
  [[nodiscard]] const std::map<std::uint32_t, Stage>& stages() const { return stages_; }
  [[nodiscard]] const std::set<AttemptId>& running() const { return running_; }
  [[nodiscard]] AttemptId last_id() const { return rows_.empty() ? 0 : rows_.back().id; }
  [[nodiscard]] std::uint32_t step_of(std::uint32_t stage) const { return steps_[stage]; }
  /// The task's latest row before this one that was not withdrawn, or null.
  [[nodiscard]] const Row* before(const Row& row) const;

 private:
  Row& row_for(const AttemptRecord& attempt);
  std::uint32_t keep(std::string text);
  /// As keep, and adds the memory that the text takes to `used_bytes`.
  std::uint32_t keep(std::string text, std::uint64_t& used_bytes);

  std::deque<Row> rows_;
  std::map<std::uint32_t, Stage> stages_;
  std::vector<std::uint32_t> steps_;  ///< By stage.
  std::set<AttemptId> running_;
  std::map<std::string, std::uint32_t> text_positions_;
  std::vector<const std::string*> texts_;
  std::uint64_t error_bytes_ = 0;
  std::uint64_t input_bytes_ = 0;
};

}  // namespace formic::web

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/file.h"
#include "common/json/json.h"
#include "common/model/reports.h"

namespace formic::web {

struct Sample {
  double at_s = 0;
  float trust = 0;
  float slots_used = 0;  ///< This and the next two are shares, from 0 to 1.
  float cpu = 0;
  float memory = 0;
  WorkerState state = WorkerState::up;
  std::uint8_t unused = 0;
  std::uint16_t outages = 0;  ///< This and the next count what has happened since the sample before.
  std::uint32_t wrong_results = 0;
};

/// Each worker's past day: its last 600 samples, and before those one in two minutes.
class History {
 public:
  /// Goes on from the file at `path`, as far as that can be read, and keeps it up to date. With no path it
  /// keeps none.
  explicit History(std::string path = {});

  /// Adds a sample of each worker. If the file cannot be written, it is tried again at the next call.
  void add(const std::vector<WorkerReport>& workers, double now_s);

  /// The worker's samples after `since_s`, oldest first.
  [[nodiscard]] std::vector<Sample> of(std::string_view worker, double since_s) const;

 private:
  struct Seen {
    std::int32_t pid = 0;  ///< 0 while it is lost.
    std::uint64_t wrong_results = 0;
  };
  struct Samples {
    std::deque<Sample> old;
    std::deque<Sample> recent;
    std::optional<Seen> seen;  ///< Since this JobTracker started.

    void add(const Sample& sample);
  };

  void load();
  void store(const std::string& records);

  std::string path_;
  std::optional<File> file_;
  std::uint64_t rewritten_bytes_ = 0;
  std::uint64_t appended_bytes_ = 0;
  std::map<std::string, Samples, std::less<>> by_worker_;
};

Json::List samples_json(const std::vector<Sample>& samples);

}  // namespace formic::web

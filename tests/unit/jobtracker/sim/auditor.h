#pragma once

#include <cstdlib>
#include <map>
#include <set>

#include "jobtracker/sim/simulation.h"

namespace formic::sim {

/// Holds the JobTracker to its promises, from what the workers truly did. It throws std::logic_error at the
/// first that is broken.
class Auditor final : public Observer {
 public:
  /// Unless disks are lost or waited for too briefly, no task ever starts from an old state.
  bool state_is_safe = true;

  void attempt_began(const WorkerOffer& worker, const sim::Attempt& attempt) override;
  void attempt_cut_off(const sim::Attempt& attempt) override;
  void attempt_froze_or_thawed(const sim::Attempt& attempt) override;
  void attempt_ended(const sim::Attempt& attempt) override;
  void flushed(core::Core& core, const core::Effects& effects, double now_s) override;
  void left_over(const Join& held) override;

  /// How often the task began, and how often it ran to its end.
  [[nodiscard]] int starts(const TaskId& task) const { return tasks_.at(task).starts; }
  [[nodiscard]] int completions(const TaskId& task) const { return tasks_.at(task).completions; }
  /// The most outputs that workers have had at once, replicas included.
  [[nodiscard]] std::size_t most_outputs() const { return most_outputs_; }
  [[nodiscard]] int starts_on(const std::string& worker) const;

 private:
  struct Seen {
    TaskId task;
    std::string worker;
    bool succeeded = false;
    std::vector<Digest> made;
    std::vector<std::vector<Digest>> consumed;
    bool was_copied = false;
    std::int64_t records = 0;
    bool is_wrong = false;
  };
  /// Of an attempt that runs on a worker that has not been cut off since.
  struct Claim {
    std::string worker;
    std::string host;
    Resources need;
    std::vector<Units> units;
  };
  struct Task {
    int starts = 0;
    int running = 0;
    int completions = 0;
    AttemptId latest = 0;
    std::vector<AttemptId> accepted;  ///< The last is the one that stands.
    bool is_voided = false;
    double saved_work_s = 0;
  };

  struct Job {
    JobSpec spec;
    std::vector<StageDefinition> stages;
    std::map<TaskId, std::vector<Digest>> observed;  ///< The results that its client has acted on.
  };

  [[nodiscard]] const Seen& final_version(const TaskId& task) const;
  void note_record(const Record& record);
  void note_extension(const ExtendJob& extension);
  void note_judgement(const AttemptsJudged& judged);
  void note_order(const core::WorkerOrder& order);
  void check_lineage(const TaskId& task) const;
  void check_room(const WorkerOffer& worker, const sim::Attempt& attempt);
  void check_starvation(const core::Core& core, double now_s);
  void start_running(const sim::Attempt& attempt);
  void check_sources(const Launch& launch) const;
  void check_record(const AttemptRecord& record);
  void check_commit(const core::SettleOutput& output);
  void check_end(const JobEnded& ended);

  bool traces_ = std::getenv("FORMIC_TRACE") != nullptr;  ///< Prints every attempt, to debug a seed.
  std::map<JobId, Job> jobs_;
  std::map<AttemptId, Seen> attempts_;
  std::map<TaskId, Task> tasks_;
  std::set<AttemptId> closed_;
  std::set<std::tuple<JobId, AttemptId, WorkerId>>
      outputs_;  ///< Ordered made or copied, and not yet dropped.
  std::size_t most_outputs_ = 0;
  std::map<AttemptId, Claim> claims_;
  std::map<JobId, std::set<std::uint32_t>> unlaunched_;  ///< Of each undecided job's first stage, if any are.
  std::map<JobId, double> starving_since_s_;
  std::set<JobId> ended_;
  std::set<JobId> owners_;  ///< Ended jobs whose state stays.
  /// By job, and by the first stage of the step if the output is a step's.
  std::map<std::pair<JobId, std::optional<std::uint32_t>>, std::vector<Winner>> commits_;
  std::uint64_t flushes_ = 0;
};

}  // namespace formic::sim

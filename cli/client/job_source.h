#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/client/connection.h"
#include "cli/local/places.h"
#include "cli/verbs/verb.h"
#include "common/rpc/transfer/client.h"
#include "common/tasklog/reader.h"
#include "jobtracker/journal/journal.h"

namespace formic::cli {

/// A job's id as users write it; kLastJob for `last`. `name` is what an error calls it.
JobId parse_job(std::string_view word, std::string_view name = "ID");

/// The positional argument ID, for verbs that take a job.
Positional job_positional();
/// Reads that ID; kLastJob for `last`.
JobId job_from(const Arguments& arguments);
/// The same two functions, for verbs that take several jobs.
Positional jobs_positional();
std::vector<JobId> jobs_from(const Arguments& arguments);

/// Throws the error for a verb that would wait for a job whose cluster is down.
[[noreturn]] void throw_cluster_stopped(JobId job);

/// What is known of a cluster's jobs: from its JobTracker, or from its journal once it has stopped.
class JobSource {
 public:
  explicit JobSource(const PinnedFolder& folder);

  /// Uses meant_folder, which may be down only if it was a temporary cluster. Failing that, uses the default
  /// cluster if it is running, and otherwise the latest cluster that had a job.
  static JobSource from(const Arguments& arguments);

  [[nodiscard]] const PinnedFolder& folder() const { return folder_; }
  [[nodiscard]] bool is_live() const { return connection_.has_value(); }

  std::vector<JobReport> jobs();
  /// Throws Error if there is no such job.
  JobReport job(const GetJob& request);
  /// As `job`, once the job has ended or `hold_s` has passed. If this process runs in a task, the task lends
  /// its slots to the job meanwhile.
  JobReport wait_for(JobId id, double hold_s);
  /// Each job once, in the order given. Throws Error if any is unknown.
  std::vector<JobReport> jobs(const std::vector<JobId>& ids);
  /// As GetSubmission.
  Submission submission(JobId job);
  /// As ListAttempts.
  std::vector<AttemptRecord> attempts(JobId job, AttemptId after);
  /// Visits the attempts by rising id, except those that were withdrawn.
  void for_each_attempt(JobId job, const std::function<void(const AttemptRecord&)>& visit,
                        AttemptId after = 0);

 private:
  /// Asks the JobTracker. Empty if the cluster has stopped.
  template <class Answer>
  std::optional<Answer> ask(const Request& request);
  JobReport stored_job(JobId id);
  const journal::JournalView& stored();

  PinnedFolder folder_;
  std::optional<Connection> connection_;
  std::optional<journal::JournalView> stored_;
};

/// The options for a command's file transfers, which retry while the JobTracker restarts.
transfer::Client::Options transfers_with(const config::StateFolder& cluster, int interrupt_fd = -1);

/// Where a command keeps nameless temporary files.
std::string spool_folder();

/// What the job's tasks printed, from the cluster's folder or else over the wire. The reader throws Error
/// rather than give another cluster's text.
tasklog::Reader job_logs(const PinnedFolder& cluster, JobId job);

}  // namespace formic::cli

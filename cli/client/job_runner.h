#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "cli/client/connection.h"
#include "cli/client/interrupts.h"
#include "cli/frame/verb.h"
#include "cli/local/local_cluster.h"
#include "common/transfer/parcel.h"

namespace formic::cli {

/// A verb's own flags, then the terms flags, --max-attempts, --queue, --name, the cluster flags and --json.
std::vector<Flag> job_flags(std::vector<Flag> flags = {});

/// This process's umask and environment around `argv`.
Program program_here(std::vector<std::string> argv, const std::string& folder = ".");

/// Takes one job from the command line to its end: on the running cluster, or else on a temporary one, which
/// lives from `submit` to the end of `follow`.
class JobRunner {
 public:
  /// Reads job_flags. With `detached` the job will outlive the command, so a running cluster is required.
  JobRunner(const Arguments& arguments, bool detached);
  /// For a temporary cluster that is like an earlier one, where the flags do not say otherwise.
  JobRunner(const Arguments& arguments, Settings earlier);

  /// The slots of the workers that are not on standby. At least 1.
  [[nodiscard]] std::uint32_t slots();

  /// Gives the workers of a temporary cluster with no config file what these tasks need, and leaves no more
  /// of them than the machine can serve.
  void make_room(const StageSpec& stage);

  /// Has `submit` send this file or folder with the job.
  void ship(transfer::Parcel parcel) { parcels_.push_back(std::move(parcel)); }

  /// Fills in the token and what job_flags set, takes out the `AWS_*` variables, sends a MapReduce job's
  /// program and files, and returns once the job is stored. From here on, an interrupt kills the job. If it
  /// throws, the staged output is removed.
  JobReport submit(Submission submission);

  /// Waits for the job's end, with a progress bar on a terminal, or else telling `on_report` every
  /// `interval_s`.
  JobReport follow(JobReport job, const std::function<void(const JobReport&)>& on_report = {},
                   double interval_s = 1);

  /// Valid after `submit`.
  [[nodiscard]] const config::StateFolder& folder() const { return *folder_; }

 private:
  void send_files(Program& program) const;
  JobReport hand_over(const Submission& submission);

  std::optional<Interrupts>
      interrupts_;  // First, so that a signal ends the process only after the rest is gone.
  Arguments arguments_;
  Settings settings_;
  std::vector<transfer::Parcel> parcels_;
  std::optional<config::StateFolder> folder_;
  std::optional<OutputSpec> output_;
  std::optional<TemporaryCluster> temporary_;
  std::optional<Connection> connection_;
};

}  // namespace formic::cli

#pragma once

#include <string>
#include <vector>

namespace formic::alloc {

struct CommandLimits {
  double time_s = 30;
  int interrupt_fd = -1;  ///< Ends the command as soon as it is readable.
};

/// Runs one of Slurm's commands with no shell, and returns what it printed. It does not get the variables
/// that would filter its answer, or tie it to the job that this process runs in. Throws Error, in the
/// command's own words, unless it succeeds in time.
std::string run_slurm_command(const std::vector<std::string>& argv, const CommandLimits& limits = {});

}  // namespace formic::alloc

#pragma once

#include "cli/client/job_runner.h"
#include "tasktracker/streaming/job/request.h"

// MapReduce jobs whose steps are commands: `formic run --mapper` and `formic streaming`.
namespace formic::cli {

/// Applies --memory, --split-size and --max-attempts, and gives the runner the files to ship. See
/// streaming::prepare.
Submission prepare_script_job(streaming::Request& request, const Arguments& arguments, JobRunner& runner);

/// The submission for `formic run --mapper`, whose positionals are all inputs. Prints its warnings.
Submission prepare_short_form(const Arguments& arguments, JobRunner& runner);

}  // namespace formic::cli

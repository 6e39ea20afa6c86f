#pragma once

#include "common/config/state_folder.h"
#include "common/tasklog/reader.h"
#include "common/transfer/client.h"

namespace formic::cli {

/// For a command's own use. It rides out a restart of the JobTracker.
transfer::Client::Options transfers_with(const config::StateFolder& cluster, int interrupt_fd = -1);

/// What the job's tasks printed, from the cluster's folder or else over the wire.
tasklog::Reader job_logs(const config::StateFolder& cluster, JobId job);

}  // namespace formic::cli

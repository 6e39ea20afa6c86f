#include "cli/client/job_logs.h"

#include <cstdlib>
#include <memory>

#include "cli/client/cluster_choice.h"

namespace formic::cli {

transfer::Client::Options transfers_with(const config::StateFolder& cluster, int interrupt_fd) {
  constexpr double kPatienceS = 60;
  return {.jobtracker = route_to(cluster), .patience_s = kPatienceS, .interrupt_fd = interrupt_fd};
}

tasklog::Reader job_logs(const config::StateFolder& cluster, JobId job) {
  if (!is_remote(cluster)) return tasklog::Reader(cluster.job_logs(job));
  const auto jobtracker = std::make_shared<transfer::Client>(transfers_with(cluster));
  const char* temporary = std::getenv("TMPDIR");
  return {{.list = [=] { return jobtracker->ask<transfer::LogList>(transfer::ListLogs{job}).files; },
           .read =
               [=](const std::string& name, std::uint64_t offset) {
                 return jobtracker->ask<transfer::Piece>(transfer::ReadLog{job, name, offset}).bytes;
               }},
          temporary != nullptr && *temporary != '\0' ? temporary : "/tmp"};
}

}  // namespace formic::cli

#include "tasktracker/engine/serve.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "common/base/overloaded.h"
#include "common/base/text.h"
#include "common/process/limits.h"
#include "common/wire/task_channel.h"

namespace formic::engine {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

Descriptor take_socket() {
  const std::string name(kTaskSocketVariable);
  const char* text = std::getenv(name.c_str());
  const std::optional<int> fd = text == nullptr ? std::nullopt : parse_number<int>(text);
  ::unsetenv(name.c_str());
  return fd && ::fcntl(*fd, F_SETFD, FD_CLOEXEC) == 0 ? Descriptor(*fd) : Descriptor();
}

JobPlan answer_plan(const PlanJob& request, const PlanBody& plan) {
  try {
    JobPlan answer = plan ? plan(request) : JobPlan{};
    answer.split_version = kSplitVersion;
    return answer;
  } catch (const std::exception& error) {
    return {.error = error.what()};
  }
}

/// Runs the pipeline's function. If the client dies, so does this process, whatever the function is doing or
/// would catch.
PipelineRequest answer_pipeline(const RunPipeline& order, const PipelineBody& pipeline,
                                wire::TaskChannel& channel) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  return pipeline(order, [&](const PipelineRequest& request) {
    static_cast<void>(std::fflush(nullptr));
    channel.send(request);
    std::optional<TaskOrder> reply = channel.receive();
    if (!reply) std::_Exit(kExitFailure);
    return std::get<PipelineReply>(std::move(*reply));
  });
}

}  // namespace

int serve_tasks(const TaskBody& run, const PlanBody& plan, const PipelineBody& pipeline) {
  Descriptor socket = take_socket();
  if (!socket) {
    fmt::print(stderr, "This program is a Formic job. Start it with: formic run PROGRAM INPUT... -o OUT\n");
    return kExitUsage;
  }
  // A limit on file size is then an error that names the file, as a full disk is.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  process::keep_freed_memory();
  try {
    wire::TaskChannel channel(std::move(socket));
    while (const std::optional<TaskOrder> order = channel.receive()) {
      const TaskAnswer answer = std::visit(
          Overloaded{[&](const PlanJob& request) -> TaskAnswer { return answer_plan(request, plan); },
                     [&](const RunTask& task) -> TaskAnswer {
                       return run_attempt(task, run,
                                          [&](const TaskProgress& progress) { channel.send(progress); });
                     },
                     [&](const RunPipeline& start) -> TaskAnswer {
                       return answer_pipeline(start, pipeline, channel);
                     },
                     [](const PipelineReply&) -> TaskAnswer { throw Error("a reply came to no request"); }},
          *order);
      static_cast<void>(std::fflush(nullptr));  // What the job printed belongs in this attempt's log.
      channel.send(answer);
    }
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return kExitFailure;
  }
}

}  // namespace formic::engine

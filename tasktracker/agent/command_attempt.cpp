#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "tasktracker/agent/attempt.h"
#include "tasktracker/agent/output_files.h"
#include "tasktracker/agent/spare_folders.h"

namespace formic::agent {
namespace {

/// One run of a submitted command.
class CommandAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

 private:
  void begin() override {
    const JobSpec& spec = assignment().spec();
    // These would make or seek their paths in a folder that is missing. Otherwise the start finds that out.
    if (spec.state || !spec.stdout_path.empty() || !spec.stderr_path.empty()) {
      if (auto lack = place().fitness.lack_of_folder(spec.program))
        return conclude(Ending::unfit, std::move(*lack));
    }
    if (!spec.state) return start_process();
    state_turn_.emplace(place().states, assignment().launch.task);
    state_turn_->run(
        [paths = assignment().state_paths(), &scratch = place().scratch](const shuffle::StateDir& folder,
                                                                         const std::stop_token& stop) {
          scratch.make_lasting();
          folder.prepare(paths, stop);
        },
        [this](const std::string& error) {
          if (!working()) return;
          if (!error.empty()) return conclude(Ending::failed, error);
          try_to([this] { start_process(); });
        });
  }

  void start_process() {
    const JobSpec& spec = assignment().spec();
    const process::TaskFacts facts = assignment().facts();
    checkpoint_folder_ = fmt::format("{}/task-{}", place().checkpoints.of_job(facts.job), facts.index);
    provide_folder(checkpoint_folder_, slot().keeper());
    files_.emplace(process::expand_path(spec.stdout_path, facts, spec.program.folder),
                   process::expand_path(spec.stderr_path, facts, spec.program.folder), output_mode(),
                   report().attempt);
    process::Command command{.argv = process::expand_arguments(spec.program.argv, facts),
                             .environment = environment(),
                             .folder = spec.program.folder,
                             .descriptors = files_->redirects(),
                             .umask = spec.program.umask};
    program_name_ = command.argv.front();
    slot().start_command(std::move(command), assignment().is_exclusive() ? lease_s() : 0,
                         spec.state.has_value());
    process_started();
  }

  [[nodiscard]] OutputFiles::Mode output_mode() const {
    using Mode = OutputFiles::Mode;
    const Launch& launch = assignment().launch;
    if (assignment().spec().state) return launch.fresh_state ? Mode::start_appending : Mode::append;
    return launch.backup ? Mode::aside : Mode::replace;
  }

  std::vector<std::string> environment() {
    const Launch& launch = assignment().launch;
    std::vector<std::string> variables = base_environment();
    process::set_variable(variables, "FORMIC_TASK_INDEX", std::to_string(launch.index));
    process::set_variable(variables, "FORMIC_ATTEMPT", std::to_string(launch.number));
    process::set_variable(variables, "FORMIC_CHECKPOINT_DIR", checkpoint_folder_);
    if (launch.input) process::set_variable(variables, "FORMIC_INPUT", *launch.input);
    if (state_turn_) {
      process::set_variable(variables, "FORMIC_STATE_DIR",
                            shuffle::StateDir(place().states.root(), launch.task).files());
    }
    return variables;
  }

  /// The JobTracker's wait began at the last heartbeat, which may be a whole interval before a freeze.
  [[nodiscard]] double lease_s() const {
    const RecoverySettings& recovery = options().settings.recovery;
    return std::max(recovery.worker_timeout_s - 2 * recovery.heartbeat_s, recovery.worker_timeout_s / 2);
  }

  void on_output(tasklog::Stream stream, std::string_view bytes) override {
    note_progress(0);
    if (stream == tasklog::Stream::out) draft().output_bytes += bytes.size();
    Attempt::on_output(stream, bytes);
  }

  void look_for_progress() override {
    const std::uint64_t bytes = files_->written_bytes(STDOUT_FILENO) + files_->written_bytes(STDERR_FILENO);
    if (std::exchange(bytes_in_files_, bytes) != bytes) note_progress(0);
  }

  void judge(const process::ExitStatus& status) override {
    if (status.succeeded()) return conclude(Ending::succeeded);
    fail_with_log(fmt::format("{} {}", program_name_, status.describe()));
  }

  void judge_start(const std::string& error) override {
    const auto lack = place().fitness.lack_of_command(assignment(), error, report().exit_status);
    conclude(lack ? Ending::unfit : Ending::failed, lack.value_or(error));
  }

  void wrap_up() override {
    if (files_) draft().output_bytes += files_->written_bytes(STDOUT_FILENO);
    if (files_ && report().ending == Ending::failed) {
      Attempt::on_output(tasklog::Stream::err, files_->end_of_stderr());
    }
    const std::optional<StateSpec>& state = assignment().spec().state;
    const bool has_run = !program_name_.empty();
    if (!state || state->keep.empty() || !has_run || moving() || report().ending == Ending::abandoned) {
      return wrapped_up();
    }
    state_turn_->run(
        [paths = assignment().state_paths()](const shuffle::StateDir& folder, const std::stop_token& stop) {
          if (!folder.keep(paths, stop)) throw Error(fmt::format("{} was removed", folder.files()));
        },
        [this](const std::string& error) { on_kept(error); });
  }

  void on_kept(const std::string& error) {
    if (error.empty()) {
      place().states.forget_keep(assignment().launch.task);
    } else {
      if (report().ending == Ending::succeeded) draft().ending = Ending::failed;
      draft().error += fmt::format("{}its state was not kept: {}", report().error.empty() ? "" : "; ", error);
    }
    wrapped_up();
  }

  void deliver(bool) override { files_->publish(); }

  /// A folder that another attempt may need, now or later, stays until the job closes.
  void clean_up() override {
    files_.reset();
    state_turn_.reset();
    if (report().ending != Ending::succeeded || !assignment().is_exclusive()) return;
    if (!recycle_folder(checkpoint_folder_, slot().keeper())) place().scratch.discard(checkpoint_folder_);
  }

  std::optional<StateStore::Turn> state_turn_;
  std::optional<OutputFiles> files_;
  std::uint64_t bytes_in_files_ = 0;
  std::string checkpoint_folder_;
  std::string program_name_;  ///< Empty until it is started.
};

}  // namespace

std::unique_ptr<Attempt> make_command_attempt(Workplace& place, Assignment assignment, Slot& slot) {
  return std::make_unique<CommandAttempt>(place, std::move(assignment), slot);
}

}  // namespace formic::agent

#include "tasktracker/streaming/task/task_context.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/storage/local_paths.h"
#include "common/storage/locations.h"
#include "tasktracker/runtime/upload.h"
#include "tasktracker/streaming/task/environment.h"

// Only the last stage's folders are committed. So a map that feeds reducers writes its side files in
// STAGING/side/attempt-ID, the first of a task's attempts to succeed renames that to map-INDEX, and reducer 0
// takes them into its own output. With an output in S3 the map uploads them itself, for the commit to find.
namespace formic::streaming {
namespace {

namespace fs = std::filesystem;

std::string side_store(const std::string& staging) { return staging + "/side"; }

/// Its parent must exist, so that a late attempt cannot bring a removed staging folder back.
void create_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) throw_errno("create", path);
}

/// `shipped_folder` is empty if the job ships nothing.
void link_shipped_files(const std::string& shipped_folder, const std::string& task_folder) {
  if (shipped_folder.empty()) return;
  for (const std::string& name : storage::names_in(shipped_folder)) {
    const std::string link = storage::join_path(task_folder, name);
    if (::symlink(storage::join_path(shipped_folder, name).c_str(), link.c_str()) != 0)
      throw_errno("create", link);
  }
}

void sync_tree(const std::string& path) {
  if (storage::is_folder(path)) {
    for (const std::string& name : storage::names_in(path)) sync_tree(storage::join_path(path, name));
  } else if (!fs::is_regular_file(fs::symlink_status(path))) {
    return;
  }
  File(path, O_RDONLY).sync();
}

void adopt_side_files(const std::string& store, const std::string& output) {
  for (const std::string& name : storage::names_in(store)) {
    if (!name.starts_with("map-")) continue;
    std::error_code error;
    fs::copy(storage::join_path(store, name), output,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
    if (error == std::errc::file_exists) {
      throw InputError(
          fmt::format("{} wrote an output file with the name of another task's; put "
                      "$mapreduce_task_id in each name",
                      name));
    }
    if (error) throw Error(fmt::format("cannot copy the files that {} wrote: {}", name, error.message()));
  }
}

}  // namespace

void create_side_store(const std::string& staging) {
  if (!storage::is_s3(staging)) create_folder(side_store(staging));
}

TaskContext::TaskContext(runtime::Attempt& running)
    : attempt(running),
      properties(running.order().parameters),
      conf(read_job_conf(properties)),
      reporter(running, properties),
      side_folder_(running.order().output_path) {
  const RunTask& order = attempt.order();
  const std::string staging = properties.raw(property::kStaging);
  if (feeds_reducers()) {
    side_folder_ = storage::is_s3(staging) ? storage::absolute_path(order.spill_folder + "/side")
                                           : fmt::format("{}/attempt-{}", side_store(staging), order.attempt);
    create_folder(side_folder_);
  }
  const std::string own_folder = storage::absolute_path(order.spill_folder + "/work");
  create_folder(own_folder);
  link_shipped_files(order.shipped_folder, own_folder);
  create_folder(own_folder + "/tmp");

  add_task_properties(order, properties);
  properties.set("mapreduce.task.output.dir", side_folder_);
  surroundings_ = {.uses_shell = conf.short_form,
                   .folder = conf.short_form ? fs::current_path().string() : own_folder,
                   .environment = child_environment(process::current_environment(), properties, order.kind)};
  std::vector<std::string>& environment = surroundings_.environment;
  process::set_variable(environment, "PWD", surroundings_.folder);
  process::set_variable(environment, "TMPDIR", own_folder + "/tmp");
  if (order.split.ranges.size() == 1)
    process::set_variable(environment, "FORMIC_INPUT_FILE", order.split.ranges[0].path);
  if (!conf.short_form) return;
  // The submitter's scripts are found by name, but cannot stand in for the system's programs.
  const char* path = std::getenv("PATH");
  process::set_variable(environment, "PATH", fmt::format("{}:.", path != nullptr ? path : "/usr/bin:/bin"));
}

bool TaskContext::feeds_reducers() const {
  return attempt.order().kind == StageKind::map && conf.reducers > 0;
}

ChildSpec TaskContext::child_spec(std::string role, std::string command, LinesSink output) const {
  return {.role = std::move(role),
          .command = std::move(command),
          .surroundings = &surroundings_,
          .fails_on_exit_status = conf.fails_on_exit_status,
          .cr_ends_lines = !conf.short_form,
          .output = std::move(output)};
}

void TaskContext::keep_side_files() const {
  const RunTask& order = attempt.order();
  const std::string staging = properties.raw(property::kStaging);
  if (storage::is_s3(staging)) {
    if (feeds_reducers() && !storage::names_in(side_folder_).empty()) {
      runtime::upload_folder(attempt, side_folder_, staging, order.task.index);
    }
    return;
  }
  const std::string store = side_store(staging);
  if (order.kind == StageKind::reduce && order.task.index == 0) adopt_side_files(store, side_folder_);
  if (!feeds_reducers()) {
    for (const std::string& name : storage::names_in(side_folder_))
      sync_tree(storage::join_path(side_folder_, name));
    return;
  }
  if (::rmdir(side_folder_.c_str()) == 0) return;
  sync_tree(side_folder_);
  const std::string kept = fmt::format("{}/map-{}", store, order.task.index);
  if (::rename(side_folder_.c_str(), kept.c_str()) != 0 && !storage::exists(kept))
    throw_errno("move", side_folder_);
}

}  // namespace formic::streaming

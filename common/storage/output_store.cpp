#include "common/storage/output_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/storage/local_paths.h"
#include "common/storage/locations.h"
#include "common/storage/output_errors.h"
#include "common/storage/s3/output.h"

// STAGING/open/ID    an attempt's files. Commit and abort begin by renaming `open` to `closed`, after which
//                    no path that an attempt was given leads anywhere.
// STAGING/result     collects the winners' files, and becomes the output by one rename.
namespace formic::storage {
namespace {

constexpr int kRemovalTries = 100;
constexpr std::size_t kStagingNameBytes = 100;

std::string open_folder(const OutputSpec& output) { return output.staging + "/open"; }
std::string closed_folder(const OutputSpec& output) { return output.staging + "/closed"; }
std::string result_folder(const OutputSpec& output) { return output.staging + "/result"; }

/// Folders of one name are merged, since several tasks may each put files in one.
void move_contents(const std::string& from, const std::string& to) {
  for (const std::string& name : names_in(from)) {
    const std::string source = join_path(from, name);
    const std::string target = join_path(to, name);
    if (is_folder(source) && is_folder(target)) {
      move_contents(source, target);
      sync_folder(target);
    } else if (exists(target)) {
      throw_same_name(name);
    } else if (::rename(source.c_str(), target.c_str()) != 0) {
      throw_errno("move", source);
    }
  }
}

/// The submitter made `model`, so its mode shows whom the output is shared with, whatever our own umask.
void copy_mode(const std::string& model, const std::string& path, mode_t bits = ALLPERMS) {
  struct stat status {};
  // A filesystem that has no modes may refuse, which is no reason to lose the output.
  if (::stat(model.c_str(), &status) == 0) static_cast<void>(::chmod(path.c_str(), status.st_mode & bits));
}

void mark_success(const std::string& result) {
  const File mark(result + "/_SUCCESS", O_WRONLY | O_CREAT);
  copy_mode(result, mark.path(), DEFFILEMODE);
}

void create_like(const std::string& model, const std::string& folder) {
  if (exists(folder)) return;
  create_like(model, parent_of_path(folder));
  create_folders(folder);
  copy_mode(model, folder);
}

void publish(const std::string& result, const std::string& path) {
  if (::renameat2(AT_FDCWD, result.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0) return;
  // NFS and Lustre lack the flag. A plain rename can replace nothing but an empty folder made this instant.
  const bool lacks_flag = errno == EINVAL;
  if (errno == EEXIST || (lacks_flag && exists(path))) throw_output_exists(path);
  if (!lacks_flag || ::rename(result.c_str(), path.c_str()) != 0) throw_errno("create output", path);
}

void close_to_attempts(const OutputSpec& output) {
  // It fails if it was done before, and whatever else can be wrong shows in the steps that follow.
  static_cast<void>(::rename(open_folder(output).c_str(), closed_folder(output).c_str()));
}

}  // namespace

OutputSpec stage_output(const std::string& path) {
  if (is_s3(path)) return stage_s3_output(path);
  refuse_unless_local(path, "output");
  OutputSpec output{.path = absolute_path(path)};
  if (exists(output.path)) throw_output_exists(output.path);
  if (errno != ENOENT) throw_errno("create output", output.path);

  // Missing parents are made by the commit, so that a failed job leaves none.
  std::string parent = parent_of_path(output.path);
  while (!exists(parent)) parent = parent_of_path(parent);
  if ((output.path + "/").find("/../", parent.size() - 1) != std::string::npos) {
    throw Error(
        fmt::format("output {} goes up from a folder that does not exist; write it without `..`", path));
  }
  output.staging = join_path(
      parent, fmt::format(".{}.formic-XXXXXX", name_of_path(output.path).substr(0, kStagingNameBytes)));
  if (::mkdtemp(output.staging.data()) == nullptr) throw_errno("create output", output.path);
  try {
    create_folders(open_folder(output));
    create_folders(result_folder(output));
    copy_mode(result_folder(output), output.staging);
  } catch (const Error&) {
    abort_output(output);
    throw;
  }
  return output;
}

std::optional<std::string> obstacle_to_commit(const OutputSpec& output) {
  if (is_s3(output.staging)) return obstacle_to_s3_commit(output);
  for (const std::string& folder : {result_folder(output), parent_of_path(output.staging)}) {
    if (::access(folder.c_str(), W_OK | X_OK) == 0) continue;
    const std::string cause = std::generic_category().message(errno);
    return fmt::format(
        "the JobTracker cannot write to {}: {}; share the output's place with the JobTracker's machine and "
        "user under that path, or put the output on S3",
        folder, cause);
  }
  return std::nullopt;
}

std::string create_attempt_folder(const OutputSpec& output, AttemptId attempt) {
  // The task's process uploads, and takes this for where to.
  if (is_s3(output.staging)) return output.staging;
  std::string folder = join_path(open_folder(output), std::to_string(attempt));
  if (::mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST) {
    copy_mode(open_folder(output), folder);
    return folder;
  }
  if (errno != ENOENT) throw_errno("create", folder);
  throw Error(
      fmt::format("the staging folder {} is closed or gone: the job has ended, or this worker does "
                  "not share that filesystem",
                  output.staging));
}

void remove_attempt_folder(const OutputSpec& output, AttemptId attempt) noexcept {
  if (is_s3(output.staging)) return withdraw_s3_attempt(output.staging, attempt);
  remove_tree(join_path(open_folder(output), std::to_string(attempt)));
}

void commit_output(const OutputSpec& output, std::span<const AttemptId> winners) {
  if (is_s3(output.staging)) return commit_s3_output(output, winners);
  const std::string result = result_folder(output);
  if (exists(result)) {
    close_to_attempts(output);
    for (const AttemptId winner : winners) {
      move_contents(join_path(closed_folder(output), std::to_string(winner)), result);
    }
    if (output.mark_success) mark_success(result);
    sync_folder(result);
    create_like(result, parent_of_path(output.path));
    publish(result, output.path);
  } else if (!exists(output.path)) {
    throw Error(
        fmt::format("cannot commit {}: its staging folder {} was removed", output.path, output.staging));
  }
  // A drop box can be written but not opened. Syncing what was renamed is then the most that can be done.
  const std::string parent = parent_of_path(output.path);
  sync_folder(::access(parent.c_str(), R_OK) == 0 ? parent : output.path);
  abort_output(output);
}

std::optional<std::string> abort_output(const OutputSpec& output) noexcept {
  if (is_s3(output.staging)) return abort_s3_output(output);
  // The path may have come in a message, and only a folder that stage_output named may be removed.
  if (name_of_path(output.staging).find(".formic-") == std::string_view::npos) return std::nullopt;
  close_to_attempts(output);
  // A process whose working folder is inside can still add a file while the tree is being removed.
  for (int tries = 0; tries < kRemovalTries; ++tries) {
    if (remove_tree(output.staging)) return std::nullopt;
  }
  return "it cannot be removed";
}

}  // namespace formic::storage

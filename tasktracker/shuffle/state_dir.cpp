#include "tasktracker/shuffle/state_dir.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "common/base/file.h"
#include "common/base/random.h"
#include "tasktracker/shuffle/folder.h"
#include "tasktracker/shuffle/mirror.h"

namespace formic::shuffle {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKeptMark = "/.formic-kept";
constexpr std::string_view kKeptText = "formic kept state 1\n";

/// With no link, dot or final slash.
fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path result = fs::weakly_canonical(path, error);
  if (error) throw Error(fmt::format("cannot reach {}: {}", path, error.message()));
  return result.has_filename() ? result : result.parent_path();
}

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

/// Makes the folders above it.
fs::path checked_keep(const StatePaths& paths, const std::string& files) {
  fs::path keep = resolved(paths.keep);
  const auto refuse = [&](std::string_view cause) {
    throw Error(fmt::format("cannot keep the state in {}: {}; name a new folder", keep.native(), cause));
  };
  if (contains(keep, resolved(files)) || contains(keep, resolved(paths.submitter_folder))) {
    refuse("that would replace the folder that the task runs in, or its scratch folder");
  }
  std::error_code error;
  if (path_exists(keep) && !path_exists(keep.native() + kKeptMark) && keep != resolved(paths.seed) &&
      !(fs::is_directory(keep, error) && fs::is_empty(keep, error))) {
    refuse("it holds something that is not kept state");
  }
  fs::create_directories(keep.parent_path(), error);
  if (error) refuse(error.message());
  if (::access(keep.parent_path().c_str(), W_OK) != 0) throw_errno("keep the state in", keep.native());
  return keep;
}

/// Afterwards `draft` is the old folder, or nothing.
void put_in_place(const std::string& draft, const std::string& path) {
  if (::rename(draft.c_str(), path.c_str()) == 0) return;
  if (errno != ENOTEMPTY && errno != EEXIST) throw_errno("replace", path);
  if (::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) return;
  // NFS cannot exchange two names, so there the path is missing for a moment.
  const std::string old = draft + ".old";
  if (errno != EINVAL || ::rename(path.c_str(), old.c_str()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0 || ::rename(old.c_str(), draft.c_str()) != 0) {
    throw_errno("replace", path);
  }
}

/// Notes whether the source has ever answered.
class WatchedTree final : public Tree {
 public:
  explicit WatchedTree(Tree& source) : source_(source) {}

  [[nodiscard]] bool has_answered() const { return has_answered_; }

  Listing list(const std::string& folder, const std::string& after) override {
    Listing listing = source_.list(folder, after);
    has_answered_ = true;
    return listing;
  }
  Changes compare(const std::string& folder, std::span<const Block> blocks) override {
    return source_.compare(folder, blocks);
  }

 private:
  Tree& source_;
  bool has_answered_ = false;
};

}  // namespace

StateDir::StateDir(std::string root, const TaskId& task)
    : root_(std::move(root)),
      task_(task),
      folder_(fmt::format("{}/task-{}", job_folder(root_, task.job), task.index)) {}

bool StateDir::usable() const { return path_exists(mark()); }

void StateDir::make_unusable() const {
  if (::unlink(mark().c_str()) == 0) return sync_folder(folder_);
  if (errno != ENOENT) throw_errno("remove", mark());
}

void StateDir::make_usable() const {
  File(mark(), O_WRONLY | O_CREAT).sync();
  const std::string scratch = fs::path(root_).parent_path();
  for (const std::string& path : {folder_, job_folder(root_, task_.job), root_, scratch}) sync_folder(path);
}

void StateDir::prepare(const StatePaths& paths, const std::stop_token& stop) const {
  if (!paths.keep.empty()) checked_keep(paths, files());
  if (usable() && path_exists(files())) return;
  drop();
  make_folders(files());
  if (!paths.seed.empty()) {
    if (contains(resolved(paths.seed), resolved(files()))) {
      throw Error(fmt::format("the seed {} holds the worker's scratch folder; choose another", paths.seed));
    }
    LocalTree seed(paths.seed);
    mirror(seed, files(), stop);
    ::unlink((files() + kKeptMark).c_str());
  }
  make_usable();
}

std::uint64_t StateDir::copy_from(Tree& source, bool final, const std::stop_token& stop) const {
  make_unusable();
  make_folders(files());
  WatchedTree watched(source);
  try {
    const std::uint64_t fetched_bytes = mirror(watched, files(), stop);
    if (final) make_usable();
    return fetched_bytes;
  } catch (const NoState&) {
    if (watched.has_answered()) throw;
    drop();
    return 0;
  }
}

bool StateDir::keep(const StatePaths& paths, const std::stop_token& stop) const {
  if (!usable()) return false;
  const fs::path path = checked_keep(paths, files());
  // No other worker or task has this name, and a retry here takes over what a crash left under it.
  const std::string draft =
      path.parent_path() / fmt::format(".formic-draft-{:016x}", Random(0).fork(folder_).next());
  try {
    make_folders(draft, ACCESSPERMS);
    LocalTree source(files());
    mirror(source, draft, stop);
    if (!usable()) throw Error(fmt::format("{} was removed while it was being kept", files()));
    File kept(draft + kKeptMark, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    kept.write(kKeptText);
    kept.sync();
    sync_folder(draft);
    put_in_place(draft, path);
    sync_folder(path.parent_path());
  } catch (const Error&) {
    remove_tree(draft);
    throw;
  }
  remove_tree(draft);
  return true;
}

void StateDir::drop() const {
  make_unusable();
  if (!remove_tree(folder_)) throw Error(fmt::format("cannot remove {}", folder_));
}

}  // namespace formic::shuffle

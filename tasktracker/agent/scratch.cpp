#include "tasktracker/agent/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/units.h"
#include "tasktracker/agent/scratch_admin.h"
#include "tasktracker/shuffle/folder.h"

namespace formic::agent {
namespace {

using shuffle::make_folders;

constexpr const char* kMarker = "/formic-scratch";
constexpr const char* kShuffle = "/shuffle";
constexpr const char* kState = "/state";
constexpr const char* kCache = "/cache";
constexpr const char* kCheckpoints = "/checkpoints";
constexpr const char* kWork = "/work";
constexpr std::string_view kMarkerText = "formic scratch 1\n";

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

std::string cluster_folder(const config::StateFolder& state, const std::string& configured) {
  if (configured.empty()) return state.default_scratch();
  return fmt::format("{}/formic-{:016x}", configured, Random(0).fork(state.root()).next());
}

/// In a place like /tmp, someone else could have made it first.
void require_ownership(const std::string& folder) {
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0) throw_errno("inspect", folder);
  if (status.st_uid != ::geteuid()) {
    throw Error(fmt::format("{} belongs to another user; choose another scratch folder", folder));
  }
}

}  // namespace

bool damage_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  const off_t middle = ::lseek(file.get(), 0, SEEK_END) / 2;
  unsigned char byte = 0;
  if (::pread(file.get(), &byte, 1, middle) != 1) return false;
  ++byte;  // A flipped bit would be mended by damaging the file twice.
  return ::pwrite(file.get(), &byte, 1, middle) == 1;
}

Scratch::Scratch(net::EventLoop& loop, std::string folder)
    : folder_(std::move(folder)), work_(folder_ + kWork), remover_(loop) {
  make_folders(parent_of(folder_));
  require_ownership(parent_of(folder_));
  const std::string marker = folder_ + kMarker;
  was_intact_ = path_exists(marker) && read_file(marker, kMiB) == kMarkerText;
  remove_tree(work_);
  if (was_intact_) return;
  wipe_scratch(folder_);
  make_folders(folder_);
  File(marker, O_WRONLY | O_CREAT | O_TRUNC).write(kMarkerText);
}

Scratch::~Scratch() { discard(std::move(work_)); }

std::string Scratch::shuffle_folder() const { return folder_ + kShuffle; }
std::string Scratch::state_root() const { return folder_ + kState; }
std::string Scratch::work_folder(AttemptId attempt) const { return fmt::format("{}/{}", work_, attempt); }
std::string Scratch::cache_folder() const { return folder_ + kCache; }
std::string Scratch::checkpoint_root() const { return folder_ + kCheckpoints; }

std::string Scratch::job_folder(JobId job, std::uint64_t serial) const {
  return fmt::format("{}/job-{}-{}", work_, job, serial);
}

std::uint64_t Scratch::free_bytes() const {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder_, error);
  return error ? 0 : space.available;
}

void Scratch::make_lasting() const {
  // After a wipe there is no marker, and the next start must still say that the disk was lost.
  const Descriptor marker(::open((folder_ + kMarker).c_str(), O_RDONLY | O_CLOEXEC));
  if (marker && ::fsync(marker.get()) != 0) throw_errno("sync", folder_ + kMarker);
}

std::string Scratch::place_for(const HeldOutput& output) const {
  std::string path = shuffle::output_file(shuffle_folder(), output);
  make_folders(parent_of(path));
  return path;
}

void Scratch::discard(std::string path) {
  remover_.run([path = std::move(path)]() -> net::Callback {
    remove_tree(path);
    return nullptr;
  });
}

std::string scratch_folder(const config::StateFolder& state, const std::string& configured,
                           std::string_view worker) {
  return fmt::format("{}/{}", cluster_folder(state, configured), worker);
}

void wipe_scratch(const std::string& folder) {
  // Each part is renamed first, so that a running worker sees it go all at once.
  const std::string doomed = folder + "/wiped";
  remove_tree(doomed);
  for (const char* name : {kMarker, kWork, kShuffle, kState, kCheckpoints, kCache}) {
    const std::string path = folder + name;
    remove_tree(::rename(path.c_str(), doomed.c_str()) == 0 ? doomed : path);
  }
}

void free_scratch(const std::string& folder) {
  for (const char* name : {kShuffle, kCache}) remove_tree(folder + name);
}

std::size_t corrupt_scratch(const std::string& folder) {
  std::size_t damaged = 0;
  for (const HeldOutput& output : shuffle::list_outputs(folder + kShuffle)) {
    if (damage_file(shuffle::output_file(folder + kShuffle, output))) ++damaged;
  }
  return damaged;
}

void remove_cluster_scratch(const config::StateFolder& state, const std::string& configured) {
  const std::string folder = cluster_folder(state, configured);
  std::error_code missing;
  for (const auto& worker : std::filesystem::directory_iterator(folder, missing)) {
    wipe_scratch(worker.path());
    ::rmdir(worker.path().c_str());
  }
  ::rmdir(folder.c_str());
}

}  // namespace formic::agent

#include "tasktracker/shuffle/folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/text.h"

namespace formic::shuffle {
namespace {

constexpr std::string_view kJobPrefix = "job-";
constexpr std::string_view kOutputSuffix = ".map";
constexpr const char* kTagFile = "/served-as";

/// The sorted numbers of the entries named PREFIX NUMBER SUFFIX. A missing folder has none.
std::vector<std::uint64_t> numbers_in(const std::string& folder, std::string_view prefix,
                                      std::string_view suffix) {
  std::vector<std::uint64_t> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    const std::string digits = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
    if (const auto number = parse_number<std::uint64_t>(digits)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

/// Makes the folder and its parents, and adds the new ones to `made`. Retries, since another process may
/// remove an empty parent meanwhile.
void make_with_parents(const std::string& path, unsigned mode, std::vector<std::string>& made) {
  constexpr int kTries = 4;
  for (int tries = 1; ::mkdir(path.c_str(), mode) != 0; ++tries) {
    if (errno == EEXIST) return;
    if (errno != ENOENT || tries == kTries || path.find('/', 1) == std::string::npos)
      throw_errno("create", path);
    make_with_parents(path.substr(0, path.rfind('/')), mode, made);
  }
  made.push_back(path);
}

}  // namespace

void make_folders(const std::string& path) {
  if (path_exists(path)) return;  // mkdir locks the parent even then, and this runs for every task.
  std::vector<std::string> made;
  make_with_parents(path, S_IRWXU, made);
}

std::vector<std::string> make_folders_for(const std::string& path, std::uint32_t umask) {
  std::vector<std::string> made;
  make_with_parents(path, ACCESSPERMS & ~umask, made);
  for (const std::string& folder : made) grant(folder, ACCESSPERMS & ~umask);
  return made;
}

void grant(const std::string& path, unsigned mode) {
  struct stat status {};
  // A filesystem that has no permissions may refuse, which does no harm.
  if (::stat(path.c_str(), &status) == 0 && (status.st_mode & mode) != mode) {
    ::chmod(path.c_str(), (status.st_mode & ALLPERMS) | mode);
  }
}

void sync_entry(const std::string& path) {
  const std::string parent = std::filesystem::path(path).parent_path();
  const Descriptor folder(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder ? ::fsync(folder.get()) != 0 && errno != EINVAL : errno != EACCES) throw_errno("sync", parent);
}

bool has_entries(const std::string& folder) {
  std::error_code missing;
  return std::filesystem::directory_iterator(folder, missing) != std::filesystem::directory_iterator();
}

std::string job_folder(const std::string& folder, JobId job) {
  return fmt::format("{}/{}{}", folder, kJobPrefix, job);
}

std::string output_file(const std::string& folder, const HeldOutput& output) {
  return fmt::format("{}/{}{}", job_folder(folder, output.job), output.attempt, kOutputSuffix);
}

void write_tag(const std::string& folder, const std::string& tag) {
  try {
    make_folders(folder);
    replace_file(folder + kTagFile, tag);
  } catch (const Error&) {
    return;  // Without the tag, other workers use the socket.
  }
}

bool has_tag(const std::string& folder, const std::string& tag) {
  try {
    return !tag.empty() && read_file(folder + kTagFile, tag.size()) == tag;
  } catch (const Error&) {
    return false;
  }
}

std::vector<JobId> list_jobs(const std::string& folder) { return numbers_in(folder, kJobPrefix, ""); }

std::vector<HeldOutput> list_outputs(const std::string& folder) {
  std::vector<HeldOutput> outputs;
  for (const JobId job : list_jobs(folder)) {
    for (const AttemptId attempt : numbers_in(job_folder(folder, job), "", kOutputSuffix)) {
      outputs.push_back({job, attempt});
    }
  }
  return outputs;
}

}  // namespace formic::shuffle

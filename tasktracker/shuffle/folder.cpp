#include "tasktracker/shuffle/folder.h"

#include <fmt/core.h>
#include <sys/stat.h>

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

}  // namespace

void make_folders(const std::string& path, unsigned mode) {
  const auto made = [&] { return ::mkdir(path.c_str(), mode) == 0 || errno == EEXIST; };
  if (made()) return;
  if (errno == ENOENT && path.find('/', 1) != std::string::npos) {
    make_folders(path.substr(0, path.rfind('/')), mode);
    if (made()) return;
  }
  throw_errno("create", path);
}

std::string job_folder(const std::string& folder, JobId job) {
  return fmt::format("{}/{}{}", folder, kJobPrefix, job);
}

std::string output_file(const std::string& folder, const HeldOutput& output) {
  return fmt::format("{}/{}{}", job_folder(folder, output.job), output.attempt, kOutputSuffix);
}

void leave_tag(const std::string& folder, const std::string& tag) {
  try {
    make_folders(folder);
    replace_file(folder + kTagFile, tag);
  } catch (const Error&) {
    return;  // Others use the socket instead.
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

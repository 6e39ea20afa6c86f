#include "common/process/tree.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <utility>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/process/exit_status.h"
#include "common/process/proc_text.h"
#include "common/process/usage.h"

namespace formic::process {
namespace {

std::map<pid_t, std::vector<pid_t>> children_by_parent() {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_number<pid_t>(entry.path().filename().native());
    if (!pid) continue;
    const pid_t parent = parse_process_stat(read_proc(entry.path() / "stat")).parent;
    if (parent != 0) children[parent].push_back(*pid);
  }
  return children;
}

}  // namespace

std::vector<pid_t> descendants(pid_t ancestor) {
  auto children = children_by_parent();
  std::vector<pid_t> found = std::exchange(children[ancestor], {});
  for (std::size_t next = 0; next < found.size(); ++next) {
    const std::vector<pid_t> more = std::exchange(children[found[next]], {});
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

std::vector<pid_t> running_descendants(pid_t ancestor) {
  if (::access("/proc/thread-self/children", F_OK) != 0) return descendants(ancestor);
  std::vector<pid_t> found{ancestor};
  for (std::size_t next = 0; next < found.size(); ++next) {
    std::error_code gone;
    std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", found[next]), gone);
    for (; thread != std::filesystem::directory_iterator(); thread.increment(gone)) {
      const std::string children = read_proc(thread->path() / "children");
      for (const std::string_view id : words_of(children))
        found.push_back(parse_number<pid_t>(id).value_or(0));
    }
  }
  return {found.begin() + 1, found.end()};
}

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("adopt", "orphaned processes");
}

void kill_children(std::span<const pid_t> spared) {
  // The search reads about every process of the machine, and there is usually nothing to find.
  for (siginfo_t any{}; ::waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;) {
    std::vector<pid_t> killed;
    auto children = children_by_parent();
    for (const pid_t child : children[::getpid()]) {
      if (std::ranges::count(spared, child) == 0 && ::kill(child, SIGKILL) == 0) killed.push_back(child);
    }
    if (killed.empty()) return;
    for (const pid_t child : killed) wait_for(child);
  }
}

}  // namespace formic::process

#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

namespace formic::process {

/// The children of `ancestor`, theirs, and so on, each after its parent.
std::vector<pid_t> descendants(pid_t ancestor);

/// As descendants, at a cost that does not grow with the host's processes. One that changes its parent
/// meanwhile may be missed.
std::vector<pid_t> running_descendants(pid_t ancestor);

/// From now on, a descendant of this process whose parent dies becomes its child.
void adopt_orphans();

/// Kills and reaps this process's children, and the orphans that it adopts meanwhile, but not the `spared`
/// ones or any that it may not signal. Only unreaped children are signalled, so no stranger can have the id.
void kill_children(std::span<const pid_t> spared = {});

}  // namespace formic::process

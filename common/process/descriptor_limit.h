#pragma once

#include <sys/resource.h>
#include <sys/types.h>

namespace formic::process {

/// Raises this process's limit on open files, usually 1,024, as far as it may. Returns what it was.
rlimit allow_many_descriptors();

/// For a child that runs users' programs, some of which fail with a descriptor above 1,023.
void limit_descriptors(pid_t pid, const rlimit& limit);

}  // namespace formic::process

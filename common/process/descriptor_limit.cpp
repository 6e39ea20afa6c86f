#include "common/process/descriptor_limit.h"

#include "common/base/error.h"

namespace formic::process {

rlimit allow_many_descriptors() {
  rlimit before{};
  if (::getrlimit(RLIMIT_NOFILE, &before) != 0) throw_errno("read", "the limit on open files");
  limit_descriptors(0, {before.rlim_max, before.rlim_max});
  return before;
}

void limit_descriptors(pid_t pid, const rlimit& limit) {
  if (::prlimit(pid, RLIMIT_NOFILE, &limit, nullptr) != 0) throw_errno("set", "the limit on open files");
}

}  // namespace formic::process

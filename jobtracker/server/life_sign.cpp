#include "jobtracker/server/life_sign.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

#include "common/base/error.h"
#include "common/base/file.h"

namespace formic::server {

LifeSign::LifeSign(rpc::EventLoop& loop, rpc::Background& thread, std::string path)
    : thread_(thread), path_(std::move(path)), timer_(loop, [this] { touch(); }) {
  timer_.start_in(0);
}

std::optional<double> LifeSign::last_at(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return static_cast<double>(status.st_mtim.tv_sec) + static_cast<double>(status.st_mtim.tv_nsec) / 1e9;
}

void LifeSign::touch() {
  constexpr double kIntervalS = 1;
  thread_.run([this, path = path_]() -> rpc::Callback {
    try {
      const File touched(path, O_WRONLY | O_CREAT | O_TRUNC);
    } catch (const Error&) {
      // On a full disk, a later outage is only dated too early.
    }
    return [this] { timer_.start_in(kIntervalS); };
  });
}

}  // namespace formic::server

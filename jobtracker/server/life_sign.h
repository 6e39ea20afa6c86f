#pragma once

#include <optional>
#include <string>

#include "common/rpc/background.h"

namespace formic::server {

/// Touches an empty file each second, so that the next JobTracker can tell when this one stopped.
class LifeSign {
 public:
  /// The file is touched on `thread`, since its disk may be slow.
  LifeSign(rpc::EventLoop& loop, rpc::Background& thread, std::string path);

  /// The Unix time of the last sign at `path`, if there is one.
  static std::optional<double> last_at(const std::string& path);

 private:
  void touch();

  rpc::Background& thread_;
  std::string path_;
  rpc::Timer timer_;
};

}  // namespace formic::server

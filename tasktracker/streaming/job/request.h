#pragma once

#include <string>
#include <vector>

#include "tasktracker/streaming/job/properties.h"

namespace formic::streaming {

/// A file, folder or archive that every task finds in its working folder.
struct Shipped {
  std::string path;
  std::string name;  ///< What tasks call it.
  bool unpack = false;
  bool executable = true;

  bool operator==(const Shipped&) const = default;
};

/// A streaming job as a user asks for it. Relative paths start at this process's working folder.
struct Request {
  Properties properties;  ///< All that the tasks are told, their commands too.
  std::vector<std::string> inputs;
  std::string output;
  std::vector<Shipped> shipped;
  std::vector<std::string> warnings;
};

}  // namespace formic::streaming

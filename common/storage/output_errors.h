#pragma once

#include <string>

#include "common/base/error.h"

// The refusals that every store of outputs has.
namespace formic::storage {

[[noreturn]] inline void throw_output_exists(const std::string& path) {
  throw Error("output " + path + " already exists; remove it or choose another name");
}

[[noreturn]] inline void throw_same_name(const std::string& name) {
  throw Error("two tasks wrote an output file named " + name + "; give each its own name");
}

}  // namespace formic::storage

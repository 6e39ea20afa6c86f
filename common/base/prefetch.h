#pragma once

#include <cstddef>

namespace formic {

/// Starts loading all of a large object that is about to be used, so that its cache misses overlap.
template <class Object>
void prefetch(const Object& object) {
  constexpr std::size_t kLineBytes = 64;
  const auto* bytes = static_cast<const char*>(static_cast<const void*>(&object));
  for (std::size_t offset = 0; offset < sizeof(Object); offset += kLineBytes)
    __builtin_prefetch(bytes + offset);
}

}  // namespace formic

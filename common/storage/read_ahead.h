#pragma once

#include <memory>

#include "common/storage/store.h"

namespace formic::storage {

/// The same bytes and errors as `slow` gives. Past the first few MiB, a thread reads up to 1 MiB ahead, so
/// that one core can unpack a file while another maps it. `slow` must share nothing with its reader's thread.
std::unique_ptr<ByteSource> read_ahead(std::unique_ptr<ByteSource> slow);

}  // namespace formic::storage

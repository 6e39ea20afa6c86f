#pragma once

#include "common/config/state_folder.h"

// The one key that the workers of all allocation queues join with. Callers hold the store's lock.
namespace formic::alloc {

/// Writes their access file, with a new key unless its own is still good. Send RereadKeys afterwards.
void admit_workers(const config::StateFolder& state);

/// Points the file at where the JobTracker listens now.
void direct_workers(const config::StateFolder& state);

/// Revokes the key and removes the file. Send RereadKeys afterwards.
void dismiss_workers(const config::StateFolder& state);

}  // namespace formic::alloc

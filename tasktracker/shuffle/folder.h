#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/model/job.h"
#include "common/model/worker_messages.h"

// A worker's shuffle folder holds the blocks of each finished attempt, its "output", as job-JOB/ATTEMPT.map.
// Paths are made from numbers alone, so nothing that a peer says can lead out of the folder.
namespace formic::shuffle {

/// Makes the folder and those above it, for the owner alone. Throws Error.
void make_folders(const std::string& path);
/// Makes the folder and those above it as a process with `umask` would, whatever this process's umask is.
/// Returns the folders that were new.
std::vector<std::string> make_folders_for(const std::string& path, std::uint32_t umask);
/// Adds to a new file or folder any permission of `mode` that this process's umask took away.
void grant(const std::string& path, unsigned mode);
/// Syncs the folder that holds `path`, if this user may read it and its filesystem can. Throws Error.
void sync_entry(const std::string& path);
/// Whether `folder` exists and is not empty.
bool has_entries(const std::string& folder);

std::string job_folder(const std::string& folder, JobId job);
std::string output_file(const std::string& folder, const HeldOutput& output);

/// Two machines can have the same name and paths. So a server writes the random tag of its endpoint into its
/// folder, and another worker reads the files in place only if it finds that tag. Neither function throws.
void write_tag(const std::string& folder, const std::string& tag);
bool has_tag(const std::string& folder, const std::string& tag);

/// The jobs that have a subfolder in `folder`, in order.
std::vector<JobId> list_jobs(const std::string& folder);
/// The outputs in `folder`, ordered by job and then by attempt.
std::vector<HeldOutput> list_outputs(const std::string& folder);

}  // namespace formic::shuffle

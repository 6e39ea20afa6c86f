#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/model/ids.h"
#include "common/model/job.h"

// A job's output appears whole or not at all. Attempts write under a hidden staging folder beside the
// destination, and the commit moves the winners' files into place. Failures throw Error.
namespace formic::storage {

/// Makes the staging folder for a new output at `path`. Refuses a path that exists or cannot be written.
OutputSpec stage_output(const std::string& path);

/// Why this process could not commit a newly staged output, if so.
std::optional<std::string> obstacle_to_commit(const OutputSpec& output);

/// Makes the folder that one attempt writes its files in, and returns its path. Throws once the output has
/// been committed or aborted, so a late attempt leaves nothing behind.
std::string create_attempt_folder(const OutputSpec& output, AttemptId attempt);

/// Frees the space of an attempt that cannot win. Commit and abort do this too.
void remove_attempt_folder(const OutputSpec& output, AttemptId attempt) noexcept;

/// Publishes the files of `winners`, which their attempts have synced, and removes the staging folder. It
/// never replaces anything. After a crash at any step, calling it again finishes the work.
void commit_output(const OutputSpec& output, std::span<const AttemptId> winners);

/// Removes the staging folder, even while attempts still write in it. Repeatable; a committed output stays.
/// Returns why some of it is left, if so.
std::optional<std::string> abort_output(const OutputSpec& output) noexcept;

}  // namespace formic::storage

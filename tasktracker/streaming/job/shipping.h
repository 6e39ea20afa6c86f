#pragma once

#include <string>
#include <vector>

#include "tasktracker/streaming/job/request.h"

// The client sends shipped files to the JobTracker, and each worker lays them out in a folder of its own.
namespace formic::streaming {

/// Makes the request's `shipped` the list of what is to be sent, and adds its warnings. A file that one of
/// `command_words` names by a relative path comes along too, as Hadoop's local mode would find it. Throws
/// MissingFile, or UsageError for a bad or clashing name.
void settle_shipped_files(Request& request, const std::vector<std::string>& command_words);

/// Whether a shell command has a word that names a file in the working folder.
bool names_a_file_here(const std::string& command);

/// Makes a link in `task_folder` to each shipped file. `shipped_folder` is empty if there are none.
void link_shipped_files(const std::string& shipped_folder, const std::string& task_folder);

/// Syncs a file, or a folder with all that it holds.
void sync_tree(const std::string& path);

}  // namespace formic::streaming

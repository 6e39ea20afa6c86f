#pragma once

#include <string>
#include <vector>

#include "tasktracker/streaming/job/request.h"

// Which of the submitter's files a job needs on its workers.
namespace formic::streaming {

/// Makes the request's `shipped` the list of what is to be sent, and adds its warnings. A file that one of
/// `command_words` names by a relative path comes along too, as Hadoop's local mode would find it. Throws
/// MissingFile, or UsageError for a bad or clashing name.
void settle_shipped_files(Request& request, const std::vector<std::string>& command_words);

/// Whether a shell command has a word that names a file in the working folder.
bool names_a_file_here(const std::string& command);

}  // namespace formic::streaming

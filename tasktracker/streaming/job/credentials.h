#pragma once

#include "tasktracker/streaming/job/request.h"

namespace formic::streaming {

/// Takes out of the properties, with a warning, whatever would set an `AWS_*` variable, and Hadoop's own S3
/// keys. Properties are stored in the journal, and tasks get their workers' credentials. If the job uses S3,
/// Hadoop's other settings for it get a warning, or a PropertyError.
void drop_credentials(Request& request);

}  // namespace formic::streaming

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "common/model/ids.h"
#include "common/model/job.h"

// The calls of output_store.h, for S3. There is no rename, so an attempt uploads its files to their final
// keys and leaves the uploads unfinished, and the commit finishes the winners'.
namespace formic::storage {

OutputSpec stage_s3_output(const std::string& url);

std::optional<std::string> obstacle_to_s3_commit(const OutputSpec& output);

using UploadProgress = std::function<void(std::uint64_t sent_bytes, std::uint64_t total_bytes)>;

/// Uploads all that is in the local `folder`. `progress` is called by one thread at a time. The files are
/// committed if the attempt wins; or with `map`, if it is the last attempt of that map to upload any.
void upload_attempt(const std::string& staging, AttemptId attempt, const std::string& folder,
                    const UploadProgress& progress, std::optional<std::uint32_t> map = std::nullopt);

void withdraw_s3_attempt(const std::string& staging, AttemptId attempt) noexcept;
void commit_s3_output(const OutputSpec& output, std::span<const AttemptId> winners);
/// With no `path` it is a command's clearing up, which does not wait for a server that is down.
std::optional<std::string> abort_s3_output(const OutputSpec& output) noexcept;

}  // namespace formic::storage

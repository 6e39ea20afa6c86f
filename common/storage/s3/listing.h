#pragma once

#include <string_view>
#include <vector>

#include "common/s3/client.h"
#include "common/storage/input_store.h"
#include "common/storage/s3/url.h"

namespace formic::storage {

/// 0, which is not checked, if the server gives no ETag.
std::uint64_t fingerprint_of_etag(std::string_view etag);

/// Adds an object, those under a prefix, or those that a glob matches, in the order that files would have.
void list_objects(s3::Client& client, const S3Url& input, const ListRules& rules,
                  std::vector<InputFile>& files);

}  // namespace formic::storage

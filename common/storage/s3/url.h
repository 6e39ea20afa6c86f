#pragma once

#include <string>

#include "common/s3/request.h"

namespace formic::storage {

struct S3Url {
  std::string root;  ///< Such as "s3a://bucket/", in the user's spelling.
  s3::Place place;
};

/// Requires is_s3(url). Throws InputError if it names no bucket.
S3Url parse_s3_url(const std::string& url);

}  // namespace formic::storage

#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

namespace formic::s3 {

struct Endpoint {
  std::string scheme;  ///< "http" or "https".
  std::string host;    ///< With its port, unless that is the scheme's own.
  std::string path;    ///< Empty, or with a slash at its start and none at its end.

  bool operator==(const Endpoint&) const = default;
};

/// Who asks, and where. The first three fields must reach no message.
struct Account {
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string origin;  ///< Where those came from, for messages.
  std::string region;
  std::optional<Endpoint> endpoint;  ///< Empty for AWS.
  std::string ca_bundle;
};

/// Null for one that is not set.
using Variables = std::function<const char*(const char* name)>;

/// From AWS_* variables and the profile files, and from nowhere else: it makes no connection. Throws an Error
/// with the remedy if they hold no credentials.
Account read_account(const Variables& variables = [](const char* name) { return std::getenv(name); });

}  // namespace formic::s3

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/storage/input_store.h"

namespace formic::s3 {
class Client;
}

namespace formic::storage {

/// Inputs in S3. It finds credentials when it is made, and its copies and sources share their connections.
class S3Reader {
 public:
  enum class User : std::uint8_t { task, person };

  /// A person is soon told if the server does not answer. A task waits for it to come back.
  explicit S3Reader(User user = User::task);

  /// Adds the objects that `input` names, as list_inputs does files. A fingerprint is a hash of the ETag.
  void list(const std::string& input, const ListRules& rules, std::vector<InputFile>& files) const;

  [[nodiscard]] std::uint64_t size_bytes(const std::string& url) const;

  /// Reading may go on past `likely_bytes`, and throws InputError if the object is not the one with
  /// `fingerprint`, or with 0 the one that it began with. The first bytes are fetched before it returns.
  [[nodiscard]] std::unique_ptr<ByteSource> open(const std::string& url, std::uint64_t offset,
                                                 std::uint64_t likely_bytes, std::uint64_t fingerprint) const;

 private:
  std::shared_ptr<s3::Client> client_;
};

}  // namespace formic::storage

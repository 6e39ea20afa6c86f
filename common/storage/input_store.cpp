#include "common/storage/input_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <system_error>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/storage/listing_rules.h"
#include "common/storage/local_paths.h"
#include "common/storage/locations.h"
#include "common/storage/s3/input.h"

namespace formic::storage {
namespace {

constexpr std::uint64_t kFingerprintBytes = 4096;
constexpr unsigned kLengthBits = 16;

/// A hash of up to `bytes` from the file's start, above their count.
std::uint64_t fingerprint_of(const File& file, std::uint64_t bytes) {
  std::array<char, kFingerprintBytes> head{};
  const std::size_t count = file.read_at(0, std::span(head).first(std::min(bytes, kFingerprintBytes)));
  return count == 0 ? 0 : XXH3_64bits(head.data(), count) << kLengthBits | count;
}

/// Such a path means another file in every process.
bool is_own_descriptor(std::string_view path) {
  return path == "/dev/stdin" || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/");
}

[[noreturn]] void throw_unreadable(const std::string& path) {
  const int code = errno;
  if (code == ENOENT) throw_missing(path);
  throw InputError(fmt::format("cannot read input {}: {}", path, std::generic_category().message(code)));
}

std::vector<std::string> expand_glob(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
  if (::glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found) != 0) return {};
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::sort(paths.begin(), paths.end());
  return paths;
}

/// A glob passes over a folder that it cannot search, which would leave input out unseen.
void require_searchable(const std::string& pattern) {
  for (std::size_t slash = pattern.find('/'); slash != std::string::npos;
       slash = pattern.find('/', slash + 1)) {
    const std::string next = pattern.substr(slash + 1, pattern.find('/', slash + 1) - slash - 1);
    const int access = next.find_first_of("*?[") == std::string::npos ? X_OK : X_OK | R_OK;
    for (const std::string& match : expand_glob(pattern.substr(0, slash + 1))) {
      const std::string folder = absolute_path(match);
      if (is_hidden(name_of_path(folder)) || !std::filesystem::is_directory(folder)) continue;
      if (::access(folder.c_str(), access) != 0) throw_unreadable(folder);
    }
  }
}

class Lister {
 public:
  explicit Lister(const ListRules& rules) : rules_(rules) {}

  void add_input(const std::string& input) {
    if (is_s3(input)) {
      if (!s3_) s3_.emplace(S3Reader::User::person);
      return s3_->list(input, rules_, files_);
    }
    refuse_unless_local(input, "input");
    if (is_glob(input) && !exists(input)) return add_glob(input);
    const std::string path = absolute_path(input);
    refuse_if_hidden(path, name_of_path(path), rules_);
    add_path(path, Subfolders::read);
  }

  std::vector<InputFile> take() { return std::move(files_); }

 private:
  void add_glob(const std::string& pattern) {
    require_searchable(pattern);
    bool matched = false;
    for (const std::string& match : expand_glob(pattern)) {
      if (skips_match(pattern, match, rules_)) continue;
      matched = true;
      add_path(absolute_path(match), Subfolders::read);
    }
    if (!matched) throw_no_match(pattern);
  }

  void add_path(const std::string& path, Subfolders if_folder) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) throw_unreadable(path);
    if (S_ISDIR(status.st_mode) && if_folder == Subfolders::skip) return;
    if (::access(path.c_str(), R_OK) != 0) throw_unreadable(path);
    if (S_ISDIR(status.st_mode)) return add_folder(path, if_folder);
    if (!S_ISREG(status.st_mode)) {
      throw InputError(
          fmt::format("input {} is a pipe or a device, which a task could not read again after "
                      "a failure; save it to a file first",
                      path));
    }
    require_room_for_file(files_.size());
    const auto size_bytes = static_cast<std::uint64_t>(status.st_size);
    const File file(path, O_RDONLY);
    if (size_bytes == 0 && fingerprint_of(file, 1) != 0 && std::filesystem::file_size(path) == 0) {
      throw InputError(fmt::format("input {} is made anew for each reader; save it to a file first", path));
    }
    files_.push_back({is_own_descriptor(path) ? std::filesystem::canonical(path).string() : path, size_bytes,
                      fingerprint_of(file, size_bytes)});
  }

  void add_folder(const std::string& path, Subfolders rule) {
    if (rule == Subfolders::refuse) throw_subfolder(path);
    for (const std::string& name : names_in(path)) {
      if (!is_hidden(name)) add_path(join_path(path, name), rules_.subfolders);
    }
  }

  ListRules rules_;
  std::vector<InputFile> files_;
  std::optional<S3Reader> s3_;
};

class LocalSource final : public ByteSource {
 public:
  LocalSource(File file, std::uint64_t offset) : file_(std::move(file)), offset_(offset) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = file_.read_at(offset_, buffer);
    offset_ += count;
    return count;
  }
  [[nodiscard]] std::uint64_t stored_offset() const override { return offset_; }

 private:
  File file_;
  std::uint64_t offset_;
};

}  // namespace

std::vector<InputFile> list_inputs(std::span<const std::string> inputs, const ListRules& rules) {
  Lister lister(rules);
  for (const std::string& input : inputs) lister.add_input(input);
  return lister.take();
}

std::unique_ptr<ByteSource> open_stored(const std::string& path, std::uint64_t offset,
                                        std::uint64_t fingerprint) {
  if (is_s3(path)) return S3Reader().open(path, offset, kFingerprintBytes, fingerprint);
  File file(path, O_RDONLY);
  if (fingerprint != 0 && fingerprint_of(file, fingerprint % (1U << kLengthBits)) != fingerprint)
    throw_replaced(path);
  return std::make_unique<LocalSource>(std::move(file), offset);
}

}  // namespace formic::storage

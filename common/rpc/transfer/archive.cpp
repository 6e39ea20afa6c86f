#include "common/rpc/transfer/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/storage/codec/archive.h"
#include "common/storage/local/paths.h"

namespace formic::transfer {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxUnpackedBytes = 32 * kGiB;
constexpr std::uint64_t kMaxEntries = 1'000'000;
constexpr std::size_t kBlockBytes = 64 * kKiB;

class Unpacker {
 public:
  /// `folder` must have no link in its path, since the writer refuses to follow any. If it is empty, nothing
  /// is written.
  Unpacker(std::string path, std::string folder, std::stop_token stop, Copying copying)
      : path_(std::move(path)), folder_(std::move(folder)), stop_(std::move(stop)), copying_(copying) {
    archive_read_support_format_tar(reader_.get());
    archive_read_support_format_zip(reader_.get());
    archive_read_support_filter_gzip(reader_.get());
    archive_write_disk_set_options(writer_.get(), ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                                      ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_TIME);
    check(reader_.get(), archive_read_open_filename(reader_.get(), path_.c_str(), kBlockBytes));
  }

  void run() {
    archive_entry* entry = nullptr;
    for (std::uint64_t count = 0;
         check(reader_.get(), archive_read_next_header(reader_.get(), &entry)) != ARCHIVE_EOF;) {
      if (++count > kMaxEntries) refuse(fmt::format("it has more than {} entries", kMaxEntries));
      confine(entry);
      if (stop_.stop_requested()) throw Error("stopped");
      if (!folder_.empty()) check(writer_.get(), archive_write_header(writer_.get(), entry));
      copy_content();
    }
    check(writer_.get(), archive_write_close(writer_.get()));
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("cannot unpack {}: {}", path_, cause));
  }

  la_ssize_t check(archive* side, la_ssize_t result) const {
    // A reader's warning is about metadata; a writer's may be about a full disk.
    if (result >= (side == reader_.get() ? ARCHIVE_WARN : ARCHIVE_OK)) return result;
    refuse_for(side);
  }

  [[noreturn]] void refuse_for(archive* side) const {
    const char* cause = archive_error_string(side);
    refuse(cause != nullptr ? cause : "it is damaged");
  }

  std::string inside_folder(const char* name) const {
    if (name == nullptr) refuse("the name of an entry is not valid text");
    if (*name == '/' || std::ranges::count(split(name, '/'), "..") > 0) {
      refuse(fmt::format("its entry {} leads outside its folder; pack it with relative names", name));
    }
    std::string path = folder_;
    for (const std::string_view step : split(name, '/')) {
      if (step.empty() || step == ".") continue;
      if (links_.contains(path)) refuse(fmt::format("its entry {} leads through a link", name));
      path.append("/").append(step);
    }
    return path;
  }

  /// Rewrites the entry's paths to lie inside the folder, and sets its mode. Refuses an unsafe entry.
  void confine(archive_entry* entry) {
    const std::string target = inside_folder(archive_entry_pathname(entry));
    const mode_t type = archive_entry_filetype(entry);
    if (const char* original = archive_entry_hardlink(entry)) {
      archive_entry_copy_hardlink(entry, inside_folder(original).c_str());
    } else if (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK) {
      refuse(fmt::format("its entry {} is a device or a pipe", archive_entry_pathname(entry)));
    }
    if (type == AE_IFLNK) {
      links_.insert(target);
    } else {
      links_.erase(target);
    }
    archive_entry_copy_pathname(entry, target.c_str());
    const mode_t own = copying_ == Copying::exact ? archive_entry_perm(entry) & ACCESSPERMS : 0555;
    archive_entry_set_perm(entry, own | (type == AE_IFDIR ? S_IRWXU : S_IRUSR));
  }

  void copy_content() {
    while (const la_ssize_t count = archive_read_data(reader_.get(), block_.data(), block_.size())) {
      if (count < 0) refuse_for(reader_.get());
      unpacked_bytes_ += static_cast<std::uint64_t>(count);
      if (unpacked_bytes_ > kMaxUnpackedBytes) {
        refuse(fmt::format("it holds more than the limit of {}", format_bytes(kMaxUnpackedBytes)));
      }
      if (folder_.empty()) continue;
      check(writer_.get(), archive_write_data(writer_.get(), block_.data(), static_cast<std::size_t>(count)));
    }
  }

  storage::Utf8Names names_;
  std::string path_;
  std::string folder_;
  std::stop_token stop_;
  Copying copying_;
  std::set<std::string> links_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  std::unique_ptr<archive, int (*)(archive*)> writer_{archive_write_disk_new(), archive_write_free};
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
  std::uint64_t unpacked_bytes_ = 0;
};

class Packer {
 public:
  Packer(std::string left_out, const Sink& sink, Copying copying)
      : left_out_(std::move(left_out)), sink_(sink), is_exact_(copying == Copying::exact) {
    archive_write_set_format_gnutar(writer_.get());
    archive_write_set_bytes_per_block(writer_.get(), 0);
    const auto gather = [](archive*, void* unsent, const void* bytes, std::size_t count) {
      static_cast<std::string*>(unsent)->append(static_cast<const char*>(bytes), count);
      return static_cast<la_ssize_t>(count);
    };
    check(archive_write_open(writer_.get(), &unsent_, nullptr, gather, nullptr));
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  /// Marks the writer as failed, or else closing it would pad out a file that an error has cut short.
  /// libarchive leaks the buffer of a failed writer that is freed unclosed.
  ~Packer() {
    archive_write_fail(writer_.get());
    archive_write_close(writer_.get());
  }

  void add_contents(const fs::path& folder, const std::string& prefix) {
    std::set<fs::path> paths;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) paths.insert(entry.path());
    for (const fs::path& path : paths) add(path, prefix + path.filename().string());
  }

  void finish() {
    check(archive_write_close(writer_.get()));
    send_blocks();
    sink_(unsent_);
  }

 private:
  void check(la_ssize_t result) const {
    if (result >= ARCHIVE_WARN) return;
    const char* cause = archive_error_string(writer_.get());
    throw Error(fmt::format("cannot pack a folder: {}", cause != nullptr ? cause : "out of memory"));
  }

  void add(const fs::path& path, const std::string& name) {
    struct stat status {};
    if ((is_exact_ ? ::lstat : ::stat)(path.c_str(), &status) != 0) throw_errno("ship", path.string());
    // The size comes from the open file, since another may be renamed into its place.
    std::optional<File> file;
    if (S_ISREG(status.st_mode)) ::fstat(file.emplace(path, O_RDONLY).fd(), &status);
    const bool is_folder = S_ISDIR(status.st_mode);
    if (std::error_code absent; is_folder && fs::equivalent(path, left_out_, absent)) return;
    if (!is_folder && !file && !S_ISLNK(status.st_mode))
      throw Error(fmt::format("cannot ship {}: it is a pipe, a socket or a device", path.string()));
    const std::uint64_t size_bytes = file ? static_cast<std::uint64_t>(status.st_size) : 0;
    packed_bytes_ += size_bytes;
    if (++entries_ > kMaxEntries || packed_bytes_ > kMaxUnpackedBytes) {
      throw Error(fmt::format("cannot ship {}: a folder is limited to {} and {} entries", path.string(),
                              format_bytes(kMaxUnpackedBytes), kMaxEntries));
    }
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), is_exact_ ? status.st_mode : (status.st_mode & S_IFMT) | 0555);
    if (S_ISLNK(status.st_mode)) archive_entry_copy_symlink(entry.get(), fs::read_symlink(path).c_str());
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size_bytes));
    archive_entry_set_mtime(entry.get(), status.st_mtim.tv_sec, 0);
    check(archive_write_header(writer_.get(), entry.get()));
    if (is_folder) return add_contents(path, name + "/");
    if (!file) return;
    read_pieces(*file, [this](std::string_view bytes) {
      check(archive_write_data(writer_.get(), bytes.data(), bytes.size()));
      send_blocks();
    });
  }

  void send_blocks() {
    for (; unsent_.size() >= kMiB; unsent_.erase(0, kMiB)) sink_(std::string_view(unsent_).substr(0, kMiB));
  }

  std::string left_out_;
  const Sink& sink_;
  bool is_exact_;
  std::string unsent_;
  std::uint64_t entries_ = 0;
  std::uint64_t packed_bytes_ = 0;
  std::unique_ptr<archive, int (*)(archive*)> writer_{archive_write_new(), archive_write_free};
};

}  // namespace

void unpack_archive(const std::string& path, const std::string& folder, const std::stop_token& stop,
                    Copying copying) {
  storage::create_folders(folder);
  std::error_code error;
  const std::string real_folder = fs::canonical(folder, error);
  if (error) throw Error(fmt::format("cannot use {}: {}", folder, error.message()));
  Unpacker(path, real_folder, stop, copying).run();
}

void swap_in(const std::string& draft, const std::string& folder) {
  if (::rename(draft.c_str(), folder.c_str()) == 0) return;
  if (::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) return;
  const std::string old = draft + ".old";  // NFS cannot exchange.
  if (::rename(folder.c_str(), old.c_str()) != 0 || ::rename(draft.c_str(), folder.c_str()) != 0)
    throw_errno("replace", folder);
  ::rename(old.c_str(), draft.c_str());
}

void check_archive(const std::string& path) { Unpacker(path, "", {}, Copying::shipped).run(); }

void pack_folder(const std::string& folder, const std::string& left_out, const Sink& sink, Copying copying) {
  try {
    Packer packer(left_out, sink, copying);
    packer.add_contents(folder, "");
    packer.finish();
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot ship {}: {}", error.path1().string(), error.code().message()));
  }
}

}  // namespace formic::transfer

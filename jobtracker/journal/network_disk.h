#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// SQLite's write-ahead log relies on shared memory and on locks. Between machines there is none of the first,
// and the second depends on how the filesystem was mounted.
namespace formic::journal {

enum class Disk : std::uint8_t { local, network };

inline constexpr std::string_view kNetworkRemedy =
    "it is on a network filesystem, and `--cluster DIR` or XDG_STATE_HOME can put it on a local disk, such "
    "as "
    "/var/tmp";

/// By statfs's `f_type`.
Disk disk_of_type(std::uint32_t type);
/// Of the folder that holds `path`.
Disk disk_of(const std::string& path);

std::string this_host();

/// Keeps other machines from writing a journal, without trusting locks: a file beside it names the host that
/// does. A crash leaves the file, which that host alone may then take over.
class HostClaim {
 public:
  /// Throws Error if another host has it.
  HostClaim(const std::string& journal, const std::string& host);
  HostClaim(const HostClaim&) = delete;
  HostClaim& operator=(const HostClaim&) = delete;
  ~HostClaim();

 private:
  std::string path_;
};

}  // namespace formic::journal

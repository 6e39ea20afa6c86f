#pragma once

#include <stop_token>
#include <string>

#include "common/transfer/client.h"
#include "common/transfer/file_store.h"

// A shipped file's way from the submitter, through the JobTracker, to a worker. Failures throw Error.
namespace formic::transfer {

/// A file or a folder on the submitter's machine. A folder travels as an archive.
struct Parcel {
  std::string path;
  std::string name;  ///< What the job calls it.
  bool executable = true;
  bool unpack = false;   ///< It is an archive.
  std::string left_out;  ///< A folder that is not to be shipped, if it lies within this one.
};

/// Reads it through. Throws InputError for an archive that a worker would refuse to unpack.
ShippedFile describe(const Parcel& parcel);

/// Sends it unless the JobTracker has what `file` describes. If it has changed since, so does `file`.
void send(Client& jobtracker, const Parcel& parcel, ShippedFile& file);

/// Fetches the file unless `cache` has it undamaged, and makes `target` a link to it, a copy of it, or the
/// folder that it unpacks to.
void install(Client& jobtracker, const FileStore& cache, const ShippedFile& file, const std::string& target,
             const std::stop_token& stop);

}  // namespace formic::transfer

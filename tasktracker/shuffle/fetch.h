#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/model/worker_messages.h"
#include "common/rpc/background.h"
#include "common/rpc/socket.h"
#include "tasktracker/shuffle/output_reader.h"

// The client side of the shuffle: fetching one partition of many tasks' outputs, and copying a whole output.
namespace formic::shuffle {

/// What a worker needs to connect to other workers over TCP. Empty in a cluster that does not listen.
struct TcpAccess {
  std::string secret_key;
  /// The JobTracker's host as this worker knows it. It replaces the wildcard host in the endpoints of workers
  /// on that machine, which cannot know which of its addresses others can reach.
  std::string jobtracker_host;

  /// The route to another worker's shuffle endpoint.
  [[nodiscard]] rpc::Route route_to(const std::string& endpoint) const;
};

/// The worker that fetches. It must outlive its fetches and copies.
struct LocalWorker {
  rpc::Context& context;
  rpc::Background& disk;  ///< The threads that read and write files.
  std::shared_ptr<OutputReader> outputs;
  std::string name;
  std::string host;
  /// Whether the files of other workers on this host are read in place. The worker's own files always are.
  bool same_host_shortcut = true;
  double patience_s = 10;  ///< A source that is silent for this long is unreachable.
  TcpAccess tcp;
  std::size_t slots = 1;  ///< The worker's slots. All may fetch at once, and share the limit on open files.
};

struct Fetched {
  /// succeeded, failed, source_damaged, source_unreachable, or abandoned if a source ran short of descriptors
  /// or memory.
  Ending ending = Ending::succeeded;
  std::string error;
  std::vector<AttemptId> bad_sources;  ///< The attempts whose outputs are damaged or out of reach.
  std::vector<FileRange>
      segments;  ///< On success, one for each output, in the order of their tasks. Some may be empty.
  std::vector<AttemptId> makers;  ///< The attempt that made each of `segments`.
  double transfer_s = 0;          ///< 0 if nothing came over a socket.
  std::uint64_t transfer_bytes = 0;
  std::vector<Transfer> transfers;  ///< One for each source that was read to its end over a socket.
};

/// Makes one partition of every source's outputs readable on this worker, with at most 16 MiB in flight.
/// Fetches share no state, so an attempt may run several, in turn or at once. Destroying a Fetch cancels it.
class Fetch {
 public:
  using Sources = std::shared_ptr<const std::vector<BlockSource>>;

  /// What comes over a socket, and the small pieces of a source with many outputs, go into the one file
  /// `copy_path`, which no other Fetch may use while the segments are needed. `on_done` is called once, from
  /// the loop, and may destroy the Fetch.
  Fetch(const LocalWorker& worker, Sources sources, std::uint32_t partition, std::string copy_path,
        std::function<void(Fetched)> on_done);
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;

 private:
  friend class OutputCopy;
  class State;
  std::shared_ptr<State> state_;
};

/// Copies one whole output from another worker into this worker's shuffle folder, under the same name.
/// The file appears whole or not at all, and is not synced. A file that can be read in place is hard-linked
/// if the filesystem allows that. Destroying the OutputCopy cancels it: no file appears afterwards.
class OutputCopy {
 public:
  /// `holder` says where the other worker is; its lists of outputs are ignored. `on_done` is called once,
  /// from the loop, and may destroy the OutputCopy. On success its one segment is the new file.
  OutputCopy(const LocalWorker& worker, BlockSource holder, const HeldOutput& output,
             const std::string& shuffle_folder, std::function<void(Fetched)> on_done);
  OutputCopy(const OutputCopy&) = delete;
  OutputCopy& operator=(const OutputCopy&) = delete;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace formic::shuffle

#include "tasktracker/shuffle/fetch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <list>
#include <map>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/rpc/access.h"
#include "common/rpc/retrying_client.h"
#include "tasktracker/shuffle/protocol.h"

namespace formic::shuffle {
namespace {

constexpr std::size_t kMaxSourcesAtOnce = 8;
/// The limit on open files is divided by this to give how many sources a fetch opens at once. A source takes
/// only a few descriptors, but every slot may be fetching.
std::size_t open_files_per_source(std::size_t slots) { return 16 * std::max<std::size_t>(slots, 4); }
/// Each request to a source spends a credit, which is returned once the reply is dealt with and on disk.
/// The open sources share the credits.
constexpr std::size_t kCredits = 32;
constexpr std::size_t kMostCreditsOfSource = 12;

struct Segment {
  std::uint32_t task_index = 0;
  Piece piece;
  const std::string* folder =
      nullptr;  ///< Of the output, if that is read in place. Otherwise the offset is the copy's.
};

/// The file that receives what comes over sockets. Writes in flight share it, so a temporary file is removed
/// only after the last of them.
struct CopyFile {
  CopyFile(std::string file_path, bool temporary) : path(std::move(file_path)), is_temporary(temporary) {}
  CopyFile(const CopyFile&) = delete;
  CopyFile& operator=(const CopyFile&) = delete;
  ~CopyFile() {
    if (is_temporary) ::unlink(path.c_str());
  }

  std::string path;
  bool is_temporary;
};

bool is_reply_to(const Message& request, const Message& reply, std::size_t size_bytes) {
  if (reply.kind != request.kind || reply.pieces.size() != request.pieces.size()) return false;
  std::uint64_t expected_bytes = 0;
  for (std::size_t index = 0; index < reply.pieces.size(); ++index) {
    const Piece& piece = reply.pieces[index];
    if (piece.output != request.pieces[index].output) return false;
    if (reply.kind == Kind::locate || piece.length == kDamaged) continue;
    if (piece != request.pieces[index]) return false;
    expected_bytes += piece.length;
  }
  return size_bytes == expected_bytes;
}

/// A connection to one Server. A reply that does not fit its request is ignored. No callback may destroy the
/// Client.
class Client {
 public:
  using OnReply = std::function<void(const Message& reply, std::string_view bytes)>;

  Client(const LocalWorker& worker, const std::string& endpoint, rpc::Callback on_timeout)
      : patience_s_(worker.patience_s),
        client_(worker.context, worker.tcp.route_to(endpoint),
                {.max_frame_bytes = kMaxReadBytes,
                 .make_probe =
                     [](std::uint64_t last_id) {
                       return pack({Kind::ping, last_id});
                     },
                 .read = [this](rpc::Frames frames) { return read(frames); }},
                std::move(on_timeout)) {}

  /// Gives the request an id, and sends it.
  void send(Message request, OnReply on_reply) {
    request.id = ++last_id_;
    client_.send(last_id_, pack(request), patience_s_);
    open_.emplace(last_id_, OpenRequest{std::move(request), std::move(on_reply)});
  }

  /// Whether the server has reported a shortage of descriptors or memory since its last good reply.
  [[nodiscard]] bool has_shortage() const { return !shortage_.empty(); }
  [[nodiscard]] std::string explain_timeout() const {
    return has_shortage() ? "cannot serve it: " + shortage_ : client_.explain_timeout();
  }

 private:
  struct OpenRequest {
    Message request;
    OnReply on_reply;
  };

  rpc::Received read(rpc::Frames frames) {
    const std::optional<Message> reply = unpack(frames[0]);
    if (!reply || frames.size() != 2) return {};
    if (reply->kind == Kind::ping) return {rpc::Received::Kind::dropped, reply->id};
    const auto open = open_.find(reply->id);
    if (open == open_.end()) return {};
    if (!reply->shortage.empty()) shortage_ = reply->shortage.substr(0, kKiB);
    if (!is_reply_to(open->second.request, *reply, frames[1].size())) return {};
    shortage_.clear();
    open_.extract(open).mapped().on_reply(*reply, frames[1]);
    return {rpc::Received::Kind::reply, reply->id};
  }

  double patience_s_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, OpenRequest> open_;
  std::string shortage_;
  rpc::RetryingClient client_;
};

/// The fetch from one source. Its pieces lie end to end in the CopyFile, in the order that they are read.
struct SourceFetch {
  const BlockSource& source;
  std::unique_ptr<Client> client;  ///< Null if the files can be read on this host.
  std::size_t asked_outputs = 0;   ///< How many of the source's outputs it was asked to locate.
  std::deque<Piece> unread;        ///< Located, and not yet asked for.
  std::uint64_t copy_offset = 0;   ///< Where the first of `unread` goes in the copy.
  std::size_t spent_credits = 0;
  double started_s = 0;
  std::uint64_t fetched_bytes = 0;
};

void write_at(const std::string& path, std::uint64_t offset, std::string_view bytes) {
  File file(path, O_WRONLY | O_CREAT);
  if (::lseek(file.fd(), static_cast<off_t>(offset), SEEK_SET) < 0) throw_errno("write", path);
  file.write(bytes);
}

/// Runs `work` on a disk thread and then, unless `owner` is gone, `then` on the loop. `then` gets the text of
/// an Error from `work`, or an empty text.
void run_on_disk(rpc::Background& disk, std::weak_ptr<void> owner, rpc::Callback work,
                 std::function<void(const std::string& error)> then) {
  disk.run([owner = std::move(owner), work = std::move(work), then = std::move(then)]() -> rpc::Callback {
    std::string error;
    try {
      work();
    } catch (const Error& failure) {
      error = failure.what();
    }
    return [owner, then, error] {
      if (const auto alive = owner.lock()) then(error);
    };
  });
}

void link_or_copy(const std::string& from, const std::string& to) {
  if (::link(from.c_str(), to.c_str()) == 0) return;
  std::error_code error;
  std::filesystem::copy_file(from, to, error);
  if (error) throw Error(fmt::format("cannot copy {} to {}: {}", from, to, error.message()));
}

std::string explain_damage(const BlockSource& source) {
  return fmt::format("map output on {} is missing or damaged", source.worker);
}

/// Takes from the front of `unread` as much as one reply can hold.
std::vector<Piece> take_read(std::deque<Piece>& unread) {
  std::vector<Piece> pieces;
  std::uint64_t room_bytes = kMaxReadBytes;
  while (!unread.empty() && room_bytes > 0 && pieces.size() < kMaxPieces) {
    Piece& next = unread.front();
    const std::uint64_t length = std::min(next.length, room_bytes);
    pieces.push_back({next.output, next.offset, length});
    room_bytes -= length;
    next.offset += length;
    next.length -= length;
    if (next.length == 0) unread.pop_front();
  }
  return pieces;
}

}  // namespace

rpc::Route TcpAccess::route_to(const std::string& endpoint) const {
  std::optional<rpc::TcpEndpoint> tcp = rpc::parse_tcp(endpoint);
  if (!tcp) return endpoint;
  if (rpc::is_wildcard(tcp->address.host)) tcp->address.host = jobtracker_host;
  return {tcp->text(), secret_key};
}

class Fetch::State : public std::enable_shared_from_this<State> {
 public:
  State(const LocalWorker& worker, Sources sources, std::uint32_t partition,
        std::shared_ptr<const CopyFile> copy, std::function<void(Fetched)> on_done)
      : worker_(worker),
        sources_(std::move(sources)),
        partition_(partition),
        copy_(std::move(copy)),
        on_done_(std::move(on_done)),
        next_step_(worker.context.loop(), [this] { step(); }) {
    next_step_.start_in(0);
  }

 private:
  /// Makes every decision. The other callbacks only record what happened, and schedule a step.
  void step() {
    try {
      active_.remove_if([this](const SourceFetch& fetch) { return is_done(fetch); });
      while (!given_up_ && active_.size() < sources_at_once_ && opened_ < sources_->size()) open_source();
      if (!given_up_) std::ranges::for_each(active_, [this](SourceFetch& each) { spend_credits(each); });
    } catch (const std::exception& error) {
      give_up(Ending::failed, error.what());
    }
    if (given_up_ || active_.empty()) finish();
  }

  /// Once an output is found damaged, nothing more is read. The other outputs are still located, so that one
  /// report names all that are damaged.
  [[nodiscard]] bool wants_read(const SourceFetch& fetch) const {
    return !fetch.unread.empty() && result_.ending == Ending::succeeded;
  }

  [[nodiscard]] bool is_done(const SourceFetch& fetch) const {
    return fetch.spent_credits == 0 && fetch.asked_outputs == fetch.source.outputs.size() &&
           !wants_read(fetch);
  }

  [[nodiscard]] bool can_read_in_place(const BlockSource& source) const {
    if (source.worker == worker_.name) return true;
    if (!worker_.same_host_shortcut || source.host != worker_.host) return false;
    const std::optional<rpc::TcpEndpoint> tcp = rpc::parse_tcp(source.shuffle_endpoint);
    return tcp ? has_tag(source.shuffle_folder, tcp->tag) : worker_.tcp.secret_key.empty();
  }

  /// Opens the next source. Each partition starts at a different one, which spreads the load.
  void open_source() {
    const BlockSource& source = (*sources_)[(partition_ + opened_++) % sources_->size()];
    if (source.outputs.size() != source.task_indexes.size()) {
      throw Error(fmt::format("the list of {}'s map outputs is malformed", source.worker));
    }
    if (source.outputs.empty()) return;
    SourceFetch& fetch = active_.emplace_back(SourceFetch{.source = source});
    if (can_read_in_place(source)) return;
    fetch.started_s = worker_.context.loop().now_s();
    fetch.client =
        std::make_unique<Client>(worker_, source.shuffle_endpoint, [this, &fetch] { on_timeout(fetch); });
    if (transfer_started_s_ == 0) transfer_started_s_ = fetch.started_s;
  }

  /// The next batch is located only once all of the previous one has been read, which keeps `unread`
  /// contiguous in the copy.
  void spend_credits(SourceFetch& fetch) {
    const std::size_t credits =
        std::min(kMostCreditsOfSource, kCredits / std::min(sources_->size(), sources_at_once_));
    while (fetch.spent_credits < credits && wants_read(fetch)) ask_to_read(fetch);
    if (fetch.spent_credits == 0 && fetch.asked_outputs < fetch.source.outputs.size()) {
      ask_to_locate(fetch);
    }
  }

  void ask_to_locate(SourceFetch& fetch) {
    const std::vector<HeldOutput>& outputs = fetch.source.outputs;
    Message request{.kind = Kind::locate, .partition = partition_};
    while (fetch.asked_outputs < outputs.size() && request.pieces.size() < kMaxPieces) {
      request.pieces.push_back({.output = outputs[fetch.asked_outputs++]});
    }
    ++fetch.spent_credits;
    if (fetch.client) {
      return fetch.client->send(std::move(request), [this, &fetch](const Message& reply, std::string_view) {
        on_located(fetch, reply.pieces);
        return_credit(fetch);
      });
    }
    const auto located = std::make_shared<Message>(std::move(request));
    use_disk(
        fetch,
        [located, folder = fetch.source.shuffle_folder, reader = worker_.outputs] {
          reader->locate(folder, *located);
        },
        [this, &fetch, located] { on_located(fetch, located->pieces); });
  }

  /// Runs `work` on a disk thread and, if that succeeds, `then` on the loop. Returns a credit in either case.
  void use_disk(SourceFetch& fetch, rpc::Callback work, rpc::Callback then = nullptr) {
    run_on_disk(worker_.disk, weak_from_this(), std::move(work),
                [this, &fetch, then = std::move(then)](const std::string& error) {
                  if (!on_done_) return;
                  if (!error.empty()) give_up(Ending::failed, error);
                  if (error.empty() && then) then();
                  return_credit(fetch);
                });
  }

  void on_located(SourceFetch& fetch, const std::vector<Piece>& pieces) {
    note_damage(fetch.source, pieces);
    fetch.unread.clear();
    fetch.copy_offset = copy_bytes_;
    std::size_t position = fetch.asked_outputs - pieces.size();
    // Small pieces are gathered from their windows into the copy, so that the task opens one file for them
    // all.
    const bool gathers = pieces.size() >= OutputReader::kManyOutputs;
    for (const Piece& piece : pieces) {
      const std::uint32_t task_index = fetch.source.task_indexes[position++];
      if (piece.length == kDamaged) continue;
      Segment& segment = segments_.emplace_back(Segment{task_index, piece});
      if (!fetch.client && (!gathers || piece.length > OutputReader::kWindowBytes)) {
        segment.folder = &fetch.source.shuffle_folder;
        continue;
      }
      segment.piece.offset = copy_bytes_;
      copy_bytes_ += piece.length;
      if (piece.length > 0) fetch.unread.push_back(piece);
    }
  }

  void ask_to_read(SourceFetch& fetch) {
    Message request{.kind = Kind::read, .partition = partition_, .pieces = take_read(fetch.unread)};
    const std::uint64_t offset = fetch.copy_offset;
    for (const Piece& piece : request.pieces) fetch.copy_offset += piece.length;
    ++fetch.spent_credits;
    if (!fetch.client) return gather(fetch, offset, std::move(request.pieces));
    fetch.client->send(std::move(request), [=, this, &fetch](const Message& reply, std::string_view bytes) {
      note_damage(fetch.source, reply.pieces);
      store(fetch, offset, bytes);
    });
  }

  void store(SourceFetch& fetch, std::uint64_t offset, std::string_view bytes) {
    result_.transfer_bytes += bytes.size();
    fetch.fetched_bytes += bytes.size();
    use_disk(fetch,
             [copy = copy_, offset, owned = std::string(bytes)] { write_at(copy->path, offset, owned); });
  }

  void gather(SourceFetch& fetch, std::uint64_t offset, std::vector<Piece> wanted) {
    const auto pieces = std::make_shared<std::vector<Piece>>(std::move(wanted));
    use_disk(
        fetch,
        [pieces, offset, copy = copy_, folder = fetch.source.shuffle_folder, reader = worker_.outputs] {
          write_at(copy->path, offset, reader->read(folder, *pieces));
        },
        [this, &fetch, pieces] { note_damage(fetch.source, *pieces); });
  }

  void return_credit(SourceFetch& fetch) {
    --fetch.spent_credits;
    next_step_.start_within(0);
    if (!fetch.client) return;
    const double now_s = worker_.context.loop().now_s();
    result_.transfer_s = now_s - transfer_started_s_;
    if (is_done(fetch) && result_.ending == Ending::succeeded) {
      result_.transfers.push_back({fetch.source.worker, fetch.fetched_bytes, now_s - fetch.started_s});
    }
  }

  void note_damage(const BlockSource& source, const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      if (piece.length != kDamaged || (given_up_ && result_.ending != Ending::source_damaged)) continue;
      result_.ending = Ending::source_damaged;
      result_.error = explain_damage(source);
      result_.bad_sources.push_back(piece.output.attempt);
    }
  }

  void on_timeout(const SourceFetch& fetch) {
    const BlockSource& source = fetch.source;
    next_step_.start_within(0);
    const std::string error =
        fmt::format("{} holds map output, and {}", source.worker, fetch.client->explain_timeout());
    if (fetch.client->has_shortage()) return give_up(Ending::abandoned, error);
    try {
      // ZeroMQ is silent when it has no descriptor to connect with, so check for a shortage on this side.
      socket_pair();
    } catch (const Error& shortage) {
      return give_up(Ending::failed, shortage.what());
    }
    if (result_.ending == Ending::succeeded) {
      for (const HeldOutput& output : source.outputs) result_.bad_sources.push_back(output.attempt);
    }
    give_up(Ending::source_unreachable, error);
  }

  /// Only the first failure is reported.
  void give_up(Ending ending, std::string error) {
    given_up_ = true;
    if (result_.ending != Ending::succeeded) return;
    result_.ending = ending;
    result_.error = std::move(error);
  }

  void finish() {
    active_.clear();
    std::ranges::sort(result_.bad_sources);
    result_.bad_sources.erase(std::unique(result_.bad_sources.begin(), result_.bad_sources.end()),
                              result_.bad_sources.end());
    if (result_.ending == Ending::succeeded) {
      std::ranges::sort(segments_, {}, &Segment::task_index);
      result_.segments.reserve(segments_.size());
      for (const auto& [task_index, piece, folder] : segments_) {
        result_.segments.push_back({folder == nullptr ? copy_->path : output_file(*folder, piece.output),
                                    piece.offset, piece.length});
        result_.makers.push_back(piece.output.attempt);
      }
    }
    std::exchange(on_done_, nullptr)(std::move(result_));
  }

  const LocalWorker& worker_;
  Sources sources_;
  std::uint32_t partition_;
  std::shared_ptr<const CopyFile> copy_;
  std::function<void(Fetched)> on_done_;  ///< Null once called.
  std::size_t sources_at_once_ = std::clamp<std::size_t>(
      open_files_limit() / open_files_per_source(worker_.slots), 1, kMaxSourcesAtOnce);
  std::size_t opened_ = 0;  ///< How many of `sources_` have been opened.
  std::list<SourceFetch> active_;
  std::vector<Segment> segments_;
  std::uint64_t copy_bytes_ = 0;
  double transfer_started_s_ = 0;
  bool given_up_ = false;
  Fetched result_;
  rpc::Timer next_step_;
};

Fetch::Fetch(const LocalWorker& worker, Sources sources, std::uint32_t partition, std::string copy_path,
             std::function<void(Fetched)> on_done)
    : state_(std::make_shared<State>(
          worker, std::move(sources), partition,
          std::make_shared<const CopyFile>(std::move(copy_path), /*temporary=*/false), std::move(on_done))) {}

/// Fetches the whole file under a temporary name, the draft, and then renames it.
class OutputCopy::State : public std::enable_shared_from_this<State> {
 public:
  State(const LocalWorker& worker, BlockSource holder, const HeldOutput& output,
        const std::string& shuffle_folder, std::function<void(Fetched)> on_done)
      : worker_(worker),
        holder_(std::move(holder)),
        job_folder_(job_folder(shuffle_folder, output.job)),
        path_(output_file(shuffle_folder, output)),
        draft_(std::make_shared<const CopyFile>(fmt::format("{}.{}.draft", path_, rpc::random_digits(4)),
                                                /*temporary=*/true)),
        on_done_(std::move(on_done)),
        start_(worker.context.loop(), [this] { start(); }) {
    holder_.outputs = {output};
    holder_.task_indexes = {0};
    start_.start_in(0);
  }

 private:
  void start() {
    try {
      make_folders(job_folder_);
    } catch (const Error& error) {
      return finish(error.what());
    }
    fetch_ = std::make_shared<Fetch::State>(
        worker_, std::make_shared<const std::vector<BlockSource>>(1, holder_), kWholeFile, draft_,
        [this](Fetched fetched) { on_fetched(std::move(fetched)); });
  }

  void on_fetched(Fetched fetched) {
    result_ = std::move(fetched);
    if (result_.ending != Ending::succeeded) return finish("");
    const std::string from = result_.segments.front().path;
    if (from == draft_->path) return rename_draft();
    run_on_disk(
        worker_.disk, weak_from_this(), [from, draft = draft_] { link_or_copy(from, draft->path); },
        [this, from](const std::string& error) {
          if (error.empty()) return rename_draft();
          if (path_exists(from)) return finish(error);
          result_ = {Ending::source_damaged, explain_damage(holder_), result_.makers};
          finish("");
        });
  }

  /// Runs on the loop, so that no file appears after a cancellation.
  void rename_draft() {
    std::error_code error;
    std::filesystem::rename(draft_->path, path_, error);
    result_.segments.front().path = path_;
    finish(error ? fmt::format("cannot create {}: {}", path_, error.message()) : "");
  }

  /// Reports `result_`, or a failure on this worker if `own_error` is not empty.
  void finish(const std::string& own_error) {
    if (!own_error.empty()) result_ = {Ending::failed, own_error};
    std::exchange(on_done_, nullptr)(std::move(result_));
  }

  const LocalWorker& worker_;
  BlockSource holder_;
  std::string job_folder_;
  std::string path_;
  std::shared_ptr<const CopyFile> draft_;
  std::function<void(Fetched)> on_done_;
  Fetched result_;
  std::shared_ptr<Fetch::State> fetch_;
  rpc::Timer start_;
};

OutputCopy::OutputCopy(const LocalWorker& worker, BlockSource holder, const HeldOutput& output,
                       const std::string& shuffle_folder, std::function<void(Fetched)> on_done)
    : state_(std::make_shared<State>(worker, std::move(holder), output, shuffle_folder, std::move(on_done))) {
}

}  // namespace formic::shuffle

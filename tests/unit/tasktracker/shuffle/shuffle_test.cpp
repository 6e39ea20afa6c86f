#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <list>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/rpc/access.h"
#include "tasktracker/shuffle/fetch.h"
#include "tasktracker/shuffle/protocol.h"
#include "tasktracker/shuffle/server.h"
#include "tests/support/run_until.h"
#include "tests/support/seeds.h"
#include "tests/support/temp_folder.h"

namespace formic::shuffle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr JobId kJob = 7;
constexpr std::uint32_t kPartition = 1;

/// In these tests an output file has two partitions, its halves.
std::vector<std::uint64_t> find_half(const File& file, std::uint32_t first, std::uint32_t /*most*/) {
  const std::uint64_t half_bytes = file.size_bytes() / 2;
  return {first * half_bytes, (first + 1) * half_bytes};
}

std::shared_ptr<OutputReader> reader_with(FindPartitions find = find_half) {
  return std::make_shared<OutputReader>(std::move(find));
}

std::string noise(Random& random, std::uint64_t size_bytes) {
  std::string bytes;
  while (bytes.size() < size_bytes) bytes += std::to_string(random.next());
  return bytes.substr(0, size_bytes);
}

/// Workers' shuffle folders and servers, and one more worker that fetches from them.
struct Rig {
  explicit Rig(std::size_t workers) {
    for (std::size_t index = 0; index < workers; ++index) {
      const std::string name = "w" + std::to_string(index);
      sources.push_back({name, "host", "ipc://" + (temp / name) + ".sock", temp / name});
    }
  }

  void serve(std::size_t worker, std::shared_ptr<OutputReader> reader = reader_with()) {
    servers.emplace_back(context, sources[worker].shuffle_endpoint, sources[worker].shuffle_folder,
                         std::move(reader), nullptr);
  }

  /// It admits the fetching worker's key.
  void serve_on_tcp(std::size_t worker) {
    const std::string key = rpc::new_secret_key();
    const rpc::Listener& listener = listeners.emplace_back(rpc::Address{"127.0.0.1"});
    BlockSource& source = sources[worker];
    source.shuffle_endpoint =
        rpc::TcpEndpoint{{"0.0.0.0", listener.address().port}, rpc::public_key_of(key), rpc::random_digits(4)}
            .text();
    local.tcp = {std::string(rpc::kKeyDigits, 'a'), "127.0.0.1"};
    servers
        .emplace_back(context, rpc::Route(source.shuffle_endpoint, key), source.shuffle_folder, reader_with(),
                      nullptr, &listener)
        .admit({rpc::public_key_of(local.tcp.secret_key)});
  }

  /// The next map's output, made by attempt 100 + its index. Returns the file's path.
  std::string add_map(std::size_t worker, const std::string& wanted) {
    const auto index = static_cast<std::uint32_t>(expected.size());
    const HeldOutput output{kJob, 100 + index};
    expected.push_back(wanted);
    sources[worker].outputs.push_back(output);
    sources[worker].task_indexes.push_back(index);
    return temp.write(output_file(sources[worker].worker, output), std::string(wanted.size(), '-') + wanted);
  }

  Fetched fetch(const std::string& copy = "copy") {
    Fetched result{.ending = Ending::failed, .error = "never done"};
    std::optional<Fetch> running;
    running.emplace(local, std::make_shared<const std::vector<BlockSource>>(sources), kPartition, temp / copy,
                    [&](Fetched fetched) {
                      result = std::move(fetched);
                      running.reset();
                      loop.stop();
                    });
    run();
    return result;
  }

  /// Copies the worker's first output into the shuffle folder "own".
  Fetched copy_output(std::size_t worker) {
    Fetched result{.ending = Ending::failed, .error = "never done"};
    std::optional<OutputCopy> running;
    running.emplace(local, sources[worker], sources[worker].outputs.at(0), temp / "own",
                    [&](Fetched fetched) {
                      result = std::move(fetched);
                      running.reset();
                      loop.stop();
                    });
    run();
    return result;
  }

  /// The names in the job's folder of "own".
  [[nodiscard]] std::vector<std::string> own_files() const {
    std::vector<std::string> names;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(job_folder(temp / "own", kJob), missing))
      names.push_back(entry.path().filename());
    return names;
  }

  void run() {
    rpc::Timer deadline(loop, [this] { loop.stop(); });
    deadline.start_in(30);
    loop.run();
  }

  void expect_exact(const Fetched& fetched) const {
    ASSERT_EQ(fetched.ending, Ending::succeeded) << fetched.error;
    ASSERT_EQ(fetched.segments.size(), expected.size());
    for (std::size_t map = 0; map < expected.size(); ++map) {
      const FileRange& range = fetched.segments[map];
      std::string bytes(range.length, '\0');
      if (range.length > 0) bytes.resize(File(range.path, O_RDONLY).read_at(range.offset, bytes));
      ASSERT_TRUE(bytes == expected[map]) << "map " << map;
      ASSERT_EQ(fetched.makers[map], 100 + map);
    }
  }

  test::TempFolder temp;
  rpc::EventLoop loop;
  rpc::Context context{loop};
  rpc::Background disk{loop, 2};
  LocalWorker local{context, disk, reader_with(), "reducer", "host", false, 20};
  std::vector<BlockSource> sources;
  std::vector<std::string> expected;
  std::list<rpc::Listener> listeners;
  std::list<Server> servers;
};

/// Fails so many times with `code` before it works.
std::shared_ptr<OutputReader> short_of(int code, int times) {
  return reader_with([code, left = std::make_shared<std::atomic<int>>(times)](
                         const File& file, std::uint32_t first, std::uint32_t most) {
    errno = code;
    if ((*left)-- > 0) throw_errno("read", file.path());
    return find_half(file, first, most);
  });
}

TEST(Shuffle, WaitsOutAServersShortage) {
  Rig rig(1);
  rig.local.patience_s = 1;
  rig.serve(0, short_of(EMFILE, 1));
  rig.add_map(0, "text");
  rig.expect_exact(rig.fetch());
}

TEST(Shuffle, ALastingShortageBlamesNoSource) {
  for (const auto& [code, remedy] : {std::pair(EMFILE, "ulimit -n"), std::pair(ENFILE, "fs.file-max"),
                                     std::pair(ENOMEM, "free some memory")}) {
    Rig rig(1);
    rig.local.patience_s = 0.5;
    rig.serve(0, short_of(code, 1000));
    rig.add_map(0, "text");
    const Fetched remote = rig.fetch();
    EXPECT_EQ(remote.ending, Ending::abandoned);
    EXPECT_THAT(remote.error, HasSubstr(remedy));

    rig.local.name = "w0";
    rig.local.outputs = short_of(code, 1);
    const Fetched local = rig.fetch();
    EXPECT_THAT(explain_shortage(local.error).value_or(""), HasSubstr(remedy));
    EXPECT_EQ(remote.bad_sources.size() + local.bad_sources.size(), 0U);
  }
}

TEST(Shuffle, DeliversEverySegmentInMapOrderByEitherRoute) {
  test::for_each_seed(8, [](std::uint64_t seed) {
    Random random(seed);
    Rig rig(1 + random.below(11));
    std::uint64_t total_bytes = 0;
    for (std::size_t worker = 0; worker < rig.sources.size(); ++worker) rig.serve(worker);
    for (std::uint64_t maps = random.below(40); maps > 0; --maps) {
      const std::uint64_t most_bytes = random.chance(0.05) ? 6 * kMaxReadBytes : 20 * kKiB;
      const std::uint64_t size_bytes = random.chance(0.3) ? 0 : random.below(most_bytes);
      rig.add_map(random.below(rig.sources.size()), noise(random, size_bytes));
      total_bytes += size_bytes;
    }
    for (const bool shortcut : {false, true}) {
      rig.local.same_host_shortcut = shortcut;
      const Fetched fetched = rig.fetch();
      rig.expect_exact(fetched);
      EXPECT_EQ(fetched.transfer_bytes, shortcut ? 0 : total_bytes);
      EXPECT_EQ(fetched.transfer_s > 0, !shortcut && !rig.expected.empty());
    }
  });
}

TEST(Shuffle, TakesMoreMapsThanOneBatchHolds) {
  Rig rig(1);
  rig.serve(0);
  for (std::size_t map = 0; map < kMaxPieces + 50; ++map) rig.add_map(0, std::to_string(map));
  rig.add_map(0, std::string(OutputReader::kWindowBytes + 1, 'x'));
  rig.expect_exact(rig.fetch());

  rig.local.same_host_shortcut = true;
  const Fetched gathered = rig.fetch("gathered");
  rig.expect_exact(gathered);
  EXPECT_EQ(gathered.segments.front().path, rig.temp / "gathered");
  EXPECT_THAT(gathered.segments.back().path, testing::EndsWith(".map"));
}

TEST(Shuffle, UsesOwnFilesInPlaceAndNeverThoseOfAnotherHost) {
  Rig rig(2);
  rig.local.name = "w0";
  rig.serve(1);
  rig.add_map(0, "mine");
  rig.add_map(1, "far away");
  EXPECT_EQ(rig.fetch().transfer_bytes, 8);
  rig.local.same_host_shortcut = true;
  rig.sources[1].host = "elsewhere";
  EXPECT_EQ(rig.fetch().transfer_bytes, 8);
}

TEST(Shuffle, NamesAllTheMissingOutputsAtOnce) {
  Rig rig(2);
  rig.serve(0);
  rig.serve(1);
  ::unlink(rig.add_map(0, "lost").c_str());
  rig.add_map(0, "kept");
  ::unlink(rig.add_map(1, "lost too").c_str());
  for (const bool shortcut : {false, true}) {
    rig.local.same_host_shortcut = shortcut;
    const Fetched fetched = rig.fetch();
    EXPECT_EQ(fetched.ending, Ending::source_damaged);
    EXPECT_THAT(fetched.bad_sources, ElementsAre(100, 102));
  }
}

TEST(Shuffle, AFileShorterThanItsIndexSaysIsDamaged) {
  Rig rig(1);
  rig.serve(0, reader_with([](const File&, std::uint32_t, std::uint32_t) {
              return std::vector<std::uint64_t>{0, 0 + 3 * kMaxReadBytes};
            }));
  rig.add_map(0, "short");
  const Fetched fetched = rig.fetch();
  EXPECT_EQ(fetched.ending, Ending::source_damaged);
  EXPECT_THAT(fetched.bad_sources, ElementsAre(100));
}

TEST(Shuffle, GivesUpOnASilentSource) {
  Rig rig(2);
  rig.local.name = "w0";
  rig.local.patience_s = 0.05;
  rig.add_map(0, "near");
  rig.add_map(1, "one");
  rig.add_map(1, "two");
  const Fetched fetched = rig.fetch();
  EXPECT_EQ(fetched.ending, Ending::source_unreachable);
  EXPECT_THAT(fetched.bad_sources, ElementsAre(101, 102));
  EXPECT_THAT(fetched.error, HasSubstr("w1"));
}

TEST(Shuffle, ReadsInPlaceOnlyTheSourcesOwnFolderAndTimesEachOtherSource) {
  Rig rig(3);
  Random random(1);
  rig.local.same_host_shortcut = true;
  for (std::size_t worker = 0; worker < 3; ++worker) {
    rig.serve_on_tcp(worker);
    rig.add_map(worker, noise(random, worker * kMaxReadBytes + 5));
  }
  // As on another machine of the same name: one path leads to another's files, and one to nothing.
  rig.temp.write(output_file("w0", rig.sources[1].outputs[0]), "stale output");
  rig.sources[1].shuffle_folder = rig.sources[0].shuffle_folder;
  rig.sources[2].shuffle_folder = rig.temp / "absent";
  const Fetched fetched = rig.fetch();
  rig.expect_exact(fetched);
  EXPECT_THAT(fetched.transfers,
              testing::UnorderedElementsAre(testing::FieldsAre("w1", kMaxReadBytes + 5, testing::Gt(0)),
                                            testing::FieldsAre("w2", 2 * kMaxReadBytes + 5, testing::Gt(0))));
}

TEST(Shuffle, SaysThatItsKeyIsRefused) {
  Rig rig(1);
  rig.local.patience_s = 1;
  rig.serve_on_tcp(0);
  rig.add_map(0, "bytes");
  rig.servers.front().admit({});
  const Fetched fetched = rig.fetch();
  EXPECT_EQ(fetched.ending, Ending::source_unreachable);
  EXPECT_THAT(fetched.error, HasSubstr("does not admit this worker's key at 127.0.0.1:"));
}

TEST(Shuffle, RepeatsARequestOnlyOnceTheServerHasPassedOverIt) {
  Rig rig(1);
  rig.local.patience_s = 1;
  rig.add_map(0, "");
  std::vector<std::size_t> asked_pieces;
  std::optional<rpc::ServerSocket> busy;
  busy.emplace(rig.context, rig.sources[0].shuffle_endpoint, kMaxReadBytes,
               [&](const std::string& peer, rpc::Frames frames) {
                 asked_pieces.push_back(unpack(frames[0]).value().pieces.size());
                 if (asked_pieces.size() > 2) busy->send(peer, {frames[0], ""});
               });
  EXPECT_EQ(rig.fetch().ending, Ending::succeeded);
  EXPECT_THAT(std::vector(asked_pieces.begin(), asked_pieces.begin() + 3), ElementsAre(1, 0, 0));
  EXPECT_GE(std::ranges::count(asked_pieces, 1), 2);
}

TEST(Shuffle, GoesOnWhenASourceRestarts) {
  Rig rig(1);
  Random random(1);
  rig.add_map(0, noise(random, 3 * kMaxReadBytes));
  std::optional<rpc::ServerSocket> dying;
  rpc::Timer restart(rig.loop, [&] { rig.serve(0); });
  dying.emplace(rig.context, rig.sources[0].shuffle_endpoint, kMaxReadBytes,
                [&](const std::string&, rpc::Frames) {
                  dying.reset();
                  restart.start_in(0.05);
                });
  rig.expect_exact(rig.fetch());
  EXPECT_FALSE(dying);
}

TEST(Shuffle, AsksForNoMoreThanItsCreditsAndIgnoresWrongReplies) {
  Rig rig(1);
  rig.local.patience_s = 0.5;
  rig.add_map(0, "");
  std::map<std::uint64_t, std::uint64_t> asked_bytes;
  std::optional<rpc::ServerSocket> liar;
  liar.emplace(rig.context, rig.sources[0].shuffle_endpoint, kMaxReadBytes,
               [&](const std::string& peer, rpc::Frames frames) {
                 Message message = unpack(frames[0]).value();
                 if (message.pieces.empty()) return;
                 if (message.kind == Kind::read) asked_bytes[message.id] = message.pieces[0].length;
                 if (message.kind == Kind::locate) message.pieces[0].length = kGiB;
                 liar->send(peer, {"nonsense", ""});
                 liar->send(peer, {pack(message), message.kind == Kind::read ? "too few bytes" : ""});
               });
  EXPECT_EQ(rig.fetch().ending, Ending::source_unreachable);
  EXPECT_THAT(asked_bytes,
              testing::AllOf(testing::SizeIs(12), testing::Each(testing::Pair(testing::_, kMaxReadBytes))));
}

TEST(Shuffle, SaysWhenItsOwnDiskIsFull) {
  Rig rig(1);
  rig.serve(0);
  rig.add_map(0, "bytes");
  ASSERT_EQ(::symlink("/dev/full", (rig.temp / "full").c_str()), 0);
  const Fetched fetched = rig.fetch("full");
  EXPECT_EQ(fetched.ending, Ending::failed);
  EXPECT_THAT(fetched.error, HasSubstr("No space left on device; free some space"));
}

TEST(Shuffle, TheServerAnswersOnlyWellFormedRequests) {
  Rig rig(1);
  rig.serve(0);
  rig.add_map(0, "bytes");
  const Piece piece{{kJob, 100}, 5, 5};
  const std::string good = pack({Kind::read, 1, 0, {piece, {{kJob, 100}, UINT64_MAX, 5}}});
  std::string newer = good;
  ++newer[kProtocol.mark.size()];
  std::string unknown_kind = good;
  unknown_kind[wire::kHeaderBytes + 16] =
      9;  // The first field follows the segment table and the root pointer.
  const std::vector<std::string> malformed{
      "",
      "../../etc/passwd",
      good.substr(0, good.size() - 1),
      newer,
      unknown_kind,
      pack({Kind::locate, 3, kMaxReducers, {piece}}),
      pack({Kind::locate, 4, 0, std::vector(kMaxPieces + 1, piece)}),
      pack({Kind::read, 5, 0, {piece, {{kJob, 100}, 0, kMaxReadBytes}}})};
  for (const std::string& frame : malformed) EXPECT_FALSE(unpack(frame));

  std::vector<std::string> reply;
  std::optional<rpc::ClientSocket> client;
  client.emplace(rig.context, rig.sources[0].shuffle_endpoint, kMaxReadBytes,
                 rpc::ClientSocket::Handlers{.on_message =
                                                 [&](rpc::Frames frames) {
                                                   reply = {frames.begin(), frames.end()};
                                                   rig.loop.stop();
                                                 },
                                             .on_connect =
                                                 [&] {
                                                   for (const auto& frame : malformed) client->send({frame});
                                                   client->send({good});
                                                 }});
  rig.run();
  EXPECT_THAT(reply,
              ElementsAre(pack({Kind::read, 1, 0, {piece, {{kJob, 100}, UINT64_MAX, kDamaged}}}), "bytes"));
}

TEST(Shuffle, RunsSeveralFetchesAtOnce) {
  Rig rig(1);
  Random random(1);
  rig.serve(0);
  rig.add_map(0, noise(random, 5 * kMaxReadBytes));
  const auto sources = std::make_shared<const std::vector<BlockSource>>(rig.sources);
  std::map<std::uint32_t, Fetched> results;
  std::list<Fetch> fetches;
  for (const std::uint32_t partition : {0, 1}) {
    fetches.emplace_back(rig.local, sources, partition, rig.temp / std::to_string(partition),
                         [&results, partition](Fetched fetched) { results[partition] = std::move(fetched); });
  }
  test::run_until(rig.loop, [&] { return results.size() == 2; });
  rig.expect_exact(results[1]);
  rig.expected[0].assign(rig.expected[0].size(), '-');
  rig.expect_exact(results[0]);
}

TEST(OutputCopy, MakesAnEqualFileByEitherRoute) {
  for (const bool shortcut : {false, true}) {
    Rig rig(1);
    Random random(1);
    rig.local.same_host_shortcut = shortcut;
    rig.serve(0);
    const std::string original = rig.add_map(0, noise(random, 3 * kMaxReadBytes + 1));
    const std::string bytes = read_file(original, kGiB);
    for (int times = 0; times < 2; ++times) {
      const Fetched copied = rig.copy_output(0);
      ASSERT_EQ(copied.ending, Ending::succeeded) << copied.error;
      EXPECT_EQ(copied.segments.at(0).path, rig.temp / "own/job-7/100.map");
      EXPECT_EQ(copied.transfer_bytes, shortcut ? 0 : bytes.size());
      test::run_until(rig.loop, [&] { return rig.own_files() == std::vector<std::string>{"100.map"}; });
    }
    ::unlink(original.c_str());
    EXPECT_TRUE(read_file(rig.temp / "own/job-7/100.map", kGiB) == bytes);
  }
}

TEST(OutputCopy, BlamesTheRightSideAndLeavesNoFile) {
  Rig rig(2);
  rig.serve(0);
  ::unlink(rig.add_map(0, "lost").c_str());
  rig.add_map(1, "on a silent worker");
  for (const bool shortcut : {true, false}) {
    rig.local.same_host_shortcut = shortcut;
    const Fetched missing = rig.copy_output(0);
    EXPECT_EQ(missing.ending, Ending::source_damaged);
    EXPECT_THAT(missing.bad_sources, ElementsAre(100));
  }
  rig.local.patience_s = 0.05;
  const Fetched silent = rig.copy_output(1);
  EXPECT_EQ(silent.ending, Ending::source_unreachable);
  EXPECT_THAT(silent.bad_sources, ElementsAre(101));
  EXPECT_THAT(rig.own_files(), testing::IsEmpty());

  remove_tree(rig.temp / "own");
  rig.temp.write("own", "not a folder");
  const Fetched blocked = rig.copy_output(1);
  EXPECT_EQ(blocked.ending, Ending::failed);
  EXPECT_THAT(blocked.bad_sources, testing::IsEmpty());
}

TEST(OutputCopy, ShowsNoPartOfAFileAndCleansUpWhenCancelled) {
  Rig rig(1);
  rig.add_map(0, "");
  std::optional<rpc::ServerSocket> stalling;
  stalling.emplace(rig.context, rig.sources[0].shuffle_endpoint, kMaxReadBytes,
                   [&](const std::string& peer, rpc::Frames frames) {
                     Message message = unpack(frames[0]).value();
                     if (message.pieces.empty() || message.pieces[0].offset > 0) return;
                     const bool reads = message.kind == Kind::read;
                     if (!reads) message.pieces[0].length = 2 * kMaxReadBytes;
                     stalling->send(peer, {pack(message), std::string(reads ? kMaxReadBytes : 0, 'x')});
                   });
  std::optional<OutputCopy> copy;
  copy.emplace(rig.local, rig.sources[0], rig.sources[0].outputs[0], rig.temp / "own",
               [](const Fetched&) { ADD_FAILURE() << "the copy ended"; });
  test::run_until(rig.loop, [&] { return !rig.own_files().empty(); });
  EXPECT_THAT(list_outputs(rig.temp / "own"), testing::IsEmpty());
  copy.reset();
  test::run_until(rig.loop, [&] { return rig.own_files().empty(); });
}

TEST(ShuffleFolder, ListsOnlyItsOwnFiles) {
  const test::TempFolder temp;
  for (const char* name :
       {"job-10/3.map", "job-2/20.map", "job-2/4.map", "job-2/x.map", "job-2/5", "job-/1.map"})
    temp.write(name, "");
  EXPECT_THAT(list_outputs(temp.path()), ElementsAre(HeldOutput{2, 4}, HeldOutput{2, 20}, HeldOutput{10, 3}));
  EXPECT_THAT(list_outputs(temp / "missing"), testing::IsEmpty());
}

}  // namespace
}  // namespace formic::shuffle

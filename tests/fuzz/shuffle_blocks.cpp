#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tasktracker/engine/key_prefix.h"
#include "tasktracker/engine/map_output.h"
#include "tasktracker/engine/run_file.h"
#include "tasktracker/shuffle/output_reader.h"
#include "tasktracker/shuffle/protocol.h"
#include "tasktracker/state/state_protocol.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/words.h"

namespace formic::fuzz {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr HeldOutput kHeld{1, 2};

Pairs records_of(const FileRange& range) {
  std::uint64_t bytes_read = 0;
  const auto run = engine::read_run({range}, bytes_read);
  Pairs pairs;
  while (const engine::Record* record = run->next()) {
    require(engine::padded_key_prefix(record->key) == engine::key_prefix(record->key), "keys are padded");
    pairs.emplace_back(record->key, record->value);
  }
  require(bytes_read == range.length, "a run is read to its end");
  return pairs;
}

/// A file with one run for each partition.
void write_map_output(const std::string& path, const std::vector<Pairs>& partitions) {
  engine::RunWriter writer(path);
  std::vector<std::uint64_t> ends;
  for (const Pairs& pairs : partitions) {
    for (const auto& [key, value] : pairs) writer.add(key, value);
    const FileRange run = writer.end_run();
    ends.push_back(run.offset + run.length);
  }
  writer.finish(engine::encode_index(ends));
}

/// Whether the first partition is whole.
bool read_map_output(std::string_view bytes, const test::TempFolder& scratch) {
  const std::string path = scratch.write("map", bytes);
  const auto is_whole = [&](std::uint32_t partition) {
    const auto range = unless_refused([&] { return engine::find_partition(path, partition); });
    if (!range) return false;
    require(range->offset <= bytes.size() && range->length <= bytes.size() - range->offset,
            "a partition lies within its file");
    return unless_refused([&] { return records_of(*range); }).has_value();
  };
  for (const std::uint32_t partition : {1, 2}) is_whole(partition);
  return is_whole(0);
}

/// Gives each block the right checksum, as a peer that means harm would.
bool read_forged_run(std::string_view input, const test::TempFolder& scratch) {
  struct {
    std::uint32_t stored_bytes;
    std::uint32_t record_bytes;
    std::uint64_t checksum;
  } header{};
  std::string run(input);
  for (std::size_t at = 0; at + sizeof header <= run.size(); at += sizeof header + header.stored_bytes) {
    std::memcpy(&header, &run[at], sizeof header);
    const std::string_view stored = input.substr(at + sizeof header, header.stored_bytes);
    header.checksum =
        XXH3_64bits_withSeed(stored.data(), stored.size(), at ^ std::uint64_t{header.record_bytes} << 32);
    std::memcpy(&run[at], &header, sizeof header);
  }
  const std::uint64_t end = run.size();
  return read_map_output(run + engine::encode_index({&end, 1}), scratch);
}

/// The input is where three partitions end, and then the runs.
bool read_forged_index(std::string_view input, const test::TempFolder& scratch) {
  std::array<std::uint64_t, 3> ends{};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(ends.data()), sizeof ends));
  return read_map_output(std::string(input) + engine::encode_index(ends), scratch);
}

/// The input is keys and values. A value that starts with `*` is repeated, so that blocks fill.
bool write_and_read(std::string_view input, const test::TempFolder& scratch) {
  const Words words = words_of(input);
  std::vector<Pairs> partitions(2);
  for (std::size_t at = 1; at < words.size(); at += 2) {
    std::string value = words[at];
    while (value.starts_with('*') && value.size() < engine::kBlockBytes * 3 / at) value += value;
    partitions[words[at - 1].size() % 2].emplace_back(words[at - 1], value);
  }
  write_map_output(scratch / "map", partitions);
  for (const std::uint32_t partition : {0, 1}) {
    require(records_of(engine::find_partition(scratch / "map", partition)) == partitions[partition],
            "records come back from their file");
  }
  return true;
}

bool read_batch(std::string_view frame, const test::TempFolder& scratch) {
  std::optional<shuffle::Message> batch = shuffle::unpack(frame);
  if (!batch) return false;
  require(shuffle::unpack(shuffle::pack(*batch)) == batch, "a batch comes back from its bytes");
  if (batch->kind == shuffle::Kind::read) {
    std::uint64_t total_bytes = 0;
    for (const shuffle::Piece& piece : batch->pieces) {
      if (piece.length != shuffle::kDamaged) total_bytes += std::min(piece.length, kGiB);
    }
    require(total_bytes <= shuffle::kMaxReadBytes, "a read is within its limit");
    return true;
  }
  shuffle::OutputReader(engine::find_partitions).locate(scratch.path(), *batch);
  for (const shuffle::Piece& piece : batch->pieces) {
    const bool is_held =
        piece.output == kHeld && (batch->partition < 3 || batch->partition == shuffle::kWholeFile);
    require((piece.length != shuffle::kDamaged) == is_held, "a partition is found if and only if it is held");
  }
  return true;
}

template <auto unpack>
auto read_state_message(std::string_view frame) {
  auto message = unpack(frame);
  if (message) {
    const std::string bytes = state::pack(*message);
    require(state::pack(unpack(bytes).value()) == bytes, "a state message comes back from its bytes");
  }
  return message;
}

bool read_state_reply(std::string_view frame, const test::TempFolder& /*scratch*/) {
  return read_state_message<state::unpack_reply>(frame).has_value();
}

/// Whether it would stay in the scratch folder even if the tree's own checks failed.
bool is_safe_to_try(const state::Request& request) {
  const auto is_safe = [&](const std::string& name) {
    const std::string path = request.folder + "/" + name;
    return !name.starts_with('/') && path.find("..") == path.rfind("..");
  };
  return is_safe("") && std::ranges::all_of(request.blocks, is_safe, &state::Block::name);
}

bool read_state_request(std::string_view frame, const test::TempFolder& scratch) {
  const auto request = read_state_message<state::unpack_request>(frame);
  if (!request || !is_safe_to_try(*request)) return false;
  state::LocalTree tree(scratch / "state/home/files");
  if (request->kind == state::RequestKind::list) {
    const auto listing = unless_refused([&] { return tree.list(request->folder, request->after); });
    if (!listing) return false;
    for (const state::Entry& entry : listing->entries) {
      require(entry.name > request->after && entry.name != "secret", "only what was asked for is listed");
    }
    return true;
  }
  const auto changes = unless_refused([&] { return tree.compare(request->folder, request->blocks); });
  if (!changes) return false;
  require(changes->lengths.size() == request->blocks.size(), "each block is answered");
  require(changes->bytes.find('!') == std::string::npos, "nothing outside the tree is read");
  return true;
}

/// Makes a tree with links to a secret beside it, and returns requests for that tree.
std::vector<std::string> make_state_tree(const test::TempFolder& scratch) {
  scratch.write("state/home/files/d/f", "progress");
  const std::string secret = scratch.write("state/home/secret", "!");
  if (::symlink(secret.c_str(), (scratch / "state/home/files/d/g").c_str()) != 0 ||
      ::symlink("..", (scratch / "state/home/files/e").c_str()) != 0) {
    throw_errno("make links in", scratch.path());
  }
  using enum state::RequestKind;
  const std::vector<state::Request> requests = {
      {.kind = list},
      {.kind = list, .folder = "/d", .after = "a"},
      {.kind = list, .folder = "/e"},
      {.kind = compare, .folder = "/d", .blocks = {{"f", 1, 4}, {"g", 0, 9}}},
      {.kind = compare, .folder = "/e", .blocks = {{"secret", 0, 9}}}};
  std::vector<std::string> seeds(requests.size());
  std::ranges::transform(requests, seeds.begin(), [](const auto& request) { return state::pack(request); });
  return seeds;
}

}  // namespace

Target shuffle_blocks(const test::TempFolder& scratch) {
  shuffle::make_folders(shuffle::job_folder(scratch.path(), kHeld.job));
  const std::string held = shuffle::output_file(scratch.path(), kHeld);
  const Pairs plain = {{"", "empty"}, {"a longer key", std::string(130, 'v')}};
  const Pairs compressed = {{"ant", std::string(600, 'z')}, {"bee", "1"}};
  write_map_output(held, {plain, {}, compressed});

  const std::string file = read_file(held, kMiB);
  const FileRange last = engine::find_partition(held, 2);
  const std::string runs = file.substr(0, last.offset + last.length);
  const std::array<std::uint64_t, 3> ends = {last.offset, last.offset, runs.size()};
  const std::vector<shuffle::Piece> pieces = {{kHeld, 0, 100}, {{1, 3}, 0, shuffle::kDamaged}};
  return {
      {read_map_output, {file}},
      {read_forged_run, {runs, runs.substr(0, last.offset), runs.substr(last.offset)}},
      {read_forged_index, {std::string(reinterpret_cast<const char*>(ends.data()), sizeof ends) + runs}},
      {write_and_read, {joined({"a", "1", "bc", "", "d", "*xy"})}},
      {read_batch,
       {shuffle::pack({shuffle::Kind::locate, 1, 2, pieces}),
        shuffle::pack({shuffle::Kind::locate, 1, shuffle::kWholeFile, pieces}),
        shuffle::pack({shuffle::Kind::read, 2, 0, pieces})}},
      {read_state_request, make_state_tree(scratch)},
      {read_state_reply,
       {state::pack(state::Reply{
           .error = "none", .listing = {{{.name = "a", .target = "b"}}, "a"}, .lengths = {0, 7}})}},
  };
}

}  // namespace formic::fuzz

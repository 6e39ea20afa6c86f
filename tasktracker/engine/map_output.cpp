#include "tasktracker/engine/map_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <array>
#include <bit>

#include "common/base/error.h"
#include "common/base/file.h"

namespace formic::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

constexpr std::array<char, 8> kMagic{'F', 'O', 'R', 'M', 'I', 'C', 'M', 'O'};

/// Each entry has its own checksum, so that finding a partition costs the same however many there are.
struct IndexEntry {
  std::uint64_t offset;
  std::uint64_t length;
  std::uint64_t checksum;
};

struct Footer {
  std::uint32_t partitions;
  std::uint32_t version;
  std::array<char, 8> magic;
};

std::uint64_t checksum_of(const IndexEntry& entry, std::uint64_t partition, std::uint64_t partitions) {
  const std::array fields{entry.offset, entry.length, partition, partitions};
  return XXH3_64bits(fields.data(), sizeof fields);
}

template <class Fields>
void append(std::string& bytes, const Fields& fields) {
  bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields);
}

[[noreturn]] void throw_damaged(const File& file) {
  throw Error(fmt::format("map output {} is cut short or has a damaged index", file.path()));
}

template <class Fields>
std::vector<Fields> read_before_end(const File& file, std::uint64_t size_bytes, std::uint64_t distance,
                                    std::size_t count) {
  std::vector<Fields> fields(count);
  const std::span bytes(reinterpret_cast<char*>(fields.data()), count * sizeof(Fields));
  if (distance > size_bytes || file.read_at(size_bytes - distance, bytes) != bytes.size())
    throw_damaged(file);
  return fields;
}

}  // namespace

std::string encode_index(std::span<const std::uint64_t> partition_ends) {
  std::string bytes;
  std::uint64_t start = 0;
  for (std::size_t partition = 0; partition < partition_ends.size(); ++partition) {
    IndexEntry entry{start, partition_ends[partition] - start, 0};
    entry.checksum = checksum_of(entry, partition, partition_ends.size());
    append(bytes, entry);
    start = partition_ends[partition];
  }
  append(bytes, Footer{static_cast<std::uint32_t>(partition_ends.size()), kMapOutputVersion, kMagic});
  return bytes;
}

std::vector<std::uint64_t> find_partitions(const File& file, std::uint32_t first, std::uint32_t most) {
  const std::uint64_t size_bytes = file.size_bytes();
  const Footer footer = read_before_end<Footer>(file, size_bytes, sizeof(Footer), 1).front();
  if (footer.magic != kMagic) throw_damaged(file);
  if (footer.version != kMapOutputVersion) {
    throw Error(fmt::format("map output {} has format version {}, but this Formic reads version {}",
                            file.path(), footer.version, kMapOutputVersion));
  }
  if (first >= footer.partitions)
    throw Error(fmt::format("map output {} has no partition {}", file.path(), first));
  const std::uint32_t rest = footer.partitions - first;
  const std::vector<IndexEntry> entries = read_before_end<IndexEntry>(
      file, size_bytes, sizeof(Footer) + sizeof(IndexEntry) * rest, std::min(most, rest));
  std::vector<std::uint64_t> borders{entries.front().offset};
  for (const IndexEntry& entry : entries) {
    if (entry.checksum != checksum_of(entry, first + borders.size() - 1, footer.partitions) ||
        entry.offset != borders.back() || entry.offset > size_bytes ||
        entry.length > size_bytes - entry.offset)
      break;
    borders.push_back(entry.offset + entry.length);
  }
  if (borders.size() == 1) throw_damaged(file);
  return borders;
}

FileRange find_partition(const std::string& path, std::uint32_t partition) {
  const std::vector<std::uint64_t> borders = find_partitions(File(path, O_RDONLY), partition, 1);
  return {path, borders[0], borders[1] - borders[0]};
}

}  // namespace formic::engine

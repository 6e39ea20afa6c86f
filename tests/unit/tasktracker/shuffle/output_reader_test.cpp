#include "tasktracker/shuffle/output_reader.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "common/base/random.h"
#include "tests/support/seeds.h"
#include "tests/support/temp_folder.h"

namespace formic::shuffle::windows {
namespace {

constexpr std::uint32_t kPartitions = 100;

/// Outputs of job 1, each of kPartitions equal parts.
struct Outputs {
  Outputs(Random& random, std::uint64_t most_part_bytes, std::uint64_t memory_bytes)
      : reader([this](const File& file, std::uint32_t first,
                      std::uint32_t most) { return find(file, first, most); },
               memory_bytes) {
    for (AttemptId attempt = 0; attempt < OutputReader::kManyOutputs; ++attempt) {
      std::string& bytes = contents.emplace_back(kPartitions * random.below(most_part_bytes), '\0');
      for (std::size_t at = 0; at < bytes.size(); at += 1 + at % 7)
        bytes[at] = static_cast<char>(random.next());
      folder.write(output_file(".", {1, attempt}), bytes);
    }
  }

  std::vector<std::uint64_t> find(const File& file, std::uint32_t first, std::uint32_t most) {
    ++file_visits;
    std::vector<std::uint64_t> borders;
    for (std::uint32_t border = first; border <= std::min(first + most, kPartitions); ++border)
      borders.push_back(border * (file.size_bytes() / kPartitions));
    return borders;
  }

  std::vector<Piece> locate(std::uint32_t partition) {
    Message request{.kind = Kind::locate, .partition = partition};
    for (AttemptId attempt = 0; attempt < contents.size(); ++attempt)
      request.pieces.push_back({{1, attempt}});
    reader.locate(folder.path(), request);
    return request.pieces;
  }

  [[nodiscard]] std::string partition_of_all(std::uint32_t partition) const {
    std::string all;
    for (const std::string& bytes : contents)
      all += bytes.substr(partition * bytes.size() / kPartitions, bytes.size() / kPartitions);
    return all;
  }

  test::TempFolder folder;
  std::vector<std::string> contents;
  std::size_t file_visits = 0;
  OutputReader reader;
};

TEST(OutputReader, GivesEachPartitionInAnyOrderAndMemory) {
  test::for_each_seed(6, [](std::uint64_t seed) {
    Random random(seed);
    Outputs outputs(random, seed % 6 == 0 ? 20 * kKiB : 700,
                    std::array{std::uint64_t{0}, 100 * kKiB, kMiB}[random.below(3)]);
    for (std::uint32_t turn = 0; turn < 40; ++turn) {
      const auto partition =
          static_cast<std::uint32_t>(random.chance(0.7) ? turn : random.below(kPartitions));
      std::vector<Piece> pieces = outputs.locate(partition);
      if (random.chance(0.3)) outputs.locate(static_cast<std::uint32_t>(random.below(kPartitions)));
      ASSERT_TRUE(outputs.reader.read(outputs.folder.path(), pieces) == outputs.partition_of_all(partition));
    }
  });
}

TEST(OutputReader, VisitsAFileOnceForManySmallPartitionsUntilItsJobIsForgotten) {
  Random random(1);
  Outputs outputs(random, 100, kMiB);
  for (std::uint32_t partition = 0; partition < 50; ++partition) outputs.locate(partition);
  EXPECT_LT(outputs.file_visits, 10 * outputs.contents.size());

  std::vector<Piece> pieces = outputs.locate(5);
  outputs.reader.forget(1);
  std::filesystem::remove(output_file(outputs.folder.path(), {1, 3}));
  outputs.contents[3].clear();
  EXPECT_TRUE(outputs.reader.read(outputs.folder.path(), pieces) == outputs.partition_of_all(5));
  EXPECT_EQ(pieces[3].length, kDamaged);
  EXPECT_EQ(outputs.locate(6)[3].length, kDamaged);
}

}  // namespace
}  // namespace formic::shuffle::windows

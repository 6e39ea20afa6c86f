#include <formic/detail/combine_table.h>
#include <formic/detail/scan.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/storage/format/scanners.h"
#include "common/storage/local/paths.h"
#include "tasktracker/engine/map_output.h"
#include "tasktracker/engine/merge.h"
#include "tasktracker/engine/native/shuffle.h"
#include "tasktracker/engine/prepare.h"
#include "tasktracker/engine/sort_buffer.h"
#include "tests/support/golden.h"
#include "tests/support/inputs.h"
#include "tests/support/open_files_limit.h"
#include "tests/support/seeds.h"

namespace formic::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Pair = std::pair<std::string, std::string>;
using Pairs = std::vector<Pair>;

/// Keys that often tie, or differ only in a late byte or in trailing NULs.
std::string random_key(Random& random) {
  std::string key(std::array{0, 0, 5, 6, 13, 21, 40}[random.below(7)], 'k');
  for (std::uint64_t count = random.below(5); count > 0; --count) key += "\0\1a\xFF"[random.below(4)];
  return key;
}

class Shuffled : public testing::Test {
 protected:
  TaskResult map(const std::string& path, std::uint32_t reducers, std::uint64_t memory_bytes,
                 const Pairs& pairs, const RunCombiner& combiner = {}) const {
    const RunTask order{.reducers = reducers, .spill_folder = spills.path(), .output_path = path};
    return run_attempt(order, [&](Attempt& attempt) {
      SortBuffer buffer(attempt, memory_bytes, combiner);
      for (const auto& [key, value] : pairs)
        buffer.add(static_cast<std::uint32_t>(key.size() % reducers), key, value);
      buffer.finish();
    });
  }

  TaskResult reduce(std::vector<FileRange> segments, std::uint64_t memory_bytes = kMiB) {
    const RunTask order{
        .memory_bytes = memory_bytes, .segments = std::move(segments), .spill_folder = spills.path()};
    merged.clear();
    return run_attempt(order, [&](Attempt& attempt) {
      ReduceInput input(attempt);
      while (const Record* record = input.next()) merged.emplace_back(record->key, record->value);
    });
  }

  test::TempFolder folder;
  test::TempFolder spills;
  std::string output = folder / "map";
  Pairs merged;
};

TEST_F(Shuffled, FewOpenFilesNeedNoFurtherPassAndAreNoDamage) {
  Pairs pairs;
  for (int number = 0; number < 100; ++number) pairs.emplace_back(std::to_string(1000 + number), "");
  std::vector<FileRange> segments;
  while (segments.size() < 60) {
    const std::string path = folder / std::to_string(segments.size());
    ASSERT_EQ(map(path, 1, kMiB, pairs).ending, Ending::succeeded);
    segments.push_back(find_partition(path, 0));
  }
  {
    const test::OpenFilesLimit limit(32);
    const TaskResult result = reduce(segments, kGiB);
    EXPECT_EQ(result.ending, Ending::succeeded) << result.error;
    EXPECT_FALSE(result.counters.contains("spilled_records"));
    EXPECT_EQ(merged.size(), segments.size() * pairs.size());
    EXPECT_TRUE(std::ranges::is_sorted(merged));
  }
  const test::OpenFilesLimit limit(0);
  const TaskResult result = reduce({segments[0]});
  EXPECT_EQ(result.ending, Ending::failed);
  EXPECT_THAT(explain_shortage(result.error).value_or(""), HasSubstr("the limit is 0, so raise `ulimit -n`"));
}

TEST_F(Shuffled, RecordsArriveAsAStableSortWouldLeaveThem) {
  test::for_each_seed(20, [&](std::uint64_t seed) {
    Random random(seed);
    const auto reducers = static_cast<std::uint32_t>(1 + random.below(3));
    const std::uint64_t memory_bytes = std::array{16 * kKiB, 500 * kKiB, 16 * kMiB}[random.below(3)];
    std::vector<std::multimap<std::string, std::string>> expected(reducers);
    std::vector<std::string> paths(1 + random.below(6));
    for (std::string& path : paths) {
      Pairs pairs(random.below(random.chance(0.3) ? 5000 : 60));
      for (Pair& pair : pairs) {
        pair = {random_key(random), std::to_string(random.next())};
        if (random.chance(0.001)) pair.second.resize(kBlockBytes + random.below(4 * kBlockBytes));
        expected[pair.first.size() % reducers].insert(pair);
      }
      path = folder / std::to_string(random.next());
      ASSERT_EQ(map(path, reducers, memory_bytes, pairs).error, "");
    }
    for (std::uint32_t partition = 0; partition < reducers; ++partition) {
      std::vector<FileRange> segments(paths.size());
      std::transform(paths.begin(), paths.end(), segments.begin(),
                     [&](const std::string& path) { return find_partition(path, partition); });
      ASSERT_EQ(reduce(segments, memory_bytes).error, "");
      EXPECT_TRUE(merged == Pairs(expected[partition].begin(), expected[partition].end()));
    }
    EXPECT_THAT(storage::names_in(spills.path()), testing::IsEmpty());
  });
}

TEST_F(Shuffled, ManyShortRunsKeepTheirOrderInAnyMemoryAndNameADamagedOne) {
  test::for_each_seed(6, [&](std::uint64_t seed) {
    Random random(seed);
    std::multimap<std::string, std::string> expected;
    std::string gathered;
    std::vector<FileRange> segments(100);
    for (FileRange& segment : segments) {
      Pairs pairs(1 +
                  random.below(seed % 2 == 0 ? 5 : 400));  // The longer ones shrink, and then overflow 1 MiB.
      for (Pair& pair : pairs)
        expected.insert(pair = {random_key(random), std::to_string(expected.size()) + std::string(60, ' ')});
      ASSERT_EQ(map(output, 1, kMiB, pairs).error, "");
      segment = {folder / "gathered", gathered.size(), find_partition(output, 0).length};
      gathered += read_file(output, kMiB).substr(0, segment.length);
    }
    folder.write("gathered", gathered);
    for (const std::uint64_t memory_bytes : {2 * kMiB, 64 * kMiB}) {
      ASSERT_EQ(reduce(segments, memory_bytes).error, "");
      EXPECT_TRUE(merged == Pairs(expected.begin(), expected.end()));
    }
    ++gathered[segments[70].offset + segments[70].length - 1];
    folder.write("gathered", gathered);
    const TaskResult result = reduce(segments, 64 * kMiB);
    EXPECT_EQ(result.ending, Ending::source_damaged);
    EXPECT_EQ(result.bad_segment, 70U);
  });
}

TEST_F(Shuffled, TheCombinerRunsOnSpillsAndOnTheirMerge) {
  const RunCombiner join = [](RecordSource& sorted, RunWriter& out) {
    std::string all;
    while (const Record* record = sorted.next()) all += record->value;
    out.add("k", all);
  };
  const TaskResult result = map(output, 1, 2 * kKiB, Pairs(500, {"k", "v"}), join);
  EXPECT_THAT(result.counters.at("spilled_records"), testing::AllOf(testing::Gt(1), testing::Lt(100)));
  reduce({find_partition(output, 0)});
  EXPECT_THAT(merged, ElementsAre(Pair{"k", std::string(500, 'v')}));
}

TEST_F(Shuffled, OnlyBlocksThatShrinkAreCompressed) {
  EXPECT_LT(map(output, 1, kMiB, Pairs(10'000, {"the same", "again"})).output_bytes, 5'000);
  Random random(1);
  Pairs noise(10'000);
  for (Pair& pair : noise) pair.first = std::to_string(random.next()).substr(1, 10);
  EXPECT_NEAR(static_cast<double>(map(output, 1, kMiB, noise).output_bytes), 120'000, 100);
}

TEST_F(Shuffled, AChangeToAnyByteIsCaught) {
  map(output, 1, kMiB, {{"a", "1"}, {"b", std::string(600, 'z')}});
  const std::string good = folder.read("map");
  const FileRange intact = find_partition(output, 0);
  for (std::size_t position = 0; position < good.size(); ++position) {
    std::string bad = good;
    bad[position] ^= 0x10;
    const std::string path = folder.write("bad", bad);
    if (position >= intact.length) {
      EXPECT_THROW(find_partition(path, 0), Error) << position;
      continue;
    }
    const TaskResult result = reduce({intact, {}, find_partition(path, 0)});
    EXPECT_EQ(result.ending, Ending::source_damaged) << position;
    EXPECT_EQ(result.bad_segment, 2);
  }
}

TEST_F(Shuffled, AMissingOrShortSegmentIsCaught) {
  map(output, 1, kMiB, {{"a", "1"}});
  const FileRange intact = find_partition(output, 0);
  const std::string cut = folder.write("cut", folder.read("map").substr(0, intact.length - 1));
  EXPECT_EQ(reduce({{cut, 0, intact.length}}).ending, Ending::source_damaged);
  EXPECT_EQ(reduce({{folder / "gone", 0, intact.length}}).ending, Ending::source_damaged);
  EXPECT_THROW(find_partition(cut, 0), Error);
  EXPECT_THROW(find_partition(output, 1), Error);
}

TEST_F(Shuffled, VersionOneIsStillRead) {
  const std::string path = folder.write("old", test::golden("map-output-v1.bin"));
  reduce({find_partition(path, 0)});
  EXPECT_THAT(merged, ElementsAre(Pair{"", "empty"}, Pair{"ant", std::string(600, 'z')}));
  EXPECT_EQ(find_partition(path, 1).length, 0);
  reduce({find_partition(path, 2)});
  EXPECT_THAT(merged, ElementsAre(Pair{"be", "2"}));
}

TEST_F(Shuffled, AFullDiskIsNamed) {
  const TaskResult result = map("/dev/full", 1, kMiB, {{"a", "1"}});
  EXPECT_EQ(result.ending, Ending::failed);
  EXPECT_THAT(result.error, HasSubstr("/dev/full: No space left on device; free some space"));
}

TEST(CombineTable, CountsAsAMapDoesInAnyMemory) {
  test::for_each_seed(12, [](std::uint64_t seed) {
    Random random(seed);
    const bool roomy = seed % 3 == 0;
    std::map<std::string, int, std::less<>> expected;
    std::map<std::string, int, std::less<>> counted;
    std::size_t drained = 0;
    const auto drain = [&](std::string_view key, int count) {
      counted[std::string(key)] += count;
      ++drained;
    };
    detail::CombineTable<int, std::plus<>, decltype(drain)> table(roomy ? kMiB : random.below(64 * kKiB), {},
                                                                  drain);
    for (int count = 0; count < 5000; ++count) {
      const std::string key = random_key(random);
      const std::string padded = key + std::string(24, '#');
      table.set_padded_text(std::string_view(padded).substr(0, key.size()));
      table.add(random.chance(0.5) ? key : std::string_view(padded).substr(0, key.size()), 1);
      ++expected[key];
    }
    table.finish();
    EXPECT_EQ(counted, expected);
    EXPECT_EQ(drained == expected.size(), roomy);
  });
}

TEST(CombineTable, StandsAsideWhileKeysAreDistinctAndKeepsTheirOrder) {
  using Span = std::pair<int, int>;  // The first and last numbers of a key's values.
  std::map<std::string, int, std::less<>> next_drained;
  std::size_t drained = 0;
  const auto join = [](Span earlier, Span later) { return Span{earlier.first, later.second}; };
  const auto drain = [&](std::string_view key, Span span) {
    EXPECT_EQ(std::exchange(next_drained[std::string(key)], span.second + 1), span.first);
    ++drained;
  };
  detail::CombineTable<Span, decltype(join), decltype(drain)> table(100 * kKiB, join, drain);
  std::map<std::string, int, std::less<>> next_added;
  const auto add = [&](const std::string& key) {
    const int number = next_added[key]++;
    table.add(key, {number, number});
  };
  for (int count = 0; count < 3000; ++count) {
    add(std::string(count % 2 == 0 ? 0 : 300, 'k') + std::to_string(count % 50 < 2 ? 0 : count));
  }
  const std::size_t before = drained;
  add("passed on");
  EXPECT_EQ(drained, before + 1);
  for (int count = 0; count < 30'000; ++count) add("common");
  table.finish();
  EXPECT_LT(drained, 15'000);
  EXPECT_EQ(next_drained, next_added);
}

TEST(Scan, EveryInstructionSetAgreesWithAPlainLoop) {
  Random random(1);
  std::string text = test::random_text(random, 5000) + std::string(200, '\n');
  for (int byte = 0; byte < 256; ++byte) text += static_cast<char>(byte);
  const std::string padded = text + std::string(detail::kScanBytes, '\n');
  std::vector<std::uint32_t> expected;
  std::vector<std::uint32_t> expected_marks;
  for (std::uint32_t at = 0; at < text.size(); ++at) {
    if (std::string_view(";\"\r\n").find(text[at]) != std::string_view::npos) expected_marks.push_back(at);
    if (text[at] == '\n') expected.push_back(at);
  }
  for (const storage::Scanner& scanner : storage::supported_scanners()) {
    std::vector<std::uint32_t> ends(padded.size());
    ends.resize(scanner.list_newlines(padded.data(), 0, text.size(), ends.data()));
    EXPECT_EQ(ends, expected);
    std::vector<std::uint32_t> marks(padded.size());
    marks.resize(scanner.list_csv_marks(padded.data(), 0, text.size(), ';', marks.data()));
    EXPECT_EQ(marks, expected_marks);
    EXPECT_EQ(scanner.count_newlines(padded.data(), text.size()), expected.size());
    storage::KeywordFilter newline;
    for (storage::KeywordFilter::Probe& probe : newline.probes)
      probe.by_low_half['\n' & 0xF] = probe.by_high_half['\n' >> 4] = 1;
    const auto [block, places] = scanner.find_candidates(padded.data(), 0, text.size(), newline);
    EXPECT_EQ(block + std::countr_zero(places), expected.front());
    for (const std::size_t size : {text.size(), text.size() / 64 * 64}) {
      std::vector<std::uint32_t> edges(padded.size());
      edges.resize(scanner.list_word_edges(padded.data(), size, edges.data()));
      std::vector<std::uint32_t> expected_edges;
      for (std::uint32_t at = 0; at <= size; ++at) {
        const bool is_letter =
            at < size && std::string_view(" \t\n\v\f\r").find(text[at]) == std::string_view::npos;
        if (is_letter != (expected_edges.size() % 2 == 1)) expected_edges.push_back(at);
      }
      EXPECT_EQ(edges, expected_edges);
    }
  }
}

TEST(Words, OfAnyLengthAreFoundWhereverPiecesEnd) {
  test::for_each_seed(200, [](std::uint64_t seed) {
    Random random(seed);
    const auto length = [&] { return 1 + random.below(random.chance(0.03) ? 3 * detail::kPieceBytes : 3); };
    std::vector<std::string> expected(random.below(700));
    std::string text(random.below(2) * length(), ' ');
    for (std::string& word : expected) {
      word.assign(length(), "a\b\x0E\xA0"[random.below(4)]);
      text.append(word).append(length(), " \t\n\v\f\r"[random.below(6)]);
    }
    if (random.chance(0.5)) text.erase(text.find_last_not_of(" \t\n\v\f\r") + 1);
    const std::vector<char> unpadded(text.begin(), text.end());
    std::vector<std::string> found;
    for (const std::string_view word : Words(std::string_view(unpadded.data(), unpadded.size())))
      found.emplace_back(word);
    ASSERT_EQ(found, expected);
  });
}

TEST(KeyRanges, NeverPutALargerKeyInAnEarlierRange) {
  test::for_each_seed(30, [](std::uint64_t seed) {
    Random random(seed);
    const auto reducers = static_cast<std::uint32_t>(2 + random.below(40));
    KeySample sample(reducers);
    std::vector<std::string> keys(300);
    for (std::string& key : keys) {
      key = random_key(random);
      if (random.chance(0.5)) sample.add(key);
    }
    std::sort(keys.begin(), keys.end());
    const KeyRanges ranges(plan_ranges(sample.take(), reducers));
    for (std::size_t index = 1; index < keys.size(); ++index) {
      ASSERT_LE(ranges.range_of(keys[index - 1]), ranges.range_of(keys[index]));
    }
    EXPECT_EQ(ranges.range_of(keys.back()), reducers - 1);
  });
}

TEST(Defaults, FollowTheInputAndTheSlots) {
  EXPECT_EQ(default_reducers(0, 8), 1);
  EXPECT_EQ(default_reducers(12 * kMiB, 8), 3);
  EXPECT_EQ(default_reducers(kGiB, 8), 8);
  EXPECT_EQ(default_reducers(kGiB, 3), 6);
  EXPECT_EQ(default_split_bytes(100, 8, 512 * kMiB, false), kMiB);
  EXPECT_EQ(default_split_bytes(80 * kMiB, 8, 512 * kMiB, false), 10 * kMiB);
  EXPECT_LT(default_split_bytes(100 * kGiB, 2, 256 * kMiB, false), 128 * kMiB);
  EXPECT_EQ(default_split_bytes(80 * kMiB, 8, 512 * kMiB, true), 10 * kMiB);
  EXPECT_EQ(default_split_bytes(100 * kGiB, 2, 256 * kMiB, true), 256 * kMiB);
  EXPECT_EQ(default_split_bytes(100 * kGiB, 2, 8 * kGiB, true), 512 * kMiB);
}

}  // namespace
}  // namespace formic::engine

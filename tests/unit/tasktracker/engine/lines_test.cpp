#include <formic/formic.h>
#include <gmock/gmock.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "tests/sequential/run_job.h"
#include "tests/support/seeds.h"

namespace formic::test::blocks {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string random_letters(Random& random, std::uint64_t count) {
  std::string text;
  for (; count > 0; --count) text += "abAB\0\xE1{["[random.below(8)];
  return text;
}

TEST(Keywords, AreFoundWhereAPlainSearchFindsThem) {
  for_each_seed(400, [](std::uint64_t seed) {
    Random random(seed);
    std::vector<std::string> keywords(random.below(random.chance(0.2) ? 40 : 4));
    for (std::string& keyword : keywords)
      keyword = random_letters(random, random.chance(0.02) ? 0 : 1 + random.below(3) + random.below(9));
    std::string text = random_letters(random, random.below(300));
    if (!keywords.empty()) text.insert(random.below(text.size() + 1), keywords.back());
    std::size_t first = std::string::npos;
    for (const std::string& keyword : keywords)
      first = std::min(first, to_lower(text).find(to_lower(keyword)));
    const std::vector<char> exact(text.begin(), text.end());  // So that a sanitizer sees a read past its end.
    EXPECT_EQ(Keywords(keywords).find({exact.data(), exact.size()}), first);
  });
}

struct ByLine {
  void map(const Line& line, Output& out) {
    out.write(line.offset(), line.text(), std::stoi(std::string(line.text())));
  }
};
struct ByBlock {
  void map(const formic::Lines& lines, Output& out) {
    for (const Line& line : lines) ByLine().map(line, out);
  }
};

TEST(Blocks, HoldTheLinesThatAMapOfLinesGets) {
  for_each_seed(10, [](std::uint64_t seed) {
    Random random(seed);
    std::string text = "1";
    for (std::uint64_t count = random.below(40'000); count > 0; --count)
      text += (random.chance(0.1) ? "\r\n" : "\n") + std::to_string(random.below(1'000'000));
    const TempFolder folder;
    const engine::JobRequest request{.inputs = {folder.write("in", text)},
                                     .split_bytes = 5000 + random.below(300'000)};
    const JobOutcome by_line = run_job(Job::of<ByLine>(), request);
    const JobOutcome by_block = run_job(Job::of<ByBlock>(), request);
    EXPECT_TRUE(by_block.parts == by_line.parts);
    EXPECT_EQ(by_block.counters, by_line.counters);
  });
}

TEST(Blocks, AFailureNamesTheBlockAndSkipBadLeavesOutOneLine) {
  const TempFolder folder;
  engine::JobRequest request{.inputs = {folder.write("in", "1\nx\n3\n")}};
  EXPECT_THAT(
      [&] { run_job(Job::of<ByBlock>(), request); },
      ThrowsMessage<Error>(AllOf(HasSubstr("at the 3 lines from line 1 (byte 0) of"), HasSubstr("stoi"))));
  request.max_bad_records = 1;
  EXPECT_THAT(run_job(Job::of<ByBlock>(), request).lines(), ElementsAre("0\t1\t1", "4\t3\t3"));
}

}  // namespace
}  // namespace formic::test::blocks

#include <gtest/gtest.h>

#include <map>

#include "cli/client/sorted_attempts.h"
#include "common/base/random.h"
#include "common/json/json.h"
#include "tests/support/seeds.h"

namespace formic::cli {
namespace {

TEST(SortedAttempts, ComeBackByKeyAndThenAsAddedFromMemoryOrDisk) {
  test::for_each_seed(3, [](std::uint64_t seed) {
    Random random(seed);
    SortedAttempts attempts;
    std::multimap<SortedAttempts::Key, AttemptRecord> expected;
    for (AttemptId id = 1; id <= 500; ++id) {
      const SortedAttempts::Key key{static_cast<std::uint32_t>(random.below(3)),
                                    static_cast<std::uint32_t>(random.below(50))};
      const AttemptRecord attempt{.id = id, .error = std::string(random.below(12'000), 'e')};
      attempts.add(key, attempt);
      expected.emplace(key, attempt);
    }
    attempts.sort();
    ASSERT_EQ(attempts.size(), expected.size());
    std::size_t index = 0;
    for (const auto& [key, attempt] : expected) {
      EXPECT_TRUE(attempts.key(index) == key);
      EXPECT_TRUE(attempts.at(index++) == attempt);
    }
  });
}

TEST(JsonEscaper, GivesTheSameStringWhereverTheTextIsCut) {
  test::for_each_seed(300, [](std::uint64_t seed) {
    Random random(seed);
    constexpr std::array kPieces{"a", "\"", "\n", "é", "€", "😀", "\xF0\x9F", "\x80", "\xFF", "\xE2"};
    std::string text;
    for (int count = 0; count < 20; ++count) text += kPieces[random.below(kPieces.size())];
    JsonEscaper escaper;
    std::string escaped = "\"";
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random.below(5);
      escaped += escaper.add(text.substr(at, size));
    }
    EXPECT_EQ(escaped + escaper.finish() + '"', Json(text).line());
  });
}

}  // namespace
}  // namespace formic::cli

#include <gmock/gmock.h>
#include <re2/re2.h>

#include <array>

#include "examples/builtins.h"
#include "examples/grep_pattern.h"
#include "tests/sequential/run_job.h"
#include "tests/support/seeds.h"

namespace formic::test::grep {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

/// Among them are the Kelvin sign and the long s, which match k and s where case is ignored.
constexpr std::array kPieces{"a",      "ab", "K", "k",   "sk", "S", "\u212A",
                             "\u017F", "é",  "É", "жук", " ",  "-", "7"};

std::string random_text(Random& random, std::uint64_t most_pieces) {
  std::string text;
  for (std::uint64_t count = random.below(most_pieces + 1); count > 0; --count)
    text += kPieces[random.below(kPieces.size())];
  return text;
}

std::string random_pattern(Random& random, int depth = 0) {
  constexpr std::array kClasses{".", "[ak]", "[^a]", "\\w", "\\b",  "\\B",
                                "^", "$",    "\\s",  "\\C", "\\pL", "\\z"};
  constexpr std::array kRepeats{"", "", "?", "*", "+", "{2}"};
  std::string pattern;
  for (std::uint64_t count = 1 + random.below(3); count > 0; --count) {
    if (random.chance(0.2)) {
      pattern += kClasses[random.below(kClasses.size())];
    } else if (depth < 2 && random.chance(0.3)) {
      pattern += random.chance(0.3) ? "(?i:" : "(";
      pattern += random_pattern(random, depth + 1) + ")" + kRepeats[random.below(kRepeats.size())];
    } else {
      pattern += random_text(random, 3);
    }
  }
  return depth < 2 && random.chance(0.3) ? pattern + "|" + random_pattern(random, depth + 1) : pattern;
}

TEST(Grep, FindsWhatRe2FindsLineByLine) {
  for_each_seed(200, [](std::uint64_t seed) {
    Random random(seed);
    const std::string pattern = random_pattern(random);
    const bool ignores_case = random.chance(0.4);
    const bool inverts = random.chance(0.3);
    RE2::Options options;
    options.set_case_sensitive(!ignores_case);
    const RE2 model(examples::with_alternatives_apart(pattern), options);
    std::string text;
    Lines expected;
    for (int count = 0; count < 300; ++count) {
      const std::string line = random_text(random, random.chance(0.1) ? 80 : 8);
      const std::string end = random.chance(0.1) ? "\r" : "";
      text.append(line).append(end).append("\n");
      if (RE2::PartialMatch(line, model) != inverts) expected.push_back(line + end);
    }
    const TempFolder folder;
    const JobOutcome outcome = run_job(*examples::find_builtin("grep"),
                                       {.inputs = {folder.write("in", text)},
                                        .parameters = {{"pattern", pattern},
                                                       {"ignore_case", ignores_case ? "true" : "false"},
                                                       {"invert", inverts ? "true" : "false"}}});
    EXPECT_EQ(outcome.lines(), expected) << pattern;
    EXPECT_EQ(outcome.counters.at("map_input_records"), 300);
  });
}

TEST(Grep, KeepsBothCasesOfALetterThatAnEarlierAlternativeHas) {
  const TempFolder folder;
  for (const char* pattern : {"foo|fo[oO]", "fo(o|(?i:o))", "f(?:oo|o[Oo])$"}) {
    const engine::JobRequest request{.inputs = {folder.write("in", "foO\nfox\nfoo\n")},
                                     .parameters = {{"pattern", pattern}}};
    EXPECT_THAT(run_job(*examples::find_builtin("grep"), request).lines(), ElementsAre("foO", "foo"))
        << pattern;
  }
  EXPECT_EQ(examples::with_alternatives_apart(R"(é|[|][]|][^]|][[:word:]|][\]|]\|\Q|\E|\Q|)"),
            R"(é|()[|][]|][^]|][[:word:]|][\]|]\|\Q|\E|()\Q|)");
}

TEST(Grep, LooksFirstForTheLongestTextsThatAMatchNeeds) {
  const auto keywords = [](const char* pattern) { return examples::required_keywords(RE2(pattern)); };
  EXPECT_THAT(keywords("Timeout"), ElementsAre("timeout"));
  EXPECT_THAT(keywords("ERROR|FATAL"), UnorderedElementsAre("error", "fatal"));
  EXPECT_THAT(keywords("id=[0-9]+ failed"), ElementsAre(" failed"));
  EXPECT_THAT(keywords("Жук.*"), ElementsAre("Жук"));
  EXPECT_THAT(keywords("error|[0-9]+"), ElementsAre(""));
}

}  // namespace
}  // namespace formic::test::grep

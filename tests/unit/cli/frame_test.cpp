#include <gmock/gmock.h>

#include "cli/verbs/verb.h"
#include "cli/views/terminal.h"
#include "common/base/error.h"

namespace formic::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Arguments parse(Arity arity, const std::vector<std::string>& words) {
  const Verb verb{.positionals = {{"WORD", "a word", arity}},
                  .flags = {{"--param", "P", "", "-D"}, {"--workers", "N", ""}, json_flag()}};
  Arguments arguments;
  parse_words(verb, words, arguments);
  return arguments;
}

TEST(Words, FlagsAndPositionalsMix) {
  const Arguments given =
      parse(Arity::any, {"[a,b]", "-D", "[x,y]", "-", "--workers=3", "-Dk=v", "--json", "", "--", "--odd"});
  EXPECT_THAT(given.texts("WORD"), ElementsAre("[a,b]", "-", "", "--odd"));
  EXPECT_THAT(given.texts("--param"), ElementsAre("[x,y]", "k=v"));
  EXPECT_EQ(given.count("--workers"), 3);
  EXPECT_TRUE(given.has("--json"));
  EXPECT_FALSE(given.has("--cluster"));
}

TEST(Words, ACommandIsLeftAlone) {
  EXPECT_THAT(parse(Arity::command, {"--json", "--", "ls", "--help", "--", "[1,2]", ""}).texts("WORD"),
              ElementsAre("ls", "--help", "--", "[1,2]", ""));
  EXPECT_THAT(parse(Arity::command, {"git", "--json", "--", "x"}).texts("WORD"),
              ElementsAre("git", "--json", "--", "x"));
  EXPECT_THAT(parse(Arity::verbatim, {"--", "--help"}).texts("WORD"), ElementsAre("--", "--help"));
}

TEST(Words, MistakesAreNamed) {
  const auto refused = [](const char* message) { return ThrowsMessage<UsageError>(HasSubstr(message)); };
  EXPECT_THAT(
      [] {
        parse(Arity::one, {"a", "--worker=2"});
      },
      refused("'--worker'; did you mean '--workers'?"));
  EXPECT_THAT([] { parse(Arity::command, {"--jsn", "--", "ls"}); }, refused("did you mean '--json'?"));
  EXPECT_THAT([] { parse(Arity::one, {}); }, refused("WORD is missing"));
  EXPECT_THAT([] { parse(Arity::one, {"a", "b"}); }, refused("unexpected argument 'b'"));
  EXPECT_THAT([] { parse(Arity::one, {"a", "--workers"}); }, refused("--workers"));
  EXPECT_THAT(
      [] {
        return parse(Arity::optional, {"--workers", "-1"}).count("--workers", 1, 9);
      },
      refused("--workers must be a whole number from 1 to 9, not '-1'"));
}

TEST(Terminal, EscapesAreShownNotObeyed) {
  EXPECT_EQ(printable("\x1b[2Jé\xff\xc2\x9b\n\xe2\x82"), "\\x1b[2Jé\\xff\\xc2\\x9b\\x0a\\xe2\\x82");
  EXPECT_EQ(printable_lines("a\tb\r\n"), "a\tb\\x0d\n");
}

TEST(Table, ColumnsLineUp) {
  Table table({"NAME", "N", "NOTE"});
  table.add({"é\a", "", "x"});
  table.add({"b", "22", ""});
  EXPECT_EQ(table.text(), "NAME   N   NOTE\né\\x07      x\nb      22\n");
}

TEST(Json, InvalidUtf8IsReplaced) {
  const Json json = Json::Object{{"b\xff", "\x1b\xff"}, {"a", Json::List{-1, true, {}}}};
  EXPECT_EQ(json.text(),
            "{\n  \"b\\ufffd\": \"\\u001b\\ufffd\",\n  \"a\": [\n    -1,\n    true,\n    null\n  ]\n}\n");
}

TEST(Headline, EndsWithTheCauseAndHidesNoChangeOfDirection) {
  EXPECT_EQ(headline_of("sh failed; its last messages were:\n  File x\nValueError: 7\n"),
            "sh failed; its last messages were: ValueError: 7");
  EXPECT_EQ(headline_of("no such file\ndetails"), "no such file");
  EXPECT_EQ(headline_of("it said:"), "it said:");
  EXPECT_EQ(printable("a\u202Eb\u202C"), R"(a\xe2\x80\xaeb\xe2\x80\xac)");
}

}  // namespace
}  // namespace formic::cli

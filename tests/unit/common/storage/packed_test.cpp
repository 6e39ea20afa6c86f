#include <archive.h>
#include <archive_entry.h>
#include <gmock/gmock.h>

#include <array>

#include "common/base/error.h"
#include "common/storage/codec/archive.h"
#include "common/storage/codec/encoding.h"
#include "common/storage/format/line_reader.h"
#include "common/storage/listing.h"
#include "common/storage/splits.h"
#include "tests/support/inputs.h"
#include "tests/support/seeds.h"
#include "tests/support/temp_folder.h"

namespace formic::storage::packed {
namespace {

using namespace std::string_literals;
using test::compress;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;
using testing::StartsWith;

using Files = std::vector<std::pair<std::string, std::string>>;

/// An archive as libarchive writes it. A name that ends in a slash is a folder.
std::string write_archive(const Files& files, int (*format)(archive*), int (*filter)(archive*) = nullptr,
                          const char* options = nullptr) {
  const Utf8Names names;
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  format(writer.get());
  if (filter != nullptr) filter(writer.get());
  if (options != nullptr) {
    EXPECT_EQ(archive_write_set_options(writer.get(), options), ARCHIVE_OK);
  }
  archive_write_set_passphrase(writer.get(), "secret");
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  const auto append = [](archive*, void* out, const void* data, std::size_t size) {
    static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_open(writer.get(), &bytes, nullptr, append, nullptr);
  for (const auto& [name, content] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), name.ends_with('/') ? AE_IFDIR : AE_IFREG);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), content.data(), content.size());
  }
  archive_write_close(writer.get());
  return bytes;
}

std::string zip(const Files& files, const char* options = nullptr) {
  return write_archive(files, archive_write_set_format_zip, nullptr, options);
}
std::string tar(const Files& files) { return write_archive(files, archive_write_set_format_pax_restricted); }
std::string xz(const std::string& text, const char* options = "compression-level=0") {
  return write_archive({{"text", text}}, archive_write_set_format_raw, archive_write_add_filter_xz, options);
}
std::string lz4(const std::string& text) {
  return write_archive({{"text", text}}, archive_write_set_format_raw, archive_write_add_filter_lz4);
}
/// A gzip member that holds `bytes` as they are.
std::string stored_gzip(const std::string& bytes) {
  return write_archive({{"text", bytes}}, archive_write_set_format_raw, archive_write_add_filter_gzip,
                       "compression-level=0");
}

std::string numbers(std::uint64_t first, std::uint64_t count) {
  std::string text;
  for (std::uint64_t number = first; number < first + count; ++number)
    text += std::to_string(number * number) + '\n';
  return text;
}

class Packed : public testing::Test {
 protected:
  std::vector<Split> plan(const std::string& name, const std::string& stored,
                          std::uint64_t split_bytes = kGiB) const {
    return pack_splits(list_inputs(std::array{folder.write(name, stored)}), split_bytes, {options});
  }

  /// The lines of each text, by its name within the folder. A failure is a last text named "error".
  Files texts(const std::vector<Split>& splits) const {
    Files found;
    try {
      for (const Split& split : splits) {
        LineReader reader(split, rules);
        while (const auto chunk = reader.next()) {
          const std::string name = chunk->origin.name->substr(folder.path().size() + 1);
          if (found.empty() || found.back().first != name) found.emplace_back(name, "");
          found.back().second += chunk->text;
        }
        EXPECT_EQ(reader.bytes_read(), split.size_bytes());
      }
    } catch (const InputError& error) {
      found.emplace_back("error", error.what());
    }
    return found;
  }

  /// All the lines, or only the error.
  std::string lines(const std::vector<Split>& splits) const {
    std::string all;
    for (const auto& [name, text] : texts(splits)) {
      if (name == "error") all = "error: ";
      all += text;
    }
    return all;
  }
  std::string lines(const std::string& name, const std::string& stored,
                    std::uint64_t split_bytes = kGiB) const {
    return lines(plan(name, stored, split_bytes));
  }

  /// A file cut at exactly these offsets, whatever the planner would think of it.
  std::vector<Split> cut_at(const std::string& stored, std::vector<std::uint64_t> offsets) const {
    const InputFile file = list_inputs(std::array{folder.write("in", stored)}).at(0);
    offsets.push_back(stored.size());
    std::vector<Split> splits;
    std::uint64_t begin = 0;
    for (const std::uint64_t end : offsets) {
      splits.push_back({{file.range(begin, end - begin)}, options});
      splits.back().ranges[0].is_packed = true;
      begin = end;
    }
    return splits;
  }

  test::TempFolder folder;
  ReadOptions options;
  LineRules rules;
};

TEST_F(Packed, CompressionIsKnownByContent) {
  const std::string pzstd_header = "\x50\x2A\x4D\x18\x04\0\0\0size"s;
  for (const std::string& member :
       {compress(".gz", "a\nb"), compress(".bz2", "a\nb"), compress(".zst", "a\nb"),
        pzstd_header + compress(".zst", "a\nb"), xz("a\nb"), lz4("a\nb")}) {
    for (const char* name : {"log.1", "log.gz", "log.zip"})
      EXPECT_EQ(lines(name, member + member), "a\nba\nb\n");
    EXPECT_THAT(lines("log", member + member.substr(0, member.size() - 1)), HasSubstr("/log is truncated"));
    EXPECT_THAT(lines("log", member + "what follows is no member"), HasSubstr("/log is damaged"));
  }
  EXPECT_EQ(lines("empty", compress(".bz2", "")), "");
  EXPECT_EQ(lines("in.deflate", compress(".deflate", "a\n")), "a\n");
}

TEST_F(Packed, APackedNameMayHoldTextButNotADamagedSignature) {
  EXPECT_THAT(lines("a", "]\0\0\x80\0"s), HasSubstr("/a is LZMA data, not text; unpack it"));
  EXPECT_THAT(lines("a.br", "\x1B\x05\0\xF8"s), HasSubstr("unpack it"));
  EXPECT_EQ(lines("unpacked.gz", numbers(0, 100), 50), numbers(0, 100));
  for (auto [name, stored] : Files{{"a.gz", compress(".gz", "a\n")},
                                   {"a.xz", xz("a\n")},
                                   {"a.zip", zip({{"a", "a\n"}})},
                                   {"a.tar", tar({{"a", "a\n"}})}}) {
    stored[0] = 'x';
    EXPECT_THAT(lines(name, stored), HasSubstr(name + " is damaged"));
  }
}

TEST_F(Packed, TextThatLooksPackedIsText) {
  for (const std::string& text : {"BZh91AY&SY is how bzip2 starts\n"s, "PK00,PK01\n"s,
                                  std::string(257, 'x') + "ustar\0"s + numbers(0, 200),
                                  std::string(2000, '\0') + "after a truncation\n"}) {
    EXPECT_EQ(lines("in", text), text);
  }
}

TEST_F(Packed, AGzipMemberMayComeInAnyPiecesAndLeavesWhatFollows) {
  test::for_each_seed(40, [](std::uint64_t seed) {
    Random random(seed);
    const std::string text = numbers(seed, random.below(random.chance(0.5) ? 3 : 3000));
    std::string member = random.chance(0.3) ? stored_gzip(text + "\n") : compress(".gz", text + "\n");
    member[3] |= 4 | 8 | 16;  // An extra field, a name and a comment follow the fixed header.
    member.insert(10, "\2\0xyname\0comment\0"s);
    const std::string stored = member + "the next member";
    const std::unique_ptr<Decompressor> decompressor = make_decompressor(Codec::gzip, 0);
    std::string unpacked;
    std::size_t used_bytes = 0;
    const std::uint64_t most_bytes = random.chance(0.5) ? 3 : 5000;
    for (auto step = Decompressor::Step::more; step != Decompressor::Step::member_ended;) {
      std::string room(1 + random.below(most_bytes), '\0');
      std::span<char> out = room;
      const std::string_view piece =
          std::string_view(stored).substr(used_bytes, 1 + random.below(most_bytes));
      std::span<const char> in = piece;
      step = decompressor->run(in, out);
      ASSERT_NE(step, Decompressor::Step::damaged);
      used_bytes += piece.size() - in.size();
      unpacked += room.substr(0, room.size() - out.size());
    }
    EXPECT_TRUE(unpacked == text + "\n");
    EXPECT_EQ(used_bytes, member.size());
  });
}

TEST_F(Packed, AFileThatIsUnpackedAheadGivesTheSameTextAndErrors) {
  const std::string piece = numbers(0, 10'000);
  const std::string member = compress(".gz", piece);
  std::string text;
  std::string stored;
  while (text.size() < 6 * kMiB) {
    text += piece;
    stored += member;
  }
  EXPECT_TRUE(texts(plan("whole.gz", stored + compress(".gz", "last"))) ==
              (Files{{"whole.gz", text + "last\n"}}));
  EXPECT_THAT(texts(plan("short.gz", stored.substr(0, stored.size() - 3))).back(),
              Pair("error", HasSubstr("is truncated")));
  for (const std::size_t back : {2, 6}) {  // In the length, and in the checksum.
    std::string damaged = stored;
    ++damaged[damaged.size() - back];
    EXPECT_THAT(texts(plan("damaged.gz", damaged)).back(), Pair("error", HasSubstr("is damaged")));
  }
}

TEST_F(Packed, AnArchiveIsAFolder) {
  const Files files{{"./día/", ""},
                    {"./día/1", "\xEF\xBB\xBFone"},
                    {"_SUCCESS", "no"},
                    {".git/config", "no"},
                    {"__MACOSX/._1", "no"},
                    {"_day=2/2.old", xz("two\n")},
                    {"empty", ""},
                    {"in.zip", zip({{"3",
                                     "\xFF\xFE"
                                     "3\0"s}})}};
  for (const std::string& stored : {zip(files), zip(files, "compression=store"), tar(files),
                                    compress(".gz", tar(files)), xz(zip(files))}) {
    EXPECT_THAT(
        texts(plan("a", stored)),
        ElementsAre(Pair("a/día/1", "one\n"), Pair("a/_day=2/2.old", "two\n"), Pair("a/in.zip/3", "3\n")));
  }
  EXPECT_EQ(lines("joined", tar({{"a", "1"}}) + tar({{"b", "2"}})), "1\n2\n");
  EXPECT_EQ(lines("a.tar", tar({})) + lines("a.tgz", compress(".gz", tar({}))) + lines("a.zip", zip({})), "");
  EXPECT_THAT(lines("a", zip({{"_private/data", "1"}})),
              HasSubstr("would be skipped, such as " + folder / "a/_private/data"));
  EXPECT_THAT(lines("a", tar({{"t", "PAR1\x15"}})), HasSubstr("/a/t is a Parquet file"));
}

TEST_F(Packed, ASplitWithNoOptionsGoesByName) {
  const auto by_name = [&](const std::string& name, const std::string& stored) {
    return lines(pack_splits(list_inputs(std::array{folder.write(name, stored)}), kGiB));
  };
  EXPECT_EQ(by_name("a.gz", compress(".gz", "a\n")), "a\n");
  EXPECT_THAT(by_name("a.tar.gz", compress(".gz", tar({{"a", "1"}}))),
              HasSubstr("is a tar archive, not text"));
  rules.refuse_non_text = false;
  EXPECT_EQ(by_name("a.xz", xz("a") + "\n"), xz("a") + "\n");
}

TEST_F(Packed, NestingHasALimit) {
  std::string stored = "deep\n";
  for (std::size_t layer = 0; layer < kMaxPackingLayers; ++layer)
    stored = layer % 2 == 0 ? compress(".gz", stored) : zip({{"z", stored}});
  EXPECT_EQ(lines("in", stored), "deep\n");
  EXPECT_THAT(lines("in", compress(".zst", stored)), HasSubstr("more than 8 layers"));
}

TEST_F(Packed, BadArchivesNameTheFileAndTheRemedy) {
  EXPECT_THAT(lines("a", zip({{"pay", "1\n"}}, "encryption=zipcrypt")),
              AllOf(HasSubstr("/a/pay is encrypted"), HasSubstr("password")));
  EXPECT_THAT(lines("a", zip({{"xl/sheet.xml", "<a/>"}, {"[Content_Types].xml", "<a/>"}})),
              HasSubstr("/a is an office document"));
  EXPECT_THAT(lines("a", zip({{"mimetype", "application/vnd.oasis.opendocument.text"}})),
              HasSubstr("office document"));
  EXPECT_THAT(lines("a", tar({{"b.XLSX", zip({{"xl/sheet.xml", "<a/>"}})}})),
              HasSubstr("/a/b.XLSX is an office document"));

  const Files files{{"one", numbers(0, 300)}, {"two", numbers(300, 300)}};
  std::string flipped = zip(files, "compression=store");
  flipped[flipped.find("160000")] = '2';
  EXPECT_THAT(lines("a", flipped),
              AllOf(HasSubstr("/a/two is damaged"), HasSubstr("pack the archive again")));
  for (const std::string& stored : {zip(files), tar(files), compress(".gz", tar(files))}) {
    const std::size_t end = stored.find_last_not_of('\0');
    for (std::size_t size = 512; size < end; size += 128) {
      for (const std::uint64_t split_bytes : {kKiB, kGiB})
        EXPECT_THAT(lines("a", stored.substr(0, size), split_bytes),
                    AllOf(StartsWith("error"), HasSubstr("truncated")))
            << size;
    }
  }
}

TEST_F(Packed, AZipAccountsForAllOfItsFile) {
  for (const char* format : {"compression=store", "compression=store,zip64"}) {
    const std::string one = zip({{"a", "1\n"}}, format);
    const std::string two = zip({{"b", "2\n"}}, format);
    const std::string commented = one.substr(0, one.size() - 2) + "\xFF\xFF" + std::string(65'535, 'c');
    const auto forms_of = [](const std::string& stored) {
      return std::array{stored, compress(".gz", stored), tar({{"z", stored}})};
    };
    for (const std::string& whole : {one, one + '\0', one + std::string(300'000, '\0'), commented}) {
      for (const std::string& stored : forms_of(whole)) EXPECT_EQ(lines("in", stored), "1\n");
    }
    for (const std::string& broken :
         {one + two, one + one, one + zip({}), zip({}) + one, one + "text\n", commented + "c",
          one + std::string(300'000, '\0') + "text\n", commented.substr(0, commented.size() - 1)}) {
      for (const std::string& stored : forms_of(broken)) {
        EXPECT_THAT(lines("in", stored),
                    AllOf(StartsWith("error: " + folder / "in"), HasSubstr("separate inputs")));
      }
    }
    const std::string outer = zip({{"1.zip", one}, {"2.zip", two}}, format);
    EXPECT_EQ(lines("in", outer), "1\n2\n");
    for (const std::size_t size : {outer.find(one) + one.size(), outer.find(two),
                                   outer.find(two) + two.size(), outer.size() - 30, outer.size() - 1}) {
      ASSERT_THAT(lines("in", outer.substr(0, size)), HasSubstr("truncated")) << size;
      ASSERT_THAT(lines("in", compress(".gz", outer.substr(0, size))), StartsWith("error")) << size;
    }
  }
}

TEST_F(Packed, AWindowBeyondTheBudgetIsNotCalledDamage) {
  // One raw block with "a\n", in a frame that asks for a window of 32 MiB.
  const std::string zstd = "\x28\xB5\x2F\xFD\0\x78\x11\0\0a\n"s;
  for (const std::string& stored : {zstd, xz("a\n", "compression-level=7")}) {
    rules.context.max_window_bytes = 8 * kMiB;
    EXPECT_THAT(lines("in", stored), AllOf(HasSubstr("raise --memory"), Not(HasSubstr("damaged"))));
    rules.context.max_window_bytes = 32 * kMiB;
    EXPECT_EQ(lines("in", stored), "a\n");
  }
}

TEST_F(Packed, EveryCutOfManyMembersGivesTheSameLines) {
  test::for_each_seed(2, [&](std::uint64_t seed) {
    Random random(seed);
    const std::string text = test::random_text(random, 150) + "\n";
    for (const char* suffix : {".gz", ".bz2", ".zst"}) {
      std::string stored;
      const std::string marked = (seed % 2 == 0 ? "\xEF\xBB\xBF" : "") + text;
      for (std::size_t at = 0, size = 1; at < marked.size();
           at += size, size = random.below(marked.size() / 2))
        stored += compress(suffix, marked.substr(at, size)) + std::string(random.below(3), '\0');
      for (std::uint64_t offset = 1; offset < stored.size(); ++offset)
        ASSERT_EQ(lines(cut_at(stored, {offset})), text) << suffix << " at " << offset;
      for (std::uint64_t split_bytes = 1; split_bytes < 2 * stored.size();
           split_bytes += split_bytes / 2 + 1) {
        const std::vector<Split> splits = plan("in", stored, split_bytes);
        ASSERT_GT(splits.size(), 1);
        ASSERT_EQ(lines(splits), text) << suffix << " in splits of " << split_bytes;
      }
    }
  });
}

TEST_F(Packed, OneBzip2StreamIsCutBetweenItsBlocks) {
  test::for_each_seed(2, [&](std::uint64_t seed) {
    Random random(seed);
    const std::string text = numbers(random.below(1000), 40'000) + std::string(300'000, 'x') + "\nend\n";
    std::string stored = compress(".bz2", text);
    const std::vector<Split> splits = plan("in", stored, stored.size() / (1 + random.below(3)));
    EXPECT_TRUE(lines(splits) == text);

    std::uint64_t last_offset = 0;
    std::size_t busy_splits = 0;
    for (const Split& split : splits) {
      LineReader reader(split);
      if (const auto chunk = reader.next(); chunk && busy_splits++ > 0) {
        EXPECT_GT(chunk->offset, std::exchange(last_offset, chunk->offset));
      }
    }
    EXPECT_GT(busy_splits, 2);

    stored[100 + random.below(stored.size() - 200)] ^= 16;
    EXPECT_THAT(lines("in", stored, stored.size()).substr(0, 300),
                AllOf(StartsWith("error"), HasSubstr("compress it again")));
  });
}

TEST_F(Packed, ABzip2MarkInsideABlockIsNoBorder) {
  // A block's header has a bit for each byte value in use. These values spell the mark of a block there.
  std::string letters = "\n";
  for (unsigned bit = 0; bit < 48; ++bit) {
    if ((0x314159265359 >> (47 - bit) & 1) != 0) letters += static_cast<char>(0x20 + bit);
  }
  Random random(1);
  std::string text;
  while (text.size() < 250'000) text += letters[random.below(letters.size())];
  text += '\n';
  const std::string stored = compress(".bz2", text);
  EXPECT_TRUE(lines(cut_at(stored, {1, 5, 10, 20, stored.size() / 3, stored.size() / 2})) == text);
}

TEST_F(Packed, AGzipWithinAGzipIsNeverReadAsAMember) {
  const std::string inner = compress(".gz", "inner\n");
  const std::string text = "first\nbefore " + inner + inner + "\nafter\nlast\n";
  const std::string stored =
      compress(".gz", "first\n") + stored_gzip(text.substr(6, text.size() - 11)) + compress(".gz", "last\n");
  for (std::uint64_t offset = 1; offset < stored.size(); ++offset)
    ASSERT_EQ(lines(cut_at(stored, {offset})), text) << offset;
  EXPECT_EQ(plan("in", stored_gzip(inner + inner + inner), 10).size(), 1);
}

TEST_F(Packed, AFalseMemberThatPassesItsTrialFailsTheJob) {
  // zstd skips this frame, and so the frame inside it, which the true one after it follows without a gap.
  const std::string hidden = compress(".zst", "hidden\nhidden\n");
  const std::string first =
      compress(".zst", "first\n") + "\x50\x2A\x4D\x18" + static_cast<char>(hidden.size()) + "\0\0\0"s;
  const std::string stored = first + hidden + compress(".zst", "last\n");
  EXPECT_EQ(lines("in", stored), "first\nlast\n");
  EXPECT_THAT(lines(cut_at(stored, {first.size()})),
              AllOf(HasSubstr("/in cannot be cut"), HasSubstr("--split-size")));
}

TEST_F(Packed, TheMembersOfAnArchiveSpreadOverSplits) {
  test::for_each_seed(3, [&](std::uint64_t seed) {
    Random random(seed);
    Files files;
    Files expected;
    for (std::uint64_t count = 2 + random.below(30); count > 0; --count) {
      const std::string name = std::to_string(count);
      const std::string text = numbers(count, 1 + random.below(random.chance(0.2) ? 15'000 : 20));
      files.emplace_back(name, random.chance(0.3) ? compress(".zst", text) : text);
      expected.emplace_back("in/" + name, text);
    }
    for (const std::string& stored : {zip(files), zip(files, "compression=store,zip64"), tar(files)}) {
      for (std::uint64_t split_bytes = stored.size() / 8; split_bytes < 2 * stored.size();
           split_bytes += split_bytes / 2) {
        const std::vector<Split> splits = plan("in", stored, split_bytes);
        ASSERT_GT(splits.size(), 1);
        ASSERT_TRUE(texts(splits) == expected) << split_bytes;
      }
    }
  });
  EXPECT_EQ(plan("in", zip({{"only", numbers(0, 1000)}}), 10).size(), 1);
}

TEST_F(Packed, MarkedTextIsDecodedAndNeverCut) {
  // The first character of the second line has a newline's byte in each of these.
  for (const std::string& stored : {"\xFF\xFE\xF1\0\n\0\x0A\x01\n\0"s, "\xFE\xFF\0\xF1\0\n\x01\x0A\0\n"s,
                                    "\xFF\xFE\0\0\xF1\0\0\0\n\0\0\0\x0A\x01\0\0"s}) {
    EXPECT_EQ(lines("in", stored, 1), "ñ\nĊ\n");
    EXPECT_EQ(lines("in", compress(".bz2", stored), 1), "ñ\nĊ\n");
  }
  EXPECT_THAT(lines("in",
                    "\xFF\xFE"
                    "a\0\n\0\0\xD8"
                    "b\0"s),
              HasSubstr("line 2 of " + folder / "in"));
  EXPECT_THAT(lines("in",
                    "\xFF\xFE"
                    "a\0\n\0b"s),
              HasSubstr("line 2 of"));
  EXPECT_THAT(lines("in", "n\0o\0 \0m\0a\0r\0k\0\n\0"s), HasSubstr("--encoding UTF-16LE"));
}

TEST_F(Packed, ANamedEncodingYieldsOnlyToAMark) {
  options.encoding = "cp1252";
  EXPECT_EQ(lines("in", "se\xF1or\n\x80", 1), "señor\n€\n");
  EXPECT_EQ(lines("in", zip({{"a", "\xF1"}, {"b", "\xEF\xBB\xBFñ"}, {"c", "\xFF\xFE\xF1\0"s}}), 1),
            "ñ\nñ\nñ\n");
  EXPECT_THAT(lines("in", numbers(0, 50'000) + "\x81\n"),
              AllOf(HasSubstr("line 50001 of"), HasSubstr("not cp1252 text")));

  options.encoding = "shift_jis";
  std::string stored = "x";
  std::string text = "x";
  for (int count = 0; count < 100'000; ++count) {
    stored += "\x8B\x61";
    text += "蟻";
  }
  EXPECT_TRUE(lines("in", stored) == text + "\n");
  EXPECT_THROW(require_encoding("klingon"), UsageError);
}

TEST_F(Packed, WholeFilesAreTheirPaths) {
  options.format = ReadOptions::Format::files;
  for (const std::string& stored : {""s, zip({{"a", "1"}}), "PAR1\x15"s + numbers(0, 100)})
    EXPECT_EQ(lines("in.zip", stored, 10), folder / "in.zip" + "\n");
}

}  // namespace
}  // namespace formic::storage::packed

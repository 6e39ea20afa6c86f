#include "common/storage/text_reader.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/storage/codec/archive.h"
#include "common/storage/codec/encoding.h"
#include "common/storage/codec/members.h"
#include "common/storage/format/text_check.h"
#include "common/storage/listing.h"
#include "common/storage/local/paths.h"
#include "common/storage/range_opener.h"
#include "common/storage/read_ahead.h"
#include "common/storage/source.h"
#include "common/storage/splits.h"

namespace formic::storage {
namespace {

constexpr std::uint64_t kNoLimit = UINT64_MAX;
/// Small files are read whole by the first look at them.
constexpr std::size_t kFirstLookBytes = 4 * kKiB;
/// The most ranges of one archive. Each range has to read the headers of all the members before it.
constexpr std::uint64_t kMaxArchivePieces = 32;

/// The text of `--format files`: a line with a local path of the file.
class PathSource final : public ByteSource {
 public:
  PathSource(const std::string& path, std::unique_ptr<ByteSource> stored, const ReadContext& context)
      : stored_(std::move(stored)) {
    if (path.find('\n') != std::string::npos)
      throw InputError(fmt::format(
          "{} has a line break in its name, which --format files cannot pass on; rename it", path));
    line_ = (store_for(path).is_remote() ? download(name_of_path(path), context) : path) + '\n';
  }

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = line_.copy(buffer.data(), buffer.size());
    line_.erase(0, count);
    return count;
  }
  [[nodiscard]] std::uint64_t stored_offset() const override { return 0; }
  void require_unchanged() const override { stored_->require_unchanged(); }
  [[nodiscard]] bool is_unpacked() const override { return true; }

 private:
  struct TemporaryFolder {
    ~TemporaryFolder() {
      if (!path.empty()) remove_tree(path);
    }
    std::string path;
  };

  /// Copies a remote file to a local one, and returns its path. The copy keeps the end of the name, since
  /// tools go by suffixes.
  std::string download(std::string_view name, const ReadContext& context) {
    constexpr std::size_t kMaxNameBytes = 255;
    const std::string parent = context.scratch_folder.empty()
                                   ? std::filesystem::temp_directory_path().string()
                                   : absolute_path(context.scratch_folder);
    std::string folder = join_path(parent, "input-XXXXXX");
    if (::mkdtemp(folder.data()) == nullptr) throw_errno("create", folder);
    copies_.path = folder;
    File copy(join_path(folder, name.substr(name.size() - std::min(name.size(), kMaxNameBytes))),
              O_WRONLY | O_CREAT | O_EXCL);
    std::vector<char> buffer(256 * kKiB);
    while (const std::size_t count = stored_->read(buffer)) {
      copy.write({buffer.data(), count});
      if (context.keep_alive) context.keep_alive();
    }
    return copy.path();
  }

  std::unique_ptr<ByteSource> stored_;
  TemporaryFolder copies_;
  std::string line_;
};

/// The codec to undo first. A file with a packed name but no signature is either misnamed text or damaged.
Codec first_codec(const std::string& name, std::string_view start) {
  if (is_packed(start)) return codec_of_content(start);
  const Codec named = codec_of_path(name);
  if (named == Codec::deflate) return named;
  if (!has_packed_name(name) || looks_like_text(start)) return Codec::none;
  refuse_binary_table(name, start);
  if (named != Codec::none) return named;
  throw InputError(fmt::format(
      "{} is damaged, or packed in a way that Formic cannot read; copy it again, or unpack it first", name));
}

/// An empty tar archive is all zeros, and so is known only by its name.
bool is_empty_tar(const std::string& name, BufferedSource& source) {
  constexpr std::size_t kMaxBytes = 64 * kKiB;
  if (!source.peek(1).starts_with('\0')) return false;
  const std::string lower = to_lower(name_of_path(name));
  if (lower.find(".tar") == std::string::npos && !lower.ends_with(".tgz")) return false;
  const std::string_view all = source.peek(kMaxBytes);
  return all.size() < kMaxBytes && all.find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

TextReader::TextReader(Split split, TextRules rules)
    : split_(std::move(split)),
      rules_(std::move(rules)),
      total_bytes_(split_.size_bytes()),
      opener_(std::make_unique<RangeOpener>(rules_.lead_bytes)) {}

TextReader::~TextReader() = default;

bool TextReader::next() {
  if (text_ && archives_.empty()) text_->require_unchanged();
  text_.reset();
  cut_ = nullptr;
  while (!text_ && range_index_ < split_.ranges.size()) {
    if (!archives_.empty()) {
      open_member();
    } else if (!std::exchange(is_range_open_, true)) {
      open_range();
    } else {
      finished_bytes_ += range().length;
      ++range_index_;
      is_range_open_ = false;
    }
  }
  return text_ != nullptr;
}

std::size_t TextReader::read(std::span<char> buffer) {
  const std::size_t count = text_->read(buffer);
  offset_ += count;
  given_bytes_ += count;
  stored_offset_ = text_->stored_offset();
  if (count < buffer.size() && !origin_.is_unpacked && offset_ < range().offset + range().length)
    throw_shorter(range().path);
  if (cut_ != nullptr && cut_->owned_bytes()) {
    // The next range cannot see the byte before its start, so a record that starts exactly there belongs to
    // this range.
    limit_ = std::min(limit_, std::max(origin_.cut_offset + *cut_->owned_bytes(), first_offset_) + 1);
  }
  return count;
}

void TextReader::pass_listed_end() { text_->pass_listed_end(); }

std::uint64_t TextReader::bytes_read() const {
  if (!is_range_open_) return finished_bytes_;
  return finished_bytes_ +
         std::min(std::max(stored_offset_, range().offset) - range().offset, range().length);
}

double TextReader::fraction_read() const {
  return total_bytes_ == 0 ? 1 : static_cast<double>(bytes_read()) / static_cast<double>(total_bytes_);
}

bool TextReader::is_cut() const {
  return range().is_packed && (range().offset > 0 || end_of_cut() != kNoLimit);
}

/// kNoLimit if the range reaches the file's end.
std::uint64_t TextReader::end_of_cut() const {
  const std::uint64_t end = range().offset + range().length;
  return range().is_packed && !rules_.is_probe && end < listed_size_bytes(range()) ? end : kNoLimit;
}

void TextReader::open_range() {
  std::unique_ptr<ByteSource> stored = opener_->open(std::span(split_.ranges).subspan(range_index_));
  const std::string& path = range().path;
  stored_offset_ = stored->stored_offset();
  given_bytes_ = 0;
  if (range().offset > 0 && !range().is_packed) return start_text(std::move(stored), path, stored_offset_);
  if (!split_.options) {
    const Codec codec = codec_of_path(path);
    if (codec != Codec::none && !(codec == Codec::gzip && stored->is_unpacked()))
      stored = read_ahead(decompress({codec, path}, std::move(stored)));
    return start_file(std::make_unique<BufferedSource>(std::move(stored)), path);
  }
  if (split_.options->format != ReadOptions::Format::files) return unpack(std::move(stored), path, 0);
  start_text(std::make_unique<PathSource>(path, std::move(stored), rules_.context), path, 0);
  starts_file_ = true;
}

void TextReader::open_member() {
  Archive& archive = *archives_.back().archive;
  const bool is_outermost = archives_.size() == 1;
  std::unique_ptr<ByteSource> member;
  if (!rules_.is_probe || given_bytes_ < range().length)
    member = is_outermost ? archive.next(range().offset, end_of_cut()) : archive.next();
  if (rules_.context.keep_alive) rules_.context.keep_alive();
  if (member) return unpack(std::move(member), archive.member_name(), archives_.back().layers);
  if (is_outermost) archive.stored().require_unchanged();
  archives_.pop_back();
}

/// Takes off the layers of one file. Then starts the file's text or, if the file is an archive, opens it.
void TextReader::unpack(std::unique_ptr<ByteSource> stored, const std::string& name, std::size_t layers) {
  const auto add_layer = [&] {
    if (++layers <= kMaxPackingLayers) return;
    throw InputError(fmt::format("{} is packed in more than {} layers; unpack the outer ones first", name,
                                 kMaxPackingLayers));
  };
  auto source = std::make_unique<BufferedSource>(std::move(stored));
  if (source->peek(kFirstLookBytes).empty() && !archives_.empty()) return;
  if (is_empty_tar(name, *source)) return;
  for (Codec codec = first_codec(name, source->peek(kFirstLookBytes)); codec != Codec::none;
       codec = codec_of_content(source->peek(kFirstLookBytes))) {
    if (layers == 0 && is_cut()) return open_cut(codec);
    add_layer();
    std::unique_ptr<ByteSource> content =
        decompress({codec, name, rules_.context.max_window_bytes}, std::move(source));
    // An inner layer shares its source with an archive.
    source =
        std::make_unique<BufferedSource>(layers == 1 ? read_ahead(std::move(content)) : std::move(content));
    if (is_empty_tar(name, *source)) return;
  }
  const std::optional<ArchiveFormat> format = archive_format(source->peek(kFirstLookBytes));
  if (!format) return start_file(std::move(source), name);
  add_layer();
  const std::uint64_t size_bytes = source->can_seek() ? listed_size_bytes(range()) : 0;
  archives_.push_back({std::make_unique<Archive>(*format, name, std::move(source), size_bytes), layers});
}

void TextReader::open_cut(Codec codec) {
  const FileRange& own = range();
  std::unique_ptr<CutSource> source = decompress_cut(
      {codec, own.path, rules_.context.max_window_bytes},
      [this, &own](std::uint64_t offset) { return opener_->reopen(own, offset); }, own.offset, end_of_cut());
  if (!source) return;
  cut_ = source.get();
  if (own.offset == 0) return start_file(std::make_unique<BufferedSource>(std::move(source)), own.path);
  const std::uint64_t cut_offset = source->first_offset() << kCutOffsetShift;
  start_text(std::move(source), own.path, cut_offset);
  origin_.cut_offset = cut_offset;
}

void TextReader::start_file(std::unique_ptr<BufferedSource> source, const std::string& name) {
  std::string_view start = source->peek(kFirstLookBytes);
  refuse_binary_table(name, start);
  if (split_.options) {
    // A byte order mark overrules the option, so that a folder may mix the two kinds.
    std::string encoding(encoding_of_mark(start));
    if (encoding.empty() && !split_.options->encoding.empty())
      encoding = without_bom(start).size() < start.size() ? "UTF-8" : split_.options->encoding;
    if (!encoding.empty()) {
      source = std::make_unique<BufferedSource>(decode_text(encoding, name, std::move(source)));
      start = source->peek(kFirstLookBytes);
    }
  }
  if (rules_.refuse_non_text) refuse_unless_text(name, start);
  const std::size_t mark_bytes = start.size() - without_bom(start).size();
  source->skip(mark_bytes);
  start_text(std::move(source), name, mark_bytes);
  starts_file_ = true;
  // The first record belongs to the first range, even if that holds no more than the byte order mark.
  if (range().length > 0) limit_ = std::max(limit_, offset_ + 1);
}

void TextReader::start_text(std::unique_ptr<ByteSource> source, const std::string& name,
                            std::uint64_t offset) {
  text_ = std::move(source);
  origin_ = {.name = &name, .serial = origin_.serial + 1, .is_unpacked = text_->is_unpacked()};
  starts_file_ = false;
  first_offset_ = offset_ = offset;
  if (!origin_.is_unpacked) {
    limit_ = range().offset + range().length;
  } else {
    limit_ = rules_.is_probe ? offset + range().length - given_bytes_ : kNoLimit;
  }
}

std::uint64_t count_packed_pieces(const InputFile& file, std::uint64_t wanted, bool may_cut_records) {
  const OpenFile open_file = store_for(file.path).opener(Wait::briefly);
  const OpenAt open_at = [&](std::uint64_t offset) {
    return open_file(file.range(0, 0), offset, 512 * kKiB);
  };
  try {
    auto stored = std::make_unique<BufferedSource>(open_at(0));
    if (!stored->can_seek()) return 1;
    const CompressedFile compressed{codec_of_content(stored->peek(kStartBytes)), file.path,
                                    kLargestWindowBytes};
    if (compressed.codec != Codec::none) {
      if (!may_cut_records) return 1;
      BufferedSource content(decompress(compressed, std::move(stored)));
      return is_plain_text(content.peek(kStartBytes)) && has_many_members(compressed, open_at) ? wanted : 1;
    }
    const std::optional<ArchiveFormat> format = archive_format(stored->peek(kStartBytes));
    if (!format) return 1;
    Archive archive(*format, file.path, std::move(stored), file.size_bytes);
    std::uint64_t members = 0;
    while (members < std::min(wanted, kMaxArchivePieces) && archive.next()) ++members;
    return std::max<std::uint64_t>(members, 1);
  } catch (const InputError&) {
    return 1;  // The file's task will report it.
  }
}

}  // namespace formic::storage

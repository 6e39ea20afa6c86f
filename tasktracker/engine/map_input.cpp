#include "tasktracker/engine/map_input.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "common/storage/format/scanners.h"
#include "tasktracker/engine/bad_records.h"

namespace formic::engine {
namespace {

static_assert(storage::kChunkPaddingBytes >= detail::kScanBytes);

constexpr std::size_t kBatchLines = 128;

// Global, since a signal handler takes no argument by which to find the input.
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
thread_local const MapInput* volatile active_input = nullptr;

void print_position(std::string_view event) {
  std::array<char, 5000> buffer;
  const MapInput* input = active_input;
  const std::string_view position = input == nullptr ? std::string_view() : input->describe_position(buffer);
  if (!position.empty()) {
    for (const std::string_view text : {event, position, std::string_view("\n")}) {
      if (::write(STDERR_FILENO, text.data(), text.size()) < 0) break;
    }
  }
}

void print_position_and_die(int signal) {
  print_position("map crashed at ");
  static_cast<void>(std::raise(signal));
}

}  // namespace

std::string_view with_plain_line_ends(std::string_view lines, bool lone_cr_ends_line, std::string& storage) {
  std::size_t cr = lines.find('\r');
  if (cr == std::string_view::npos) return lines;
  storage.clear();
  for (; cr != std::string_view::npos; cr = lines.find('\r')) {
    storage += lines.substr(0, cr);
    lines.remove_prefix(cr + 1);
    if (!lines.starts_with('\n')) storage += lone_cr_ends_line ? '\n' : '\r';
  }
  storage += lines;
  const std::size_t size = storage.size();
  storage.append(storage::kChunkPaddingBytes, '\0');
  return {storage.data(), size};
}

MapInput::MapInput(Split split, Watcher watcher, storage::LineRules rules, BadRecords* bad)
    : rules_(std::move(rules)),
      rows_(storage::is_csv(split) ? std::make_unique<RowInput>(split, watcher, rules_, bad) : nullptr),
      reader_(rows_ ? Split() : std::move(split), rules_),
      watcher_(std::move(watcher)),
      bad_(bad) {
  active_input = this;
}

MapInput::~MapInput() { active_input = nullptr; }

void MapInput::report_crashes() {
  static std::array<char, 64 * kKiB> stack;  // The handler needs its own, in case the stack overflowed.
  const stack_t alternate{.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  ::sigaltstack(&alternate, nullptr);
  static_cast<void>(std::atexit([] { print_position("map called exit at "); }));
  struct sigaction action {};
  action.sa_handler = print_position_and_die;
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP})
    ::sigaction(signal, &action, nullptr);
}

const storage::LineChunk* MapInput::next_chunk() {
  if (!rows_) watcher_(fraction_ = reader_.fraction_read());
  chunk_ = rows_ ? rows_->next_text() : reader_.next();
  return chunk_ ? &*chunk_ : nullptr;
}

std::string_view MapInput::chunk_as_lines() {
  const storage::LineChunk& chunk = chunk_.value();
  if (rows_) return chunk.text;
  const bool file_has_no_lf = chunk.starts_file && chunk.delimiter_added;
  const std::string_view lines = with_plain_line_ends(
      chunk.text, rules_.lone_cr_ends_line || (rules_.cr_stands_in_for_lf && file_has_no_lf), plain_lines_);
  detail::find_line_ends(lines, ends_);
  if (good_lines_ahead() < ends_.size()) return without_bad_lines(lines);
  line_count_ += ends_.size();
  return lines;
}

std::uint64_t MapInput::good_lines_ahead() const {
  return (bad_ == nullptr ? BadRecords::kNone : bad_->first_from(line_count_)) - line_count_;
}

std::string_view MapInput::without_bad_lines(std::string_view lines) {
  good_lines_.clear();
  std::size_t start = 0;
  for (const std::uint32_t end : ends_) {
    if (bad_->contains(line_count_++)) {
      ++left_out_count_;
    } else {
      good_lines_ += lines.substr(start, end + 1 - start);
    }
    start = end + 1;
  }
  return good_lines_;
}

void MapInput::for_each_in_chunk(const RecordVisitor& visit) {
  const storage::LineChunk& chunk = chunk_.value();
  const auto ends_line = [](char byte) { return byte == '\n' || byte == '\r'; };
  for (std::size_t start = 0; start < chunk.text.size(); ++line_count_) {
    const std::string_view rest = chunk.text.substr(start);
    const std::string_view record =
        rules_.lone_cr_ends_line ? std::string_view(rest.begin(), std::ranges::find_if(rest, ends_line))
                                 : rest.substr(0, rest.find(rules_.delimiter));
    const bool ends_in_crlf = rules_.lone_cr_ends_line && rest.substr(record.size()).starts_with("\r\n");
    const std::size_t stored_bytes = record.size() + (ends_in_crlf ? 2 : rules_.delimiter.size());
    if (good_lines_ahead() == 0) {
      ++left_out_count_;
    } else {
      // A byte order mark counts as part of the first record, as in Hadoop.
      visit(record, chunk.starts_file && start == 0 ? 0 : chunk.offset + start, stored_bytes);
    }
    start += stored_bytes;
  }
}

/// False at the end.
bool MapInput::start_chunk() {
  const storage::LineChunk* chunk = next_chunk();
  if (chunk == nullptr) return false;
  const bool follows_on = first_line_number_ > 0 && chunk->origin.serial == origin_.serial;
  origin_ = chunk->origin;
  first_line_number_ = follows_on ? first_line_number_ + chunk_lines_ : chunk->starts_file ? 1 : 0;
  batch_ = {.chunk = chunk->text, .file = *origin_.name, .chunk_offset = chunk->offset};
  return true;
}

const detail::LineBatch* MapInput::next_block() {
  is_in_block_ = false;
  if (!start_chunk()) return nullptr;
  line_count_ += chunk_lines_ =
      storage::fastest_scanner().count_newlines(batch_.chunk.data(), batch_.chunk.size());
  is_in_block_ = true;
  return &batch_;
}

const detail::LineBatch* MapInput::next_batch() {
  if (replay_ != Replay::none)
    return std::exchange(replay_, Replay::given) == Replay::due ? &batch_ : nullptr;
  for (;; ++next_end_, ++line_count_, ++left_out_count_) {
    if (next_end_ == ends_.size()) {
      if (!start_chunk()) return nullptr;
      detail::find_line_ends(batch_.chunk, ends_);
      chunk_lines_ = ends_.size();
      next_end_ = 0;
    }
    if (good_lines_ahead() > 0) break;
  }
  watcher_(fraction_);
  batch_.start = next_end_ == 0 ? 0 : ends_[next_end_ - 1] + 1;
  batch_.ends = &ends_[next_end_];
  batch_.count = std::min<std::uint64_t>({kBatchLines, ends_.size() - next_end_, good_lines_ahead()});
  next_end_ += batch_.count;
  line_count_ += batch_.count;
  return &batch_;
}

void MapInput::on_failure(FailureHandler handler) {
  if (rows_) return rows_->on_failure(std::move(handler));
  on_failure_ = std::move(handler);
}

std::uint64_t MapInput::record_number() const {
  if (rows_) return rows_->record_number();
  return line_count_ - static_cast<std::uint64_t>(batch_.ends + batch_.count - current_end());
}

void MapInput::replay_record(const std::function<void()>& map) {
  if (rows_) return rows_->replay_record(map);
  const detail::LineBatch whole = batch_;
  batch_.ends = current_end();
  batch_.start = batch_.ends == ends_.data() ? 0 : batch_.ends[-1] + 1;
  batch_.count = 1;
  replay_ = Replay::due;
  map();
  replay_ = Replay::none;
  batch_ = whole;
}

std::string_view MapInput::describe_position(std::span<char> buffer) const {
  if (rows_) return rows_->describe_position(buffer);
  const std::uint32_t* end = current_end();
  if (end == nullptr && !is_in_block_) return {};
  const auto line = is_in_block_ ? 0 : static_cast<std::size_t>(end - ends_.data());
  const char* const start = buffer.data();
  if (is_in_block_) {
    buffer = {fmt::format_to_n(buffer.data(), buffer.size(), "the {} lines from ", chunk_lines_).out,
              std::to_address(buffer.end())};
  }
  const std::uint64_t offset = batch_.chunk_offset + (line == 0 ? 0 : ends_[line - 1] + 1);
  const auto written =
      origin_.cut_offset > 0
          ? fmt::format_to_n(
                buffer.data(), buffer.size(), "the line at byte {} of the text packed from byte {} of {}",
                offset - origin_.cut_offset, origin_.cut_offset >> storage::kCutOffsetShift, batch_.file)
      : first_line_number_ == 0
          ? fmt::format_to_n(buffer.data(), buffer.size(), "the line at byte {} of {}", offset, batch_.file)
          : fmt::format_to_n(buffer.data(), buffer.size(), "line {} (byte {}) of {}",
                             first_line_number_ + line, offset, batch_.file);
  return {start, written.out};
}

}  // namespace formic::engine

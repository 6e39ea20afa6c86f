#include "common/storage/s3/staging.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/s3/escaping.h"
#include "common/storage/s3/url.h"

namespace formic::storage {
namespace {

constexpr std::string_view kFormat = "formic-staging";
constexpr std::string_view kVersion = "1";
constexpr std::string_view kState = "state";
constexpr std::string_view kAttempt = "attempt-";
constexpr std::string_view kSide = "side-";

[[noreturn]] void throw_damaged(const s3::Place& place) {
  throw Error(fmt::format("{} is damaged; run the job again", place.url()));
}

AttemptId attempt_in(const std::vector<std::string>& row, const s3::Place& place) {
  const std::optional<AttemptId> attempt = parse_number<AttemptId>(row.front());
  if (!attempt) throw_damaged(place);
  return *attempt;
}

}  // namespace

Staging::Staging(const std::string& url, s3::Patience patience)
    : output_(parse_s3_url(url).place), name_(url.substr(url.rfind('/') + 1)), client_(patience) {
  // The URL may have come in a message, and only what stage_output named may be removed.
  if (!name_.starts_with(kFolderPrefix) || output_.key.size() <= name_.size()) {
    throw Error(fmt::format("{} is not a staging folder", url));
  }
  output_.key.resize(output_.key.size() - name_.size());
}

s3::Place Staging::record(std::string_view kind, std::optional<std::uint64_t> number) const {
  return output_ + fmt::format("{}/{}{}", name_, kind, number ? std::to_string(*number) : "");
}

std::optional<Staging::Rows> Staging::read(const s3::Place& place) {
  const std::optional<std::string> text = s3::get(client_, place);
  if (!text) return std::nullopt;
  Rows rows;
  for (const std::string_view line : split(*text, '\n')) {
    if (line.empty()) continue;
    rows.emplace_back();
    for (const std::string_view word : split(line, ' ')) {
      std::optional<std::string> decoded = s3::url_decoded(word);
      if (!decoded) throw_damaged(place);
      rows.back().push_back(std::move(*decoded));
    }
  }
  if (rows.empty() || rows[0].size() != 2 || rows[0][0] != kFormat) throw_damaged(place);
  if (rows[0][1] != kVersion) {
    throw Error(fmt::format("{} has version {}, and this Formic reads version {}; use one release throughout",
                            place.url(), rows[0][1], kVersion));
  }
  rows.erase(rows.begin());
  return rows;
}

void Staging::write(const s3::Place& place, const Rows& rows) {
  std::string text = fmt::format("{} {}\n", kFormat, kVersion);
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& word : row) text.append(s3::url_encoded(word, "/")) += ' ';
    text.back() = '\n';
  }
  if (text.size() > s3::kMaxReplyBytes) {
    throw Error(
        fmt::format("{} would exceed {}; write fewer files", place.url(), format_bytes(s3::kMaxReplyBytes)));
  }
  s3::put(client_, place, text);
}

std::optional<Staging::State> Staging::read_state() {
  const s3::Place place = record(kState);
  const std::optional<Rows> rows = read(place);
  if (!rows) return std::nullopt;
  if (rows->empty()) throw_damaged(place);
  State state{.committing = rows->front().front() == "committing"};
  for (const auto& row : std::span(*rows).subspan(1)) state.attempts.push_back(attempt_in(row, place));
  return state;
}

void Staging::write_state(const State& state) {
  Rows rows{{state.committing ? "committing" : "open"}};
  for (const AttemptId attempt : state.attempts) rows.push_back({std::to_string(attempt)});
  write(record(kState), rows);
}

void Staging::remove_state() { s3::remove(client_, record(kState)); }

std::optional<std::vector<PendingFile>> Staging::read_files(AttemptId attempt) {
  const s3::Place place = record(kAttempt, attempt);
  const std::optional<Rows> rows = read(place);
  if (!rows) return std::nullopt;
  std::vector<PendingFile> files;
  for (const std::vector<std::string>& row : *rows) {
    if (row.size() < 2) throw_damaged(place);
    files.push_back({row[0], row[1], std::vector(row.begin() + 2, row.end())});
  }
  return files;
}

void Staging::write_files(AttemptId attempt, std::span<const PendingFile> files) {
  Rows rows;
  for (const PendingFile& file : files) {
    rows.push_back({file.name, file.upload_id});
    rows.back().insert(rows.back().end(), file.etags.begin(), file.etags.end());
  }
  write(record(kAttempt, attempt), rows);
  require_open();
}

void Staging::write_side(std::uint32_t map, AttemptId attempt) {
  write(record(kSide, map), {{std::to_string(attempt)}});
  require_open();
}

void Staging::require_open() {
  if (s3::inspect(client_, record(kState))) return;
  clear();
  throw Error(
      fmt::format("the staging folder {} is gone: the job has ended, or this worker has another "
                  "AWS_ENDPOINT_URL than the submitter",
                  record("").url()));
}

std::vector<AttemptId> Staging::read_sides() {
  const std::vector<std::string> keys = keys_under(record(kSide));
  std::vector<AttemptId> attempts(keys.size());
  s3::in_parallel(keys.size(), kThreads, [&](std::size_t index) {
    const s3::Place place{output_.bucket, keys[index]};
    const Rows rows = read(place).value_or(Rows());
    if (rows.empty()) throw_damaged(place);
    attempts[index] = attempt_in(rows.front(), place);
  });
  return attempts;
}

std::vector<std::string> Staging::keys_under(const s3::Place& prefix) {
  std::vector<std::string> keys;
  s3::list(client_, prefix, s3::Depth::all, [&](s3::ObjectPage& page) {
    for (s3::Object& object : page.objects) keys.push_back(std::move(object.key));
    return true;
  });
  return keys;
}

void Staging::abort_uploads(std::span<const PendingFile> files) {
  for (const PendingFile& file : files) {
    if (!file.upload_id.empty()) s3::abort_upload(client_, output_ + file.name, file.upload_id);
  }
}

/// An attempt that dies as it starts an upload, or loses the reply, never learns the id.
void Staging::abort_unrecorded(const PendingFile& file) {
  const s3::Place place = output_ + file.name;
  std::vector<std::string> ids;
  try {
    ids = s3::uploads_to(client_, place);
  } catch (const s3::Refusal&) {
    return;  // Listing uploads takes a permission of its own, and the records are to go even without it.
  }
  for (const std::string& id : ids) s3::abort_upload(client_, place, id);
}

void Staging::clear(std::span<const AttemptId> published) {
  // Another job can take the output only while it holds nothing. Then the uploads to its keys are that job's.
  std::vector<std::string> keys = keys_under(output_ + kFolderPrefix);
  const std::string own = record("").key;
  const bool is_alone = std::ranges::none_of(keys, [&](const std::string& key) {
    return !key.starts_with(own) && key.ends_with(fmt::format("/{}", kState));
  });
  std::erase_if(keys, [&](const std::string& key) { return !key.starts_with(own); });
  s3::in_parallel(keys.size(), kThreads, [&](std::size_t index) {
    const std::string_view name = std::string_view(keys[index]).substr(own.size());
    const std::optional<AttemptId> attempt =
        name.starts_with(kAttempt) ? parse_number<AttemptId>(name.substr(kAttempt.size())) : std::nullopt;
    if (const auto files = attempt ? read_files(*attempt) : std::nullopt) {
      if (std::ranges::find(published, *attempt) == published.end()) abort_uploads(*files);
      for (const PendingFile& file : *files) {
        if (is_alone) abort_unrecorded(file);
      }
    }
    s3::remove(client_, {output_.bucket, keys[index]});
  });
}

}  // namespace formic::storage

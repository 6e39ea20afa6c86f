#include "common/storage/s3/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/storage/output_errors.h"
#include "common/storage/s3/staging.h"
#include "common/storage/s3/url.h"

namespace formic::storage {
namespace {

constexpr std::string_view kSuccess = "_SUCCESS";
/// The end of the job clears what a worker could not.
constexpr s3::Patience kInPassing{.retry_s = 1, .first_retry_s = 1, .stall_s = 5};

/// For a step whose failure must not stop the caller. Returns why it failed, if so.
std::optional<std::string> try_to(const std::function<void()>& step) noexcept {
  try {
    step();
    return std::nullopt;
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

/// The first name in the output, with any slashes, that is not `ignored`.
std::optional<std::string> find_in_output(Staging& staging,
                                          const std::function<bool(std::string_view)>& ignored) {
  std::optional<std::string> found;
  s3::list(staging.client(), staging.output(), s3::Depth::all, [&](const s3::ObjectPage& page) {
    for (const s3::Object& object : page.objects) {
      std::string name = object.key.substr(staging.output().key.size());
      if (!found && !ignored(name)) found = std::move(name);
    }
    return !found;
  });
  return found;
}

bool is_staged(std::string_view name) { return name.starts_with(Staging::kFolderPrefix); }

void refuse_if_taken(Staging& staging, const std::string& url) {
  const auto name =
      find_in_output(staging, [&](std::string_view found) { return found.starts_with(staging.name()); });
  if (!name) return;
  if (!is_staged(*name)) throw_output_exists(url);
  throw Error(
      fmt::format("output {} already exists: another job is writing it; if that job is gone, remove {}/{}/",
                  url, url, name->substr(0, name->find('/'))));
}

bool was_made_by(Staging& staging, std::string_view name, const std::string& maker) {
  const std::optional<s3::ReplyHead> head = s3::inspect(staging.client(), staging.output() + name);
  return head && head->maker == maker;
}

/// Not the mark of the files, since a task may write one of that name too.
std::string success_maker(const Staging& staging) { return staging.name() + "/commit"; }
bool has_succeeded(Staging& staging) { return was_made_by(staging, kSuccess, success_maker(staging)); }

[[noreturn]] void throw_removed(const OutputSpec& output) {
  throw Error(
      fmt::format("cannot commit {}: its staging folder {} or an upload was removed, or the JobTracker has "
                  "another AWS_ENDPOINT_URL than the submitter",
                  output.path, output.staging));
}

/// An attempt with no record gives one file with no name.
std::vector<PendingFile> files_of(Staging& staging, std::span<const AttemptId> attempts) {
  std::vector<std::vector<PendingFile>> lists(attempts.size());
  s3::in_parallel(attempts.size(), Staging::kThreads, [&](std::size_t index) {
    lists[index] = staging.read_files(attempts[index]).value_or(std::vector<PendingFile>(1));
  });
  std::vector<PendingFile> files;
  for (std::vector<PendingFile>& list : lists) std::ranges::move(list, std::back_inserter(files));
  return files;
}

/// Nothing appears until all is checked and the list of attempts is stored, so a repeat publishes the same.
void publish(Staging& staging, const OutputSpec& output, const Staging::State& plan, bool is_repeat) {
  std::vector<PendingFile> files = files_of(staging, plan.attempts);
  if (std::ranges::any_of(files, [](const PendingFile& file) { return file.etags.empty(); }))
    throw_removed(output);
  std::ranges::sort(files, {}, &PendingFile::name);
  const auto twin = std::ranges::adjacent_find(files, {}, &PendingFile::name);
  if (twin != files.end()) throw_same_name(twin->name);
  if (!is_repeat) {
    if (find_in_output(staging, is_staged)) throw_output_exists(output.path);
    staging.write_state(plan);
  }
  s3::in_parallel(files.size(), Staging::kThreads, [&](std::size_t index) {
    const PendingFile& file = files[index];
    if (!s3::finish_upload(staging.client(), staging.output() + file.name, file.upload_id, file.etags) &&
        !was_made_by(staging, file.name, staging.name())) {
      throw_removed(output);
    }
  });
  if (output.mark_success) {
    s3::put(staging.client(), staging.output() + kSuccess, "", success_maker(staging));
  } else if (files.empty()) {
    s3::put(staging.client(), staging.output(), "");
  }
}

/// Takes back what a commit that failed had published.
void retract(Staging& staging, std::span<const AttemptId> attempts) {
  const std::vector<PendingFile> files = files_of(staging, attempts);
  s3::in_parallel(files.size(), Staging::kThreads, [&](std::size_t index) {
    const std::string& name = files[index].name;
    if (was_made_by(staging, name, staging.name())) s3::remove(staging.client(), staging.output() + name);
  });
}

}  // namespace

OutputSpec stage_s3_output(const std::string& url) {
  S3Url parsed = parse_s3_url(url);
  std::string& key = parsed.place.key;
  key.resize(key.find_last_not_of('/') + 1);
  if (key.empty())
    throw Error(fmt::format("output {0} is a whole bucket; name a new folder, such as {0}out", parsed.root));
  std::uint64_t bits = 0;
  if (::getentropy(&bits, sizeof bits) != 0) throw_errno("draw", "random bytes");
  OutputSpec output{.path = parsed.root + key};
  output.staging = fmt::format("{}/{}{:016x}", output.path, Staging::kFolderPrefix, bits);

  Staging staging(output.staging, s3::kInteractive);
  refuse_if_taken(staging, output.path);
  try {
    if (s3::inspect(staging.client(), parsed.place)) throw_output_exists(output.path);
  } catch (const s3::Refusal& refusal) {
    if (refusal.status != s3::kForbidden) throw;  // A policy may allow `key/*` alone.
  }
  staging.write_state({});
  try {
    // Of two jobs that start at once, at least one sees the other now.
    refuse_if_taken(staging, output.path);
  } catch (const Error&) {
    try_to([&] { staging.remove_state(); });
    throw;
  }
  return output;
}

std::optional<std::string> obstacle_to_s3_commit(const OutputSpec& output) {
  try {
    Staging staging(output.staging, s3::kInteractive);
    if (find_in_output(staging, [&](std::string_view name) { return !name.starts_with(staging.name()); }))
      return std::nullopt;
    throw_removed(output);
  } catch (const Error& failure) {
    return fmt::format("the JobTracker cannot use the output: {}", failure.what());
  }
}

void withdraw_s3_attempt(const std::string& staging_url, AttemptId attempt) noexcept {
  try_to([&] {
    Staging staging(staging_url, kInPassing);
    const std::optional<std::vector<PendingFile>> files = staging.read_files(attempt);
    if (!files) return;
    // While the job runs the record stays, since it names the keys that may have uploads which it lacks.
    staging.read_state() ? staging.abort_uploads(*files) : staging.clear();
  });
}

void commit_s3_output(const OutputSpec& output, std::span<const AttemptId> winners) {
  Staging staging(output.staging);
  std::optional<Staging::State> state = staging.read_state();
  if (!state) {
    if (output.mark_success ? !has_succeeded(staging) : !find_in_output(staging, is_staged))
      throw_removed(output);
    state.emplace();
  } else if (!state->committing) {
    state = {true, staging.read_sides()};
    state->attempts.insert(state->attempts.end(), winners.begin(), winners.end());
    publish(staging, output, *state, /*is_repeat=*/false);
  } else if (!has_succeeded(staging)) {
    publish(staging, output, *state, /*is_repeat=*/true);
  }
  // With no _SUCCESS, only this tells an abort that the output is to stay.
  if (!output.mark_success) staging.remove_state();
  try_to([&] {
    if (output.mark_success) staging.remove_state();
    staging.clear(state->attempts);
  });
}

std::optional<std::string> abort_s3_output(const OutputSpec& output) noexcept {
  return try_to([&] {
    Staging staging(output.staging, output.path.empty() ? s3::kInteractive : s3::Patience{});
    const std::optional<Staging::State> state = staging.read_state();
    if (state && state->committing && !has_succeeded(staging)) retract(staging, state->attempts);
    staging.remove_state();
    staging.clear();
  });
}

}  // namespace formic::storage

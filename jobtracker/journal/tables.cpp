#include "jobtracker/journal/tables.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <map>
#include <string_view>

#include "common/base/error.h"
#include "common/base/overloaded.h"
#include "common/model/records.h"
#include "common/wire/codec.h"
#include "common/wire/version1.h"
#include "jobtracker/journal/journal.h"

namespace formic::journal {
namespace {

std::vector<StageDefinition> graph_of(wire::SubmissionV1& old) {
  std::vector<StageSpec>& stages = old.spec.stages;
  for (StageSpec& stage : stages) stage.plan = old.spec.plan;
  if (!stages.front().is_command()) {
    return map_reduce(stages.front(), std::move(old.splits),
                      stages.size() > 1 ? std::optional(stages.back()) : std::nullopt);
  }
  StageDefinition commands{stages.front(),
                           {.inputs = std::move(old.inputs),
                            .first_index = old.spec.first_index,
                            .indexes = std::move(old.indexes)}};
  commands.spec.state = old.spec.state;
  commands.spec.stdout_path = old.spec.stdout_path;
  commands.spec.stderr_path = old.spec.stderr_path;
  return {std::move(commands)};
}

/// Decodes a job's description as version 1 of the journal stored it, and makes a graph of it. Throws Error
/// if the bytes are anything else.
JobAdded job_from_version1(std::string_view bytes) {
  auto record = wire::decode<wire::RecordV1>(bytes);
  auto* added = std::get_if<wire::JobAddedV1>(&record);
  if (added == nullptr || added->submission.spec.stages.empty()) throw Error("a job has no description");
  wire::SubmissionV1& old = added->submission;
  old.spec.program.parameters = std::move(old.spec.parameters);
  Submission submission{.token = old.token,
                        .spec = {old.spec.name,
                                 old.spec.queue,
                                 old.spec.policy,
                                 {old.spec.program},
                                 old.spec.output,
                                 old.spec.terms},
                        .stages = graph_of(old),
                        .refuse_if_busy = old.refuse_if_busy};
  submission.stages.front().tasks.seconds = std::move(old.task_seconds);
  return {added->job, added->submitted_s, std::make_shared<const Submission>(std::move(submission))};
}

constexpr std::uint64_t kApplicationId = 0x464D4A4E;  // "FMJN"
/// Pages of attempts are small, since nothing is stored, and so nothing is launched, while one is read.
constexpr std::size_t kPageBytes = 128 * kKiB;
constexpr std::uint64_t kNoKey = 0;
/// The kind of a JobAdded whose job has ended. No record has this ordinal.
constexpr std::uint64_t kKeptSubmission = 0;

/// A record's ordinal in records.capnp.
template <class Kind>
std::uint64_t kind_of() {
  return Record(Kind{}).index() + 1;
}

/// SQLite checks its own structure, but not the bytes that it keeps.
std::uint64_t checksum_of(std::string_view bytes, std::uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// An attempt's checksum covers its key, since a damaged key would hide it from its job.
std::uint64_t seed_of(JobId job, AttemptId attempt) { return std::rotl(job, 32) ^ attempt; }

/// Replaces the record of the same kind and key.
void put(Database& database, const Record& record, const Database::Value& key) {
  const std::string bytes = wire::encode(record);
  database.run(
      "INSERT INTO records VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET checksum = ?3, record = ?4",
      {record.index() + 1, key, checksum_of(bytes), bytes});
}

void put_attempt(Database& database, const Record& record, const AttemptRecord& attempt) {
  const std::string bytes = wire::encode(record);
  database.run(
      "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?)",
      {attempt.task.job, attempt.id, checksum_of(bytes, seed_of(attempt.task.job, attempt.id)), bytes});
}

/// The key of one of a job's extensions or steps. Those of one job sort together, and in order.
std::string part_key(JobId job, std::uint64_t serial) { return fmt::format("{:016x}{:08x}", job, serial); }

template <class Kind>
void erase_parts(Database& database, JobId job) {
  database.run("DELETE FROM records WHERE kind = ? AND key >= ? AND key < ?",
               {kind_of<Kind>(), part_key(job, 0), part_key(job + 1, 0)});
}

template <class Kind>
void erase(Database& database, JobId job) {
  database.run("DELETE FROM records WHERE kind = ? AND key = ?", {kind_of<Kind>(), job});
}

/// The submission of a job that did not succeed is needed to rerun it, and to list the tasks that never
/// began. That of a MapReduce job is also needed to print a map's input.
void keep_submission_if_of_use(Database& database, const JobReport& job) {
  const bool has_maps = std::ranges::count(job.stages, StageKind::map, &StageReport::kind) > 0;
  if (job.state == JobState::succeeded && !has_maps) return;
  database.run("UPDATE OR REPLACE records SET kind = ? WHERE kind = ? AND key = ?",
               {kKeptSubmission, kind_of<JobAdded>(), job.id});
}

/// `row` holds a checksum and a record.
void check_row(const Database& database, const Row& row, std::uint64_t seed) {
  if (checksum_of(row.bytes(1), seed) != row.number(0)) database.throw_damaged("a record fails its checksum");
}

Record record_in(const Database& database, const Row& row, std::uint64_t seed = 0) {
  check_row(database, row, seed);
  try {
    return wire::decode<Record>(row.bytes(1));
  } catch (const Error& failure) {
    database.throw_damaged(failure.what());
  }
}

/// For a row of `records` that holds a checksum, a record and its kind.
Record record_of_version(const Database& database, const Row& row, std::uint64_t version) {
  const bool describes_job = row.number(2) == kKeptSubmission || row.number(2) == kind_of<JobAdded>();
  if (version > 1 || !describes_job) return record_in(database, row);
  check_row(database, row, 0);
  try {
    return job_from_version1(row.bytes(1));
  } catch (const Error& failure) {
    database.throw_damaged(failure.what());
  }
}

std::uint64_t version_of(Database& database) { return database.number("PRAGMA user_version"); }

template <class Kind>
void apply_steps(Database& database, JobId job, Submission& submission) {
  database.run("SELECT checksum, record FROM records WHERE kind = ? AND key >= ? AND key < ?",
               {kind_of<Kind>(), part_key(job, 0), part_key(job + 1, 0)}, [&](const Row& row) {
                 const Record record = record_in(database, row);
                 const auto* step = std::get_if<Kind>(&record);
                 if (step == nullptr || !apply(*step, submission))
                   database.throw_damaged("a step is out of place");
                 return true;
               });
}

void judge_attempt(Database& database, JobId job, AttemptId id, AttemptState state) {
  std::optional<Record> record;
  database.run("SELECT checksum, record FROM attempts WHERE job = ? AND id = ?", {job, id},
               [&](const Row& row) {
                 record = record_in(database, row, seed_of(job, id));
                 return false;
               });
  auto* attempt = record ? std::get_if<AttemptRecord>(&*record) : nullptr;
  if (attempt == nullptr) return;
  attempt->state = state;
  put_attempt(database, *record, *attempt);
}

/// The job's submission, with what has since been listed and committed of its steps.
Submission with_steps(Database& database, JobId job, Submission submission) {
  apply_steps<StepListed>(database, job, submission);
  apply_steps<StepCommitted>(database, job, submission);
  return submission;
}

}  // namespace

void create_tables(Database& database) {
  database.execute(fmt::format(
      "PRAGMA application_id = {}; PRAGMA user_version = {};"
      "CREATE TABLE records (kind INTEGER, key, checksum INTEGER, record BLOB, UNIQUE (kind, key));"
      "CREATE TABLE attempts (job INTEGER, id INTEGER, checksum INTEGER, record BLOB, PRIMARY KEY (job, id)) "
      "WITHOUT ROWID",
      kApplicationId, kFormatVersion));
}

void check_format(Database& database) {
  const std::uint64_t version = version_of(database);
  if (database.number("PRAGMA application_id") != kApplicationId || version == 0) {
    database.throw_damaged("it lacks Formic's mark");
  }
  if (version > kFormatVersion) {
    throw Unusable(fmt::format(
        "the journal {} is from a newer version of Formic (format {}; this one reads up to {}) and "
        "was left as it is; use that version, or another state folder",
        database.path(), version, kFormatVersion));
  }
}

void migrate(Database& database) {
  const std::uint64_t version = version_of(database);
  if (version == kFormatVersion) return;
  std::vector<std::uint64_t> rows;
  database.run("SELECT rowid FROM records WHERE kind IN (?, ?)", {kKeptSubmission, kind_of<JobAdded>()},
               [&](const Row& row) {
                 rows.push_back(row.number(0));
                 return true;
               });
  for (const std::uint64_t id : rows) {
    std::string bytes;
    database.run("SELECT checksum, record, kind FROM records WHERE rowid = ?", {id}, [&](const Row& row) {
      bytes = wire::encode(record_of_version(database, row, version));
      return false;
    });
    database.run("UPDATE records SET checksum = ?, record = ? WHERE rowid = ?",
                 {checksum_of(bytes), bytes, id});
  }
  database.execute(fmt::format("PRAGMA user_version = {}", kFormatVersion));
}

void check_whole(Database& database) {
  database.run("PRAGMA integrity_check(1)", {}, [&](const Row& row) {
    if (row.bytes(0) != "ok") database.throw_damaged("its pages do not fit together");
    return false;
  });
  database.run("SELECT checksum, record, job, id FROM attempts", {}, [&](const Row& row) {
    check_row(database, row, seed_of(row.number(2), row.number(3)));
    return true;
  });
}

void apply(Database& database, const Record& record) {
  std::visit(
      Overloaded{
          [&](const IdLimits&) { put(database, record, kNoKey); },
          [&](const ClusterTrust&) { put(database, record, kNoKey); },
          [&](const ForgottenTotals&) { put(database, record, kNoKey); },
          [&](const WorkerRecord& worker) { put(database, record, worker.offer.name); },
          [&](const AttemptRecord& attempt) { put_attempt(database, record, attempt); },
          [&](const HostRecord& host) { put(database, record, host.name); },
          [&](const PolicyRecord& policy) { put(database, record, policy.queue + "/" + policy.policy); },
          [&](const AttemptsJudged& judged) {
            for (const AttemptId id : judged.attempts) judge_attempt(database, judged.job, id, judged.state);
          },
          [&](const JobAdded& added) { put(database, record, added.job); },
          [&](const JobExtended& extended) {
            put(database, record, part_key(extended.extension->job, extended.extension->serial));
          },
          [&](const StepListed& listed) {
            put(database, record, part_key(listed.job, listed.stages->front().spec.step->first_stage));
          },
          [&](const StepCommitted& step) { put(database, record, part_key(step.job, step.first_stage)); },
          [&](const RunTimes& times) {
            if (!times.seconds.empty()) return put(database, record, times.job_name);
            database.run("DELETE FROM records WHERE kind = ? AND key = ?",
                         {kind_of<RunTimes>(), times.job_name});
          },
          [&](const JobDecided& decided) { put(database, record, decided.job); },
          [&](const JobEnded& ended) {
            keep_submission_if_of_use(database, ended.report);
            erase<JobAdded>(database, ended.report.id);
            erase<JobDecided>(database, ended.report.id);
            erase_parts<JobExtended>(database, ended.report.id);
            put(database, record, ended.report.id);
          },
          [&](const JobForgotten& forgotten) {
            erase<JobEnded>(database, forgotten.job);
            erase_parts<StepListed>(database, forgotten.job);
            erase_parts<StepCommitted>(database, forgotten.job);
            database.run("DELETE FROM records WHERE kind = ? AND key = ?", {kKeptSubmission, forgotten.job});
            database.run("DELETE FROM attempts WHERE job = ?", {forgotten.job});
          },
      },
      record);
}

StoredState read_state(Database& database) {
  StoredState state;
  std::map<JobId, OpenJobRecords> open;
  const Overloaded take{
      [&](IdLimits& ids) { state.ids = ids; },
      [&](ClusterTrust& trust) { state.cluster_trust = std::move(trust); },
      [&](ForgottenTotals& forgotten) { state.forgotten = std::move(forgotten); },
      [&](WorkerRecord& worker) { state.workers.push_back(std::move(worker)); },
      [&](RunTimes& times) { state.run_times.push_back(std::move(times)); },
      [&](HostRecord& host) { state.hosts.push_back(std::move(host)); },
      [&](PolicyRecord& policy) { state.policies.push_back(std::move(policy)); },
      [&](JobAdded& added) { open[added.job].added = added; },
      [&](JobExtended& extended) { open[extended.extension->job].extensions.push_back(extended); },
      [&](JobDecided& decided) { open[decided.job].decided = decided; },
      [&](JobEnded& ended) { state.ended_jobs.push_back(std::move(ended)); },
      [&](auto&) { database.throw_damaged("a record is in the wrong table"); },
  };
  const std::uint64_t version = version_of(database);
  database.run("SELECT checksum, record, kind FROM records WHERE kind IS NULL OR kind NOT IN (?, ?, ?)",
               {kKeptSubmission, kind_of<StepListed>(), kind_of<StepCommitted>()}, [&](const Row& row) {
                 Record record = record_of_version(database, row, version);
                 std::visit(take, record);
                 return true;
               });
  std::ranges::sort(state.ended_jobs, {}, [](const JobEnded& ended) { return ended.report.id; });
  for (auto& [id, job] : open) {
    if (!job.added.submission) database.throw_damaged(fmt::format("job {} has no description", id));
    if (!job.added.submission->stages.empty() && job.added.submission->stages[0].spec.step)
      job.added.submission =
          std::make_shared<const Submission>(with_steps(database, id, *job.added.submission));
    std::ranges::sort(job.extensions, {},
                      [](const JobExtended& extended) { return extended.extension->serial; });
    if (!job.extensions.empty() && job.extensions.back().extension->serial + 1 != job.extensions.size())
      database.throw_damaged(fmt::format("job {} lacks some of its stages", id));
    for (AttemptId after = 0;; after = job.attempts.back().id) {
      std::vector<AttemptRecord> page = read_attempts(database, id, after);
      if (page.empty()) break;
      std::ranges::move(page, std::back_inserter(job.attempts));
    }
    state.open_jobs.push_back(std::move(job));
  }
  return state;
}

Submission read_submission(Database& database, JobId job) {
  std::shared_ptr<const Submission> submission;
  const std::uint64_t version = version_of(database);
  database.run("SELECT checksum, record, kind FROM records WHERE kind IN (?, ?) AND key = ?",
               {kKeptSubmission, kind_of<JobAdded>(), job}, [&](const Row& row) {
                 const Record record = record_of_version(database, row, version);
                 const auto* added = std::get_if<JobAdded>(&record);
                 if (added == nullptr || added->job != job) database.throw_damaged("a job is out of place");
                 submission = added->submission;
                 return false;
               });
  if (!submission) throw Error(fmt::format("the description of job {} is no longer kept", job));
  return with_steps(database, job, *submission);
}

std::vector<AttemptRecord> read_attempts(Database& database, JobId job, AttemptId after, AttemptId through) {
  std::vector<AttemptRecord> page;
  if (after > INT64_MAX) return page;  // SQLite would take it for a negative number.
  std::size_t bytes = 0;
  database.run("SELECT checksum, record, id FROM attempts WHERE job = ? AND id > ? ORDER BY id", {job, after},
               [&](const Row& row) {
                 Record record = record_in(database, row, seed_of(job, row.number(2)));
                 auto* attempt = std::get_if<AttemptRecord>(&record);
                 if (attempt == nullptr || attempt->id <= (page.empty() ? after : page.back().id)) {
                   database.throw_damaged("an attempt is out of place");
                 }
                 page.push_back(std::move(*attempt));
                 bytes += row.bytes(1).size();
                 return bytes < kPageBytes && (through == 0 || page.back().id < through);
               });
  return page;
}

}  // namespace formic::journal

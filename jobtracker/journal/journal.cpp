#include "jobtracker/journal/journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <optional>

#include "common/base/file.h"
#include "common/base/units.h"
#include "jobtracker/journal/tables.h"

namespace formic::journal {
namespace {

/// A larger journal is checked only as it is read, so that a start stays quick.
constexpr std::uint64_t kLargestCheckedBytes = 4 * kMiB;
/// Twice the size at which SQLite empties the log.
constexpr std::uint64_t kReserveBytes = 8 * kMiB;

std::string log_of(const std::string& path) { return path + "-wal"; }

std::optional<std::uint64_t> size_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) return status.st_size;
  if (errno != ENOENT) throw_errno("inspect", path);
  return std::nullopt;
}

/// The file appears whole or not at all, so a journal without its tables is always a damaged one.
void create(const std::string& path) {
  const std::string draft = path + ".new";
  File file(draft, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  {
    Database database(draft, Database::Access::create);
    database.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    create_tables(database);
    database.execute("COMMIT; PRAGMA journal_mode = WAL");
  }
  file.sync();
  if (::rename(draft.c_str(), path.c_str()) != 0) throw_errno("create", path);
}

const std::string& created_if_new(const std::string& path) {
  if (size_of(path)) return path;
  if (size_of(log_of(path)).value_or(0) > 0) throw_damaged(path, "only its write-ahead log is left");
  create(path);
  return path;
}

/// Reserves disk space for the write-ahead log. If a job fills the disk, its files are removed only once its
/// failure is stored, so storing must still work.
void reserve_log_space(const std::string& path) {
  const File log(log_of(path), O_WRONLY);
  const auto bytes = static_cast<off_t>(std::min(kReserveBytes, free_bytes(path) / 4));
  [[maybe_unused]] const int refused_by_some_filesystems =
      ::fallocate(log.fd(), FALLOC_FL_KEEP_SIZE, 0, bytes);
}

/// An unfinished job's report, from its stored attempts. No task counts as running, and the elapsed time ends
/// at the latest time that an attempt records.
JobReport report_of(const OpenJobRecords& job) {
  const JobSpec& spec = job.added.submission->spec;
  JobReport report{.id = job.added.job,
                   .name = spec.name,
                   .state = job.attempts.empty() ? JobState::queued : JobState::running,
                   .queue = spec.queue,
                   .policy = spec.policy,
                   .submitted_s = job.added.submitted_s,
                   .output = output_path_of(*job.added.submission),
                   .error = job.decided ? job.decided->error : "",
                   .first_index = job.added.submission->stages.at(0).tasks.first_index,
                   .terms = spec.terms,
                   .after = job.added.submission->after,
                   .folder = spec.programs.empty() ? "" : spec.programs.front().folder};
  StepIndex steps;
  for (const StageDefinition& stage : job.added.submission->stages) steps.add(stage, report.stages);
  for (const JobExtended& extended : job.extensions) {
    for (const StageDefinition& stage : extended.extension->stages) steps.add(stage, report.stages);
  }
  std::map<TaskId, const AttemptRecord*> results;
  for (const AttemptRecord& attempt : job.attempts) {
    if (attempt.state != AttemptState::running) tally(attempt, report);
    report.migrations += attempt.arrival ? 1 : 0;
    report.elapsed_s = std::max(report.elapsed_s, attempt.started_s + attempt.run_s - report.submitted_s);
    if (attempt.state == AttemptState::succeeded) results[attempt.task] = &attempt;
  }
  for (const auto& [task, attempt] : results) {
    if (attempt->step() < report.stages.size()) ++report.stages[attempt->step()].done;
    for (const auto& [name, value] : attempt->counters) {
      std::int64_t& total = report.counters[name];
      __builtin_add_overflow(total, value, &total);
    }
  }
  for (StageReport& stage : report.stages) stage.progress = stage.progress_with(0);
  return report;
}

}  // namespace

Journal::Journal(const std::string& path) : database_(created_if_new(path), Database::Access::write) {
  database_.checkpoint_on_close(size_of(log_of(path)).value_or(0) == 0);
  check_format(database_);
  database_.execute(
      "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON;"
      "PRAGMA temp_store = MEMORY");
  if (size_of(path) <= kLargestCheckedBytes) check_whole(database_);
}

StoredState Journal::load() { return read_state(database_); }

std::vector<AttemptRecord> Journal::attempts(JobId job, AttemptId after, AttemptId through) {
  return read_attempts(database_, job, after, through);
}

Submission Journal::submission(JobId job) { return read_submission(database_, job); }

void Journal::store(std::span<const Record> records, bool sync) {
  if (!written_) {
    reserve_log_space(database_.path());
    database_.checkpoint_on_close(true);
    written_ = true;
  }
  try {
    commit(records, sync);
  } catch (const Unusable&) {
    database_.roll_back();
    database_.checkpoint_on_close(false);
    throw;
  } catch (const Error&) {
    database_.roll_back();
    database_.checkpoint();
    throw;
  }
}

void Journal::commit(std::span<const Record> records, bool sync) {
  if (sync != syncing_) database_.execute(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
  syncing_ = sync;
  database_.run("BEGIN IMMEDIATE");
  if (!migrated_) migrate(database_);
  for (const Record& record : records) apply(database_, record);
  database_.run("COMMIT");
  migrated_ = true;
}

std::uint64_t free_bytes(const std::string& path) {
  struct statvfs disk {};
  if (::statvfs(path.c_str(), &disk) != 0) throw_errno("inspect the disk of", path);
  // Some filesystems report no size at all.
  return disk.f_blocks == 0 ? UINT64_MAX : disk.f_bavail * disk.f_frsize;
}

struct JournalView::State {
  explicit State(const std::string& path) : database(path, Database::Access::read) {}

  Database database;
};

JournalView::JournalView(const std::string& path) : state_(std::make_unique<State>(path)) {
  check_format(state_->database);
}

JournalView::~JournalView() = default;

std::vector<JobReport> JournalView::jobs() const {
  StoredState stored = read_state(state_->database);
  std::vector<JobReport> reports;
  reports.reserve(stored.ended_jobs.size() + stored.open_jobs.size());
  for (JobEnded& ended : stored.ended_jobs) reports.push_back(std::move(ended.report));
  for (const OpenJobRecords& open : stored.open_jobs) reports.push_back(report_of(open));
  std::ranges::sort(reports, {}, &JobReport::id);
  return reports;
}

std::vector<AttemptRecord> JournalView::attempts(JobId job, AttemptId after) const {
  return read_attempts(state_->database, job, after);
}

Submission JournalView::submission(JobId job) const { return read_submission(state_->database, job); }

}  // namespace formic::journal

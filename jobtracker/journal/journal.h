#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/model/records.h"
#include "common/model/reports.h"
#include "jobtracker/journal/database.h"

namespace formic::journal {

/// The journal is damaged or too new. Unlike other errors, such as a full disk, waiting will not mend it.
class Unusable : public Error {
 public:
  using Error::Error;
};

/// The JobTracker's records on disk. The caller sees to it that a path has one Journal, and that one thread
/// at a time uses it. Any call throws Unusable for a journal that is damaged or too new.
class Journal {
 public:
  /// Creates the journal if there is none. An existing one is not changed before the first store.
  explicit Journal(const std::string& path);

  /// Takes time in proportion to what is still kept, and not to the attempts of ended jobs.
  [[nodiscard]] StoredState load();
  /// As ListAttempts.
  [[nodiscard]] std::vector<AttemptRecord> attempts(JobId job, AttemptId after, AttemptId through = 0);
  /// As JournalView::submission.
  [[nodiscard]] Submission submission(JobId job);

  /// Stores all the records or none. They then survive a crash, and with `sync` they and all earlier ones
  /// survive a power cut. After an Error, such as a full disk, the call may be repeated.
  void store(std::span<const Record> records, bool sync);

 private:
  void commit(std::span<const Record> records, bool sync);

  Database database_;
  bool written_ = false;
  bool migrated_ = false;
  bool syncing_ = false;
};

/// The bytes that are left on the disk of the journal at `path`.
std::uint64_t free_bytes(const std::string& path);

/// Reads the journal of a cluster that has stopped, and changes nothing in it. Every call throws Error if the
/// journal is missing, damaged or too new.
class JournalView {
 public:
  explicit JournalView(const std::string& path);
  ~JournalView();

  /// Oldest first. A job that had not ended is reported as queued or running, with its stored attempts.
  [[nodiscard]] std::vector<JobReport> jobs() const;
  /// A page of the job's attempts with ids above `after`, by rising id. An empty page is the last.
  [[nodiscard]] std::vector<AttemptRecord> attempts(JobId job, AttemptId after) const;
  /// Throws Error for an unknown job, and for commands that have all succeeded.
  [[nodiscard]] Submission submission(JobId job) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace formic::journal

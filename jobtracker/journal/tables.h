#pragma once

#include <string>
#include <vector>

#include "common/model/records.h"
#include "jobtracker/journal/database.h"

// The journal's format, which docs/formats.md describes: how records become rows, and how they are read back.
namespace formic::journal {

/// Version 1 is read as it stands, and is migrated at the first write.
inline constexpr std::uint32_t kFormatVersion = 2;

void create_tables(Database& database);
/// Throws Unusable unless the database is a journal that this release can read.
void check_format(Database& database);
/// Brings the journal to kFormatVersion, which earlier releases refuse. Call it in the first transaction that
/// stores records.
void migrate(Database& database);

/// Finds the damage that read_state would not meet, in time that grows with the file.
void check_whole(Database& database);

void apply(Database& database, const Record& record);

/// Reads neither the attempts nor the submission of an ended job.
StoredState read_state(Database& database);
/// Throws Error if the job's submission is no longer kept.
Submission read_submission(Database& database, JobId job);
/// As ListAttempts. A page has a bounded size.
std::vector<AttemptRecord> read_attempts(Database& database, JobId job, AttemptId after,
                                         AttemptId through = 0);

}  // namespace formic::journal

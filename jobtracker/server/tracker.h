#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/config/state_folder.h"
#include "common/rpc/background.h"
#include "jobtracker/core/core.h"
#include "jobtracker/journal/journal.h"
#include "jobtracker/server/background_work.h"
#include "jobtracker/server/life_sign.h"
#include "jobtracker/server/pending_requests.h"
#include "jobtracker/server/remote_access.h"
#include "jobtracker/server/server.h"
#include "jobtracker/server/tracker_link.h"

namespace formic::server {

/// Runs the core on real sockets, a real clock and a journal.
///
/// Work is committed in groups. A group holds the core's effects for the events so far, and the answers that
/// are due. Its records are stored off the loop, and only then is the rest of it carried out. Events that
/// come meanwhile make up the next group, so the busier the cluster, the more each commit carries.
class Tracker {
 public:
  Tracker(rpc::EventLoop& loop, const config::StateFolder& folder, Settings settings, Reread reread,
          logging::Logger log);

  /// Takes no more messages, finishes its journal writes and output work, and then stops the loop.
  void stop();
  /// Applies the config file again, unless it is bad, and logs the outcome.
  Reply reload();

 private:
  struct Group {
    core::Effects effects;
    std::vector<Answer> answers;
  };

  TrackerHandlers handlers();
  void handle_request(const Caller& caller, Request& request);
  Reply reread_keys();
  void submit(const Caller& caller, Submission submission);
  void admit(const Caller& caller, Submission submission);
  /// Calls `make` to change the job, and confirms the change to the caller once it is stored.
  void change(const Caller& caller, JobId job, const std::function<std::optional<Refusal>()>& make);
  void forget(const Caller& caller, JobId job);
  /// Runs `read` for the job on the journal's thread, and replies with its result.
  void read_journal(const Caller& caller, JobId job, std::function<Reply(JobId)> read);

  void restore(const StoredState& stored, std::optional<double> stopped_s = {});
  /// Returns the core, and schedules a group for the event that the caller is about to give it.
  core::Core& core_for_event();

  void start_group();
  void store();
  void carry_out();
  void store_failed(const std::string& error);
  void roll_back();
  /// Answers clients' questions while the journal cannot be written.
  void answer_while_stalled();
  void send(std::vector<Answer> answers);
  void log_records(std::span<const Record> records) const;

  rpc::EventLoop& loop_;
  Settings settings_;
  Reread reread_;
  logging::Logger log_;
  RemoteAccess access_;
  std::string journal_path_;
  journal::Journal journal_;  ///< Once the loop runs, only `journal_thread_` may use it.
  std::unique_ptr<core::Core> core_;
  /// How many cores have been made, so that a search for an earlier one is dropped.
  std::uint64_t restores_ = 0;
  PendingRequests pending_;
  std::size_t background_requests_ = 0;  ///< Requests that wait for another thread.

  std::optional<Group> storing_;  ///< The group being stored. `journal_thread_` reads its records.
  std::string store_error_;       ///< Why storing that group has failed so far. Empty if it has not.
  bool stopping_ = false;

  rpc::Timer next_group_;
  rpc::Timer deadline_;
  rpc::Timer retry_;
  BackgroundWork background_;
  rpc::Context context_;
  std::optional<TrackerLink> link_;  ///< Made last, so that no message arrives before the state is restored.
  rpc::Background journal_thread_;
  LifeSign life_sign_;
};

}  // namespace formic::server

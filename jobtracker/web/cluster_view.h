#pragma once

#include <utility>

#include "common/config/state_folder.h"
#include "common/model/client_messages.h"
#include "jobtracker/web/history.h"
#include "jobtracker/web/http.h"
#include "jobtracker/web/watched_jobs.h"

namespace formic::web {

/// All that the dashboard can see of its cluster.
struct ClusterView {
  config::StateFolder folder;
  std::function<Reply(const Request&)> call;
  History history;
  WatchedJobs watched;

  /// Throws HttpError if the JobTracker refuses.
  template <class Answer>
  [[nodiscard]] Answer ask(const Request& request) const {
    Reply reply = call(request);
    if (const auto* refusal = std::get_if<Refusal>(&reply)) {
      throw HttpError(std::holds_alternative<GetJob>(request) ? 404 : 503, refusal->message);
    }
    return std::get<Answer>(std::move(reply));
  }
};

}  // namespace formic::web

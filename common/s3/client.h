#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/s3/connection.h"

namespace formic::s3 {

inline constexpr int kForbidden = 403;
inline constexpr int kNotFound = 404;

/// The server has said no, and would say so again.
class Refusal : public Error {
 public:
  Refusal(const std::string& text, int http_status, bool missing)
      : Error(text), status(http_status), is_missing(missing) {}

  int status;
  bool is_missing;  ///< The object or upload is not there. Only HEAD cannot tell that from a missing bucket.
};

struct Patience {
  double retry_s = 120;        ///< For how long one request is tried again. It outlasts a server's restart.
  double first_retry_s = 120;  ///< The same, until the server has answered once.
  double stall_s = 30;         ///< See Connection.
};

/// For someone at a terminal, to whom a server that has never answered is probably a mistyped one.
inline constexpr Patience kInteractive{.first_retry_s = 2, .stall_s = 15};

/// Signs requests, sends them, and tries again. Any number of threads may use it at once.
class Client {
 public:
  explicit Client(Patience patience = {}, Account account = read_account());

  struct Reply {
    ReplyHead head;
    std::unique_ptr<Connection> connection;  ///< Has the body.
  };

  /// Calls `step` until it is not Interrupted, with pauses that grow and are drawn at random. An Error that
  /// leaves it is reworded as "cannot ACTION PLACE: ...", and holds no credential.
  void retry(std::string_view action, const Place& place, const std::function<void()>& step);

  /// One try, for a step of retry(). Throws unless the status is one of success.
  Reply open(const Request& request);
  /// Keeps the connection for another request.
  void release(std::unique_ptr<Connection> connection);

  /// Throws Interrupted or Refusal.
  [[noreturn]] void throw_fault(int status, const Fault& fault) const;

  /// All of the above, for a reply that is small. `take` is a part of each try.
  void call(std::string_view action, const Request& request,
            const std::function<void(const ReplyHead&, std::string_view body)>& take = {});

 private:
  std::string region_of(const std::string& bucket);
  std::unique_ptr<Connection> take_connection();
  [[nodiscard]] std::string without_secrets(std::string text) const;

  Patience patience_;
  Account account_;
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;                            ///< Guards what follows.
  std::map<std::string, std::string> regions_;  ///< Of the buckets that are not in the account's.
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace formic::s3

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "common/rpc/background.h"
#include "common/rpc/socket.h"
#include "tasktracker/shuffle/output_reader.h"

namespace formic::shuffle {

/// The two frames of a reply.
struct ReplyFrames {
  std::string message;
  std::string bytes;
};

/// Answers a request of another protocol that shares the shuffle socket, or returns nothing to drop it. It is
/// called from several threads.
using RequestHandler = std::function<std::optional<ReplyFrames>(std::string_view request)>;

/// Serves the outputs in one shuffle folder, reading them off the loop.
class Server {
 public:
  /// For an endpoint on TCP, `own` has the server's secret key, and `listener` must outlive the server.
  /// `other_protocol` may be null.
  Server(rpc::Context& context, const rpc::Route& own, std::string folder,
         std::shared_ptr<OutputReader> outputs, RequestHandler other_protocol,
         const rpc::Listener* listener = nullptr);

  /// On TCP the server answers only these public keys. Before the first call it answers none.
  void admit(const std::vector<std::string>& keys);

 private:
  void on_request(const std::string& peer, rpc::Frames frames);
  [[nodiscard]] std::optional<ReplyFrames> answer(std::string_view frame) const;

  std::string folder_;
  std::shared_ptr<OutputReader> outputs_;
  RequestHandler other_protocol_;
  std::size_t unanswered_ = 0;
  std::set<std::string> admitted_;
  std::optional<rpc::ServerSocket> socket_;
  rpc::Background readers_;  ///< Declared last, since its threads use the other members.
};

}  // namespace formic::shuffle

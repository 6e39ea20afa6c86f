#include "tasktracker/shuffle/server.h"

#include "common/base/error.h"
#include "tasktracker/shuffle/protocol.h"

namespace formic::shuffle {
namespace {

/// Bounds the memory of replies. A request beyond this many is dropped, and its sender asks again.
constexpr std::size_t kMaxUnanswered = 256;
constexpr unsigned kReaderThreads = 2;

}  // namespace

Server::Server(rpc::Context& context, const rpc::Route& own, std::string folder,
               std::shared_ptr<OutputReader> outputs, RequestHandler other_protocol,
               const rpc::Listener* listener)
    : folder_(std::move(folder)),
      outputs_(std::move(outputs)),
      other_protocol_(std::move(other_protocol)),
      readers_(context.loop(), kReaderThreads) {
  const auto take = [this](const std::string& peer, rpc::Frames frames) { on_request(peer, frames); };
  if (listener == nullptr) {
    socket_.emplace(context, own.endpoint, kMaxReadBytes, take);
    return;
  }
  const auto check_key = [this](const std::string& key) {
    return admitted_.contains(key) ? rpc::KeyStatus::admitted : rpc::KeyStatus::unknown;
  };
  socket_.emplace(context, *listener, own.secret_key, check_key, kMaxReadBytes, take);
  write_tag(folder_, rpc::parse_tcp(own.endpoint).value().tag);
}

void Server::admit(const std::vector<std::string>& keys) {
  admitted_ = {keys.begin(), keys.end()};
  socket_->disconnect_unadmitted();
}

void Server::on_request(const std::string& peer, rpc::Frames frames) {
  if (unanswered_ == kMaxUnanswered) return;
  ++unanswered_;
  readers_.run([this, peer, frame = std::string(frames[0])]() -> rpc::Callback {
    return [this, peer, reply = answer(frame)] {
      --unanswered_;
      if (reply) socket_->send(peer, {reply->message, reply->bytes});
    };
  });
}

std::optional<ReplyFrames> Server::answer(std::string_view frame) const {
  if (other_protocol_ && !frame.starts_with(kProtocol.mark)) return other_protocol_(frame);
  std::optional<Message> message = unpack(frame);
  if (!message) return std::nullopt;
  std::string bytes;
  try {
    if (message->kind == Kind::locate) outputs_->locate(folder_, *message);
    if (message->kind == Kind::read) bytes = outputs_->read(folder_, message->pieces);
  } catch (const Error& error) {
    message->pieces.clear();
    message->shortage = explain_shortage(error.what()).value_or(error.what());
  }
  return ReplyFrames{pack(*message), std::move(bytes)};
}

}  // namespace formic::shuffle

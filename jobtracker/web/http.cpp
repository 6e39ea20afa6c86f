#include "jobtracker/web/http.h"

#include <fmt/format.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <deque>

#include "common/base/text.h"

namespace formic::web {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using Outcome = boost::system::error_code;
using namespace std::chrono_literals;

constexpr std::uint32_t kMaxHeaderBytes = 8192;
constexpr std::size_t kMaxConnections = 64;
constexpr auto kRequestTimeout = 5s;
constexpr auto kResponseTimeout = 30s;
constexpr auto kAcceptRetry = 100ms;

/// A connection. It lives as long as a read or a write is pending.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(tcp::socket socket, const HttpServer::Handlers& handlers)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), handlers_(handlers) {}

  void start() {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(0);
    cut_off_in(kRequestTimeout);
    http::async_read_header(
        socket_, buffer_, parser_,
        [self = shared_from_this()](Outcome failure, std::size_t) { self->answer(failure); });
  }

  void cut_off() {
    Outcome ignored;
    socket_.close(ignored);
  }

 private:
  void cut_off_in(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([owner = weak_from_this()](Outcome cancelled) {
      if (const auto self = owner.lock(); self && !cancelled) self->cut_off();
    });
  }

  void answer(Outcome failure) {
    if (failure == http::error::header_limit) return send({431, "text/plain", "The header is too long.\n"});
    if (failure == http::error::body_limit) return send({413, "text/plain", "A request takes no body.\n"});
    if (failure) return send({400, "text/plain", "This is not an HTTP request.\n"});
    const auto& request = parser_.get();
    send(handlers_.on_request({request.method_string(), request.target(), request[http::field::host],
                               request[http::field::authorization]}));
  }

  void send(HttpResponse response) {
    response_.result(response.status);
    response_.keep_alive(false);
    response_.set(http::field::content_type, response.type);
    response_.set(http::field::allow, "GET");
    response_.set(http::field::cache_control, "no-store");
    response_.set(http::field::x_frame_options, "DENY");
    response_.set("X-Content-Type-Options", "nosniff");
    if (response.status == 401) response_.set(http::field::www_authenticate, "Bearer");
    response_.body() = std::move(response.body);
    response_.prepare_payload();
    cut_off_in(kResponseTimeout);
    http::async_write(socket_, response_, [self = shared_from_this()](Outcome, std::size_t) {});
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  const HttpServer::Handlers& handlers_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

tcp::acceptor listen_on(asio::io_context& io, std::uint16_t wanted_port) {
  try {
    return {io, tcp::endpoint(asio::ip::address_v4::loopback(), wanted_port)};
  } catch (const boost::system::system_error&) {
    return {io, tcp::endpoint(asio::ip::address_v4::loopback(), 0)};
  }
}

}  // namespace

struct HttpServer::State {
  explicit State(std::uint16_t wanted_port) : acceptor(listen_on(io, wanted_port)) {}

  void accept() {
    acceptor.async_accept([this](Outcome failure, tcp::socket socket) {
      if (failure) {
        retry.expires_after(kAcceptRetry);
        return retry.async_wait([this](Outcome) { accept(); });
      }
      admit(std::make_shared<Exchange>(std::move(socket), handlers));
      accept();
    });
  }

  /// At the limit, closes the oldest connection, so that idle ones cannot shut others out.
  void admit(const std::shared_ptr<Exchange>& exchange) {
    std::erase_if(open, [](const std::weak_ptr<Exchange>& other) { return other.expired(); });
    if (open.size() == kMaxConnections) {
      open.front().lock()->cut_off();
      open.pop_front();
    }
    open.push_back(exchange);
    exchange->start();
  }

  void tick() {
    ticker.expires_after(1s);
    ticker.async_wait([this](Outcome) { tick(); });
    handlers.every_second();
  }

  Handlers handlers;
  asio::io_context io;
  tcp::acceptor acceptor;
  asio::steady_timer retry{io};
  asio::steady_timer ticker{io};
  std::deque<std::weak_ptr<Exchange>> open;
};

HttpServer::HttpServer(std::uint16_t wanted_port) : state_(std::make_unique<State>(wanted_port)) {}
HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const { return state_->acceptor.local_endpoint().port(); }

void HttpServer::run(Handlers handlers) {
  state_->handlers = std::move(handlers);
  state_->accept();
  state_->tick();
  state_->io.run();
}

void HttpServer::stop() { state_->io.stop(); }

Target::Target(std::string_view text) : path(text.substr(0, text.find('?'))) {
  if (path.size() == text.size()) return;
  for (const std::string_view pair : split(text.substr(path.size() + 1), '&')) {
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos) query[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
}

std::string_view Target::text(std::string_view key) const { return query.contains(key) ? query.at(key) : ""; }

std::string Target::decoded(std::string_view key) const {
  std::string value;
  for (std::string_view rest = text(key); !rest.empty();) {
    unsigned char byte = 0;
    const bool is_escape = rest.size() >= 3 && rest[0] == '%' &&
                           std::from_chars(&rest[1], &rest[1] + 2, byte, 16).ptr == &rest[1] + 2;
    value += is_escape ? static_cast<char>(byte) : rest[0] == '+' ? ' ' : rest[0];
    rest.remove_prefix(is_escape ? 3 : 1);
  }
  return value;
}

std::optional<std::uint64_t> Target::number(std::string_view key, std::uint64_t min,
                                            std::uint64_t max) const {
  if (!query.contains(key)) return std::nullopt;
  const auto value = parse_number<std::uint64_t>(text(key));
  if (value && *value >= min && *value <= max) return value;
  throw HttpError(400,
                  fmt::format("{} must be a whole number from {} to {}, not '{}'", key, min, max, text(key)));
}

}  // namespace formic::web

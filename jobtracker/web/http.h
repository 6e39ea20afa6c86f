#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/error.h"

namespace formic::web {

struct HttpRequest {
  std::string_view method;
  std::string_view target;
  std::string_view host;
  std::string_view authorization;
};

struct HttpResponse {
  unsigned status = 200;
  std::string_view type = "application/json";
  std::string body;
};

/// Serves HTTP on loopback, one request to a connection. A request may have 8 KiB of header, no body, and 5 s
/// to arrive; its answer has 30 s to leave.
class HttpServer {
 public:
  /// Neither handler may throw.
  struct Handlers {
    std::function<HttpResponse(const HttpRequest&)> on_request;
    std::function<void()> every_second;
  };

  /// Listens on `wanted_port`, or on any free one if that is 0 or taken. Throws if no port can be bound.
  explicit HttpServer(std::uint16_t wanted_port);
  ~HttpServer();

  [[nodiscard]] std::uint16_t port() const;
  /// Serves until `stop` is called.
  void run(Handlers handlers);
  /// May be called from any thread.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A request that gets an error status in place of an answer.
class HttpError : public Error {
 public:
  HttpError(unsigned status, const std::string& message) : Error(message), status_(status) {}
  [[nodiscard]] unsigned status() const { return status_; }

 private:
  unsigned status_;
};

/// A request's path and query, as views of its text.
struct Target {
  explicit Target(std::string_view text);

  /// A query parameter's value. Empty if absent.
  [[nodiscard]] std::string_view text(std::string_view key) const;
  /// The same, for a value that a browser has encoded.
  [[nodiscard]] std::string decoded(std::string_view key) const;
  /// Empty if absent. Throws HttpError unless it is a whole number in the range.
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view key, std::uint64_t min = 0,
                                                    std::uint64_t max = UINT64_MAX) const;

  std::string_view path;
  std::map<std::string_view, std::string_view> query;
};

}  // namespace formic::web

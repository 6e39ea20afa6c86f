#include "jobtracker/web/dashboard.h"

#include <fmt/format.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <string>

#include "common/base/error.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/rpc/background.h"
#include "common/rpc/client.h"
#include "jobtracker/web/api.h"
#include "jobtracker/web/http.h"
#include "jobtracker/web/metrics.h"
#include "jobtracker/web/page_data.h"
#include "jobtracker/web/pages.h"

namespace formic::web {
namespace {

constexpr std::string_view kFormatVersion = "1";
constexpr std::size_t kTokenLetters = 32;

/// The file has one line, VERSION PORT TOKEN, and is in a folder that only the owner may enter.
std::string address_path(const config::StateFolder& folder) { return folder.run() + "/dashboard"; }

/// Whether the Host header names loopback. Any other name may be a web site's that was pointed at loopback
/// (DNS rebinding). Any port is accepted, since a tunnel changes it.
bool names_loopback(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && parse_number<std::uint16_t>(host.substr(colon + 1))) {
    host = host.substr(0, colon);
  }
  return host == "127.0.0.1" || host == "[::1]" || to_lower(host) == "localhost";
}

/// Compares in constant time.
bool is_same_secret(std::string_view given, std::string_view secret) {
  if (given.size() != secret.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < secret.size(); ++i) difference |= given[i] ^ secret[i];
  return difference == 0;
}

void check_access(const HttpRequest& request, const Target& target, std::string_view token) {
  if (!names_loopback(request.host)) throw HttpError(403, "the Host header must be 127.0.0.1 or localhost");
  constexpr std::string_view kScheme = "bearer ";
  const bool in_header = to_lower(request.authorization).starts_with(kScheme);
  if (!is_same_secret(in_header ? request.authorization.substr(kScheme.size()) : target.text("token"),
                      token)) {
    throw HttpError(401, "the token is missing or wrong; `formic cluster status` prints the whole link");
  }
  if (request.method != "GET") throw HttpError(405, "the dashboard is read-only, and takes only GET");
}

constexpr std::string_view kHtml = "text/html; charset=utf-8";

/// JSON where a program asks, and a page where a person does.
HttpResponse error_response(const Target& target, unsigned status, const char* message) {
  const std::string_view path = target.path;
  if (!path.starts_with("/api") && !path.starts_with(kPageDataRoot) && path != "/metrics")
    return {.status = status, .type = kHtml, .body = refusal_page(message)};
  return {.status = status, .body = Json(Json::Object{{"error", message}}).line() + '\n'};
}

constexpr double kReplyTimeoutS = 5;

}  // namespace

std::string Address::dashboard_url() const {
  return fmt::format("http://127.0.0.1:{}/?token={}", port, token);
}

std::string Address::metrics_url() const {
  return fmt::format("http://127.0.0.1:{}/metrics?token={}", port, token);
}

Address read_address(const config::StateFolder& folder) {
  std::string text;
  try {
    text = read_file(address_path(folder), kKiB);
  } catch (const Error&) {
    return {};
  }
  const std::vector<std::string_view> words = split(trim(text), ' ');
  if (words.size() != 3 || words[0] != kFormatVersion || words[2].size() != kTokenLetters ||
      words[2].find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return {};
  }
  return {parse_number<std::uint16_t>(words[1]).value_or(0), std::string(words[2])};
}

void write_address(const config::StateFolder& folder, const Address& address) {
  replace_file(address_path(folder), fmt::format("{} {} {}\n", kFormatVersion, address.port, address.token));
}

void remove_address(const config::StateFolder& folder) { ::unlink(address_path(folder).c_str()); }

std::string new_token() {
  std::array<std::uint64_t, 2> bits{};
  if (::getentropy(bits.data(), sizeof bits) != 0) throw_errno("draw", "a random token");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

/// Checks who asks, and answers with the page, the API or the metrics. Nothing here changes the cluster.
class Site {
 public:
  Site(ClusterView cluster, std::string token) : cluster_(std::move(cluster)), token_(std::move(token)) {}

  /// Every failure becomes an error response.
  HttpResponse answer(const HttpRequest& request);
  /// Adds to the workers' history, unless the JobTracker does not answer.
  void sample(double now_s);

 private:
  HttpResponse route(const Target& target);

  ClusterView cluster_;
  std::string token_;
};

HttpResponse Site::answer(const HttpRequest& request) {
  const Target target(request.target);
  try {
    check_access(request, target, token_);
    return route(target);
  } catch (const HttpError& refusal) {
    return error_response(target, refusal.status(), refusal.what());
  } catch (const std::exception& failure) {
    return error_response(target, 503, failure.what());
  }
}

HttpResponse Site::route(const Target& target) {
  if (target.path == "/") return {.type = kHtml, .body = live_page()};
  if (target.path.starts_with(kApiRoot)) return {.body = answer_api(cluster_, target).line() + '\n'};
  if (target.path.starts_with(kPageDataRoot)) return {.body = answer_page(cluster_, target).line()};
  if (target.path != "/metrics")
    throw HttpError(404, "there is no such page; try /, /metrics or /api/v1/jobs");
  return {.type = "text/plain; version=0.0.4; charset=utf-8",
          .body = metrics_text(cluster_.ask<ClusterReport>(GetCluster{}),
                               cluster_.ask<JobList>(ListJobs{.brief = true}).jobs)};
}

void Site::sample(double now_s) {
  cluster_.watched.forget_unused();
  try {
    cluster_.history.add(cluster_.ask<ClusterReport>(GetCluster{}).workers, now_s);
  } catch (const Error&) {
    return;  // The JobTracker is starting or stopping, so the history has a gap.
  }
}

class Dashboard::Service {
 public:
  Service(rpc::EventLoop& loop, const config::StateFolder& folder, std::uint16_t wanted_port,
          const Address& before, const logging::Logger& log)
      : stopping_(::eventfd(0, EFD_CLOEXEC)),
        server_(wanted_port == 0 ? before.port : wanted_port),
        thread_(loop) {
    if (!stopping_) throw_errno("create", "an eventfd");
    // A new port gets a new token, since old links send the old token to whoever has the old port now.
    const std::string token = server_.port() == before.port ? before.token : new_token();
    write_address(folder, {server_.port(), token});
    if (wanted_port != 0 && wanted_port != server_.port()) log.warn("port {} is taken", wanted_port);
    log.info("the dashboard is on port {}", server_.port());
    thread_.run([this, folder, token, log]() -> rpc::Callback {
      try {
        serve(folder, token);
      } catch (const std::exception& failure) {
        log.error("the dashboard has stopped: {}", failure.what());
      }
      return nullptr;
    });
  }

  ~Service() {
    ::eventfd_write(stopping_.get(), 1);
    server_.stop();
  }

 private:
  void serve(const config::StateFolder& folder, const std::string& token) {
    rpc::Client client(folder.jobtracker_endpoint());
    const auto call = [&](const Request& request) {
      std::optional<Reply> reply = client.ask(request, kReplyTimeoutS, stopping_.get());
      if (!reply) throw Error("the JobTracker is stopping");
      return std::move(*reply);
    };
    Site site({folder, call, History(folder.run() + "/worker-history")}, token);
    server_.run({.on_request = [&](const HttpRequest& request) { return site.answer(request); },
                 .every_second = [&] { site.sample(wall_clock_s()); }});
  }

  Descriptor stopping_;
  HttpServer server_;
  rpc::Background thread_;  ///< Last, so that it is joined first.
};

Dashboard::Dashboard(rpc::EventLoop& loop, const config::StateFolder& folder, const Settings& settings,
                     const logging::Logger& log) {
  try {
    if (settings.dashboard) {
      service_ = std::make_unique<Service>(loop, folder, static_cast<std::uint16_t>(settings.dashboard_port),
                                           read_address(folder), log);
    }
  } catch (const std::exception& failure) {
    log.error("there is no dashboard: {}", failure.what());
  }
  if (!service_) remove_address(folder);
}

Dashboard::~Dashboard() = default;

}  // namespace formic::web

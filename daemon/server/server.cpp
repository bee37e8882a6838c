#include "daemon/server/server.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/log.hpp"
#include "base/text.hpp"
#include "config/database.hpp"
#include "daemon/persist/threads.hpp"
#include "daemon/server/maxmemory.hpp"
#include "daemon/server/tmpfs.hpp"

namespace larder::server {
namespace {

// How long a start waits for the upstreams, so that the first reads find them linked.
constexpr int64_t kFirstLinkPatienceUs = 200'000;
// How long a stop waits for the last posts to reach their upstream.
constexpr int64_t kLastPostsPatienceUs = 30'000'000;

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace

Server::~Server() {
  if (control_) control_->leave_service();
}

Result<> Server::start() {
  settings_ = config_.settings();
  apply_log_level();
  descriptor_limit_ = raise_descriptor_limit();
  auto loop = EventLoop::create();
  if (!loop) return loop.error();
  loop_ = std::move(*loop);
  if (Result<> watching = watch_signals(); !watching) return watching;

  // Load the certificates first, so that a bad one stops the start before anything has changed.
  std::vector<upstream::Certificates> certificates;
  for (const config::Upstream& each : settings_.upstreams) {
    const Result<upstream::Certificates> loaded = upstream::load_certificates(each);
    if (!loaded) return loaded.error();
    certificates.push_back(*loaded);
  }

  auto control = ControlFile::open(settings_.dir);
  if (!control) return control.error();
  control_ = std::move(*control);
  segments_.emplace(settings_.segment, *control_);
  const Result<uint64_t> maxmemory =
      resolve_maxmemory(settings_.maxmemory, settings_.segment, control_->last_maxmemory());
  if (!maxmemory) return maxmemory.error();
  if (Result<> valid = config::check_databases(settings_, *maxmemory); !valid) return valid;
  settings_.maxmemory = *maxmemory;
  // The sockets listen before the cache is ready, so that clients wait for it instead of failing.
  if (Result<> listening = listen(); !listening) return listening;
  if (Result<> listening = listen_for_redis_clients(); !listening) return listening;
  if (Result<> listening = listen_for_scrapers(); !listening) return listening;

  if (Result<> opened = open_cache(); !opened) return opened;
  commands_.emplace(engine(), settings_, *this, *persistence_);
  link_upstreams(certificates);

  shm::Header& header = segment().header();
  control_->record_maxmemory(*maxmemory);
  const shm::Welcome welcome{.segment_format = header.format,
                             .epoch = control_->enter_service(header),
                             .segment_id = header.id,
                             .segment_capacity = header.capacity,
                             .refusal = {},
                             .features = shm::kAllFeatures};
  linked_.emplace(*loop_, *commands_,
                  ipc::Offer{welcome, control_->read_only_fd(), segment().read_only_fd()},
                  client_count_);
  redis_.emplace(*loop_, *commands_, client_count_);
  scrapers_.emplace(*loop_, [this] { return render_metrics(); });
  for (const auto& [listening, admit] : sockets_) listening->start(*loop_, admit);
  apply_settings();

  if (engine().keyspace().segment_size() + room_beside(settings_.segment) <
      store::segment_size_for(*maxmemory)) {
    log::warning("the segment's tmpfs is too full for maxmemory; free space on it, or enlarge it");
  }
  for (const config::DatabaseLimit& each : settings_.databases) {
    log::notice("database {} has a limit of its own: maxmemory {}, {}", each.number,
                human_size(each.maxmemory), config::name_of(each.maxmemory_policy));
  }
  log::notice("larderd {} is ready on {}: maxmemory {}, {}", LARDER_VERSION,
              quote(activated_address_ ? activated_address_->path : settings_.socket),
              human_size(*maxmemory), config::name_of(settings_.maxmemory_policy));
  notify_ready(status_ = "serving");
  return {};
}

Result<> Server::open_cache() {
  environment_.emplace(persist::Environment{
      disk::real_file_system(), *segments_, clock_, [this] { return control_->hold(); },
      [this](std::string_view activity) { show_activity(activity); }});
  auto threads = persist::start_threads(*loop_);
  if (!threads) return threads.error();
  Result<persist::Cache> cache = persist::take_over(*environment_, settings_);
  if (!cache) return cache.error();
  cache_ = std::move(*cache);
  if (Result<> assigned = upstream::assign_databases(engine().keyspace(), settings_.upstreams);
      !assigned)
    return assigned;
  persistence_.emplace(*environment_, std::move(*threads), *cache_, settings_, [this] {
    if (linked_) linked_->release_replies();
    if (redis_) redis_->release_replies();
  });
  return persistence_->start();
}

void Server::show_activity(std::string_view activity) {
  if (status_.empty()) extend_start_timeout();
  notify_status(activity.empty() ? status_ : activity);
}

void Server::link_upstreams(std::span<const upstream::Certificates> certificates) {
  for (size_t i = 0; i < certificates.size(); ++i)
    near_caches_.emplace_back(*loop_, *commands_, settings_.upstreams[i], certificates[i]);
  warn_of_lasting_copies();
  run_links(kFirstLinkPatienceUs, [](upstream::NearCache& cache) {
    return cache.link().up() || !cache.link().last_failure().empty();
  });
}

Result<> Server::listen() {
  const auto open = [&](Result<std::unique_ptr<ListeningSocket>> bound,
                        ipc::Rights rights) -> Result<> {
    if (!bound) return bound.error();
    sockets_.push_back({std::move(*bound),
                        [this, rights](Fd socket) { linked_->admit(std::move(socket), rights); }});
    return {};
  };
  Fd activated(activated_socket_ ? fcntl(activated_socket_.get(), F_DUPFD_CLOEXEC, 0) : -1);
  Result<> opened =
      open(activated ? std::make_unique<ListeningSocket>(std::move(activated))
                     : ListeningSocket::bind({settings_.socket, SOCK_SEQPACKET,
                                              settings_.socket_mode, settings_.socket_group}),
           ipc::Rights::kReadWrite);
  if (!opened || settings_.readonly_socket.empty()) return opened;
  return open(
      ListeningSocket::bind({settings_.readonly_socket, SOCK_SEQPACKET,
                             settings_.readonly_socket_mode, settings_.readonly_socket_group}),
      ipc::Rights::kReadOnly);
}

Result<> Server::listen_for_redis_clients() {
  const auto admit = [this](Fd socket) { redis_->admit(std::move(socket)); };
  if (!settings_.unixsocket.empty()) {
    auto bound = ListeningSocket::bind(
        {settings_.unixsocket, SOCK_STREAM, settings_.unixsocketperm, settings_.socket_group});
    if (!bound) return bound.error();
    sockets_.push_back({std::move(*bound), admit});
    log::notice("Redis clients may connect to {}", quote(settings_.unixsocket));
  }
  return listen_on_port(settings_.bind, settings_.port, {"Redis clients", "port", "bind"}, admit);
}

Result<> Server::listen_for_scrapers() {
  return listen_on_port(settings_.metrics_bind, settings_.metrics_port,
                        {"scrapers of /metrics", "metrics-port", "metrics-bind"},
                        [this](Fd socket) { scrapers_->admit(std::move(socket)); });
}

Result<> Server::listen_on_port(const std::string& addresses, int port,
                                const ListeningSocket::PortNames& names,
                                const std::function<void(Fd)>& admit) {
  if (port == 0) return {};
  const auto parsed = config::parse_addresses(addresses);
  for (const config::Address& address : *parsed) {
    auto bound = ListeningSocket::bind(address, port, names);
    if (!bound) return bound.error();
    if (!*bound) continue;
    sockets_.push_back({std::move(*bound), admit});
    log::notice("{} may connect to {} port {}", names.clients, address.host, port);
  }
  return {};
}

Result<> Server::watch_signals() {
  // A closed log, or a file-size limit, is an error to report and no reason to die.
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&handled, number);
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  signals_ = Fd(signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_) return Error{"cannot watch signals: " + describe_errno(errno)};
  signal_watch_.emplace(*loop_, signals_.get(), EPOLLIN, [this](uint32_t) {
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return;
    if (signal.ssi_signo != SIGHUP) {
      stopping_ = true;
    } else {
      reload_due_ = true;
    }
  });
  return {};
}

Result<> Server::stop() {
  stops_to_restore() ? notify_reloading() : notify_stopping();
  status_ = {};
  show_activity("stopping");
  sockets_.clear();
  scrapers_.reset();
  control_->leave_service();
  persistence_->stop_slowing();
  linked_->shut_down();
  redis_->end_inputs();
  const auto is_idle = [](upstream::NearCache& cache) { return !cache.link().busy(); };
  const int64_t end_us = clock_.monotonic_us() + kLastPostsPatienceUs;
  // Only once the journal has caught up can a session's replies go out, and its later requests run.
  do {
    run_links(end_us - clock_.monotonic_us(), is_idle);
    persistence_->drain();
  } while (linked_->serve(0));
  if (!std::ranges::all_of(near_caches_, is_idle)) {
    log::warning("an upstream has not taken its last writes in 30 s; the rest are abandoned");
  }
  linked_.reset();
  redis_->shut_down();
  near_caches_.clear();
  Result<> saved = persistence_->close();
  // If the snapshot failed, the segment has the only copy.
  const bool keeps = settings_.keep_segment || !saved;
  if (!keeps) segment().discard();
  // Pass a reload that came too late for this Server on to the next, which does the restoring.
  if (reload_due_) raise(SIGHUP);
  log::notice("stopped, {} the segment", keeps ? "keeping" : "removing");
  return saved;
}

}  // namespace larder::server

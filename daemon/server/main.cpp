#include <sys/stat.h>

#include <cstdlib>

#include "base/log.hpp"
#include "config/command_line.hpp"
#include "config/database.hpp"
#include "daemon/server/maxmemory.hpp"
#include "daemon/server/server.hpp"

namespace larder::server {
namespace {

Result<> check(config::Settings settings) {
  const Result<uint64_t> maxmemory = resolve_maxmemory(settings.maxmemory, settings.segment);
  if (!maxmemory) return maxmemory.error();
  if (Result<> valid = config::check_databases(settings, *maxmemory); !valid) return valid;
  settings.maxmemory = *maxmemory;
  for (const auto& [name, value] : config::describe(settings)) fmt::print("{} {}\n", name, value);
  for (const config::DatabaseLimit& each : settings.databases) {
    fmt::print("database number={} maxmemory={} maxmemory-policy={}\n", each.number, each.maxmemory,
               config::name_of(each.maxmemory_policy));
  }
  if (!settings.databases.empty()) {
    fmt::print("shared-maxmemory {}\n", *maxmemory - config::memory_set_aside(settings));
  }
  for (const config::Upstream& each : settings.upstreams) {
    if (const auto loaded = upstream::load_certificates(each); !loaded) return loaded.error();
    const auto shown = [all = each.database == config::Upstream::kAll](int database) {
      return all ? "all" : std::to_string(database);
    };
    fmt::print(
        "upstream database={} url={} remote-database={} max-stale={}ms mode={} "
        "stale-if-error={}ms\n",
        shown(each.database), each.shown_url(), shown(each.remote_database), each.max_stale.count(),
        each.transparent ? "transparent" : "copies", each.stale_if_error.count());
  }
  return {};
}

Result<> run(const config::CommandLine& command_line) {
  Result<config::Config> config = config::Config::load(command_line.file, command_line.flags);
  if (!config) return config.error();
  if (command_line.check) return check(config->settings());

  umask(0077);
  const Fd activated_socket = take_activated_socket();
  for (;;) {
    Server server(std::move(*config), activated_socket);
    if (Result<> started = server.start(); !started) return started;
    server.run();
    Result<> stopped = server.stop();
    if (!server.stops_to_restore()) return stopped;
    if (!stopped) log::error("{}", stopped.error().message);
    config = server.config();
  }
}

}  // namespace
}  // namespace larder::server

// NOLINTNEXTLINE(bugprone-exception-escape): only lack of memory throws, and dying is safe.
int main(int argc, char** argv) {
  using namespace larder;
  const auto command_line = config::parse_command_line(argc, argv);
  if (const int* status = std::get_if<int>(&command_line)) return *status;
  log::start();
  const Result<> outcome = server::run(std::get<config::CommandLine>(command_line));
  if (!outcome) log::error("{}", outcome.error().message);
  return outcome ? EXIT_SUCCESS : EXIT_FAILURE;
}

#include "config/upstream.hpp"

#include <fmt/core.h>

#include <array>
#include <climits>

#include "config/password.hpp"
#include "config/paths.hpp"
#include "config/values.hpp"
#include "shm/segment.hpp"

namespace larder::config {
namespace {

constexpr std::chrono::milliseconds kLeastMaxStale{20};

Result<> check_upstream_password(std::string_view subject, std::string_view typed) {
  if (const Result<> valid = check_typed_password(typed, "password-file"); !valid) {
    return Error{fmt::format("{} {}", subject, valid.error().message)};
  }
  warn_of_variable(fmt::format("an [[upstream]]'s {}", subject), typed, "password-file");
  return {};
}

Result<> take_url(std::string_view text, Upstream& upstream) {
  const Result<RedisUrl> url = parse_redis_url(text);
  if (!url) return url.error();
  upstream.endpoint = url->endpoint;
  upstream.remote_database = url->database.value_or(0);
  upstream.user = url->user;
  upstream.password = url->password;
  return check_upstream_password("password in the url", url->typed_password);
}

}  // namespace

std::span<const std::string_view> upstream_keys() {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"database", "url", "user", "password", "password-file", "max-stale"});
  return kKeys;
}

Result<Upstream> parse_upstream(const std::map<std::string, std::string>& table,
                                const std::string& folder) {
  if (!table.contains("database")) {
    return Error{"has no database; add the local one that holds the copies, such as database = 1"};
  }
  if (!table.contains("url")) return Error{fmt::format("has no url; {}", kUrlForms)};
  Upstream upstream;
  const auto database = parse_whole(table.at("database"), 0, shm::kDatabases - 1);
  if (!database) return Error{"database " + database.error().message};
  upstream.database = static_cast<int>(*database);
  if (const Result<> url = take_url(trim(table.at("url")), upstream); !url) return url.error();
  if (table.contains("max-stale")) {
    const auto max_stale = parse_duration(table.at("max-stale"), kLeastMaxStale);
    if (!max_stale) return Error{"max-stale " + max_stale.error().message};
    upstream.max_stale = *max_stale;
  }

  if (table.contains("user")) {
    if (!upstream.user.empty()) return Error{"has a user in its url too; keep one"};
    upstream.user = table.at("user");
  }
  if (table.count("password") + table.count("password-file") + !upstream.password.empty() > 1) {
    return Error{"has more than one password; keep one of password, password-file and the url's"};
  }
  if (table.contains("password")) {
    upstream.password = table.at("password");
    const Result<> valid = check_upstream_password("password", upstream.password);
    if (!valid) return valid.error();
  }
  if (table.contains("password-file")) {
    const Result<std::string> path = parse_path(table.at("password-file"), folder, PATH_MAX - 1);
    if (!path) return Error{"password-file " + path.error().message};
    const Result<std::string> password = read_password_file("password-file", *path);
    if (!password) return password.error();
    upstream.password = *password;
  }
  if (!upstream.user.empty() && upstream.password.empty()) {
    return Error{
        "has a user and no password; add password or password-file (in a url, a password alone is "
        "written :PASSWORD@)"};
  }
  return upstream;
}

}  // namespace larder::config

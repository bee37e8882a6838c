#include "config/config.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/addresses.hpp"
#include "config/database.hpp"
#include "config/password.hpp"
#include "config/paths.hpp"
#include "config/setting_table.hpp"
#include "config/values.hpp"

namespace larder::config {
namespace {

std::optional<std::string> value_in(const FileValues& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end()) return std::nullopt;
  return found->second;
}

Result<> check_exposure(const Settings& settings) {
  const auto addresses = parse_addresses(settings.bind);
  if (!settings.requirepass.empty() || std::ranges::all_of(*addresses, &Address::loopback))
    return {};
  return Error{
      "bind reaches beyond loopback, so it needs a password; set requirepass or requirepass-file, "
      "or bind to 127.0.0.1"};
}

Result<> check_ports(const Settings& settings) {
  if (settings.port == 0 || settings.port != settings.metrics_port) return {};
  return Error{fmt::format("port and metrics-port are both {}; give each its own", settings.port)};
}

void warn_of_variable_in_requirepass(const Settings& settings) {
  warn_of_variable("requirepass", settings.requirepass, "requirepass-file");
}

Result<> load_password(Settings& settings) {
  warn_of_variable_in_requirepass(settings);
  if (settings.requirepass_file.empty()) return {};
  if (!settings.requirepass.empty()) {
    return Error{
        "requirepass and requirepass-file are both set, in the file or as flags; keep one"};
  }
  const auto password = read_password_file("requirepass-file", settings.requirepass_file);
  if (!password) return password.error();
  settings.requirepass = *password;
  return {};
}

}  // namespace

Result<Config> Config::load(const std::optional<std::string>& file, const Assignments& flags) {
  Config config;
  config.file_ = file;
  config.flags_ = flags;
  if (file) {
    auto values = apply_toml_file(*file, config.settings_);
    if (!values) return values.error();
    config.file_values_ = std::move(*values);
  }
  for (const auto& [name, value] : flags) {
    const auto setting = find_setting(name);
    if (!setting) return setting.error();
    if (const auto done = (*setting)->assign({value}, config.settings_); !done) {
      return Error{"--" + done.error().message};
    }
  }
  inherit_policy(config.settings_);
  if (const auto done = fill_default_paths(config.settings_); !done) return done.error();
  if (const auto done = load_password(config.settings_); !done) return done.error();
  config.loaded_password_ = config.settings_.requirepass;
  if (const auto safe = check_exposure(config.settings_); !safe) return safe.error();
  if (const auto apart = check_ports(config.settings_); !apart) return apart.error();
  return config;
}

Result<Config> Config::with(std::string_view name, std::string_view value) const {
  const auto setting = find_setting(name);
  if (!setting) return setting.error();
  if ((*setting)->change == Change::kFixedAtStart) {
    return Error{fmt::format("{} is fixed at start; change the file or the flag, and restart",
                             (*setting)->name)};
  }
  if ((*setting)->change == Change::kOnReload) {
    return Error{fmt::format("{} cannot be set by a client; change it in the file, and reload",
                             (*setting)->name)};
  }
  Config next = *this;
  const auto done = (*setting)->assign({std::string(value)}, next.settings_);
  if (!done) return done.error();
  inherit_policy(next.settings_);
  if ((*setting)->name == "requirepass") warn_of_variable_in_requirepass(next.settings_);
  if (const auto safe = check_exposure(next.settings_); !safe) return safe.error();
  return next;
}

Result<Config> Config::reloaded(std::vector<std::string>& warnings) const {
  if (!file_ && settings_.requirepass_file.empty()) {
    warnings.emplace_back("there is no file to reload; start larderd with --config FILE");
    return *this;
  }
  auto fresh = load(file_, flags_);
  if (!fresh) return fresh;

  Config next = *this;
  next.file_values_ = fresh->file_values_;
  for (const Setting& setting : all_settings()) {
    const std::string_view name = setting.name;
    if (value_in(file_values_, name) == value_in(next.file_values_, name)) continue;
    if (has_flag(name)) {
      warnings.push_back(fmt::format("{0} changed in the file, but the flag --{0} wins", name));
    } else if (setting.change != Change::kFixedAtStart) {
      setting.field.copy(fresh->settings_, next.settings_);
    } else if (setting.field.print(fresh->settings_) != setting.field.print(settings_)) {
      warnings.push_back(fmt::format("{} changed in the file; restart to apply it", name));
    }
  }
  if (fresh->loaded_password_ != loaded_password_) {
    next.settings_.requirepass = next.loaded_password_ = fresh->loaded_password_;
  }
  next.settings_.databases = fresh->settings_.databases;
  inherit_policy(next.settings_);
  if (!std::ranges::is_permutation(fresh->settings_.upstreams, settings_.upstreams)) {
    warnings.emplace_back("[[upstream]] changed in the file; restart to apply it");
  }
  // The file may drop both bind and requirepass, but the port stays as it was until a restart.
  if (const auto safe = check_exposure(next.settings_); !safe) return safe.error();
  return next;
}

bool Config::has_flag(std::string_view name) const {
  return std::any_of(flags_.begin(), flags_.end(),
                     [&](const auto& flag) { return canonical(flag.first) == name; });
}

Assignments describe(const Settings& settings) {
  Assignments all;
  for (const Setting& setting : all_settings()) {
    all.emplace_back(setting.name, setting.shown(setting.field.print(settings)));
  }
  return all;
}

}  // namespace larder::config

// Where settings come from, and which source wins.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "config/settings.hpp"
#include "config/toml_file.hpp"

namespace larder::config {

// Names with their values, as text.
using Assignments = std::vector<std::pair<std::string, std::string>>;

// A Config is immutable: a change gives a new Config, which the daemon may still refuse.
class Config {
 public:
  // Defaults, then the file, then the flags.
  static Result<Config> load(const std::optional<std::string>& file, const Assignments& flags);

  // CONFIG SET. Refuses a setting that is fixed at start, or that names a file.
  Result<Config> with(std::string_view name, std::string_view value) const;

  // Reads the file and requirepass-file again, and takes what changed in them. Adds to `warnings`
  // each change that a flag overrides or that needs a restart.
  Result<Config> reloaded(std::vector<std::string>& warnings) const;

  const Settings& settings() const { return settings_; }

 private:
  bool has_flag(std::string_view name) const;

  Settings settings_;
  std::optional<std::string> file_;
  // These two are as last loaded, whatever CONFIG SET has done since, so that a reload can tell
  // what has changed on disk.
  FileValues file_values_;
  std::string loaded_password_;
  Assignments flags_;
};

// Every setting as CONFIG GET shows it: sizes in plain bytes, booleans as yes and no.
Assignments describe(const Settings& settings);

}  // namespace larder::config

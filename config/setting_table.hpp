// The one table of settings. The file, the flags, CONFIG and --help all read it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"

namespace larder::config {

// A value as its source gave it.
struct Input {
  std::string text;
  std::string folder = {};  // where a relative path starts; empty: the working directory
};

// How one member of Settings is read, written and carried over.
struct Field {
  std::string_view kind;  // for --help: "SIZE"
  std::function<Result<>(const Input&, Settings&)> parse;
  std::function<std::string(const Settings&)> print;
  std::function<void(const Settings& from, Settings& to)> copy;
};

// The kind of a field that takes words, which a file may also give as an array.
inline constexpr std::string_view kListKind = "LIST";

enum class Change {
  kLive,
  kOnReload,  // but not by CONFIG SET, because no client may choose a file for the daemon to read
  kFixedAtStart,
};

struct Setting {
  std::string_view name;
  Change change;
  Field field;
  std::string_view help;
  bool secret = false;

  // Leaves `settings` as it was on failure.
  Result<> assign(const Input& input, Settings& settings) const;

  // `value`, unless it is a secret. Every value on its way to a person passes through here.
  std::string shown(std::string_view value) const;
};

std::span<const Setting> all_settings();

// Takes any letter case, and _ for -. The error gives the setting that was probably meant.
Result<const Setting*> find_setting(std::string_view name);

}  // namespace larder::config

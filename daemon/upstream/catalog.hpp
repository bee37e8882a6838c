// The upstream's commands, as its reply to COMMAND describes them. The upstream decides their arity
// and keys, since it may be newer than Larder, or have modules.
#pragma once

#include "base/string_map.hpp"
#include "daemon/commands/command_table.hpp"
#include "daemon/reply/value.hpp"

namespace larder::upstream {

class Catalog {
 public:
  explicit Catalog(const commands::CommandTable& own) : own_(own) {}

  void load(const reply::Value& list);
  // Null until a list has been loaded. A command that is not in it has kUnlisted. A row lasts as
  // long as the catalog.
  const commands::Command* find(Words words) const;
  bool has(std::string_view name) const;

 private:
  struct Row {
    commands::Command command{};
    bool has_subcommands = false;
    bool is_listed = false;  // in the last list
  };

  void add(const reply::Value& description);
  const Row* find_row(std::string_view name) const;

  const commands::CommandTable& own_;
  StringMap<Row> rows_;
  commands::Command unlisted_{};
};

}  // namespace larder::upstream

#include "daemon/upstream/catalog.hpp"

#include <algorithm>

namespace larder::upstream {
namespace {

using reply::Value;
using Flag = commands::Command::Flag;
using Keys = commands::Command::Keys;

constexpr size_t kMaxRows = 16384;
constexpr size_t kMaxNameSize = 128;

// The places in a command's description.
enum Part { kName, kArity, kFlags, kFirstKey, kLastKey, kKeyStep, kCategories, kSubcommands = 9 };

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

bool lists(const std::vector<Value>& parts, Part part, std::string_view word) {
  return parts.size() > part && std::ranges::count(parts[part].elements, word, &Value::text) != 0;
}

int small(const Value& number) {
  return static_cast<int>(std::clamp<int64_t>(number.integer, INT16_MIN, INT16_MAX));
}

// The keys of a command that has the flag "movablekeys", which COMMAND's three numbers cannot
// describe. Nothing if Larder does not know them either.
std::optional<Keys> movable_keys(std::string_view name, const commands::Command* own) {
  if (own != nullptr && own->has_keys()) return own->keys;
  if (is_among(name, {"fcall", "fcall_ro", "blmpop", "bzmpop"})) {
    return Keys{.counted_by = 2};
  }
  return std::nullopt;
}

}  // namespace

void Catalog::load(const Value& list) {
  for (auto& [name, row] : rows_) row.is_listed = false;
  for (const Value& description : list.elements) {
    add(description);
    if (description.elements.size() <= kSubcommands) continue;
    for (const Value& subcommand : description.elements[kSubcommands].elements) add(subcommand);
  }
  // An unlisted command could do anything. Its name is what CLIENT LIST shows
  // for an unknown command.
  unlisted_ = {.name = "NULL",
               .arity = -1,
               .run = nullptr,
               .flags = Flag::kUnlisted | Flag::kBlocks | Flag::kWritesAnyKey,
               .special_route = commands::Route::kRelay,
               .number = static_cast<uint16_t>(own_.rows().size())};
}

void Catalog::add(const Value& description) {
  const std::vector<Value>& parts = description.elements;
  if (parts.size() <= kKeyStep || parts[kName].text.size() > kMaxNameSize) return;
  const std::string lower = to_lower(parts[kName].text);
  if (rows_.size() == kMaxRows && !rows_.contains(lower)) return;
  auto& [name, row] = *rows_.try_emplace(lower).first;
  const size_t bar = name.find('|');
  const std::array words{std::string_view(name).substr(0, bar),
                         std::string_view(name).substr(bar + 1)};
  const commands::Command* own = own_.find(Words(words).first(bar == std::string::npos ? 1 : 2));

  std::optional<Keys> keys =
      Keys{small(parts[kFirstKey]), small(parts[kLastKey]), small(parts[kKeyStep])};
  if (keys->first < 1 || keys->step < 1) keys = Keys{};
  commands::Command command{
      .name = name,
      .arity = small(parts[kArity]),
      .run = nullptr,
      .keys = *keys,
      .special_route = commands::Route::kRelay,
      .number = own != nullptr ? own->number : static_cast<uint16_t>(own_.rows().size())};
  if (lists(parts, kFlags, "movablekeys")) keys = movable_keys(name, own);
  command.keys = keys.value_or(command.keys);

  const bool reads = lists(parts, kFlags, "readonly");
  const bool writes = lists(parts, kFlags, "write");
  const bool is_script = name.starts_with("eval") || name.starts_with("fcall");
  const bool waits = is_among(name, {"wait", "waitaof"});
  const bool knows_keys = keys && command.has_keys();
  for (const auto& [flag, holds] : std::initializer_list<std::pair<Flag, bool>>{
           {Flag::kReads, reads},
           {Flag::kWrites, writes},
           {Flag::kWritesAnyKey, is_script ? !name.ends_with("_ro") : writes && !knows_keys},
           {Flag::kRunsScript, is_script},
           {Flag::kBlocks,
            waits || lists(parts, kFlags, "blocking") || lists(parts, kCategories, "@blocking")},
           {Flag::kNotInMulti, lists(parts, kFlags, "no_multi")},
           {Flag::kAdministers, lists(parts, kFlags, "admin")}}) {
    if (holds) command.flags |= flag;
  }
  row = {command, parts.size() > kSubcommands && !parts[kSubcommands].elements.empty(), true};
}

const Catalog::Row* Catalog::find_row(std::string_view name) const {
  const auto found = name.size() <= kMaxNameSize ? rows_.find(to_lower(name)) : rows_.end();
  return found != rows_.end() && found->second.is_listed ? &found->second : nullptr;
}

bool Catalog::has(std::string_view name) const { return find_row(name) != nullptr; }

const commands::Command* Catalog::find(Words words) const {
  if (unlisted_.name.empty()) return nullptr;
  const Row* row = words[0].find('|') == std::string_view::npos ? find_row(words[0]) : nullptr;
  if (row != nullptr && row->has_subcommands && words.size() > 1) {
    row = find_row(std::string(row->command.name).append("|").append(words[1], 0, kMaxNameSize));
  }
  return row != nullptr ? &row->command : &unlisted_;
}

}  // namespace larder::upstream

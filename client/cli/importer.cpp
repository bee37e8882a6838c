#include "client/cli/importer.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace larder::cli {
namespace {

// Replaces each of KEYS. For each, ARGV has the command that makes it, its deadline, the number of
// that command's arguments, and those arguments. A script's writes are one commit, so if they do
// not fit, the DELs are not applied either.
constexpr std::string_view kReplaceKeys = R"(
local at = 1
for _, key in ipairs(KEYS) do
  local last = at + 2 + ARGV[at + 2]
  redis.call('del', key)
  redis.call(ARGV[at], key, unpack(ARGV, at + 3, last))
  if ARGV[at + 1] ~= '' then redis.call('pexpireat', key, ARGV[at + 1]) end
  at = last + 1
end
)";

// Redis checks its maxmemory only at a script's first write, and always allows a DEL. So the script
// starts with a SET, which fails before anything is deleted if there is no room.
constexpr std::string_view kCheckRoom = "redis.call('set', KEYS[1], '')";

Outcome replace_keys(const Client& client, const std::vector<Entry>& entries, bool is_upstream) {
  std::vector<std::string_view> keys;
  std::vector<std::string_view> arguments;
  std::vector<std::string> numbers;
  numbers.reserve(2 * entries.size());  // `arguments` points into them
  for (const Entry& entry : entries) {
    keys.emplace_back(entry.key);
    arguments.push_back(commands_for(entry.type).add);
    arguments.emplace_back(numbers.emplace_back(
        entry.deadline_ms == LARDER_NO_TTL ? "" : std::to_string(entry.deadline_ms)));
    arguments.emplace_back(numbers.emplace_back(std::to_string(entry.strings.size())));
    append_members(arguments, entry.type, entry.strings);
  }
  if (!is_upstream) return outcome_of_command(client.eval(kReplaceKeys, keys, arguments));
  // On an upstream, a script that fails keeps its earlier writes.
  Outcome outcome = client.eval(std::string(kCheckRoom).append(kReplaceKeys), keys, arguments);
  if (outcome.message.starts_with("OOM ")) outcome.code = kRefused;  // the first write failed
  outcome.message = printable(outcome.message);
  return outcome;
}

Outcome set_strings(const Client& client, const std::vector<Entry>& entries) {
  std::vector<KeyValue> writes;
  writes.reserve(entries.size());
  for (const Entry& entry : entries) {
    writes.push_back(
        {entry.key, entry.strings[0], Deadline(Deadline::duration(entry.deadline_ms))});
  }
  return client.set_many(writes);
}

}  // namespace

Outcome Importer::add(Entry entry, uint64_t line) {
  constexpr size_t kBatchKeys = 1000;
  constexpr size_t kBatchBytes = size_t{64} << 10;
  constexpr size_t kBytesPerString = 4;  // so that empty members fill a batch too
  const int database = options_.database.value_or(entry.database.value_or(0));
  size_t size = entry.key.size();
  for (const std::string& string : entry.strings) size += string.size() + kBytesPerString;

  const size_t members = entry.strings.size() / strings_per_member(entry.type);
  if (!entry.is_whole() || members > kPartMembers || (members > 1 && size > 2 * kPartBytes)) {
    if (Outcome outcome = flush(); !outcome) return outcome;
    Outcome outcome = stage(entry, database);
    if (!outcome || entry.sequel != Entry::kMore) staged_.reset();
    if (!outcome) return not_stored(std::move(outcome), line);
    if (!staged_) done_line_ = line;
    return {};
  }

  // A cluster refuses one write to keys of several slots, or else applies it in parts.
  const size_t most_keys = upstreams_.clusters[database] ? 1 : kBatchKeys;
  if (database != batch_.database || batch_.entries.size() == most_keys ||
      batch_.bytes + size > kBatchBytes) {
    if (Outcome outcome = flush(); !outcome) return outcome;
  }
  batch_.database = database;
  batch_.last_line = line;
  if (entry.deadline_ms <= now_ms()) {
    ++batch_.expired;
    return {};
  }
  const bool is_large_collection = entry.type != Type::kString && size > kBatchBytes;
  batch_.bytes += size;
  batch_.entries.push_back(std::move(entry));
  if (!is_large_collection) return {};
  // A large collection has the batch to itself, so a refusal is about this key alone.
  Outcome outcome = flush();
  if (outcome.code == kRefused) outcome.code = kLeftOut;
  return outcome;
}

Outcome Importer::finish() {
  staged_.reset();
  return flush();
}

std::string Importer::counts() const {
  return fmt::format("imported {}, skipped {} expired", count_keys(imported_), expired_);
}

std::string Importer::progress() const {
  if (done_line_ != kNoLine) return fmt::format("up to line {}: {}", done_line_, counts());
  return imported_ == 0 ? "nothing was imported before that" : "before that: " + counts();
}

Outcome Importer::stage(const Entry& entry, int database) {
  if (entry.sequel == Entry::kDiscard) return {};
  const bool is_last = entry.sequel == Entry::kNone;
  if (is_last && entry.deadline_ms <= now_ms()) {
    ++expired_;
    return {};
  }
  if (Outcome connected = connect(database); !connected) return connected;
  if (!staged_)
    staged_.emplace(clients_[database], database, entry.key, entry.type, upstreams_.any[database]);
  if (Outcome added = staged_->add(entry.strings); !added || !is_last) return added;
  Outcome outcome = staged_->put_in_place(entry.deadline_ms);
  if (outcome) ++imported_;
  return outcome;
}

Outcome Importer::flush() {
  const Batch batch = std::exchange(batch_, {});
  if (Outcome outcome = write(batch); !outcome)
    return not_stored(std::move(outcome), batch.last_line);
  imported_ += batch.entries.size();
  expired_ += batch.expired;
  done_line_ = std::max(done_line_, batch.last_line);
  return {};
}

Outcome Importer::write(const Batch& batch) {
  if (batch.entries.empty()) return {};
  if (Outcome connected = connect(batch.database); !connected) return connected;
  const bool only_strings = std::ranges::all_of(
      batch.entries, [](const Entry& entry) { return entry.type == Type::kString; });
  const Client& client = clients_[batch.database];
  return only_strings ? set_strings(client, batch.entries)
                      : replace_keys(client, batch.entries, upstreams_.any[batch.database]);
}

Outcome Importer::connect(int database) {
  if (clients_[database].handle() != nullptr) return {};
  Answer<Client> opened = options_.connect(database, kTransferTimeout);
  if (opened) clients_[database] = std::move(*opened);
  return opened;
}

Outcome Importer::not_stored(Outcome cause, uint64_t last_line) const {
  const bool is_in_doubt = cause.code == kOutcomeUnknown || cause.code == kScriptFailed;
  cause.message =
      fmt::format("{} {}: {}",
                  last_line == kNoLine ? "the last keys"
                                       : fmt::format("lines {} to {}", done_line_ + 1, last_line),
                  is_in_doubt ? "may or may not be stored" : "were not stored", cause.message);
  return cause;
}

}  // namespace larder::cli

#include "client/cli/staged_collection.hpp"

#include <fmt/format.h>

#include <random>

#include "base/cluster_slot.hpp"
#include "client/cli/info.hpp"

namespace larder::cli {
namespace {

constexpr std::string_view kStagingPrefix = "larder-cli:importing:";

// Both scripts take the staging key and the real key, and then the command that gives a length,
// the length so far, and words of their own. Like any key, the staging key can be evicted or
// flushed, and adding to it would then start a collection that lacks the earlier members.
constexpr std::string_view kCheckLength = R"(
if redis.call(ARGV[1], KEYS[1]) ~= tonumber(ARGV[2]) then return -1 end
)";

// The key's old value must survive in case the new one turns out not to fit. A write evicts a key
// whose deadline it sets only when no other key is left, so the script protects the real key by
// setting its deadline to what it already is. It also gives up before the other keys can run out:
// ARGV[4] is the most memory that the two keys may take at this point.
constexpr std::string_view kAddMembers = R"(
local old = redis.call('memory', 'usage', KEYS[2])
if old and old + (redis.call('memory', 'usage', KEYS[1]) or 0) > tonumber(ARGV[4]) then return -2 end
redis.call(ARGV[3], KEYS[1], unpack(ARGV, 5))
redis.call('expire', KEYS[1], 600)
local deadline, latest = redis.call('pexpiretime', KEYS[2]), 2^62
if deadline > 0 then
  redis.call('pexpireat', KEYS[2], string.format('%.0f', math.min(deadline, latest)))
elseif deadline == -1 then
  redis.call('pexpireat', KEYS[2], string.format('%.0f', latest))
  redis.call('persist', KEYS[2])
end
return redis.call(ARGV[1], KEYS[1])
)";

// An upstream evicts by rules of its own, and may be too old for PEXPIRETIME.
constexpr std::string_view kAddMembersUpstream = R"(
redis.call(ARGV[3], KEYS[1], unpack(ARGV, 5))
redis.call('expire', KEYS[1], 600)
return redis.call(ARGV[1], KEYS[1])
)";

constexpr std::string_view kPutInPlace = R"(
redis.call('rename', KEYS[1], KEYS[2])
if ARGV[3] == '' then redis.call('persist', KEYS[2]) else redis.call('pexpireat', KEYS[2], ARGV[3]) end
return 0
)";

volatile std::sig_atomic_t waiting_signal = 0;

void note_signal(int number) { waiting_signal = number; }

// For the old value and the new one together. The rest of maxmemory allows for the tables.
int64_t room_for_both(const Client& client, int database) {
  const MemoryLimit limit = limit_for(parse_info(*client.info("memory")), database);
  const auto maxmemory = static_cast<int64_t>(limit.maxmemory);
  // Without an answer it has no limit either, and the first write will report the failure.
  const bool evicts = maxmemory != 0 && limit.policy != "noeviction";
  return evicts ? maxmemory / 4 * 3 : INT64_MAX;
}

// A cluster renames a key only within its slot. Not every key can be written as a {tag}, so this
// tries random names until one falls in the key's slot, which takes a few milliseconds.
std::string new_staging_key(std::string_view key, bool in_its_slot) {
  std::random_device random;
  const int slot = slot_of(key);
  for (std::mt19937_64 numbers(uint64_t{random()} << 32 | random());;) {
    std::string name = fmt::format("{}{:016x}", kStagingPrefix, numbers());
    if (!in_its_slot || slot_of(name) == slot) return name;
  }
}

}  // namespace

bool is_staging_key(std::string_view key) { return key.starts_with(kStagingPrefix); }

bool is_interrupted() { return waiting_signal != 0; }

void append_members(std::vector<std::string_view>& arguments, Type type,
                    std::span<const std::string> strings) {
  const size_t swap = type == Type::kSortedSet ? 1 : 0;  // ZADD takes the score first
  for (size_t i = 0; i < strings.size(); ++i) arguments.emplace_back(strings[i ^ swap]);
}

StagedCollection::StagedCollection(const Client& client, int database, std::string key, Type type,
                                   bool is_upstream)
    : client_(client),
      key_(std::move(key)),
      staging_key_(new_staging_key(key_, is_upstream)),
      type_(type),
      is_upstream_(is_upstream),
      room_(room_for_both(client, database)) {
  // Without SA_RESTART the signal ends a wait for input. A second one ends the program at once.
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESETHAND;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &old_actions_[i]);
    if (old_actions_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

StagedCollection::~StagedCollection() {
  if (!is_in_place_) static_cast<void>(client_.del(staging_key_));
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &old_actions_[i], nullptr);
  if (is_interrupted()) std::raise(waiting_signal);
}

Outcome StagedCollection::add(std::span<const std::string> strings) {
  const size_t width = strings_per_member(type_);
  while (!strings.empty()) {
    if (is_interrupted()) return {kInputOutput, "interrupted"};
    const size_t most = std::min(strings.size(), kPartMembers * width);
    size_t count = 0;
    size_t bytes = 0;
    for (; count < most && (bytes < kPartBytes || count % width != 0); ++count)
      bytes += strings[count].size();
    // A sorted set keeps each member twice.
    const std::string room =
        std::to_string(room_ - static_cast<int64_t>(bytes * (type_ == Type::kSortedSet ? 2 : 1)));
    const std::string_view script = is_upstream_ ? kAddMembersUpstream : kAddMembers;
    if (Outcome added = run(script, {commands_for(type_).add, room}, strings.first(count)); !added)
      return added;
    strings = strings.subspan(count);
  }
  return {};
}

Outcome StagedCollection::put_in_place(int64_t deadline_ms) {
  Outcome outcome =
      run(kPutInPlace, {deadline_ms == LARDER_NO_TTL ? "" : std::to_string(deadline_ms)}, {});
  is_in_place_ = static_cast<bool>(outcome);
  if (outcome.code == kLeftOut)
    outcome.message = "the collection cannot be put in place by one RENAME: " + outcome.message;
  return outcome;
}

Outcome StagedCollection::run(std::string_view script,
                              std::initializer_list<std::string_view> words,
                              std::span<const std::string> strings) {
  const std::string members = std::to_string(members_);
  std::vector<std::string_view> arguments = {commands_for(type_).length, members};
  arguments.insert(arguments.end(), words);
  append_members(arguments, type_, strings);
  const Answer<Reply> reply =
      client_.eval(std::string(kCheckLength).append(script), {staging_key_, key_}, arguments);
  Outcome outcome = outcome_of_command(reply);
  // An upstream's error, such as NOPERM, says nothing of this collection's size.
  const bool is_about_size = !is_upstream_ || reply.code() != LARDER_COMMAND_FAILED;
  if (outcome.code == kRefused && is_about_size) outcome.code = kLeftOut;
  if (!outcome) return outcome;
  members_ = reply->integer();
  if (members_ >= 0) return {};
  if (members_ == -2) {
    return {kLeftOut,
            "the key's old value and the new one would take over three quarters of maxmemory; "
            "delete the key first, or raise maxmemory"};
  }
  return {kLeftOut,
          "the unfinished collection was evicted or deleted, or its input paused for ten minutes; "
          "try again, with a higher maxmemory if the cache is full"};
}

}  // namespace larder::cli

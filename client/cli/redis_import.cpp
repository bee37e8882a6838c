// import --from: copies the keys of a running Valkey or Redis.
#include <fmt/format.h>

#include <cmath>

#include "base/progress_bar.hpp"
#include "client/cli/importer.hpp"
#include "client/cli/info.hpp"
#include "client/cli/redis_source.hpp"

namespace larder::cli {
namespace {

struct SourceDatabase {
  int number = 0;
  uint64_t keys = 0;
  bool has_field_ttls = false;
};

// Those that hold keys.
std::vector<SourceDatabase> databases_in(const JsonValue& info) {
  std::vector<SourceDatabase> databases;
  for (const auto& [name, list] : info.items()) {
    const auto number = name.starts_with("db") ? parse_integer(name.substr(2)) : std::nullopt;
    if (!number || *number < 0 || *number > INT_MAX) continue;
    // Redis has one name for this count, and Valkey another.
    const bool has_field_ttls =
        count_in(list, "subexpiry") != 0 || count_in(list, "keys_with_volatile_items") != 0;
    databases.push_back({static_cast<int>(*number), count_in(list, "keys"), has_field_ttls});
  }
  return databases;
}

// Why a copy would be incomplete, if it would.
std::string_view obstacle_in(std::string_view text, const JsonValue& info) {
  if (count_in(info, "cluster_enabled") != 0) {
    return "it is a node of a cluster, and has only some of the keys; a cluster cannot be "
           "imported, but it can be a database's upstream";
  }
  if (text.find("# Keyspace") == std::string_view::npos)
    return "it lists no databases, like a sentinel or a proxy; give the address of the server "
           "itself";
  if (count_in(info, "loading") != 0 || count_in(info, "master_sync_in_progress") != 0)
    return "it is still loading its keys; try again when it has them all";
  return "";
}

// A SCAN cursor counts with its bits reversed, so reversing them again gives the share of the
// scan that is done.
double share_before(uint64_t cursor) {
  double share = 0;
  for (int bit = 0; bit < 64; ++bit) share += std::ldexp((cursor >> bit) & 1, -1 - bit);
  return share;
}

class RedisImport {
 public:
  RedisImport(const Options& options, const Upstreams& upstreams, RedisSource& source,
              const LimitSizes& limits)
      : options_(options),
        upstreams_(upstreams),
        source_(source),
        limits_(limits),
        importer_(options, upstreams) {}

  Outcome copy(std::span<const SourceDatabase> databases, const std::string& pattern) {
    Outcome outcome = walk(databases, pattern);
    if (Outcome finished = importer_.finish(); !finished) outcome = std::move(finished);
    return outcome;
  }

  const Importer& importer() const { return importer_; }
  const LeftOut& left_out() const { return left_out_; }

 private:
  Outcome walk(std::span<const SourceDatabase> databases, const std::string& pattern) {
    ProgressBar bar("Importing");
    double all_keys = 0;
    double done_keys = 0;
    for (const SourceDatabase& database : databases) all_keys += static_cast<double>(database.keys);
    for (const auto& [number, keys, has_field_ttls] : databases) {
      if (Outcome selected = source_.select(number, has_field_ttls); !selected) return selected;
      uint64_t cursor = 0;
      do {
        bar.show((done_keys + share_before(cursor) * static_cast<double>(keys)) /
                 std::max(all_keys, 1.0));
        std::vector<std::string> names;
        if (Outcome scanned = source_.scan(cursor, pattern, names); !scanned) return scanned;
        if (Outcome copied = copy_step(number, names); !copied) return copied;
      } while (cursor != 0);
      done_keys += static_cast<double>(keys);
    }
    return {};
  }

  Outcome copy_step(int database, std::vector<std::string>& names) {
    const int target = options_.database.value_or(database);
    if (target >= LARDER_DATABASES || (!options_.database && upstreams_.any[target])) {
      const std::string kind =
          fmt::format("in database {}, which {} (see -n)", database,
                      target >= LARDER_DATABASES ? "Larder does not have" : "has an upstream here");
      for (const std::string& name : names) left_out_.add(kind, name);
      return {};
    }
    std::vector<std::string> types;
    if (Outcome read = source_.read_types(names, types); !read) return read;
    std::vector<SourceKey> keys;
    for (size_t i = 0; i < names.size(); ++i) {
      const std::optional<Type> type = type_named(types[i]);
      if (!type) {
        if (types[i] != "none") left_out_.add_foreign(types[i], names[i]);
      } else {
        keys.push_back({std::move(names[i]), *type});
      }
    }
    std::vector<RedisSource::Size> sizes;
    if (Outcome read = source_.read_sizes(keys, sizes); !read) return read;

    // The replies to one pipeline wait in the source's memory, and then in this program's.
    constexpr uint64_t kPipelineBytes = uint64_t{4} << 20;
    std::vector<SourceKey> pipeline;
    uint64_t bytes = 0;
    for (size_t i = 0; i < keys.size(); ++i) {
      SourceKey& key = keys[i];
      const auto [length, key_bytes] = sizes[i];
      key.member_bytes = 1 + key_bytes / std::max<uint64_t>(length, 1);
      bool is_too_large = key.type == Type::kString &&
                          length > std::min<uint64_t>(limits_[target], LARDER_MAX_VALUE_SIZE);
      // The source judges a collection by a few members, so it may be several times as large.
      if (key.type != Type::kString && key_bytes > limits_[target] / 8) {
        if (Outcome measured = measure(key, limits_[target], is_too_large); !measured)
          return measured;
      }
      if (is_too_large) {
        left_out_.add(key.type, "too large", key.name);
        continue;
      }
      bytes +=
          key.type == Type::kString ? length : key.member_bytes * std::min(length, kPartMembers);
      pipeline.push_back(std::move(key));
      if (bytes < kPipelineBytes) continue;
      if (Outcome copied = copy_keys(target, std::exchange(pipeline, {})); !copied) return copied;
      bytes = 0;
    }
    return copy_keys(target, pipeline);
  }

  // A collection that can never fit would evict every other key before it was refused.
  // What it takes in the source is no proof, since it may take far less here, so this
  // counts its members' bytes.
  Outcome measure(const SourceKey& key, uint64_t maxmemory, bool& is_too_large) {
    LeastBytes least_bytes;
    const auto count = [&](const Entry& part) -> Outcome {
      return least_bytes.add(part) > maxmemory ? kLeftOut : kDone;
    };
    LeftOut counted_later;
    const Outcome outcome = KeyCopier(source_, 0, count, counted_later).copy(key);
    is_too_large = outcome.code == kLeftOut;
    return is_too_large ? Outcome() : outcome;
  }

  Outcome copy_keys(int target, const std::vector<SourceKey>& keys) {
    std::vector<Piece> pieces;
    if (Outcome read = source_.read_first_pieces(keys, pieces); !read) return read;
    KeyCopier copier(source_, target, std::bind_front(&RedisImport::store, this), left_out_);
    for (size_t i = 0; i < keys.size(); ++i) {
      Outcome copied = copier.copy(keys[i], std::move(pieces[i]));
      if (!copied && copied.code != kLeftOut) return copied;
    }
    return {};
  }

  // kLeftOut ends the reading of this key.
  Outcome store(Entry entry) {
    const Type type = entry.type;
    const std::string key = entry.key;
    if (type != Type::kString && !upstreams_.takes_collections(entry.database.value_or(0))) {
      left_out_.add(type, "which a database with an upstream does not take", key);
      return kLeftOut;
    }
    Outcome outcome = importer_.add(std::move(entry), Importer::kNoLine);
    if (outcome.code == kLeftOut) left_out_.add(type, "too large to store", key);
    return outcome;
  }

  const Options& options_;
  const Upstreams& upstreams_;
  RedisSource& source_;
  LimitSizes limits_;
  Importer importer_;
  LeftOut left_out_;
};

// The one that the URL names, or else all that hold keys.
std::vector<SourceDatabase> chosen_databases(const JsonValue& info, std::optional<int> named) {
  std::vector<SourceDatabase> databases = databases_in(info);
  if (!named) return databases;
  const auto found = std::ranges::find(databases, *named, &SourceDatabase::number);
  return {found != databases.end() ? *found : SourceDatabase{*named}};
}

}  // namespace

Outcome import_from_redis(const Context& context, const RedisUrl& url, const std::string& pattern,
                          const Upstreams& upstreams) {
  RedisSource source(url);
  std::string text;
  if (Outcome opened = source.open(context.options.timeout.value_or(kTransferTimeout)); !opened)
    return opened;
  if (Outcome read = source.read_info(text); !read) return read;
  const JsonValue info = parse_info(text);
  if (const std::string_view obstacle = obstacle_in(text, info); !obstacle.empty())
    return {kRefused, fmt::format("{}: {}", source.shown(), obstacle)};
  const std::vector<SourceDatabase> databases = chosen_databases(info, url.database);
  if (context.options.database && databases.size() > 1) {
    return {kRefused, fmt::format("-n would merge databases {} and {}; name one in the URL, or "
                                  "leave -n out to keep them apart",
                                  databases[0].number, databases[1].number)};
  }

  const Answer<std::string> own_text = context.client.info();
  if (!own_text) return own_text;
  const JsonValue before = parse_info(*own_text);
  LimitSizes limits = limit_sizes_in(before);
  const bool is_local = !is_for_upstream(context.options, upstreams);
  if (!is_local) limits.fill(UINT64_MAX);
  RedisImport import(context.options, upstreams, source, limits);
  Outcome outcome = import.copy(databases, pattern);
  const Outcome left_out = import.left_out().outcome();
  if (outcome) {
    context.out.line(import.importer().counts());
    outcome.code = left_out.code;
  } else {
    outcome.message += "; " + import.importer().progress();
  }
  if (!left_out) outcome.add_line(left_out.message);

  if (text_in(info, "master_link_status") == "down")
    outcome.add_line("the source is a replica that has lost its primary, so it may be out of date");
  if (!is_local || (outcome.code != kDone && outcome.code != kLeftOut)) return outcome;
  const uint64_t evicted = count_in(parse_info(*context.client.info("stats")), "evicted_keys");
  if (const uint64_t earlier = count_in(before, "evicted_keys"); evicted > earlier) {
    outcome.add_line(
        fmt::format("the cache is full, and evicted {} meanwhile; to keep every key, "
                    "raise maxmemory and import again",
                    count_keys(evicted - earlier)));
  }
  return outcome;
}

}  // namespace larder::cli

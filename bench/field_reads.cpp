// A local read of one field of a small hash, beside that of a string as long as the field's value.
#include <fmt/format.h>

#include "bench/collections.hpp"
#include "bench/rows.hpp"
#include "tests/support/interrupt.hpp"

namespace larder::bench {
namespace {

constexpr std::array<std::string_view, kSmallCollection> kFields = {
    "id", "name", "email", "locale", "role", "theme", "created", "last_seen", "token", "cart"};

// A value starts with its key, but for the first byte, which tells the field.
std::string field_value(const Key& key, size_t field, size_t size) {
  std::string value(text_of(value_of(key)).substr(0, size));
  value[0] = static_cast<char>('0' + field);
  return value;
}

// Two daemons with the same keys and TTLs. In one they are strings, and in the other hashes.
class StringsAndHashes {
 public:
  StringsAndHashes(std::span<const Key> keys, size_t value_size)
      : value_size_(value_size),
        strings_(LarderStore::room_for(keys.size())),
        hashes_(LarderStore::room_for(keys.size()) +
                keys.size() * kFields.size() * 2 * value_size) {
    RedisConnection strings = RedisConnection::open("Larder", strings_.socket());
    RedisConnection hashes = RedisConnection::open("Larder", hashes_.socket());
    for (size_t count = 0; !keys.empty(); keys = keys.subspan(count)) {
      test::throw_if_interrupted();
      count = std::min<size_t>(200, keys.size());
      for (const Key& key : keys.first(count)) send(key, strings, hashes);
      strings.flush();
      for (size_t i = 0; i < 2 * count; ++i) hashes.receive();
      for (size_t i = 0; i < count; ++i) strings.receive();
    }
  }

  // Each read of a hash is of a field drawn at random.
  template <bool kOfHashes>
  double time(std::span<const Key> trace) {
    larder_client* client = (kOfHashes ? hashes_ : strings_).store().client();
    std::vector<uint8_t> fields(trace.size());
    for (uint8_t& field : fields) field = kOfHashes ? random_() % kFields.size() : 0;
    return nanoseconds_each(trace.size(), [&] {
      size_t hits = 0;
      for (size_t i = 0; i < trace.size(); ++i) {
        const Key& key = trace[i];
        const std::string_view field = kFields[fields[i]];
        Value value;
        size_t len = 0;
        const larder_status status =
            kOfHashes
                ? larder_hget(client, key.data(), key.size(), field.data(), field.size(), 0,
                              value.data(), value.size(), &len)
                : larder_get(client, key.data(), key.size(), value.data(), value.size(), &len);
        if (status == LARDER_OK && len == value_size_ && value[0] == '0' + fields[i] &&
            std::memcmp(&value[1], &key[1], key.size() - 1) == 0) {
          ++hits;
        }
      }
      return hits;
    });
  }

 private:
  void send(const Key& key, RedisConnection& strings, RedisConnection& hashes) const {
    const std::string ttl = std::to_string(kTtl.count());
    strings.send("SET", text_of(key), field_value(key, 0, value_size_), "PX", ttl);
    Words words = {"HSET", std::string(text_of(key))};
    for (size_t field = 0; field < kFields.size(); ++field) {
      words.emplace_back(kFields[field]);
      words.push_back(field_value(key, field, value_size_));
    }
    hashes.send_words(words);
    hashes.send("PEXPIRE", text_of(key), ttl);
  }

  size_t value_size_;
  LarderWithFront strings_;
  LarderWithFront hashes_;
  std::mt19937_64 random_;
};

}  // namespace

void rows::collections_get(Bench& bench) {
  const Options& options = bench.options();
  constexpr std::string_view kColumns = "  {:>8}{:>8}{:>12}{:>13}{:>24}\n";
  fmt::print("  The median ns a read, and the ratio of the medians (with the rounds' range)\n");
  fmt::print(kColumns, "keys", "value", "larder_get", "larder_hget", "hget / get");
  Workload few(std::min<size_t>(1024, options.keys));
  for (Workload* workload : {&few, &bench.workload()}) {
    for (const size_t value_size : {sizeof(Key), sizeof(Value)}) {
      StringsAndHashes stores(workload->keys(), value_size);
      const auto time = [&](size_t index, std::span<const Key> trace) {
        return index == 0 ? stores.time<false>(trace) : stores.time<true>(trace);
      };
      for (const size_t index : {0, 1}) time(index, workload->keys());  // takes the page faults
      std::vector<Key> trace;
      size_t turns = 0;
      const std::vector<Samples> times = measure_in_turns(2, options.rounds, [&](size_t index) {
        if (turns++ % 2 == 0) trace = workload->next_trace(options.reads / 2 + 1);
        return Figures{time(index, trace)};
      })[0];
      fmt::print(kColumns, workload->keys().size(), value_size,
                 fmt::format("{:.1f}", median(times[0])), fmt::format("{:.1f}", median(times[1])),
                 ratio_of_medians(times[1], times[0]));
      std::fflush(stdout);
    }
  }
}

}  // namespace larder::bench

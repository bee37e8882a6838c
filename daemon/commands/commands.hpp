// What each operation means, written once for every front.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "config/config.hpp"
#include "daemon/commands/durability.hpp"
#include "daemon/commands/engine.hpp"
#include "daemon/commands/request.hpp"

namespace larder::commands {

// What only the server as a whole can answer.
class Administration {
 public:
  virtual ~Administration() = default;
  // An empty section is all of them.
  virtual std::string info(std::string_view section) = 0;
  virtual config::Assignments describe_settings() const = 0;
  // All or none.
  virtual Result<> change_settings(const config::Assignments& changes) = 0;
};

inline constexpr std::string_view kCannotSave =
    "persistence is none; set it to snapshot or journal, and restart larderd";
inline constexpr int64_t kMaxScanCount = 10'000;

class Commands {
 public:
  struct Statistics {
    uint64_t processed = 0;
    uint64_t hits = 0;  // of reads that the daemon served
    uint64_t misses = 0;
  };

  Commands(Engine& engine, Administration& administration,
           Durability& durability = Durability::none())
      : engine_(engine),
        keyspace_(engine.keyspace()),
        administration_(administration),
        durability_(durability) {}

  // The request's bytes need last only until this returns.
  void execute(const Request& request, Completion& completion);
  // Answers from this daemon's own keyspace, at once.
  Reply run(const Request& request);

  void save(Completion& completion);

  Durability& durability() const { return durability_; }
  Engine& engine() const { return engine_; }
  const Statistics& statistics() const { return statistics_; }

 private:
  // strings.cpp
  Reply get(const Request& request);
  Reply set(const Request& request);
  Reply set_many(const Request& request);
  Reply get_and_change(const Request& request);
  Reply increment(const Request& request);

  // keys.cpp
  Reply remove(const Request& request);
  Reply expire(const Request& request);
  Reply scan(const Request& request);
  void apply_deadline(const store::Key& key, store::Slot slot, int64_t deadline);

  // commands.cpp
  Reply configuration(const Request& request);
  store::Slot find_for_read(const store::Key& key);
  std::optional<int64_t> deadline_of(int64_t time, uint8_t flags) const;
  store::Change put(const store::Key& key, std::string_view value, int64_t deadline,
                    store::Cause cause) const;
  Reply commit(std::span<store::Change> batch);
  static Reply invalid_time();
  void add_to_list(std::string_view text);

  Engine& engine_;
  store::Keyspace& keyspace_;
  Administration& administration_;
  Durability& durability_;
  Statistics statistics_;
  std::string data_;  // what the last reply's data may point into
  std::string scratch_;
  std::vector<store::Change> batch_;
};

}  // namespace larder::commands

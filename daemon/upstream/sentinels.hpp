// Asks Sentinels, again and again, which server is the master. A master that has been cut off from
// them and replaced goes on answering, so its own word proves nothing.
#pragma once

#include "daemon/upstream/connection.hpp"

namespace larder::upstream {

// The latest time that at least half of these have reached, rounded up. A failover needs the votes
// of a majority, so one of that half has taken part in it.
int64_t time_of_half(std::vector<int64_t> times_us);

class Sentinels {
 public:
  // With no failure, it says that an answer has come.
  using OnNews = std::function<void(const std::string& failure)>;

  Sentinels(LinkContext& context, OnNews on_news);

  void step(int64_t now_us);
  int64_t due_us() const;

  // The one that most of them name. Nothing until one has.
  const std::optional<Endpoint>& master() const { return master_; }
  // When half of them last named that one. Zero if they do not.
  int64_t confirmed_us() const;

 private:
  struct Sentinel {
    Endpoint endpoint;
    std::shared_ptr<Connection> connection{};
    std::optional<Endpoint> named{};
    int64_t asked_us = 0;    // for that answer
    int64_t changed_us = 0;  // its mind
    int64_t next_us = 0;
    size_t failures = 0;  // in a row
    std::string failure{};
  };

  void dial(Sentinel& sentinel);
  void on_answer(Sentinel& sentinel, const Value& reply, int64_t asked_us);
  void choose_master();

  LinkContext& context_;
  OnNews on_news_;
  std::vector<Sentinel> sentinels_;
  std::optional<Endpoint> master_;
};

}  // namespace larder::upstream

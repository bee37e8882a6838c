// Asks Sentinels, again and again, which server is the master. A master that has been cut off from
// them and replaced goes on answering, so asking the master itself proves nothing.
#pragma once

#include "daemon/upstream/connection.hpp"

namespace larder::upstream {

// The latest time that at least half of these times have reached, with the half rounded up. A
// failover needs the votes of a majority, which always includes one of that half.
int64_t time_of_half(std::vector<int64_t> times_us);

class Sentinels {
 public:
  // Called after each answer or failure. `failure` is empty unless there is a new one to report.
  using OnNews = std::function<void(const std::string& failure)>;

  Sentinels(LinkContext& context, OnNews on_news);

  void step(int64_t now_us);
  int64_t due_us() const;

  // The one that most of them name. Nothing until one has.
  const std::optional<Endpoint>& master() const { return master_; }
  // When half of the Sentinels last named master(). Zero if fewer than half name it.
  int64_t confirmed_us() const;

 private:
  struct Sentinel {
    Endpoint endpoint;
    std::shared_ptr<Connection> connection{};
    std::optional<Endpoint> named{};
    int64_t asked_us = 0;    // when the question for `named` was sent
    int64_t changed_us = 0;  // when it last named a different master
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

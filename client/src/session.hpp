// Requests that nobody waits for: queueing them, sending them again after a crash, timing them out,
// and keeping their results until they are collected.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "client/src/lease_terms.hpp"
#include "client/src/session_link.hpp"
#include "client/src/session_result.hpp"

namespace larder::client {

class Session : public larder_client {
 public:
  explicit Session(Handle& handle) : larder_client(handle, handle.options(), this), link_(handle) {}

  Status open() { return link_.open_descriptor(); }
  int descriptor() const { return link_.descriptor(); }
  void set_tag(uint64_t tag) { tag_ = tag; }

  // These two give what session.h says of a call.
  Status start(const Call& call);
  Status sync();
  const larder_completion* next() noexcept;
  bool spin() {
    return !link_.is_in_forked_child() && !sent_.empty() && link_.sender().spin_for_packet();
  }

  // session_leases.cpp
  Status get_or_lease(larder_read& read, const LeaseAsker& asker, uint64_t& token);
  Status fulfil(uint64_t token, std::string_view value, int64_t ttl_ms);
  void release(uint64_t token);

 private:
  using Clock = Deadline::Clock;

  struct Request {
    bool is_post() const { return post != 0; }

    uint64_t tag = 0;
    shm::Record record;  // its number is 0 until its first piece is queued
    std::string payload;
    size_t streamed = 0;  // of the payload
    shm::Features needs = 0;
    bool only_reads = false;
    bool may_resend = false;
    Excerpt excerpt;
    Clock::time_point deadline;
    bool was_extended = false;
    // Nobody expects its completion: it has timed out, is a post that is queued, or ends a lease.
    bool is_reported = false;
    uint64_t post = 0;   // its place among the session's posts
    uint64_t lease = 0;  // the token of the lease that it is a step of
  };
  using Requests = std::list<Request>;

  struct Lease {
    std::string key;
    LeaseAsker asker;
    std::optional<Outcome> old_value{};  // the stale value, while it asks to refresh it
    std::optional<RefreshPause> pause{};
    bool is_held = false;
  };

  Status check_process() const;
  Status check_room() const;
  Request request_for(const Call& call, uint64_t tag) const;
  void enqueue(Request request);
  void expire_at(Clock::time_point deadline);
  void enqueue_and_send(Request request);
  void on_new_work();

  void advance();
  void connect();
  bool send_first();
  void on_reply(const shm::ReplyPart& part, std::string data);
  void on_hang_up();
  void expire(Clock::time_point now, bool extends);
  Request take_unsent(Requests::iterator request);
  void conclude(Request& request, Outcome outcome);
  void report(Request& request, Outcome outcome);
  void finish_syncs();

  // session_leases.cpp
  void conclude_lease_step(Request& request, Outcome outcome);
  std::optional<Outcome> take_lease_step(const Request& request, Lease& lease, Outcome outcome);
  std::optional<Request> step_after_read(uint64_t tag, uint64_t token, Lease& lease, Outcome& read);
  Request read_for(uint64_t tag, uint64_t token, const Lease& lease) const;
  void send_release(uint64_t token);

  SessionLink link_;
  uint64_t tag_ = 0;
  Requests unsent_;
  std::map<uint64_t, Request> sent_;  // by number
  size_t unsent_bytes_ = 0;
  size_t unreported_ = 0;
  std::optional<Outcome> dial_failure_;
  Clock::time_point next_dial_;
  Clock::time_point next_expiry_ = Clock::time_point::max();
  Clock::time_point last_advance_;
  // While the daemon reports progress, neither that request nor those behind it time out.
  Clock::time_point patient_until_;

  uint64_t last_post_ = 0;
  std::set<uint64_t> unsettled_posts_;
  Status post_failure_ = Status::kOk;
  Requests syncs_;  // never sent; each waits for the posts up to its own `post`

  uint64_t last_token_ = 0;
  std::unordered_map<uint64_t, Lease> leases_;

  std::deque<SessionResult> results_;
  std::optional<SessionResult> shown_;
  bool is_collecting_ = false;  // next() has advanced, and has yet to give null
};

}  // namespace larder::client

struct larder_session final : larder::client::Session {
  using Session::Session;
};

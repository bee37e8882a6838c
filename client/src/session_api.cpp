// The C API: sessions. Their requests are the other files' calls, which end in submit().
#include "client/src/arguments.hpp"
#include "client/src/session.hpp"

using namespace larder;
using namespace larder::client;

larder_status larder_session_open(larder_client* client, larder_session** out) {
  return guarded([&] {
    give(out, nullptr);
    if (client == nullptr || out == nullptr) return null_argument();
    ThreadState::notice_fork();
    auto session = std::make_unique<larder_session>(client->handle());
    const Status status = session->open();
    if (status == Status::kOk) *out = session.release();
    return status;
  });
}

void larder_session_close(larder_session* session) { delete session; }

int larder_session_fd(const larder_session* session) {
  return session != nullptr ? session->descriptor() : -1;
}

const larder_completion* larder_session_next(larder_session* session) {
  return session != nullptr ? session->next() : nullptr;
}

int larder_session_spin(larder_session* session) {
  return session != nullptr && session->spin() ? 1 : 0;
}

larder_client* larder_session_client(larder_session* session, uint64_t tag) {
  if (session != nullptr) session->set_tag(tag);
  return session;
}

larder_status larder_session_get_or_lease(larder_session* session, uint64_t tag, larder_read* read,
                                          const larder_lease_terms* terms, uint64_t* lease) {
  return guarded([&] {
    if (session == nullptr || read == nullptr || terms == nullptr || lease == nullptr) {
      return null_argument();
    }
    *lease = 0;
    const Status checked =
        check_lease_terms(terms->stale_for_ms, terms->lease_ms, terms->max_wait_ms);
    if (checked != Status::kOk) return checked;
    session->set_tag(tag);
    return session->get_or_lease(*read, {terms->stale_for_ms, terms->lease_ms, terms->max_wait_ms},
                                 *lease);
  });
}

larder_status larder_session_fulfil(larder_session* session, uint64_t tag, uint64_t lease,
                                    const void* value, size_t len, int64_t ttl_ms) {
  return guarded([&] {
    if (session == nullptr) return null_argument();
    session->set_tag(tag);
    return session->fulfil(lease, bytes_at(value, len), ttl_ms);
  });
}

void larder_session_release(larder_session* session, uint64_t lease) {
  guarded([&] {
    if (session != nullptr) session->release(lease);
    return Status::kOk;
  });
}

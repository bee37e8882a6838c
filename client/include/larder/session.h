/* Larder's C API for event loops: nothing here waits.
 *
 * A session sends requests without waiting for them, and has one descriptor that becomes readable
 * when there may be results to collect. Any thread may use it, one at a time. The calls are those
 * of larder.h, made on the client that larder_session_client() gives:
 *
 *   status = larder_incr(larder_session_client(session, tag), "hits", 4, 1, LARDER_NO_TTL, NULL);
 *
 * LARDER_PENDING     The request has started, and its arguments have been copied. It will have
 *                    exactly one completion. The call's outputs and callbacks are not used.
 * LARDER_QUEUE_FULL  It has not started. Try again after the next completion.
 * Anything else      The call is over, as on any client, and will have no completion. That is so
 *                    for a local read, a bad argument, and a post that is in the daemon's queue.
 *
 * A session's writes apply in the order of their calls. A read may overtake a write that has yet to
 * complete, and completions come in any order. Each request has the client's timeout, which is put
 * off while the daemon works through a larder_del_matching() of the same session. */
#ifndef LARDER_SESSION_H
#define LARDER_SESSION_H

#include <larder/larder.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A session's queue is full with this many requests, or this many bytes waiting to be sent. */
#define LARDER_SESSION_REQUESTS 65536
#define LARDER_SESSION_BYTES 67108864

typedef struct larder_session larder_session;

/* The library owns these, and may add fields at the end. If the status is OK, the result is here:
 *
 *   get, getdel, getex, get_or_lease   value; for the first and the last, deadline_ms too
 *   get_whole                          the same as for get
 *   get_range                          value; integer is the size of the whole
 *   info                               value
 *   ttl, size, upstream_mode           integer
 *   incr                               integer and deadline_ms
 *   del_matching                       integer
 *   hset, hdel, sadd, srem             integer
 *   command, eval                      reply
 *   scan, config_get                   reply, an array of strings; integer is the next cursor
 *   survey                             likewise, with its len and deadline_ms after each key
 *
 * get_many and the reads of collections have the reply of Redis's MGET, HGET and so on, for all
 * that the call named. There, what is absent is a NULL or an empty reply, and no MISS. */
typedef struct {
  uint64_t tag;
  larder_status status; /* what the call would have returned, but never BUFFER_TOO_SMALL */
  const char* message;  /* a failure's cause and remedy, or "" */
  larder_bytes value;
  int64_t integer;
  int64_t deadline_ms;
  const larder_reply* reply; /* or NULL; not to be freed */
} larder_completion;

/* The session has the client's database and options, and connects at its first request, so a client
 * opened with lazy_connect never waits. Close it before the client. It counts towards maxclients.
 * In a forked child it can only be closed; open another. */
LARDER_API larder_status larder_session_open(larder_client* client, larder_session** out);
/* Ends its leases. Requests that have not completed may or may not be applied. */
LARDER_API void larder_session_close(larder_session* session);

/* Poll it for reading, by level or by edge, and neither read nor close it. It stays the same when
 * the daemon restarts, and it also becomes readable when a request times out. */
LARDER_API int larder_session_fd(const larder_session* session);
/* When the descriptor is readable, call this until it gives NULL. Requests may be started in
 * between. A completion and all it points to last until the next call of this function. */
LARDER_API const larder_completion* larder_session_next(larder_session* session);
/* Optional, for an owner that has one request under way and would now go to sleep, which takes
 * longer than the daemon does. Spins for up to 100 microseconds, and gives 1 once the descriptor is
 * readable. While that mostly fails, as on a busy host, it gives 0 at once. */
LARDER_API int larder_session_spin(larder_session* session);

/* The client for the session's next call, whose completion will carry `tag`. It needs no closing.
 * On it, larder_sync() covers the session's own posts, and larder_get_or_compute() is refused. */
LARDER_API larder_client* larder_session_client(larder_session* session, uint64_t tag);

/* ---- Computing a value once: larder_get_or_compute() in steps. A lease belongs to a number, so
 * tasks that share a session wait for each other, even a task that asks for its own key. ---- */

typedef struct {
  int64_t stale_for_ms; /* these two as in larder_computation */
  int64_t lease_ms;
  int64_t max_wait_ms; /* for another's value, and then UNAVAILABLE; or LARDER_NO_TTL */
} larder_lease_terms;

/* A hit is a local read, as with larder_try_read(). If it is PENDING, *lease is set. The completion
 * is then OK with the value, or a failure, or MISS: the caller has the lease, and must compute the
 * value and call one of the next two. */
LARDER_API larder_status larder_session_get_or_lease(larder_session* session, uint64_t tag,
                                                     larder_read* read,
                                                     const larder_lease_terms* terms,
                                                     uint64_t* lease);
/* Stores the value, and ends the lease whatever happens. It is never QUEUE_FULL. The completion is
 * CONDITION_FAILED if the key was written or deleted meanwhile, or the daemon restarted. */
LARDER_API larder_status larder_session_fulfil(larder_session* session, uint64_t tag,
                                               uint64_t lease, const void* value, size_t len,
                                               int64_t ttl_ms);
/* Ends the lease, so that a waiter takes over; or ends the wait for it, which then completes with
 * COMPUTE_FAILED. It does nothing to a lease that has ended. */
LARDER_API void larder_session_release(larder_session* session, uint64_t lease);

#ifdef __cplusplus
}
#endif

#endif /* LARDER_SESSION_H */

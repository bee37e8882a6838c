/* Larder's C API: the stable ABI under every other language.
 *
 * Keys and values are binary. Times are milliseconds, and deadlines are Unix time. A call that
 * fails leaves its cause and remedy in larder_last_error(). An output pointer may be NULL if the
 * answer is not wanted. A handle may be shared by threads and survives fork(). No call is safe in
 * a signal handler. For an event loop, session.h has these calls without their waits. */
#ifndef LARDER_LARDER_H
#define LARDER_LARDER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LARDER_API __attribute__((visibility("default")))

#define LARDER_MAX_KEY_SIZE 65536
#define LARDER_MAX_VALUE_SIZE 67108864
#define LARDER_MAX_MEMBER_SIZE 65536 /* of a field's name too */
#define LARDER_MAX_PATTERN_SIZE 1024
#define LARDER_DATABASES 16
/* No deadline. A TTL of zero or less is an error, never "for ever". */
#define LARDER_NO_TTL INT64_MAX

typedef struct larder_client larder_client;
typedef struct larder_options larder_options;
typedef struct larder_reply larder_reply;

typedef enum {
  LARDER_OK = 0,
  LARDER_MISS = 1,
  LARDER_BUFFER_TOO_SMALL = 2, /* len is set to the size needed, and nothing has changed */
  LARDER_OUT_OF_MEMORY = 3,
  LARDER_UNAVAILABLE = 4, /* not applied, and never will be */
  /* It was queued, and then came a timeout or a crash. It may have been applied, or yet be. */
  LARDER_OUTCOME_UNKNOWN = 5,
  LARDER_CONDITION_FAILED = 6,
  LARDER_INVALID_ARGUMENT = 7,
  LARDER_NOT_INTEGER = 8, /* the value is not an integer, or the sum is past 64 bits */
  LARDER_TOO_LARGE = 9,
  LARDER_PERMISSION_DENIED = 10,
  LARDER_INCOMPATIBLE = 11,
  LARDER_COMPUTE_FAILED = 12, /* the caller's own function said so */
  LARDER_COMMAND_FAILED = 13, /* a command or a script ended in an error */
  LARDER_WRONG_TYPE = 14,     /* the key holds another type, and nothing has changed */
  LARDER_PENDING = 16,        /* only a session gives these two; see session.h */
  LARDER_QUEUE_FULL = 17
} larder_status;

/* Each call says which of these it takes; any other is LARDER_INVALID_ARGUMENT. */
enum {
  LARDER_POST = 1 << 0,     /* return once queued, as larder_post_set() does; outputs are not set */
  LARDER_DEADLINE = 1 << 1, /* ttl_ms is a Unix time; one in the past deletes the key */
  LARDER_KEEP_TTL = 1 << 2, /* an existing key keeps its deadline; ttl_ms is for a new one */
  LARDER_IF_ABSENT = 1 << 3,
  LARDER_IF_PRESENT = 1 << 4,
  LARDER_IF_EQUAL = 1 << 5, /* only if the key holds `expected` */
  LARDER_NO_WAIT = 1 << 6   /* UNAVAILABLE rather than wait, as from larder_try_read() */
};

typedef struct {
  const void* key; /* in */
  size_t key_len;
  void* buf;
  size_t cap;
  size_t len; /* out */
  int64_t deadline_ms;
  larder_status status;
} larder_read;

typedef struct {
  const void* key;
  size_t key_len;
  const void* value;
  size_t len;
  int64_t ttl_ms;
} larder_write;

typedef struct {
  const void* key;
  size_t key_len;
  size_t len;          /* of the value; for a collection, its memory */
  int64_t deadline_ms; /* or LARDER_NO_TTL */
} larder_key_info;

typedef struct {
  const void* data;
  size_t len;
} larder_bytes;

typedef struct {
  larder_bytes name;
  larder_bytes value;
} larder_field;

/* Receives a description that is valid until it returns. It may call Larder. */
typedef void (*larder_key_info_fn)(void* context, const larder_key_info* info);

/* Receives bytes that are valid until it returns. It may call Larder. */
typedef void (*larder_bytes_fn)(void* context, const void* bytes, size_t len);

/* Gives a buffer of `size` bytes, or NULL if there is no memory. It replaces the one before. */
typedef void* (*larder_grow_fn)(void* context, size_t size);

/* ---- Handles ---- */

/* New options have the defaults: database 0, a timeout of one second, the program's name, and no
 * lazy connect. larder_open() checks the values and copies them. */
LARDER_API larder_options* larder_options_new(void);
LARDER_API void larder_options_free(larder_options* options);
LARDER_API void larder_options_set_database(larder_options* options, int database);
/* The longest that a call waits for a daemon that makes no progress: 1 ms to one day. */
LARDER_API void larder_options_set_timeout(larder_options* options, int64_t timeout_ms);
/* Shown in the daemon's log and statistics; cut to 63 bytes. */
LARDER_API void larder_options_set_name(larder_options* options, const char* name);
/* Lets larder_open() succeed before the daemon is up. */
LARDER_API void larder_options_set_lazy_connect(larder_options* options, int lazy);
/* For a program that would rather do without the cache than wait for it. While no daemon listens, a
 * call that needs one is UNAVAILABLE at once, where it would wait for a restart. After a timeout,
 * so are all such calls on the handle, until the daemon shows that it runs. */
LARDER_API void larder_options_set_fail_fast(larder_options* options, int fail_fast);

/* NULL options are the defaults. A NULL socket is $LARDER_SOCKET, else this user's own daemon if
 * its socket exists, else /run/larder/larder.sock. */
LARDER_API larder_status larder_open(const char* socket, const larder_options* options,
                                     larder_client** out);
/* No other thread may be in a call on this handle. What was posted is still applied. */
LARDER_API void larder_close(larder_client* client);
LARDER_API larder_status larder_ping(larder_client* client);
/* Whether the daemon that this handle knew has gone or, with fail_fast, has been silent since a
 * timeout. Local reads still work then, but may give what a failed write should have replaced. It
 * is as quick as a read. It is 0 for a handle that is attached to no segment. */
LARDER_API int larder_is_down(larder_client* client);
/* The path that larder_open() settled on. It lasts as long as the handle. */
LARDER_API const char* larder_socket(const larder_client* client);

LARDER_API const char* larder_version(void);
LARDER_API const char* larder_strerror(larder_status status);
/* This thread's last failure. MISS, BUFFER_TOO_SMALL and CONDITION_FAILED are answers, and leave it
 * as it was. */
LARDER_API const char* larder_last_error(void);

/* ---- Local reads: no lock or allocation, and no system call while a daemon runs. Unless the
 * status is OK, buf is junk. In a database that has an upstream, a miss waits for the daemon to
 * fetch the key. ---- */

LARDER_API larder_status larder_get(larder_client* client, const void* key, size_t key_len,
                                    void* buf, size_t cap, size_t* len);
/* Up to `cap` bytes of the value from `offset` on, all of one version. len is how many there were,
 * which is 0 past the end, and total is the size of the whole value. */
LARDER_API larder_status larder_get_range(larder_client* client, const void* key, size_t key_len,
                                          size_t offset, void* buf, size_t cap, size_t* len,
                                          size_t* total);
/* OK even if some keys miss or some buffers are too small: see each read's status. A key that holds
 * no string is a MISS here, as it is nil to Redis's MGET. */
LARDER_API larder_status larder_get_many(larder_client* client, larder_read* reads, size_t count);
/* A read for a caller that must not block. Where larder_get() would wait for the daemon, this gives
 * UNAVAILABLE at once, with no last error; fall back on larder_get() or a session then. With a NULL
 * buf it reads only len and the deadline, which is no access for eviction, and a collection's len
 * is 0. read->status is not set. */
LARDER_API larder_status larder_try_read(larder_client* client, larder_read* read);
/* Reads a value of any size. If read->buf is too small, `grow` is asked for another, and buf and
 * cap are set to that. It is asked first for the value's exact size, and again only if a writer has
 * lengthened the value meanwhile. Takes NO_WAIT. read->status is not set. */
LARDER_API larder_status larder_get_whole(larder_client* client, larder_read* read, unsigned flags,
                                          larder_grow_fn grow, void* context);
/* OK or MISS. These two take a key of any type, and neither counts as an access for eviction. */
LARDER_API larder_status larder_exists(larder_client* client, const void* key, size_t key_len);
/* The time left, or LARDER_NO_TTL. */
LARDER_API larder_status larder_ttl(larder_client* client, const void* key, size_t key_len,
                                    int64_t* ttl_ms);

/* ---- Writes: unless posted, they return once the daemon has applied them. ---- */

LARDER_API larder_status larder_set(larder_client* client, const void* key, size_t key_len,
                                    const void* value, size_t len, int64_t ttl_ms);
/* Takes every flag, and at most one of the three conditions. */
LARDER_API larder_status larder_set_with(larder_client* client, const larder_write* write,
                                         unsigned flags, const void* expected, size_t expected_len);
/* All or none, except across the slots of a transparent upstream that is a cluster. At most
 * 1,048,576 keys and 128 MiB. Takes POST and DEADLINE. */
LARDER_API larder_status larder_set_many(larder_client* client, const larder_write* writes,
                                         size_t count, unsigned flags);

/* Deleting an absent key is MISS. */
LARDER_API larder_status larder_del(larder_client* client, const void* key, size_t key_len);
/* Takes POST and IF_EQUAL. */
LARDER_API larder_status larder_del_with(larder_client* client, const void* key, size_t key_len,
                                         unsigned flags, const void* expected, size_t expected_len);
/* Deletes the keys that match a Redis glob and, unless `except` is NULL, do not match that one. It
 * also voids the leases on such keys, present or not. It is not atomic: other clients go on
 * meanwhile, and a key that they write may stay. A NULL pattern is the empty one, never "all".
 *
 * The call may outlast the timeout, which here limits only how long the daemon may make no
 * progress. After OUTCOME_UNKNOWN any part of the keys may be gone, so call it again. With an
 * upstream it deletes that server's keys if the mode is transparent, and is otherwise
 * COMMAND_FAILED. */
LARDER_API larder_status larder_del_matching(larder_client* client, const void* pattern,
                                             size_t pattern_len, const void* except,
                                             size_t except_len, uint64_t* deleted);
LARDER_API larder_status larder_getdel(larder_client* client, const void* key, size_t key_len,
                                       void* buf, size_t cap, size_t* len);
/* Reads a value and gives it a new TTL; LARDER_NO_TTL removes the old one. Takes DEADLINE. */
LARDER_API larder_status larder_getex(larder_client* client, const void* key, size_t key_len,
                                      int64_t ttl_ms, unsigned flags, void* buf, size_t cap,
                                      size_t* len);

/* Counters are decimal text, as in Redis. An absent key counts as 0. Unless the status is OK the
 * result is left as it was, so a rate limiter must look at the status first. */
LARDER_API larder_status larder_incr(larder_client* client, const void* key, size_t key_len,
                                     int64_t by, int64_t ttl_ms_if_new, int64_t* result);
/* Also gives the counter's deadline. Takes POST, DEADLINE and IF_PRESENT (absent is then MISS). */
LARDER_API larder_status larder_incr_with(larder_client* client, const void* key, size_t key_len,
                                          int64_t by, int64_t ttl_ms_if_new, unsigned flags,
                                          int64_t* result, int64_t* deadline_ms);

/* OK or MISS. Takes POST and DEADLINE. */
LARDER_API larder_status larder_expire(larder_client* client, const void* key, size_t key_len,
                                       int64_t ttl_ms, unsigned flags);
/* OK, MISS, or CONDITION_FAILED if the key had no TTL. Takes POST. */
LARDER_API larder_status larder_persist(larder_client* client, const void* key, size_t key_len,
                                        unsigned flags);
/* Empties the handle's database, or all of them. Both take POST. If the handle's database has a
 * transparent upstream, they empty that server's database, or all of its databases and no local
 * one. Otherwise they leave every upstream alone, and drop only this host's copies. */
LARDER_API larder_status larder_clear(larder_client* client, unsigned flags);
LARDER_API larder_status larder_clear_all(larder_client* client, unsigned flags);

/* A post returns once queued, waiting up to the timeout for room, and is applied even if the client
 * then exits. One thread's writes apply in order; a read may overtake a post. Posts to an upstream
 * are pipelined, in that order too. */
LARDER_API larder_status larder_post_set(larder_client* client, const void* key, size_t key_len,
                                         const void* value, size_t len, int64_t ttl_ms);
/* Waits for all that any thread posted through the handle, and reports the gravest failure that no
 * sync has reported: OUTCOME_UNKNOWN (a post may have been applied), else UNAVAILABLE (one was not,
 * though others may have been), else a thread's first refusal, else CONDITION_FAILED. A MISS is no
 * failure. */
LARDER_API larder_status larder_sync(larder_client* client);

/* ---- Hashes, sets and sorted sets. A key of another type is WRONG_TYPE. An absent key is an empty
 * collection, and one that loses its last member is deleted. ---- */

/* These six are local reads, and each sees one version of the collection. All take NO_WAIT. */

/* MISS if the key or the field is absent. */
LARDER_API larder_status larder_hget(larder_client* client, const void* key, size_t key_len,
                                     const void* name, size_t name_len, unsigned flags, void* buf,
                                     size_t cap, size_t* len);
/* Each read's key is a field's name, and its deadline_ms is not set. OK even if some fields miss.
 * BUFFER_TOO_SMALL if any buffer is: each status and len is set then too, so enlarge those buffers
 * and ask for all the fields again. A name given twice may show both sides of a write.
 * At most 1,048,574 names, and 64 MiB of them. */
LARDER_API larder_status larder_hmget(larder_client* client, const void* key, size_t key_len,
                                      larder_read* fields, size_t count, unsigned flags);
/* These two put an array into buf, in no particular order, with the bytes that it points to. len is
 * how much of buf that takes. Unless the status is OK, count is 0. An absent key is MISS. */
LARDER_API larder_status larder_hgetall(larder_client* client, const void* key, size_t key_len,
                                        unsigned flags, void* buf, size_t cap, size_t* len,
                                        const larder_field** fields, size_t* count);
LARDER_API larder_status larder_smembers(larder_client* client, const void* key, size_t key_len,
                                         unsigned flags, void* buf, size_t cap, size_t* len,
                                         const larder_bytes** members, size_t* count);
/* These two are OK or MISS. */
LARDER_API larder_status larder_sismember(larder_client* client, const void* key, size_t key_len,
                                          const void* member, size_t member_len, unsigned flags);
LARDER_API larder_status larder_zscore(larder_client* client, const void* key, size_t key_len,
                                       const void* member, size_t member_len, unsigned flags,
                                       double* score);

/* These four are writes: all or none, within the limits of larder_command(). The key keeps its
 * deadline. They are OK even if nothing was added or removed, and all take POST. */

/* `added` counts the fields that are new. */
LARDER_API larder_status larder_hset(larder_client* client, const void* key, size_t key_len,
                                     const larder_field* fields, size_t count, unsigned flags,
                                     size_t* added);
LARDER_API larder_status larder_hdel(larder_client* client, const void* key, size_t key_len,
                                     const larder_bytes* names, size_t count, unsigned flags,
                                     size_t* removed);
LARDER_API larder_status larder_sadd(larder_client* client, const void* key, size_t key_len,
                                     const larder_bytes* members, size_t count, unsigned flags,
                                     size_t* added);
LARDER_API larder_status larder_srem(larder_client* client, const void* key, size_t key_len,
                                     const larder_bytes* members, size_t count, unsigned flags,
                                     size_t* removed);

/* ---- Computing a value once for the whole host ---- */

#define LARDER_DEFAULT_LEASE_MS 30000

/* On success it points *value at bytes that last until larder_get_or_compute() returns, and returns
 * 0. Any other result is a failure. It may call Larder. */
typedef int (*larder_compute_fn)(void* context, const void** value, size_t* len);

typedef struct {
  const void* key; /* in */
  size_t key_len;
  int64_t ttl_ms;
  /* The key lives this much longer than ttl_ms. In that time one caller computes it again, and the
   * others get the old value without waiting. */
  int64_t stale_for_ms;
  /* After this long a waiter takes over. At most a day; 0 is LARDER_DEFAULT_LEASE_MS. */
  int64_t lease_ms;
  larder_compute_fn compute;
  larder_bytes_fn on_value; /* called once, if the call is OK */
  /* May be NULL. Called about every 100 ms while another caller holds the lease, in this thread; it
   * may use the client. Returning 0 gives up the call with COMPUTE_FAILED. */
  int (*keep_waiting)(void* context);
  void* context; /* for all three */
  /* out: MISS if this call computed nothing. Otherwise how storing went: CONDITION_FAILED if the
   * key was written or deleted meanwhile. The caller gets its value either way. */
  larder_status stored;
} larder_computation;

/* A hit is a local read. On a miss one caller on the host computes the value and stores it, and the
 * others wait. If it fails, dies or overruns its lease, one of them takes over. A caller that has
 * waited for two leases computes the value itself. */
LARDER_API larder_status larder_get_or_compute(larder_client* client,
                                               larder_computation* computation);
/* The same, but UNAVAILABLE once it has waited `max_wait_ms` for another caller's value. The
 * handle's timeout bounds only the wait for a silent daemon. */
LARDER_API larder_status larder_get_or_compute_within(larder_client* client,
                                                      larder_computation* computation,
                                                      int64_t max_wait_ms);

/* ---- Redis commands and Lua scripts ---- */

/* Redis's types, as RESP2 gives them. */
typedef enum {
  LARDER_REPLY_NULL = 0, /* Redis's nil; Lua's nil and false */
  LARDER_REPLY_INTEGER = 1,
  LARDER_REPLY_STRING = 2,
  LARDER_REPLY_STATUS = 3, /* such as the OK of a SET */
  LARDER_REPLY_ERROR = 4,  /* only inside an array */
  LARDER_REPLY_ARRAY = 5
} larder_reply_type;

/* Runs a Redis command, whose name is the first word, in the handle's database and after this
 * thread's earlier posts. A word may have 64 MiB. A call may have 1,048,576 words, and 128 MiB in
 * all, where each word counts for 4 bytes more than its length.
 *
 * If the status is OK, *reply is the caller's to free. Otherwise it is NULL. When the reply is an
 * error, larder_last_error() is the first 511 bytes of that, and starts with its code. The status
 * is COMMAND_FAILED, except that if nothing has changed the code WRONGTYPE gives WRONG_TYPE, OOM
 * gives OUT_OF_MEMORY, and MISCONF gives UNAVAILABLE. Commands about a connection, such as SELECT,
 * MULTI and SUBSCRIBE, are COMMAND_FAILED. On the read-only socket all but those that read keys are
 * PERMISSION_DENIED. */
LARDER_API larder_status larder_command(larder_client* client, const larder_bytes* words,
                                        size_t count, larder_reply** reply);
/* Runs Redis's EVAL as larder_command() would: `keys` become the script's KEYS, and `args` its
 * ARGV. No other write comes in between. A script that raised keeps its earlier writes, and one
 * that the daemon stopped at its time or memory limit keeps none. */
LARDER_API larder_status larder_eval(larder_client* client, const void* script, size_t script_len,
                                     const larder_bytes* keys, size_t key_count,
                                     const larder_bytes* args, size_t arg_count,
                                     larder_reply** reply);
/* Frees a reply from larder_command() or larder_eval(). It accepts NULL, but not an element.
 * Until it is freed, a reply, its elements and their bytes are valid in any thread, even once the
 * handle is closed. */
LARDER_API void larder_reply_free(larder_reply* reply);

/* These take a reply or an element, and NULL counts as LARDER_REPLY_NULL. Asked for what its type
 * does not have, a value gives 0 or NULL. */
LARDER_API larder_reply_type larder_reply_type_of(const larder_reply* reply);
LARDER_API int64_t larder_reply_integer(const larder_reply* reply);
/* Of a string, a status or an error. No NUL follows them. */
LARDER_API const char* larder_reply_bytes(const larder_reply* reply, size_t* len);
/* An array's elements, which may be arrays in turn, thousands deep. One past the end is NULL. */
LARDER_API size_t larder_reply_count(const larder_reply* reply);
LARDER_API const larder_reply* larder_reply_element(const larder_reply* reply, size_t index);

/* ---- Questions for the daemon ---- */

/* One step of a walk over the keys that match a Redis glob (NULL: all; at most 1024 bytes). Start
 * with *cursor = 0, and stop when it is 0 again. A key that is there throughout comes at least
 * once. `count` says about how many keys to look at, up to 10,000. With an upstream, the keys are
 * the upstream's if its mode is transparent, and otherwise this host's copies. */
LARDER_API larder_status larder_scan(larder_client* client, uint64_t* cursor, const void* pattern,
                                     size_t pattern_len, size_t count, larder_bytes_fn on_key,
                                     void* context);
/* A scan that also gives each value's size and deadline. Like a scan, it is no hit or miss, and no
 * access for eviction. With an upstream, it sees only this host's copies, in either mode. */
LARDER_API larder_status larder_survey(larder_client* client, uint64_t* cursor, const void* pattern,
                                       size_t pattern_len, size_t count, larder_key_info_fn on_key,
                                       void* context);
/* The keys in the handle's database, with those that have expired but are not yet reclaimed.
 * With an upstream, it counts the keys that larder_scan() would give. */
LARDER_API larder_status larder_size(larder_client* client, uint64_t* keys);
typedef enum {
  LARDER_UPSTREAM_NONE = 0,
  LARDER_UPSTREAM_COPIES = 1,
  LARDER_UPSTREAM_TRANSPARENT = 2
} larder_upstream;
/* Whether the handle's database is a near cache, and in which mode. Ask before deleting what a scan
 * finds: with COPIES it misses the upstream's other keys, and with TRANSPARENT it finds those of
 * every host. */
LARDER_API larder_status larder_upstream_mode(larder_client* client, larder_upstream* mode);
/* Redis's "name:value" lines, as one text. A NULL section is all but "clientstats". */
LARDER_API larder_status larder_info(larder_client* client, const char* section,
                                     larder_bytes_fn on_text, void* context);
/* Calls on_text twice for each setting that matches the glob: its name, then its value. */
LARDER_API larder_status larder_config_get(larder_client* client, const char* pattern,
                                           larder_bytes_fn on_text, void* context);
/* The new value lasts until the daemon restarts, or until that setting changes in its file. */
LARDER_API larder_status larder_config_set(larder_client* client, const char* name,
                                           const char* value);

/* Returns once a snapshot that was begun after this call is on disk. Allow about a second for each
 * million keys in the handle's timeout; after a timeout the daemon goes on saving. */
LARDER_API larder_status larder_save(larder_client* client);

#ifdef __cplusplus
}
#endif

#endif /* LARDER_LARDER_H */

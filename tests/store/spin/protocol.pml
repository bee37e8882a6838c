/*
 * The reader of shm/lookup.hpp against the writer of daemon/store/dict.cpp and recovery.cpp.
 *
 * The writer puts, removes and splits in any order, and may be killed before any store, those of
 * recovery included. A read that is accepted must give a whole value, or an absence, that was the
 * key's at some moment during the read. Recovery must find every key as it was last published.
 *
 * It assumes sequential consistency: it checks the order of the steps, and says nothing of the
 * acquires, releases and fences that keep that order on real processors. It leaves out overflow
 * buckets, merges and batches, and gives each key its own slot in a bucket, in place of tags.
 *
 * Defining NO_VERSION_CHECK, NO_GENERATION_CHECK or NO_COUNT_CHECK must give a counter-example.
 */

#define KEYS 2       /* a split leaves key 0 in bucket 0, and moves key 1 to bucket 1 */
#define ITEMS 4      /* item 0 is "none" */
#define EVENTS 5     /* operations and kills together; each one more multiplies the states */
#define KILLS 2
#define ABSENT 0
#define GARBAGE 7    /* no key and no value */

#define home_of(key, buckets) ((key) % (buckets))
#define slot(bucket, key) slots[(bucket) * KEYS + (key)]

/* The segment. A value is stored twice, by two stores, so that it can tear. */
byte generation, count = 1;
byte version[2];
byte slots[2 * KEYS];
byte item_key[ITEMS], item_head[ITEMS], item_tail[ITEMS];

/* For the assertions alone. */
byte truth[KEYS];
byte wanted = KEYS;  /* the key being read */
byte acceptable;     /* a bit for each value that it has had during the read */

#define STORE(effect) \
  if \
  :: d_step { effect } \
  :: atomic { kills < KILLS && operations + kills < EVENTS -> kills++; goto recover } \
  fi

/* The store that changes a key for readers. */
#define PUBLISH(reference, value) \
  STORE(slot(home_of(k, count), k) = reference; truth[k] = value; \
        acceptable = acceptable | (k == wanted -> 1 << value : 0))

/* Only after the bump may the old item be reused. Freeing writes a link into it. */
inline retire() {
  STORE(version[home_of(k, count)]++);
  STORE(item_head[old] = GARBAGE; used[old] = false; old = 0)
}

inline put() {
  d_step {
    old = slot(home_of(k, count), k);
    fresh = (!used[1] -> 1 : (!used[2] -> 2 : 3));
    assert(!used[fresh]);
    used[fresh] = true
  };
  STORE(item_key[fresh] = k);
  STORE(item_head[fresh] = operations);
  STORE(item_tail[fresh] = operations);
  PUBLISH(fresh, operations);
  fresh = 0;
  if
  :: old != 0 -> retire()
  :: else
  fi
}

inline remove() {
  old = slot(home_of(k, count), k);
  PUBLISH(0, ABSENT);
  retire()
}

inline split() {
  STORE(slot(1, 1) = slot(0, 1));
  STORE(version[1]++);
  STORE(count = 2);
  STORE(slot(0, 1) = 0);
  STORE(version[0]++)
}

#define holds(key) \
  (slot(home_of(key, count), key) == 0 -> truth[key] == ABSENT : \
   item_key[slot(home_of(key, count), key)] == key && \
   item_head[slot(home_of(key, count), key)] == truth[key] && \
   item_tail[slot(home_of(key, count), key)] == truth[key])

active proctype writer() {
  byte operations, kills, k, old, fresh;
  bool used[ITEMS];  /* private, so lost in a kill */

serve:
  do
  :: atomic { operations + kills < EVENTS -> operations++; if :: k = 0 :: k = 1 fi };
     if
     :: put()
     :: truth[k] != ABSENT -> remove()
     :: count == 1 && k == 1 -> split()
     fi
  :: else -> goto done
  od;

recover:
  atomic { k = 0; old = 0; fresh = 0 };
  STORE(generation++);
  /* The reference that a split left in the bucket past the end, or in the old home. */
  STORE(slot(2 - count, 1) = 0);
  STORE(generation++);
  STORE(
    for (fresh : 1 .. ITEMS - 1) {
      used[fresh] = (slot(0, 0) == fresh || slot(count - 1, 1) == fresh);
      item_head[fresh] = (used[fresh] -> item_head[fresh] : GARBAGE)
    };
    skip;
    fresh = 0
  );
  assert(holds(0) && holds(1));
  goto serve;

done:
  assert(holds(0) && holds(1))
}

/* One attempt. It starts at any moment, and a retry is only a later start. */
active proctype reader() {
  byte seen_generation, seen_count, seen_version, item, head, tail;

  atomic {
    if :: wanted = 0 :: wanted = 1 fi;
    acceptable = 1 << truth[wanted];
    seen_generation = generation
  };
  seen_count = count;
  seen_version = version[home_of(wanted, seen_count)];
  item = slot(home_of(wanted, seen_count), wanted);
  if
  :: item != 0 && item_key[item] == wanted ->
     head = item_head[item];
     tail = item_tail[item]
  :: else ->
#ifndef NO_COUNT_CHECK
     if
     :: home_of(wanted, count) != home_of(wanted, seen_count) -> goto raced
     :: else
     fi;
#endif
     skip
  fi;
#ifndef NO_VERSION_CHECK
  if
  :: version[home_of(wanted, seen_count)] != seen_version -> goto raced
  :: else
  fi;
#endif
#ifndef NO_GENERATION_CHECK
  if
  :: generation != seen_generation -> goto raced
  :: else
  fi;
#endif
  assert(head == tail && (acceptable >> head) & 1);

raced:
  atomic {
    wanted = KEYS; acceptable = 0;
    seen_generation = 0; seen_count = 0; seen_version = 0; item = 0; head = 0; tail = 0
  }
}

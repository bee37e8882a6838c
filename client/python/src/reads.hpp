// The methods that return a key's value or deadline.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "handle.hpp"

namespace larder_python {

// Keeps the GIL if it can: a thread that lets go of it may wait 5 ms to get it back.
inline larder_status read_value(Handle* self, larder_read& read) {
  if (!self->open) return kClosed;
  const larder_status status = larder_try_read(self->client, &read);
  if (status != LARDER_UNAVAILABLE) return status;
  return call(self, larder_get, read.key, read.key_len, read.buf, read.cap, &read.len);
}

// The same, as one read of a batch, where a collection is a miss.
inline larder_status read_as_in_batch(Handle* self, larder_read& read) {
  if (!self->open) return kClosed;
  const larder_status status = larder_try_read(self->client, &read);
  if (status != LARDER_UNAVAILABLE) return status == LARDER_WRONG_TYPE ? LARDER_MISS : status;
  const larder_status waited = call(self, larder_get_many, &read, 1);
  return waited != LARDER_OK ? waited : read.status;
}

// The bytes that attempt(read) finds, or None.
template <class Attempt>
PyObject* fetch(std::string_view key, Attempt attempt) {
  std::array<char, 4096> small;
  larder_read read{key.data(), key.size(), small.data(), small.size(), 0, 0, LARDER_OK};
  larder_status status = attempt(read);
  if (status == LARDER_OK) return PyBytes_FromStringAndSize(small.data(), Py_ssize_t(read.len));

  while (status == LARDER_BUFFER_TOO_SMALL) {
    // Doubling bounds the tries, even if a writer keeps lengthening the value.
    read.cap = std::max(read.len, std::min<size_t>(2 * read.cap, LARDER_MAX_VALUE_SIZE));
    PyObject* large = PyBytes_FromStringAndSize(nullptr, Py_ssize_t(read.cap));
    if (large == nullptr) return nullptr;
    read.buf = PyBytes_AS_STRING(large);
    status = attempt(read);
    if (status == LARDER_OK) {
      return _PyBytes_Resize(&large, Py_ssize_t(read.len)) == 0 ? large : nullptr;
    }
    Py_DECREF(large);
  }
  return status == LARDER_MISS ? Py_NewRef(Py_None) : raise_error(status);
}

// These two take over `bytes`, which is null if there was an exception.
inline PyObject* decoded(Handle* self, PyObject* bytes) {
  if (bytes != nullptr && self->loads != nullptr) {
    Py_SETREF(bytes, PyObject_CallOneArg(self->loads, bytes));
  }
  return bytes;
}

inline PyObject* decoded_or(Handle* self, PyObject* bytes, PyObject* if_none) {
  if (bytes != Py_None) return decoded(self, bytes);
  Py_DECREF(bytes);
  return Py_NewRef(if_none);
}

// The argument `default` of get() or hget(), which follows the required ones; borrowed. Null if it
// has raised. This is done by hand, since parsing would cost more than the read.
template <Py_ssize_t kRequired>
PyObject* default_after(PyObject* const* args, Py_ssize_t count, PyObject* names) {
  const Py_ssize_t total = count + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
  if (count < kRequired || total > kRequired + 1 ||
      (total > count && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "default"))) {
    return PyErr_Format(PyExc_TypeError, "the arguments are %s, /, default=None)",
                        kRequired == 1 ? "get(key" : "hget(key, name");
  }
  return total > kRequired ? args[kRequired] : Py_None;
}

inline PyObject* get(Handle* self, PyObject* const* args, PyObject* otherwise) {
  std::string_view key;
  if (!to_view(args[0], &key)) return nullptr;
  PyObject* value = fetch(key, [&](larder_read& read) { return read_value(self, read); });
  return decoded_or(self, value, otherwise);
}

// Prefetching would save so few keys a microsecond or two, which is not worth giving up the GIL.
inline constexpr size_t kFewKeys = 32;
// The keys of one get_many share this much room for their values, within the limits for each.
inline constexpr size_t kBatchRoom = size_t{256} << 10;
inline constexpr size_t kMinRoom = 256;
inline constexpr size_t kMaxRoom = 4096;

// All the reads that need the daemon are in one call, so that they can share a round trip.
inline larder_status read_values(Handle* self, std::span<larder_read> reads) {
  if (!self->open) return kClosed;
  for (; !reads.empty() && reads.size() <= kFewKeys; reads = reads.subspan(1)) {
    larder_read& read = reads.front();
    read.status = larder_try_read(self->client, &read);
    if (read.status == LARDER_WRONG_TYPE) read.status = LARDER_MISS;
    if (read.status != LARDER_BUFFER_TOO_SMALL && is_failure(read.status)) break;
  }
  return reads.empty() ? LARDER_OK : call(self, larder_get_many, reads.data(), reads.size());
}

// Adds the value to `hits` if there is one. False if it raised.
inline bool add_hit(Handle* self, PyObject* hits, PyObject* key, const larder_read& read) {
  if (read.status == LARDER_MISS) return true;
  PyObject* value =
      read.status == LARDER_OK
          ? PyBytes_FromStringAndSize(static_cast<const char*>(read.buf), Py_ssize_t(read.len))
          : fetch({static_cast<const char*>(read.key), read.key_len},
                  [&](larder_read& again) { return read_as_in_batch(self, again); });
  if (value == Py_None) {
    Py_DECREF(value);
    return true;
  }
  value = decoded(self, value);
  const bool added = value != nullptr && PyDict_SetItem(hits, key, value) == 0;
  Py_XDECREF(value);
  return added;
}

inline PyObject* get_many(Handle* self, PyObject* args) {
  PyObject* keys = nullptr;
  if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &keys)) return nullptr;
  const auto count = static_cast<size_t>(PyTuple_GET_SIZE(keys));
  const size_t room = std::clamp(kBatchRoom / std::max<size_t>(count, 1), kMinRoom, kMaxRoom);
  const std::unique_ptr<void, void (*)(void*)> memory(
      PyMem_RawMalloc(count * (sizeof(larder_read) + room)), PyMem_RawFree);
  if (!memory) return PyErr_NoMemory();
  auto* reads = static_cast<larder_read*>(memory.get());
  auto* buffers = reinterpret_cast<char*>(reads + count);
  for (size_t i = 0; i < count; ++i) {
    std::string_view key;
    if (!to_view(PyTuple_GET_ITEM(keys, i), &key)) return nullptr;
    reads[i] = {key.data(), key.size(), buffers + i * room, room, 0, 0, LARDER_OK};
  }
  const larder_status status = read_values(self, {reads, count});
  PyObject* hits = status == LARDER_OK ? PyDict_New() : raise_error(status);
  for (size_t i = 0; hits != nullptr && i < count; ++i) {
    if (!add_hit(self, hits, PyTuple_GET_ITEM(keys, i), reads[i])) Py_CLEAR(hits);
  }
  return hits;
}

inline int64_t unix_ms() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// Takes a key and a stale_for. None unless a local read finds a value that needs no computing.
inline PyObject* get_if_fresh(Handle* self, PyObject* const* args, Py_ssize_t count) {
  std::string_view key;
  if (count != 2) return PyErr_Format(PyExc_TypeError, "expected a key and a time");
  const long long stale_for_ms = PyLong_AsLongLong(args[1]);
  if (PyErr_Occurred() != nullptr || !to_view(args[0], &key)) return nullptr;
  return fetch(key, [&](larder_read& read) {
    const larder_status status = self->open ? larder_try_read(self->client, &read) : kClosed;
    const bool is_stale =
        status == LARDER_OK && stale_for_ms != 0 && read.deadline_ms - unix_ms() <= stale_for_ms;
    return is_stale || status == LARDER_UNAVAILABLE ? LARDER_MISS : status;
  });
}

inline PyObject* time_left(Handle* self, PyObject* key_object) {
  std::string_view key;
  if (!to_view(key_object, &key)) return nullptr;
  larder_read read{key.data(), key.size(), nullptr, 0, 0, 0, LARDER_OK};
  larder_status status = self->open ? larder_try_read(self->client, &read) : kClosed;
  int64_t ttl_ms = LARDER_NO_TTL;
  if (status == LARDER_UNAVAILABLE) {
    status = call(self, larder_ttl, key.data(), key.size(), &ttl_ms);
  } else if (status == LARDER_OK && read.deadline_ms != LARDER_NO_TTL) {
    ttl_ms = std::max<int64_t>(read.deadline_ms - unix_ms(), 0);
  }
  if (status == LARDER_MISS) Py_RETURN_NONE;
  return status == LARDER_OK ? PyLong_FromLongLong(ttl_ms) : raise_error(status);
}

inline PyObject* getdel(Handle* self, PyObject* key_object) {
  std::string_view key;
  if (!to_view(key_object, &key)) return nullptr;
  return fetch(key, [&](larder_read& read) {
    return call(self, larder_getdel, read.key, read.key_len, read.buf, read.cap, &read.len);
  });
}

inline PyObject* getex(Handle* self, PyObject* args) {
  std::string_view key;
  long long ttl_ms = 0;
  unsigned flags = 0;
  if (!PyArg_ParseTuple(args, "O&LI", to_view, &key, &ttl_ms, &flags)) return nullptr;
  return fetch(key, [&](larder_read& read) {
    return call(self, larder_getex, read.key, read.key_len, ttl_ms, flags, read.buf, read.cap,
                &read.len);
  });
}

}  // namespace larder_python

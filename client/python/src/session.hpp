// larder._core.Session: a Handle whose methods give a Pending where they would wait. Its results
// come from _next(), and larder/sessions.py makes of them what each method would have given.
#pragma once

#include "collections.hpp"

namespace larder_python {

inline int open_session(Handle* self, PyObject* args, PyObject* /*keywords*/) try {
  Handle* handle = nullptr;
  if (!PyArg_ParseTuple(args, "O!", handle_type, &handle)) return -1;
  if (!check_unopened(self)) return -1;
  if (!handle->open) return raise_error(kClosed), -1;
  auto owner = std::make_unique<SharedClient>(*handle->owner);
  if (const larder_status status = larder_session_open(handle->client, &self->session)) {
    return raise_error(status), -1;
  }
  self->owner = owner.release();
  self->client = larder_session_client(self->session, 0);
  self->open = true;
  Py_XSETREF(self->loads, Py_XNewRef(handle->loads));
  return 0;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory(), -1;
}

inline PyObject* descriptor(Handle* self, PyObject* /*unused*/) {
  return self->open ? PyLong_FromLong(larder_session_fd(self->session)) : raise_error(kClosed);
}

inline PyObject* spin(Handle* self, PyObject* /*unused*/) {
  return PyBool_FromLong(self->open && larder_session_spin(self->session) != 0);
}

// The exception, the reply or the value.
inline PyObject* data_of(const larder_completion& completion) {
  if (is_failure(completion.status)) return make_error(completion.status, completion.message);
  return completion.reply != nullptr ? values_of(completion.reply) : bytes_of(completion.value);
}

// Gives (tag, status, integer, data), or None once there are no more.
inline PyObject* next_completion(Handle* self, PyObject* /*unused*/) {
  const larder_completion* completion = self->open ? larder_session_next(self->session) : nullptr;
  if (completion == nullptr) Py_RETURN_NONE;
  // Making an exception runs Python code, which might close the session.
  ++self->waiting;
  PyObject* data = data_of(*completion);
  if (data == nullptr) {
    // It is this request's failure, and not the event loop's.
    PyErr_Clear();
    data = PyObject_CallNoArgs(PyExc_MemoryError);
  }
  PyObject* result =
      Py_BuildValue("KiLN", static_cast<unsigned long long>(completion->tag), completion->status,
                    static_cast<long long>(completion->integer), data);
  --self->waiting;
  free_if_done(self);
  return result;
}

// A session's get_many(). Unlike a Handle's, it starts either no request or one for all the keys.
inline PyObject* get_all(Handle* self, PyObject* args) {
  PyObject* keys = nullptr;
  if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &keys)) return nullptr;
  return read_named(self, keys, [&](std::span<larder_read> reads) {
    const larder_status status = call(self, larder_get_many, reads.data(), reads.size());
    const auto is_short = [](const larder_read& read) { return read.len > read.cap; };
    return status == LARDER_OK && std::ranges::any_of(reads, is_short) ? LARDER_BUFFER_TOO_SMALL
                                                                       : status;
  });
}

inline PyObject* get_or_lease(Handle* self, PyObject* args) {
  std::string_view key;
  long long stale_for_ms = 0, lease_ms = 0;
  if (!PyArg_ParseTuple(args, "O&LL", to_view, &key, &stale_for_ms, &lease_ms)) return nullptr;
  const larder_lease_terms terms{stale_for_ms, lease_ms, LARDER_NO_TTL};
  return fetch(key, [&](larder_read& read) {
    if (!self->open) return kClosed;
    return larder_session_get_or_lease(self->session, ++self->last_tag, &read, &terms,
                                       &self->last_lease);
  });
}

inline PyObject* fulfil(Handle* self, PyObject* args) {
  unsigned long long lease = 0;
  std::string_view value;
  long long ttl_ms = 0;
  if (!PyArg_ParseTuple(args, "KO&L", &lease, to_view, &value, &ttl_ms)) return nullptr;
  if (!self->open) return raise_error(kClosed);
  return outcome(larder_session_fulfil(self->session, ++self->last_tag, lease, value.data(),
                                       value.size(), ttl_ms));
}

inline PyObject* release(Handle* self, PyObject* args) {
  unsigned long long lease = 0;
  if (!PyArg_ParseTuple(args, "K", &lease)) return nullptr;
  if (self->open) larder_session_release(self->session, lease);
  Py_RETURN_NONE;
}

}  // namespace larder_python

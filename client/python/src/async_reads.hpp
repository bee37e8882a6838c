// larder._core.AsyncReads: get() and hget() of larder.aio.Client. Each gives a coroutine that is
// written here, because making and running one of Python's would cost more than the read. Only if
// the read must wait does it go on as the connection's call().
#pragma once

#include "collections.hpp"

namespace larder_python {

struct AsyncReads {
  PyObject base;
  Handle* handle;
  bool fails_open;  // then no read is made here
};

struct Lookup {
  PyObject base;
  AsyncReads* client;
  PyObject* key;
  PyObject* name;  // of a field, or null
  PyObject* otherwise;
  PyObject* rest;  // the coroutine that it has gone on as, or null
  bool has_started;
};

inline PyTypeObject* lookup_type = nullptr;
// The last one to end without waiting. Using it again saves the next hit a tenth of its time.
inline Lookup* spare_lookup = nullptr;

inline int init_async_reads(AsyncReads* self, PyObject* args, PyObject* /*keywords*/) {
  PyObject* handle = nullptr;
  int fails_open = 0;
  if (!PyArg_ParseTuple(args, "O!p", handle_type, &handle, &fails_open)) return -1;
  if (self->handle != nullptr) return check_unopened(self->handle), -1;
  self->handle = reinterpret_cast<Handle*>(Py_NewRef(handle));
  self->fails_open = fails_open != 0;
  return 0;
}

inline int traverse_async_reads(AsyncReads* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(self->handle);
  return 0;
}

inline void destroy_async_reads(AsyncReads* self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(self->handle);
  free_object(&self->base);
}

// Takes a key, perhaps a field's name, and a default.
template <Py_ssize_t kRequired>
PyObject* look_up(AsyncReads* self, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  if (self->handle == nullptr) return raise_error(kClosed);
  PyObject* otherwise = default_after<kRequired>(args, count, names);
  if (otherwise == nullptr) return nullptr;
  if (spare_lookup != nullptr && Py_REFCNT(spare_lookup) != 1) Py_CLEAR(spare_lookup);
  // The collector hears of it only if it comes to wait.
  Lookup* lookup = spare_lookup != nullptr ? std::exchange(spare_lookup, nullptr)
                                           : PyObject_GC_New(Lookup, lookup_type);
  if (lookup == nullptr) return nullptr;
  lookup->client = reinterpret_cast<AsyncReads*>(Py_NewRef(self));
  lookup->key = Py_NewRef(args[0]);
  lookup->name = kRequired == 2 ? Py_NewRef(args[1]) : nullptr;
  lookup->otherwise = Py_NewRef(otherwise);
  lookup->rest = nullptr;
  lookup->has_started = false;
  return &lookup->base;
}

inline int traverse_lookup(Lookup* self, visitproc visit, void* arg) {
  for (PyObject* each : {reinterpret_cast<PyObject*>(Py_TYPE(self)), &self->client->base, self->key,
                         self->name, self->otherwise, self->rest}) {
    Py_VISIT(each);
  }
  return 0;
}

inline void drop_arguments(Lookup* self) {
  Py_CLEAR(self->client);
  Py_CLEAR(self->key);
  Py_CLEAR(self->name);
  Py_CLEAR(self->otherwise);
}

inline void destroy_lookup(Lookup* self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(self->rest);
  drop_arguments(self);
  free_object(&self->base);
}

// Null without an exception if it needs the daemon.
inline PyObject* read_locally(const Lookup& self) {
  Handle* handle = self.client->handle;
  std::string_view key, name;
  if (self.client->fails_open) return nullptr;
  if (!handle->open) return raise_error(kClosed);
  if (!to_view(self.key, &key) || (self.name != nullptr && !to_view(self.name, &name))) {
    return nullptr;
  }
  PyObject* value = fetch(key, [&](larder_read& read) {
    const larder_status status =
        self.name == nullptr
            ? larder_try_read(handle->client, &read)
            : larder_hget(handle->client, key.data(), key.size(), name.data(), name.size(),
                          LARDER_NO_WAIT, read.buf, read.cap, &read.len);
    return status == LARDER_UNAVAILABLE ? LARDER_PENDING : status;
  });
  return decoded_or(handle, value, self.otherwise);
}

// Borrowed, or null with an exception.
inline PyObject* rest_of(Lookup* self) {
  if (self->rest != nullptr) return self->rest;
  if (std::exchange(self->has_started, true)) {
    return PyErr_Format(PyExc_RuntimeError, "cannot reuse already awaited coroutine");
  }
  PyObject* handle = &self->client->handle->base;
  self->rest = self->name == nullptr
                   ? PyObject_CallMethod(handle, "call", "sOO", "get", self->key, self->otherwise)
                   : PyObject_CallMethod(handle, "call", "sOOO", "hget", self->key, self->name,
                                         self->otherwise);
  if (self->rest != nullptr) PyObject_GC_Track(self);
  return self->rest;
}

[[gnu::flatten]] inline PySendResult resume(Lookup* self, PyObject* sent, PyObject** result) {
  *result = nullptr;
  if (!std::exchange(self->has_started, true)) {
    *result = read_locally(*self);
    if (*result != nullptr) {
      drop_arguments(self);
      if (spare_lookup == nullptr) spare_lookup = reinterpret_cast<Lookup*>(Py_NewRef(self));
      return PYGEN_RETURN;
    }
    if (PyErr_Occurred() != nullptr) return PYGEN_ERROR;
    self->has_started = false;  // it starts again, as the connection's call
  }
  PyObject* rest = rest_of(self);
  return rest != nullptr ? PyIter_Send(rest, sent, result) : PYGEN_ERROR;
}

inline PyObject* send_to_lookup(Lookup* self, PyObject* sent) {
  PyObject* result = nullptr;
  if (resume(self, sent, &result) != PYGEN_RETURN) return result;
  // Made here, or a tuple would be taken for its arguments.
  if (PyObject* stop = PyObject_CallOneArg(PyExc_StopIteration, result)) {
    PyErr_SetObject(PyExc_StopIteration, stop);
    Py_DECREF(stop);
  }
  Py_DECREF(result);
  return nullptr;
}

inline PyObject* next_of_lookup(Lookup* self) { return send_to_lookup(self, Py_None); }

inline PyObject* throw_into_lookup(Lookup* self, PyObject* args) {
  PyObject* rest = rest_of(self);
  return rest != nullptr ? PyObject_CallMethod(rest, "throw", "O", args) : nullptr;
}

inline PyObject* close_lookup(Lookup* self, PyObject* /*unused*/) {
  self->has_started = true;
  if (self->rest == nullptr) Py_RETURN_NONE;
  return PyObject_CallMethod(self->rest, "close", nullptr);
}

}  // namespace larder_python

// The methods whose C functions call back: questions for the daemon, and get_or_compute.
#pragma once

#include <unistd.h>

#include "handle.hpp"

namespace larder_python {

template <class Work>
void with_gil(Work work) {
  // If Python ends this thread, it stops here, since unwinding through the C API would abort.
  struct Stop {
    bool unwinding = true;
    ~Stop() {
      while (unwinding) pause();
    }
  } stop;
  const PyGILState_STATE state = PyGILState_Ensure();
  work();
  PyGILState_Release(state);
  stop.unwinding = false;
}

// Gathers what a larder_bytes_fn is given, without the GIL: each piece's size, and then its bytes.
class Pieces {
 public:
  Pieces() = default;
  Pieces(const Pieces&) = delete;
  ~Pieces() { PyMem_RawFree(data_); }

  static void add(void* context, const void* bytes, size_t size) {
    Pieces& self = *static_cast<Pieces*>(context);
    const size_t end = self.size_ + sizeof size + size;
    if (end > self.capacity_) {
      void* grown = PyMem_RawRealloc(self.data_, 2 * end);
      self.incomplete_ |= grown == nullptr;
      if (grown == nullptr) return;
      self.data_ = static_cast<char*>(grown);
      self.capacity_ = 2 * end;
    }
    memcpy(self.data_ + self.size_, &size, sizeof size);
    if (size != 0) memcpy(self.data_ + end - size, bytes, size);
    self.size_ = end;
  }

  // A list of bytes, unless the call failed.
  PyObject* to_list(larder_status status) const {
    if (is_failure(status)) return raise_error(status);
    PyObject* list = incomplete_ ? PyErr_NoMemory() : PyList_New(0);
    for (size_t at = 0, size = 0; list != nullptr && at < size_; at += sizeof size + size) {
      memcpy(&size, data_ + at, sizeof size);
      PyObject* piece = PyBytes_FromStringAndSize(data_ + at + sizeof size, Py_ssize_t(size));
      if (piece == nullptr || PyList_Append(list, piece) != 0) Py_CLEAR(list);
      Py_XDECREF(piece);
    }
    return list;
  }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool incomplete_ = false;
};

inline PyObject* scan(Handle* self, PyObject* args) {
  unsigned long long start = 0;
  std::string_view pattern;
  Py_ssize_t count = 0;
  if (!PyArg_ParseTuple(args, "KO&n", &start, to_view, &pattern, &count)) return nullptr;
  uint64_t cursor = start;
  Pieces pieces;
  PyObject* keys = pieces.to_list(call(self, larder_scan, &cursor, pattern.data(), pattern.size(),
                                       count, Pieces::add, &pieces));
  return keys ? Py_BuildValue("KN", static_cast<unsigned long long>(cursor), keys) : nullptr;
}

template <auto kQuestion>
PyObject* ask(Handle* self, PyObject* args) {
  const char* topic = nullptr;
  if (!PyArg_ParseTuple(args, "z", &topic)) return nullptr;
  Pieces pieces;
  return pieces.to_list(call(self, kQuestion, topic, Pieces::add, &pieces));
}

// Gives the value, whether this call computed it, and the error if it could not be stored.
inline PyObject* compute(Handle* self, PyObject* args) {
  struct Context {
    PyObject* function = nullptr;
    PyObject* value = nullptr;
  } context;
  std::string_view key;
  long long ttl_ms = 0, stale_for_ms = 0, lease_ms = 0;
  if (!PyArg_ParseTuple(args, "O&LLLO", to_view, &key, &ttl_ms, &stale_for_ms, &lease_ms,
                        &context.function)) {
    return nullptr;
  }
  const auto run = [](void* opaque, const void** bytes, size_t* size) {
    Context& own = *static_cast<Context*>(opaque);
    std::string_view view;
    with_gil([&] {
      own.value = PyObject_CallNoArgs(own.function);
      if (own.value != nullptr && !to_view(own.value, &view)) Py_CLEAR(own.value);
    });
    *bytes = view.data();
    *size = view.size();
    return own.value != nullptr ? 0 : 1;
  };
  const auto receive = [](void* opaque, const void* bytes, size_t size) {
    Context& own = *static_cast<Context*>(opaque);
    if (own.value != nullptr) return;
    with_gil([&] {
      own.value = PyBytes_FromStringAndSize(static_cast<const char*>(bytes), Py_ssize_t(size));
    });
  };
  const auto keep_waiting = [](void* /*opaque*/) {
    bool raised = false;
    with_gil([&] { raised = PyErr_CheckSignals() != 0; });
    return raised ? 0 : 1;
  };
  larder_computation work{key.data(), key.size(), ttl_ms,       stale_for_ms, lease_ms,
                          run,        receive,    keep_waiting, &context,     LARDER_MISS};
  const larder_status status = call(self, larder_get_or_compute, &work);
  if (status != LARDER_OK || context.value == nullptr) {
    Py_XDECREF(context.value);
    return PyErr_Occurred() != nullptr ? nullptr : raise_error(status);
  }
  return Py_BuildValue(
      "NON", context.value, work.stored != LARDER_MISS ? Py_True : Py_False,
      is_failure(work.stored) ? make_error(work.stored, larder_last_error()) : Py_NewRef(Py_None));
}

}  // namespace larder_python

// The methods for hashes, sets and sorted sets. A hash's values pass through the codec. Names and
// members do not, since equal objects need not have equal encodings.
#pragma once

#include <larder/buffers.hpp>
#include <string>

#include "commands.hpp"
#include "reads.hpp"

namespace larder_python {

// Calls read(client, flags). Like read_value(), it keeps the GIL if it can.
template <class Read>
larder_status read_collection(Handle* self, Read read) {
  if (!self->open) return kClosed;
  const larder_status status = read(self->client, LARDER_NO_WAIT);
  return status != LARDER_UNAVAILABLE ? status : call(self, read, 0);
}

inline PyObject* bytes_of(larder_bytes bytes) {
  return PyBytes_FromStringAndSize(static_cast<const char*>(bytes.data), Py_ssize_t(bytes.len));
}

// False if it raised.
inline bool add_field(Handle* self, PyObject* fields, PyObject* name, larder_bytes bytes) {
  PyObject* value = decoded(self, bytes_of(bytes));
  const bool added = value != nullptr && PyDict_SetItem(fields, name, value) == 0;
  Py_XDECREF(value);
  return added;
}

inline PyObject* hget(Handle* self, PyObject* const* args, PyObject* otherwise) {
  std::string_view key, name;
  if (!to_view(args[0], &key) || !to_view(args[1], &name)) return nullptr;
  PyObject* value = fetch(name, [&](larder_read& field) {
    return read_collection(self, [&](larder_client* client, unsigned flags) {
      return larder_hget(client, key.data(), key.size(), name.data(), name.size(), flags, field.buf,
                         field.cap, &field.len);
    });
  });
  return decoded_or(self, value, otherwise);
}

// A dict of the hits among the names, which are in a tuple that no other thread can change. Calls
// attempt(reads) until no buffer is too small.
template <class Attempt>
PyObject* read_named(Handle* self, PyObject* name_tuple, Attempt attempt) try {
  std::vector<larder_bytes> names;
  if (!view_items(name_tuple, names)) return nullptr;
  std::vector<larder_read> reads;
  reads.reserve(names.size());
  for (const auto& [name, size] : names) reads.push_back({name, size, nullptr, kMinRoom, 0, 0, {}});
  std::string buffer;
  larder_status status = LARDER_BUFFER_TOO_SMALL;
  while (status == LARDER_BUFFER_TOO_SMALL) {
    larder::share_out(buffer, reads);
    status = attempt(std::span(reads));
  }
  PyObject* hits = status == LARDER_OK ? PyDict_New() : raise_error(status);
  for (size_t i = 0; hits != nullptr && i < reads.size(); ++i) {
    if (reads[i].status == LARDER_OK &&
        !add_field(self, hits, PyTuple_GET_ITEM(name_tuple, i), {reads[i].buf, reads[i].len})) {
      Py_CLEAR(hits);
    }
  }
  return hits;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

inline PyObject* hmget(Handle* self, PyObject* args) {
  std::string_view key;
  PyObject* names = nullptr;
  if (!PyArg_ParseTuple(args, "O&O!", to_view, &key, &PyTuple_Type, &names)) return nullptr;
  return read_named(self, names, [&](std::span<larder_read> reads) {
    return read_collection(self, [&](larder_client* client, unsigned flags) {
      return larder_hmget(client, key.data(), key.size(), reads.data(), reads.size(), flags);
    });
  });
}

// Calls add(collection, element) for each element that `function` finds. Takes over `collection`.
template <class Element, class Function, class Add>
PyObject* collect(Handle* self, PyObject* key_object, Function function, PyObject* collection,
                  Add add) {
  std::string_view key;
  if (collection == nullptr || !to_view(key_object, &key)) Py_CLEAR(collection);
  if (collection == nullptr) return nullptr;
  larder::WholeRead<Element> whole;
  try {
    const larder_status status = whole.read([&](auto... outputs) {
      return read_collection(self, [&](larder_client* client, unsigned flags) {
        return function(client, key.data(), key.size(), flags, outputs...);
      });
    });
    if (is_failure(status)) Py_SETREF(collection, raise_error(status));
  } catch (const std::bad_alloc&) {
    Py_SETREF(collection, PyErr_NoMemory());
  }
  for (const Element& element : whole.elements()) {
    if (collection != nullptr && !add(collection, element)) Py_CLEAR(collection);
  }
  return collection;
}

inline PyObject* hgetall(Handle* self, PyObject* key) {
  const auto add = [&](PyObject* fields, const larder_field& field) {
    PyObject* name = bytes_of(field.name);
    const bool added = name != nullptr && add_field(self, fields, name, field.value);
    Py_XDECREF(name);
    return added;
  };
  return collect<larder_field>(self, key, larder_hgetall, PyDict_New(), add);
}

inline PyObject* smembers(Handle* self, PyObject* key) {
  const auto add = [](PyObject* members, larder_bytes bytes) {
    PyObject* member = bytes_of(bytes);
    const bool added = member != nullptr && PySet_Add(members, member) == 0;
    Py_XDECREF(member);
    return added;
  };
  return collect<larder_bytes>(self, key, larder_smembers, PySet_New(nullptr), add);
}

inline PyObject* sismember(Handle* self, PyObject* args) {
  std::string_view key, member;
  if (!PyArg_ParseTuple(args, "O&O&:sismember", to_view, &key, to_view, &member)) return nullptr;
  return outcome(read_collection(self, [&](larder_client* client, unsigned flags) {
    return larder_sismember(client, key.data(), key.size(), member.data(), member.size(), flags);
  }));
}

inline PyObject* zscore(Handle* self, PyObject* args) {
  std::string_view key, member;
  if (!PyArg_ParseTuple(args, "O&O&:zscore", to_view, &key, to_view, &member)) return nullptr;
  double score = 0;
  const larder_status status = read_collection(self, [&](larder_client* client, unsigned flags) {
    return larder_zscore(client, key.data(), key.size(), member.data(), member.size(), flags,
                         &score);
  });
  if (status == LARDER_MISS) Py_RETURN_NONE;
  return status == LARDER_OK ? PyFloat_FromDouble(score) : raise_error(status);
}

// larder_hset(), for names and values in turn.
inline larder_status hset_in_turn(larder_client* client, const void* key, size_t key_len,
                                  const larder_bytes* strings, size_t count, unsigned flags,
                                  size_t* added) {
  static_assert(sizeof(larder_field) == 2 * sizeof(larder_bytes));
  return larder_hset(client, key, key_len, reinterpret_cast<const larder_field*>(strings),
                     count / 2, flags, added);
}

// Takes the strings as a tuple, which no other thread can change meanwhile.
template <auto kFunction>
PyObject* edit(Handle* self, PyObject* args) try {
  std::string_view key;
  PyObject* tuple = nullptr;
  unsigned flags = 0;
  std::vector<larder_bytes> strings;
  if (!PyArg_ParseTuple(args, "O&O!I", to_view, &key, &PyTuple_Type, &tuple, &flags) ||
      !view_items(tuple, strings)) {
    return nullptr;
  }
  size_t changed = 0;
  const larder_status status = call(self, kFunction, key.data(), key.size(), strings.data(),
                                    strings.size(), flags, &changed);
  return status == LARDER_OK ? PyLong_FromSize_t(changed) : raise_error(status);
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

}  // namespace larder_python

// A PHP object that carries a C++ one.
#pragma once

#include <new>

#include "zend.hpp"

namespace larder_php {

// Such an object can be neither cloned nor serialized.
template <class State>
class NativeObject {
 public:
  static void attach_to(zend_class_entry* entry) {
    entry->create_object = create;
    entry->ce_flags |= ZEND_ACC_NOT_SERIALIZABLE;
    handlers = std_object_handlers;
    handlers.offset = offsetof(NativeObject, object_);
    handlers.free_obj = destroy;
    handlers.clone_obj = nullptr;
  }

  static State& state_of(zend_object* object) {
    return *std::launder(reinterpret_cast<State*>(reinterpret_cast<char*>(object) -
                                                  offsetof(NativeObject, object_)));
  }

 private:
  static zend_object* create(zend_class_entry* entry) {
    auto* self = static_cast<NativeObject*>(zend_object_alloc(sizeof(NativeObject), entry));
    new (self->state_) State;
    zend_object_std_init(&self->object_, entry);
    object_properties_init(&self->object_, entry);
    self->object_.handlers = &handlers;
    return &self->object_;
  }

  static void destroy(zend_object* object) {
    state_of(object).~State();
    zend_object_std_dtor(object);
  }

  static inline zend_object_handlers handlers;

  alignas(State) char state_[sizeof(State)];
  zend_object object_;  // last, since its properties follow it
};

}  // namespace larder_php

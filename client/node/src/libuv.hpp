// The few functions of libuv that the addon calls. Node exports them, but the npm package of
// Node-API's headers leaves them out. Their ABI is the same throughout libuv 1.x, and none of them
// needs the layout of a handle.
#pragma once

#include <cstddef>

extern "C" {

struct uv_loop_s;
struct uv_handle_s;

size_t uv_handle_size(int type);
void* uv_handle_get_data(const uv_handle_s* handle);
void uv_handle_set_data(uv_handle_s* handle, void* data);
void uv_ref(uv_handle_s* handle);
void uv_unref(uv_handle_s* handle);
void uv_close(uv_handle_s* handle, void (*on_closed)(uv_handle_s*));
int uv_poll_init(uv_loop_s* loop, uv_handle_s* handle, int fd);
int uv_poll_start(uv_handle_s* handle, int events, void (*on_event)(uv_handle_s*, int, int));
}

namespace larder_node {

inline constexpr int kUvPoll = 8;      // UV_POLL
inline constexpr int kUvReadable = 1;  // UV_READABLE

}  // namespace larder_node

#pragma once

#include <sys/stat.h>

#include <string>

#include "shm/fd.hpp"

namespace larder::server {

// Whether `path` still leads to this open file.
inline bool is_at(const shm::Fd& file, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.get(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace larder::server

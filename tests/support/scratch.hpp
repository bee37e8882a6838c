#pragma once

#include <string>
#include <string_view>

namespace larder::test {

// A private folder, removed with its contents by the destructor.
class Scratch {
 public:
  // Under /tmp and not $TMPDIR, because a socket's path must fit in 107 bytes.
  static Scratch on_disk() { return Scratch("/tmp"); }
  static Scratch in_memory() { return Scratch("/dev/shm"); }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + '/' + std::string(name); }

 private:
  explicit Scratch(const std::string& parent);

  std::string path_;
};

// Empty if there is no such file.
std::string read_file(const std::string& path);

}  // namespace larder::test

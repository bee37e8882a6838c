// For LD_PRELOAD. While the file $SLOW_DISK_FLAG exists, every read, write or sync of a file in
// $SLOW_DISK_DIR waits: for as many milliseconds as that file has bytes, or if it is empty,
// until it is gone.
#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_for_disk(int fd) {
  const char* dir = getenv("SLOW_DISK_DIR");
  const char* flag = getenv("SLOW_DISK_FLAG");
  char link[64];
  char path[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, dir, strlen(dir)) != 0) return;
  struct stat status;
  while (stat(flag, &status) == 0) {
    usleep(1000 * (status.st_size != 0 ? status.st_size : 1));
    if (status.st_size != 0) return;
  }
}

ssize_t pread(int fd, void* bytes, size_t size, off_t offset) {
  wait_for_disk(fd);
  return syscall(SYS_pread64, fd, bytes, size, offset);
}

ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  wait_for_disk(fd);
  return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int fdatasync(int fd) {
  wait_for_disk(fd);
  return (int)syscall(SYS_fdatasync, fd);
}

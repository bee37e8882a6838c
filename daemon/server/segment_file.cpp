#include "daemon/server/segment_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "base/boot_id.hpp"
#include "base/text.hpp"
#include "daemon/server/same_file.hpp"
#include "daemon/server/system.hpp"
#include "daemon/server/tmpfs.hpp"
#include "daemon/store/keyspace.hpp"
#include "disk/names.hpp"

namespace larder::server {

Result<> SegmentFile::attach(const std::string& name, int flags) {
  const auto unusable = [&](const std::string& cause) {
    return Error{fmt::format("cannot use {} as the segment: {}; remove it, or set another segment",
                             quote(name), cause)};
  };
  file_ = shm::Fd(::open(name.c_str(), flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0) return unusable(describe_errno(errno));
  // Anyone can plant a file in /dev/shm.
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid()) {
    return unusable("it is not a plain file of this user's");
  }
  fchmod(file_.get(), 0600);
  read_only_ = shm::Fd(::open(name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!read_only_) return unusable(describe_errno(errno));

  // Clients can take read locks, so only a write lock is a sign of another daemon.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if (fcntl(file_.get(), F_OFD_SETLK, &lock) != 0 && fcntl(file_.get(), F_OFD_GETLK, &lock) == 0 &&
      lock.l_type == F_WRLCK) {
    return Error{fmt::format(
        "another larderd is already using the segment {}; stop it, or set another segment",
        quote(name))};
  }
  return {};
}

Result<std::unique_ptr<SegmentFile>> SegmentFile::open(const std::string& path,
                                                       ControlFile& control) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) return std::unique_ptr<SegmentFile>();
  auto segment = std::make_unique<SegmentFile>(path, control);
  if (Result<> attached = segment->attach(path, 0); !attached) return attached.error();

  // On a disk, a file that is not a segment is more likely a mistake in the setting than damage.
  uint64_t magic = 0;
  const Result<Tmpfs> tmpfs = tmpfs_of(path);
  if (tmpfs && !tmpfs->in_memory && pread(segment->file_.get(), &magic, sizeof magic, 0) > 0 &&
      magic != shm::kSegmentMagic) {
    return Error{
        fmt::format("{} is not a Larder segment; move it, or set another segment", quote(path))};
  }
  return segment;
}

Result<std::unique_ptr<SegmentFile>> SegmentFile::create(const std::string& path,
                                                         ControlFile& control, uint64_t hash_seed) {
  const Result<Tmpfs> tmpfs = tmpfs_of(path);
  if (!tmpfs) return tmpfs.error();
  auto segment = std::make_unique<SegmentFile>(path, control);
  segment->temporary_path_ = disk::draft_of(path);
  if (Result<> attached = segment->attach(segment->temporary_path_, O_CREAT | O_EXCL); !attached) {
    return attached.error();
  }
  if (!segment->reserve(0, store::kEmptySegmentSize)) {
    return Error{
        fmt::format("{} is full; free space on it, or enlarge it", quote(folder_of(path)))};
  }
  // Clients map all that it could ever grow to, so that they never have to map it again.
  const uint64_t capacity =
      std::min(tmpfs->size, shm::kMaxSegmentSize) / shm::kPageSize * shm::kPageSize;
  if (Result<> mapped = segment->map(capacity); !mapped) return mapped.error();
  segment->header().boot_id = boot_id();
  store::format_segment(segment->header(), random_word(), capacity, hash_seed);
  return segment;
}

SegmentFile::~SegmentFile() {
  if (is_at(file_, temporary_path_)) unlink(temporary_path_.c_str());
}

Result<> SegmentFile::map() {
  shm::Header header{};
  struct stat status {};
  if (pread(file_.get(), &header, sizeof header, 0) != sizeof header ||
      header.magic != shm::kSegmentMagic || fstat(file_.get(), &status) != 0) {
    return Error{"its header is damaged"};
  }
  if (header.format != shm::kSegmentFormat) {
    return Error{fmt::format("it has format version {}, and this larderd uses {}", header.format,
                             shm::kSegmentFormat)};
  }
  const uint64_t in_use = header.high_water * shm::kRefUnit + shm::kPageSize;
  if (header.capacity > shm::kMaxSegmentSize || in_use > header.capacity ||
      in_use > static_cast<uint64_t>(status.st_size)) {
    return Error{"it is shorter than its header says"};
  }
  if (Result<> mapped = map(header.capacity); !mapped) return mapped;
  if (header.boot_id != boot_id()) return Error{"it is from before the last boot"};
  return {};
}

Result<> SegmentFile::map(uint64_t capacity) {
  mapping_ = shm::Mapping(file_, capacity, shm::Mapping::kReadWrite);
  if (!mapping_) {
    return Error{fmt::format("cannot map {} for the segment: {}; raise the address-space limit",
                             human_size(capacity), describe_errno(errno))};
  }
  mapping_.exclude_from_core_dumps();
  return {};
}

Result<> SegmentFile::install() {
  control_.announce(header());
  if (rename(temporary_path_.c_str(), path_.c_str()) == 0) return {};
  return Error{fmt::format("cannot create the segment {}: {}; set another segment", quote(path_),
                           describe_errno(errno))};
}

void SegmentFile::discard() {
  if (mapping_) {
    header().generation = 0;
    shm::ControlPage& control = shm::control_page_in(header());
    control.segment_id = 0;
    ++control.epoch;
  }
  if (!is_installed()) return;
  control_.withdraw_segment();
  unlink(path_.c_str());
}

bool SegmentFile::is_installed() const { return is_at(file_, path_); }

bool SegmentFile::reserve(uint64_t begin, uint64_t end) {
  for (uint64_t page = begin / shm::kHugePageSize; page < end / shm::kHugePageSize; ++page) {
    try_huge_page(page * shm::kHugePageSize);
  }
  return allocate(begin, end);
}

bool SegmentFile::allocate(uint64_t begin, uint64_t end) {
  int error = EINTR;
  while (error == EINTR) {
    error =
        posix_fallocate(file_.get(), static_cast<off_t>(begin), static_cast<off_t>(end - begin));
  }
  return error == 0;
}

// Reads of a large cache then miss the TLB less. Failing is harmless.
void SegmentFile::try_huge_page(uint64_t offset) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1
  constexpr auto kPatience = std::chrono::milliseconds(20);
  constexpr int kRestFactor = 20;
  const auto start = std::chrono::steady_clock::now();
  const uint64_t end = offset + shm::kHugePageSize;
  // MADV_COLLAPSE needs one small page to exist. Allocate no more, since it would copy them.
  if (start < next_huge_page_ || !allocate(end - 1, end)) return;
  madvise(mapping_.as<char>() + offset, shm::kHugePageSize, kCollapse);
  // If memory is fragmented the kernel has to compact it first, while writes wait. After a slow
  // attempt, do without huge pages for a while.
  const auto taken = std::chrono::steady_clock::now() - start;
  if (taken > kPatience) next_huge_page_ = start + taken * kRestFactor;
}

}  // namespace larder::server

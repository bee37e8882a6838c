// Allocates the segment's pages and chunks. All of its bookkeeping can be derived from the dicts,
// so a successor rebuilds it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/store/size_classes.hpp"
#include "shm/segment.hpp"

namespace larder::store {

using shm::Ref;

class Census;

// The memory behind a segment.
class Backing {
 public:
  virtual ~Backing() = default;
  // Makes [begin, end) safe to touch. False if there is no room.
  virtual bool reserve(uint64_t begin, uint64_t end) = 0;
};

// The most that a segment with this maxmemory grows to. The extra sixteenth lets compaction find
// sparse pages. Each size class gets two more pages: one that is part full, and one that a write
// may have to start.
constexpr uint64_t segment_size_for(uint64_t maxmemory) {
  return ((maxmemory + maxmemory / 16) / shm::kPageSize + 2 * kClasses + 8) * shm::kPageSize;
}

// The largest maxmemory whose segment fits in `bytes`.
constexpr uint64_t maxmemory_for(uint64_t bytes) {
  return bytes < segment_size_for(0) ? 0 : (bytes - segment_size_for(0)) / 17 * 16;
}

class Heap {
 public:
  Heap(shm::Header& segment, Backing& backing) : segment_(segment), backing_(backing) {}

  // Takes over every page below the high-water mark. What `census` has claimed is in use, and
  // the rest is free.
  void adopt(const Census& census);

  shm::Header& segment() const { return segment_; }
  template <class T>
  T* at(Ref ref) const {
    return shm::at<T>(segment_, ref);
  }

  // The bytes that count toward maxmemory.
  uint64_t used() const { return used_; }
  uint64_t pages() const { return pages_.size(); }
  uint64_t free_pages() const { return free_pages_.size(); }
  // How many pages may stay part full however well the heap is compacted.
  uint64_t classes_in_use() const;

  void set_size_limit(uint64_t bytes) { size_limit_ = bytes; }
  // Grows the segment, within its limit, until `count` pages are free. False if they are not.
  bool provide(uint64_t count) { return free_pages() >= count || grow(count - free_pages()); }

  // These two cannot fail, but the caller must first have called provide() for the pages they need.
  Ref allocate(ClassId id);
  Ref allocate_page();  // zeroed
  // A new chunk with the same bytes. It needs no new page during an evacuation.
  Ref copy(Ref chunk);
  void free(Ref chunk);
  void free_page(Ref page);

  // A held page is set aside: it is neither free nor in use. The holder later releases it, or calls
  // use_full_page(), which counts every chunk on it as allocated.
  uint32_t hold_page();
  void release_page(uint32_t page);
  void use_full_page(uint32_t page, ClassId id);
  uint64_t held_pages() const { return held_pages_; }

  static Ref chunk_at(uint32_t page, ClassId id, uint32_t index) {
    return page * shm::kRefsPerPage + index * (kSizeClasses[id].size / shm::kRefUnit);
  }
  ClassId class_of(Ref chunk) const { return pages_[chunk / shm::kRefsPerPage].id; }

  // Chooses a sparse page whose chunks fit elsewhere in their class, stops allocating from it, and
  // lists them. The caller moves and frees them all, which frees the page. Empty if there is none.
  std::vector<Ref> begin_evacuation();

  // What is wrong, if chunks in use, free chunks and free pages do not add up to every byte.
  std::optional<const char*> audit(const Census& census) const;

 private:
  struct Page {
    // Links in the ring of this class's pages that have room. Both are 0 if the page is not in it.
    uint32_t previous = 0;
    uint32_t next = 0;
    Ref free_list = 0;
    uint16_t live = 0;
    uint16_t carved = 0;  // chunks from here on have never been handed out
    ClassId id = 0;
  };
  struct Class {
    uint32_t with_room = 0;
    uint64_t pages = 0;
    uint64_t live = 0;
  };

  [[gnu::noinline]] bool grow(uint64_t missing);
  uint32_t take_page();
  void link(uint32_t page);
  void unlink(uint32_t page);
  void push_free(Page& page, Ref chunk);
  std::vector<Ref> live_chunks(uint32_t page) const;

  shm::Header& segment_;
  Backing& backing_;
  uint64_t size_limit_ = 0;
  uint64_t used_ = 0;
  uint64_t held_pages_ = 0;
  std::vector<Page> pages_;
  std::vector<uint32_t> free_pages_;
  std::array<Class, kClasses> classes_{};
};

}  // namespace larder::store

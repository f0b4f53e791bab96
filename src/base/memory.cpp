#include "base/memory.h"

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/platform.h"
#include "base/shape.h"

#ifdef BRNN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace brnn {
namespace {

// Room for the header, and for moving it to a cache line.
constexpr int64_t kOverhead = 2 * kCacheLine;
// Idle buffers this large are not worth their memory while another is being allocated.
constexpr int64_t kHugeBytes = int64_t{16} << 20;

// A small tensor must not tie up a large buffer, or the next large tensor needs another.
bool is_fair_fit(int64_t capacity, int64_t bytes) { return capacity >= bytes && capacity <= 8 * bytes + 4096; }

// Tells AddressSanitizer how much of a block is in use, or it would miss overruns and stale reads of recycled memory.
void mark_in_use([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes, [[maybe_unused]] int64_t capacity) {
#ifdef BRNN_ADDRESS_SANITIZER
  ASAN_POISON_MEMORY_REGION(data, static_cast<size_t>(capacity));
  ASAN_UNPOISON_MEMORY_REGION(data, static_cast<size_t>(bytes));
#endif
}

}  // namespace

Buffer::Buffer(int64_t bytes) {
  void* allocation = platform::allocate(bytes + kOverhead);
  if (!allocation) throw Error(Fault::memory, text("out of memory: could not allocate ", bytes, " bytes"));
  const uintptr_t gap = -reinterpret_cast<uintptr_t>(allocation) % kCacheLine;
  block_ = new (static_cast<std::byte*>(allocation) + gap) Block{bytes, 1, nullptr, allocation, nullptr};
}

void Buffer::drop(Block* block) noexcept {
  if (block->slab) {
    Buffer slab;
    slab.block_ = block->slab;
  } else if (block->home && block->home->idle_.size() < Workspace::kMaxIdle) {
    mark_in_use(block + 1, 0, block->capacity);
    block->home->idle_.push_back(block);
  } else {
    mark_in_use(block + 1, block->capacity, block->capacity);
    platform::deallocate(block->allocation, block->capacity + kOverhead);
  }
}

Buffer Arena::take(int64_t bytes) {
  Buffer buffer = expected_bytes_ < 2 * platform::kHugePageBytes ? Buffer(bytes) : cut(bytes);
  platform::prefault(buffer.data(), bytes);
  return buffer;
}

Buffer Arena::cut(int64_t bytes) {
  const int64_t size = kCacheLine + round_up(bytes, kCacheLine);
  if (used_ + size > slab_.capacity()) {
    // The pages that are never touched cost nothing.
    const int64_t least = std::max({size + kOverhead, expected_bytes_, platform::kMappedBytes});
    slab_ = Buffer(round_up(least, platform::kHugePageBytes) - kOverhead);
    used_ = 0;
  }
  Buffer part;
  part.block_ = new (slab_.data() + used_) Buffer::Block{bytes, 1, nullptr, nullptr, slab_.block_};
  ++slab_.block_->handles;
  used_ += size;
  return part;
}

Buffer Workspace::take(int64_t bytes) {
  const int64_t wanted = round_up(bytes, kCacheLine);
  const size_t none = idle_.size();
  size_t best = none;
  size_t outgrown = none;
  for (size_t index = idle_.size(); index-- > 0;) {
    const int64_t capacity = idle_[index]->capacity;
    if (is_fair_fit(capacity, wanted)) {
      if (best == none || capacity < idle_[best]->capacity) best = index;
      // Near enough, and the likeliest to be in cache.
      if (capacity <= wanted + wanted / 4) break;
    } else if (capacity < wanted && 2 * capacity >= wanted) {
      outgrown = index;
    }
  }
  Buffer buffer;
  if (best != none) {
    buffer.block_ = idle_[best];
    buffer.block_->handles = 1;
    idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(best));
    mark_in_use(buffer.data(), bytes, buffer.capacity());
    return buffer;
  }
  // Replacing a buffer that was a little too small keeps changing shapes from adding up.
  if (outgrown != none) free_idle(outgrown);
  if (wanted >= kHugeBytes) trim(kHugeBytes);
  buffer = Buffer(wanted >= kHugeBytes ? wanted : round_up(wanted + wanted / 8, kCacheLine));
  buffer.block_->home = this;
  mark_in_use(buffer.data(), bytes, buffer.capacity());
  return buffer;
}

void Workspace::trim(int64_t bytes) noexcept {
  int64_t kept = 0;
  for (const Buffer::Block* block : idle_) kept += block->capacity + kOverhead;
  while (kept > bytes) {
    const auto largest = std::ranges::max_element(idle_, {}, &Buffer::Block::capacity);
    kept -= (*largest)->capacity + kOverhead;
    free_idle(static_cast<size_t>(largest - idle_.begin()));
  }
}

void Workspace::free_idle(size_t index) noexcept {
  idle_[index]->home = nullptr;
  Buffer::drop(idle_[index]);
  idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(index));
}

}  // namespace brnn

#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace brnn {

constexpr int64_t kCacheLine = 64;

class Workspace;

// A counted handle to uninitialised memory that starts on a cache line. The last handle gives it back to its
// workspace, or frees it if it has none.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);
  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_) ++block_->handles;
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ && --block_->handles == 0) drop(block_);
  }

  std::byte* data() const { return block_ ? reinterpret_cast<std::byte*>(block_ + 1) : nullptr; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }
  int64_t capacity() const { return block_ ? block_->capacity : 0; }
  bool is_sole_handle() const { return block_ && block_->handles == 1; }
  // Lets the memory outlive its workspace.
  void detach() const { block_->home = nullptr; }

 private:
  friend class Arena;
  friend class Workspace;
  struct alignas(kCacheLine) Block {
    int64_t capacity;
    int64_t handles;
    Workspace* home;
    void* allocation;
    Block* slab;  // the block that this is a part of, if it has no allocation
  };
  static void drop(Block* block) noexcept;

  Block* block_ = nullptr;
};

// Cuts buffers that live and die together from slabs of huge pages, which the system hands over four times as fast as
// small ones. The buffers may outlive it.
class Arena {
 public:
  // Too little to fill huge pages is allocated buffer by buffer.
  explicit Arena(int64_t expected_bytes) : expected_bytes_(expected_bytes) {}

  // For memory that is about to be filled.
  Buffer take(int64_t bytes);

 private:
  Buffer cut(int64_t bytes);

  int64_t expected_bytes_;
  Buffer slab_;
  int64_t used_ = 0;
};

// Recycles the buffers of one call or one stream, so that steady work allocates nothing. It serves one thread at a
// time, and must outlive the buffers that it hands out.
class Workspace {
 public:
  Workspace() { idle_.reserve(kMaxIdle); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { trim(0); }

  Buffer take(int64_t bytes);
  // Frees the largest idle buffers until at most this much is kept.
  void trim(int64_t bytes) noexcept;

 private:
  friend class Buffer;
  static constexpr size_t kMaxIdle = 1024;
  void free_idle(size_t index) noexcept;

  std::vector<Buffer::Block*> idle_;  // the most recently used last
};

}  // namespace brnn

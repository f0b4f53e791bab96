#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>

#include "base/fields.h"
#include "base/stored_tensor.h"

namespace brnn {

// The container of docs/format.md, verified. It borrows the bytes.
class ModelFile {
 public:
  explicit ModelFile(std::span<const std::byte> bytes);

  const std::string& program() const { return metadata_.string("program"); }
  const StoredTensor* find(const std::string& name) const;
  uint32_t checksum() const { return checksum_; }
  int64_t size() const { return size_; }

 private:
  int64_t size_;
  Fields metadata_;
  std::unordered_map<std::string, StoredTensor> tensors_;
  uint32_t checksum_ = 0;
};

// All of a file, as a one-axis tensor of bytes. It is read and not mapped: a mapped file that shrinks kills the
// process.
Tensor read_file(const std::string& path);

}  // namespace brnn

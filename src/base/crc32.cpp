#include "base/crc32.h"

#include <array>

namespace brnn {
namespace {

constexpr size_t kSlices = 16;

// Entry [n][b] is the remainder of byte b followed by n zero bytes.
constexpr auto kTables = [] {
  std::array<std::array<uint32_t, 256>, kSlices> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xEDB88320U;
      table[byte] = remainder;
    }
  }
  return tables;
}();

}  // namespace

uint32_t crc32(std::span<const std::byte> bytes) {
  uint32_t crc = ~0U;
  for (; bytes.size() >= kSlices; bytes = bytes.subspan(kSlices)) {
    uint32_t next = 0;
    // The bytes that wait for the last round's result come last.
#pragma GCC unroll 16
    for (size_t slice = 0; slice < kSlices; ++slice) {
      const size_t at = kSlices - 1 - slice;
      next ^= kTables[slice][static_cast<uint8_t>(bytes[at]) ^ (at < 4 ? crc >> 8 * at & 0xFF : 0)];
    }
    crc = next;
  }
  for (const std::byte byte : bytes) crc = crc >> 8 ^ kTables[0][(crc & 0xFF) ^ static_cast<uint8_t>(byte)];
  return ~crc;
}

}  // namespace brnn

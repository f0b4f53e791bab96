#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace brnn {

// zlib's CRC-32.
uint32_t crc32(std::span<const std::byte> bytes);

}  // namespace brnn

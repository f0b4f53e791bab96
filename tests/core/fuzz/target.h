#pragma once

#include <cstdint>
#include <string_view>

namespace brnn::test {

// A file's last four bytes. A fuzzing build ignores the checksum there, so they choose how the model is used.
uint32_t choices_of(std::string_view file);

// Loads the file and, if it is accepted, runs and streams it. Aborts on a failure that is not a plain refusal.
void exercise(std::string_view file, uint32_t choices);

}  // namespace brnn::test

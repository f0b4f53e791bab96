#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>

#include "brnn_rt.h"

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  const char* isa = nullptr;
  if (brnn_isa(&isa) != BRNN_OK) {
    std::puts(brnn_last_error());
    return kSkipped;
  }
  std::printf("instruction set: %s\n", isa);
  return doctest::Context(count, arguments).run();
}

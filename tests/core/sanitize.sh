#!/usr/bin/env bash
# Runs the core under Clang's sanitizers. Needs doctest, CMake and Ninja, and builds in build/MODE.
#   sanitize.sh address         the tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   sanitize.sh thread          the tests of threads under ThreadSanitizer
#   sanitize.sh fuzz SECONDS    the fuzzer, under the first two; its seeds need brnn_rt and Hypothesis
set -euo pipefail
cd "$(dirname "$0")/../.."
mode=${1:?give address, thread or fuzz}
folder=build/$mode
memory="-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -DBRNN_ADDRESS_SANITIZER"

# Unrolled and instrumented, the kernels take many minutes to compile. So their inlining is not forced, and the largest,
# for AVX-512, are left out. CMAKE_ARGS adds options.
build() {
  # shellcheck disable=SC2086
  cmake -S . -B "$folder" --fresh -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Sanitize \
    -DBRNN_BUILD_TESTS=ON -DBRNN_AVX512=OFF -DPython_EXECUTABLE="$(command -v python3)" \
    -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -Dalways_inline=unused -Wno-pass-failed $2" ${CMAKE_ARGS:-}
  cmake --build "$folder" --target "$1"
}

case $mode in
  address)
    build brnn_tests "$memory"
    # The sanitizer's own allocator can be left locked by a fork.
    ctest --test-dir "$folder" --output-on-failure --exclude-regex 'fork|resources'
    ;;
  thread)
    build brnn_tests -fsanitize=thread
    ctest --test-dir "$folder" --output-on-failure --tests-regex 'threads|inputs'
    ;;
  fuzz)
    build brnn_fuzz "$memory -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"
    PYTHONPATH=tests${PYTHONPATH:+:$PYTHONPATH} python3 tests/core/fuzz/seeds.py "$folder/corpus"
    "$folder/tests/core/brnn_fuzz" -max_total_time="${2:?give the seconds}" -max_len=32768 -timeout=20 \
      -artifact_prefix=tests/core/fuzz/findings/ "$folder/corpus"
    ;;
  *)
    echo "unknown mode: $mode" >&2
    exit 2
    ;;
esac

# The steps of .ci/run, which sets `root`, `work` and the environment.

step_debian() {
  local packages=(ccache chromium chromium-driver clang doctest-dev g++ g++-aarch64-linux-gnu git libclang-rt-14-dev
    libsimde-dev make pkg-config qemu-user)
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
    apt-get -qq -o Acquire::Retries=3 update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 install \
      --no-install-recommends "${packages[@]}" > /dev/null
  fi
}

step_environment() {
  make -s environment
  pip install --quiet -r .ci/requirements.txt
}

step_format() {
  ruff check
  ruff format --check
  git ls-files -z '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror
}

step_tidy() {
  CXX=clang++ configure tidy -DBRNN_AVX2=OFF -DBRNN_AVX512=OFF -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  git ls-files -z 'src/*.cpp' | xargs -0 -n 8 -P "$(nproc)" clang-tidy -p build/tidy --quiet
}

# The core's tests, with the fuzzer's past findings among them, built by Clang.
step_sanitizers() {
  bash tests/core/sanitize.sh address
  CMAKE_ARGS="$CMAKE_ARGS -DBRNN_AVX2=OFF" bash tests/core/sanitize.sh thread
}

step_demo() {
  make -s demo
  # Now, so that no later step changes the environment under another.
  make -s setup
}

step_types() {
  make -s setup
  mypy
}

step_tests() {
  make -s test PYTEST_FLAGS="-ra --durations=5"
}

# The C library as it is installed, and the kernels of every instruction set: natively, or else in emulation.
step_library() {
  local prefix=$work/prefix
  build_library native "$prefix" -DBRNN_EMULATED_ISAS=ON
  ctest --test-dir build/native --output-on-failure
  # The same objects, without the emulation.
  build_library release "$prefix" -DBRNN_BUILD_TESTS=OFF
  check_exports --dynamic "$prefix/lib/libbrnn_rt.so"
  check_exports --extern-only "$prefix/lib/libbrnn_rt.a"
  strip -o "$work/stripped.so" "$prefix/lib/libbrnn_rt.so"
  check_size "$work/stripped.so" 3

  build_example release "$prefix"
  read_line build/release-example/live
  read_line build/release-example/live_static
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  cc -std=c99 -pedantic -Wall -Wextra -Werror -static examples/c/live.c $(pkg-config --cflags --libs --static brnn_rt) \
    -o "$work/live"
  read_line "$work/live"
}

# A CPU without AVX shows any wide instruction that has leaked into the baseline. It needs the library step.
step_nehalem() {
  local nehalem=(qemu-x86_64 -cpu Nehalem)
  "${nehalem[@]}" build/native/tests/core/brnn_tests --test-suite=kernels,inputs,files
  read_line "${nehalem[@]}" build/release-example/live
}

step_arm() {
  local prefix=$work/arm toolchain=--toolchain=$root/cmake/aarch64-linux-gnu.cmake
  build_library arm "$prefix" "$toolchain" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG"
  build_example arm "$prefix" "$toolchain"
  for pair in cortex-a53:neon neoverse-n1:neon_dotprod; do
    local arm=(qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "${pair%:*}")
    "${arm[@]}" build/arm/tests/core/brnn_tests --test-suite=kernels,files | tee "$work/arm.out"
    grep -qx "instruction set: ${pair#*:}" "$work/arm.out"
    read_line "${arm[@]}" build/arm-example/live
  done
}

# The wheel is built from the sdist, and runs with only NumPy beside it, away from the checkout.
step_wheel() {
  mkdir "$work/sources"
  local site=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  TMPDIR=$work/sources CCACHE_BASEDIR=$work/sources python -m build --quiet --outdir "$work/dist" \
    -Cbuild-dir=build/python -Ccmake.define.xsimd_INCLUDE_DIR="$site/pythran" \
    -Ccmake.define.nlohmann_json_INCLUDE_DIR="$site/nlohmann_json/include"
  try_package "$work/wheel" "$work"/dist/brnn_rt-*-cp311-abi3-*.whl
  local package=$(echo "$work"/wheel/lib/*/site-packages/brnn_rt)
  ls "$package"/{py.typed,_core.pyi} "$package"-*.dist-info/licenses/THIRD_PARTY_NOTICES.md
  check_size "$package" 8
}

# Here pip fetches all that the build needs, and Clang compiles every kernel. Unoptimised, to save time.
step_git_url() {
  CXX=clang++ CMAKE_ARGS="$CMAKE_ARGS -DCMAKE_CXX_FLAGS_RELEASE=-Dalways_inline=unused" \
    try_package "$work/git" "git+file://$root"
}

# Afresh, because an earlier run's cache names tools in an environment that is gone.
configure() {
  cmake -S . -B "build/$1" --fresh --log-level=WARNING $CMAKE_ARGS "${@:2}"
}

build_library() {
  configure "$1" -DBRNN_BUILD_TESTS=ON -DCMAKE_INSTALL_LIBDIR=lib "${@:3}"
  cmake --build "build/$1" -- --quiet
  cmake --install "build/$1" --prefix "$2" > /dev/null
}

build_example() {
  cmake -S examples/c -B "build/$1-example" --fresh --log-level=WARNING -DCMAKE_PREFIX_PATH="$2" "${@:3}"
  cmake --build "build/$1-example" -- --quiet
}

read_line() {
  python .ci/read_line.py "$@"
}

check_exports() {
  diff <(nm --defined-only --just-symbols "$@" | grep . | sort) \
    <(grep '^BRNN_API' src/include/brnn_rt.h | grep -oP 'brnn_\w+(?=\()' | sort)
}

# At most so many MiB.
check_size() {
  local kib=$(du -sk --apparent-size "$1" | cut -f 1)
  echo "$(basename "$1"): $kib KiB"
  [ "$kib" -le $(($2 * 1024)) ]
}

try_package() {
  python -m venv "$1"
  (cd "$1" && bin/pip install --quiet "$2" && bin/brnn demo)
}

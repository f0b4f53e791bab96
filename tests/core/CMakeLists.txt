# The core's tests. They need doctest, which is one header, and neither Python nor a converter.
find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h NO_CMAKE_FIND_ROOT_PATH REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(brnn_tests ${test_sources} fuzz/target.cpp)
target_link_libraries(brnn_tests PRIVATE brnn_core)
# streams_test.cpp counts the core's allocations.
target_link_options(brnn_tests PRIVATE LINKER:--wrap=malloc,--wrap=mmap,--wrap=_Znwm)
target_compile_definitions(brnn_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS BRNN_TESTS="${PROJECT_SOURCE_DIR}/tests")
# Last on the path, so that a cross build takes nothing else from the host's headers.
target_compile_options(brnn_tests PRIVATE -O1 "SHELL:-idirafter ${DOCTEST_INCLUDE_DIR}")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(isas neon neon_dotprod)
else()
  set(isas sse2 avx2 avx512 avx512_vnni)
endif()
if(BRNN_EMULATED_ISAS)
  list(APPEND isas emulated512 emulated512_vnni)
endif()
foreach(isa IN LISTS isas)
  add_test(NAME kernels.${isa} COMMAND brnn_tests --test-suite=kernels)
  set_tests_properties(kernels.${isa} PROPERTIES ENVIRONMENT BRNN_ISA=${isa} SKIP_RETURN_CODE 77)
endforeach()
# `resources` measures the process, which a sanitizer or an emulator distorts.
foreach(suite inputs streams files threads fork resources)
  add_test(NAME ${suite} COMMAND brnn_tests --test-suite=${suite})
endforeach()

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(brnn_fuzz fuzz/target.cpp fuzz/mutator.cpp)
  target_link_libraries(brnn_fuzz PRIVATE brnn_core)
  target_link_options(brnn_fuzz PRIVATE -fsanitize=fuzzer)
  set_property(SOURCE fuzz/mutator.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
  # Tracing the kernels' branches would slow every run, and teach the fuzzer nothing.
  foreach(isa IN LISTS isas)
    if(TARGET brnn_kernels_${isa})
      target_compile_options(brnn_kernels_${isa} PRIVATE -fno-sanitize=fuzzer-no-link)
    endif()
  endforeach()
endif()

cmake_minimum_required(VERSION 3.26)
project(brnn_rt VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A small, fast CPU runtime for bidirectional recurrent networks")

option(BRNN_BUILD_PYTHON "Build the Python extension instead of the C library" OFF)
option(BRNN_BUILD_TESTS "Build the core's tests" OFF)
option(BRNN_EMULATED_ISAS "Add the AVX-512 kernels in emulation, for tests; needs SIMDe" OFF)
option(BRNN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Dependencies.cmake)
include(cmake/Exports.cmake)

add_library(brnn_settings INTERFACE)
target_include_directories(brnn_settings INTERFACE src src/include)
target_compile_options(
  brnn_settings INTERFACE -Wall -Wextra $<$<BOOL:${BRNN_WERROR}>:-Werror>
  # Without contraction, a sum rounds the same in every tile and with every compiler; kernels ask for their FMAs.
  -fno-math-errno -ffp-contract=off
  # A unique symbol cannot be hidden in the static library, and keeps the shared one from being unloaded.
  $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/kernels/[^/]*$")
add_library(brnn_portable OBJECT ${core_sources} src/kernels/dispatch.cpp)
target_link_libraries(brnn_portable PRIVATE brnn_settings nlohmann_json::nlohmann_json)
set_property(SOURCE src/api/library.cpp PROPERTY COMPILE_DEFINITIONS BRNN_VERSION="${PROJECT_VERSION}")
set(core_objects $<TARGET_OBJECTS:brnn_portable>)

include(cmake/Kernels.cmake)

# All of the core with its insides showing, for the extension and the tests.
add_library(brnn_core STATIC EXCLUDE_FROM_ALL ${core_objects})
target_link_libraries(brnn_core PUBLIC brnn_settings Threads::Threads nlohmann_json::nlohmann_json)

if(BRNN_BUILD_PYTHON)
  include(cmake/Python.cmake)
else()
  include(cmake/Library.cmake)
endif()
if(BRNN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/core)
endif()

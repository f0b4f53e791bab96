# Both libraries are headers only. An installed CMake package comes first, then the folder that PACKAGE_INCLUDE_DIR
# names, then the copy in a Python environment.
find_package(Threads REQUIRED)
if(BRNN_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule NumPy)
endif()

function(brnn_find_headers package version target header python_package subfolder)
  find_package(${package} ${version} CONFIG QUIET GLOBAL)
  if(TARGET ${target})
    return()
  endif()
  if(NOT ${package}_INCLUDE_DIR)
    find_package(Python QUIET COMPONENTS Interpreter)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "from importlib.util import find_spec; print(*find_spec('${python_package}').submodule_search_locations)"
      OUTPUT_VARIABLE python_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_path(${package}_INCLUDE_DIR ${header} PATHS "${python_folder}/${subfolder}" NO_DEFAULT_PATH
              NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(NOT EXISTS "${${package}_INCLUDE_DIR}/${header}")
    message(FATAL_ERROR "${package} ${version} is missing. Install it, or set ${package}_INCLUDE_DIR to the folder that "
                        "holds ${header}. docs/c.md shows how to get it from PyPI.")
  endif()
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE "${${package}_INCLUDE_DIR}")
endfunction()

brnn_find_headers(xsimd 14.1 xsimd xsimd/xsimd.hpp pythran .)
brnn_find_headers(nlohmann_json 3.11 nlohmann_json::nlohmann_json nlohmann/json.hpp nlohmann_json include)

# Both libraries are headers only. An installed package comes first, then the copy in a Python build environment.
find_package(Threads REQUIRED)
if(BRNN_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule NumPy)
endif()

function(brnn_find_headers package version target header python_package subfolder)
  find_package(${package} ${version} CONFIG QUIET GLOBAL)
  if(TARGET ${target})
    return()
  endif()
  if(Python_EXECUTABLE)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "from importlib.util import find_spec; print(*find_spec('${python_package}').submodule_search_locations)"
      OUTPUT_VARIABLE python_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  find_path(${package}_INCLUDE_DIR ${header} HINTS "${python_folder}/${subfolder}" NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE "${${package}_INCLUDE_DIR}")
endfunction()

brnn_find_headers(xsimd 14.1 xsimd xsimd/xsimd.hpp pythran .)
brnn_find_headers(nlohmann_json 3.11 nlohmann_json::nlohmann_json nlohmann/json.hpp nlohmann_json include)

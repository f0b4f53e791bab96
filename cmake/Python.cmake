# The extension module, for the stable ABI of Python 3.11 and later.
set(binding "${PROJECT_SOURCE_DIR}/brnn_rt/binding")
file(GLOB binding_sources CONFIGURE_DEPENDS "${binding}/*")
add_custom_command(
  OUTPUT _core.cpp
  COMMAND Python::Interpreter -m cython --cplus -3 --module-name brnn_rt._core "${binding}/core.pyx" -o _core.cpp
  DEPENDS ${binding_sources}
  VERBATIM)

Python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/_core.cpp")
target_link_libraries(_core PRIVATE brnn_core Python::NumPy)
target_compile_definitions(_core PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
target_compile_options(_core PRIVATE -O2)
brnn_export_only(_core PyInit__core)
install(TARGETS _core DESTINATION brnn_rt COMPONENT python)

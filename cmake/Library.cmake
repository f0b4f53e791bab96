# The C library, shared and static, with its CMake package and pkg-config file.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(brnn_shared SHARED ${core_objects})
target_link_libraries(brnn_shared PRIVATE Threads::Threads)
brnn_export_only(brnn_shared brnn_*)
# Before 1.0, a minor release may change the interface.
set_target_properties(brnn_shared PROPERTIES EXPORT_NAME brnn_rt VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(static_objects ${core_objects})
if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  # One object in which only the C interface is global, so that nothing clashes with a program's own copies of xsimd,
  # nlohmann-json or the standard library's templates.
  set(static_objects "${CMAKE_CURRENT_BINARY_DIR}/brnn_rt.o")
  add_custom_command(
    OUTPUT "${static_objects}"
    COMMAND "${CMAKE_LINKER}" -r --force-group-allocation -o "${static_objects}" ${core_objects}
    COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=brnn_* "${static_objects}"
    DEPENDS brnn_shared
    COMMAND_EXPAND_LISTS VERBATIM)
endif()
add_library(brnn_static STATIC "${static_objects}")
# A C compiler does not link the C++ runtime by itself.
set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime_libraries INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(REMOVE_DUPLICATES runtime_libraries)
target_link_libraries(brnn_static INTERFACE ${runtime_libraries} Threads::Threads)
set_target_properties(brnn_static PROPERTIES EXPORT_NAME brnn_rt_static LINKER_LANGUAGE CXX)

add_library(brnn_rt::brnn_rt ALIAS brnn_shared)
add_library(brnn_rt::brnn_rt_static ALIAS brnn_static)
foreach(library brnn_shared brnn_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME brnn_rt)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src/include>)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/brnn_rt)
install(TARGETS brnn_shared brnn_static EXPORT brnn_rt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES src/include/brnn_rt.h TYPE INCLUDE)
install(FILES THIRD_PARTY_NOTICES.md TYPE DOC)
install(EXPORT brnn_rt NAMESPACE brnn_rt:: FILE brnn_rt-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(brnn_rt-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/brnn_rt-config.cmake "${PROJECT_BINARY_DIR}/brnn_rt-config-version.cmake"
        DESTINATION ${package_folder})

# Relative to the file itself, so that it holds for `cmake --install --prefix` and after a move.
file(RELATIVE_PATH headers_from_file "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN runtime_libraries " -l" private_libraries)
configure_file(cmake/brnn_rt.pc.in brnn_rt.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/brnn_rt.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Builds against an installed brnn_rt: cmake -S examples/c -B build/example -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(brnn_rt_example LANGUAGES C)

find_package(brnn_rt 0.1 CONFIG REQUIRED)

add_executable(live live.c)
target_link_libraries(live PRIVATE brnn_rt::brnn_rt)

add_executable(live_static live.c)
target_link_libraries(live_static PRIVATE brnn_rt::brnn_rt_static)

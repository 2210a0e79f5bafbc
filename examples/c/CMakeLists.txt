cmake_minimum_required(VERSION 3.16)
project(normalise LANGUAGES C)

# First: tilefold emit "layer_norm(x, w, b)" x=float32:512x768 w=float32:768 b=float32:768 --target cpu --name norm -o norm
set(NORM ${CMAKE_CURRENT_SOURCE_DIR}/norm CACHE PATH "Where the layer norm was emitted")
add_subdirectory(${NORM} norm)

add_executable(normalise normalise.c)
target_link_libraries(normalise PRIVATE run_norm)
target_link_options(normalise PRIVATE -s)

cmake_minimum_required(VERSION 3.25)
project(channel_statistics LANGUAGES CXX)

find_package(tilefold REQUIRED)

add_executable(channel_statistics channel_statistics.cpp)
target_link_libraries(channel_statistics PRIVATE tilefold::tilefold)

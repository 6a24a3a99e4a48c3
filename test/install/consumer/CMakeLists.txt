cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)
find_package(polyc 0.1 REQUIRED)

add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_cpp PRIVATE polyc::polyc)

add_executable(from_c from_c.c)
target_compile_options(from_c PRIVATE -std=c99 -Wall -Wextra -pedantic -Werror)
target_link_libraries(from_c PRIVATE polyc::polyc)

add_executable(softmax softmax.cpp)
target_link_libraries(softmax PRIVATE polyc::polyc)

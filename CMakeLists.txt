cmake_minimum_required(VERSION 3.24)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(tilewright VERSION ${version} LANGUAGES CXX)

option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)
option(TILEWRIGHT_PYTHON "Build the Python module" OFF)
set(TILEWRIGHT_SANITIZE "" CACHE STRING "Sanitizers for the C++ tests, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS MATCHES -O)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)
if(TILEWRIGHT_SANITIZE)
  add_compile_options(-fsanitize=${TILEWRIGHT_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TILEWRIGHT_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/kernels" -DOUTPUT=embedded_files.cpp -P
          "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS cmake/embed.cmake ${kernel_files})

# hipRTC runs in a process of its own, whose program the library carries.
add_executable(tilewright_hiprtc src/compile/runner/hiprtc.cpp)
target_compile_options(tilewright_hiprtc PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(tilewright_hiprtc PRIVATE -s -fno-sanitize=all LINKER:--as-needed)
target_link_libraries(tilewright_hiprtc PRIVATE ${CMAKE_DL_LIBS})
add_custom_command(
  OUTPUT hiprtc_runner.cpp
  COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:tilewright_hiprtc>" -DOUTPUT=hiprtc_runner.cpp -P
          "${PROJECT_SOURCE_DIR}/cmake/embed_runner.cmake"
  DEPENDS cmake/embed_runner.cmake tilewright_hiprtc)

# What the library's own sources, and tests of its inner layers, compile against.
add_library(tilewright_internal INTERFACE)
target_include_directories(tilewright_internal INTERFACE src kernels)
target_link_libraries(tilewright_internal INTERFACE fmt_headers json_headers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX /src/compile/runner/)
add_library(tilewright STATIC ${sources} embedded_files.cpp hiprtc_runner.cpp)
tilewright_compile_by_folder(tilewright ${sources})
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PUBLIC include)
target_link_libraries(tilewright PRIVATE tilewright_internal "${CRYPTO_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS})

include(cmake/install.cmake)

if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()

if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/simulator)
  add_subdirectory(examples)
endif()

if(TILEWRIGHT_SANITIZE OR SKBUILD)
  include(cmake/precompile.cmake)
endif()

# A project of its own, for Clang; `./dev fuzz` builds and runs it. Only the folders with the parsers and what they
# hand their results to are compiled again, with sanitizers. The rest comes from LIBRARY, the ordinary static library.
cmake_minimum_required(VERSION 3.24)
project(tilewright_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
include("${root}/cmake/dependencies.cmake")
include("${root}/cmake/unity.cmake")

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -Wall -Wextra)
add_link_options(${sanitizers} -fsanitize=fuzzer)
include_directories("${root}/include" "${root}/src" "${root}/kernels")
link_libraries(fmt_headers json_headers)

# Whole folders, since LIBRARY has one object for each.
add_library(parsers OBJECT)
foreach(folder cache epilogue gemm/plan gemm/resolve gemm/spec runtime target warm)
  file(GLOB sources CONFIGURE_DEPENDS "${root}/src/${folder}/*.cpp")
  if(NOT sources)
    message(FATAL_ERROR "src/${folder} has no sources")
  endif()
  target_sources(parsers PRIVATE ${sources})
  tilewright_compile_by_folder(parsers ${sources})
endforeach()

file(GLOB harnesses CONFIGURE_DEPENDS *.cpp)
foreach(harness IN LISTS harnesses)
  cmake_path(GET harness STEM name)
  add_executable(${name} "${harness}")
  target_link_libraries(${name} PRIVATE parsers "${LIBRARY}" "${CRYPTO_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

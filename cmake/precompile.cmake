# Most of a compile is spent on these headers. A checkout's own build goes without, as neither clang-tidy nor ccache
# takes GCC's precompiled headers.
set(common <algorithm> <array> <atomic> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <set>
           <span> <thread> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)
target_precompile_headers(tilewright PRIVATE ${common})

if(TILEWRIGHT_TESTS)
  get_property(tests DIRECTORY tests/cpp PROPERTY BUILDSYSTEM_TARGETS)
  list(POP_BACK tests first)
  target_precompile_headers(${first} PRIVATE ${common} <gtest/gtest.h>)
  foreach(test IN LISTS tests)
    target_precompile_headers(${test} REUSE_FROM ${first})
  endforeach()
endif()

# libcuda.so.1, for tests/python/simulated_gpu.py. It does the arithmetic of whole products, so it is optimised.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(simulator SHARED EXCLUDE_FROM_ALL ${sources})
set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden)
target_compile_options(simulator PRIVATE -O3 -march=native)
target_link_libraries(simulator PRIVATE tilewright_internal)
tilewright_compile_by_folder(simulator ${sources})

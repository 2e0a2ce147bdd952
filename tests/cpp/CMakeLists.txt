find_package(GTest REQUIRED)

# One program for each folder, which mirrors a layer of src/.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)
foreach(source IN LISTS test_sources)
  cmake_path(GET source PARENT_PATH layer)
  if(NOT TARGET ${layer}_test)
    add_executable(${layer}_test)
    target_include_directories(${layer}_test PRIVATE .)
    target_compile_options(${layer}_test PRIVATE -O0)
    target_link_libraries(${layer}_test PRIVATE tilewright tilewright_internal GTest::gtest_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()
  target_sources(${layer}_test PRIVATE ${source})
  tilewright_compile_by_folder(${layer}_test ${source})
endforeach()

target_compile_definitions(target_test PRIVATE TARGET_CASES="${CMAKE_CURRENT_SOURCE_DIR}/target/cases.tsv")

# Triton, which torch brings, carries AMD's headers.
find_path(HIP_HEADERS hip/hip_runtime_api.h HINTS "$ENV{ROCM_PATH}" /opt/rocm ${python_folders}
          PATH_SUFFIXES include triton/backends/amd/include)
if(HIP_HEADERS)
  set_source_files_properties(runtime/hip_api_test.cpp PROPERTIES COMPILE_DEFINITIONS HIP_HEADERS_FOUND
                                                                  COMPILE_OPTIONS "-idirafter${HIP_HEADERS}")
endif()

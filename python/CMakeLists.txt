find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind 3.1 CONFIG REQUIRED HINTS ${python_folders} PATH_SUFFIXES nanobind/cmake)
tilewright_find_headers(dlpack_headers dlpack/dlpack.h tvm_ffi/include)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
tilewright_compile_by_folder(_core ${binding_sources})
target_include_directories(_core PRIVATE binding)
target_compile_definitions(_core PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE tilewright tilewright_internal dlpack_headers)
# Other extensions in the process have their own versions of fmt: neither side may see the other's.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY tilewright)

install(TARGETS _core LIBRARY DESTINATION tilewright COMPONENT python)

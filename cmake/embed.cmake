# Run as a script: writes OUTPUT, a source file that carries every file under ROOT.
file(GLOB_RECURSE names RELATIVE "${ROOT}" "${ROOT}/*")
list(SORT names)
set(rows "")
foreach(name IN LISTS names)
  file(READ "${ROOT}/${name}" text)
  string(SHA256 digest "${text}")
  string(APPEND rows "      EmbeddedFile{\"${name}\"sv, R\"embedded(${text})embedded\"sv, \"${digest}\"sv},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <array>

#include \"compile/embedded.hpp\"

std::span<const tilewright::detail::EmbeddedFile> tilewright::detail::embedded_files() {
  using namespace std::string_view_literals;
  static constexpr std::array files{
${rows}  };
  return files;
}
")

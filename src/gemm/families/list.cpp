#include <array>

#include "gemm/families/family.hpp"

namespace tilewright::detail {

std::span<const Family* const> families() {
  static const std::array all{&sm90_family(), &sm80_family(), &cpu_family(), &cutlass_family(),
                              &simt_family()};
  return all;
}

}  // namespace tilewright::detail

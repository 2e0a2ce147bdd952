// How the `cpu` family reads a convolution's operands: a few lines at a time are gathered along K, and are
// then multiplied like any others.
#pragma once

#include <tilewright/gemm/cpu/words.hpp>
#include <tilewright/gemm/params.hpp>

namespace tilewright::kernels::cpu {

/// Copies `count` elements, or writes zeros if there are none to copy `from`.
template <class Config, class Element>
TW_INLINE void copy_run(Element* to, const Element* from, i64 stride, i64 count) {
  using Whole = Vector<u32, Config::vector_bytes / 4>;
  constexpr int step = sizeof(Whole) / sizeof(Element);
  i64 i = 0;
  if (from == nullptr || stride == 1) {
    for (; i + step <= count; i += step) store(to + i, from != nullptr ? load<Whole>(from + i) : Whole{});
  }
  for (; i < count; ++i)
    store(to + i, from != nullptr ? load<Raw<Element>>(from + (i * stride)) : Raw<Element>{});
}

/// Fills `to` with the part of a line that starts at `tap`. `find` gives a tap's first channel, or null.
template <class Config, class Element, class Find>
TW_INLINE void gather_line(const Convolution& convolution, Convolution::Tap tap, i64 channel_stride,
                           i64 depth, Element* to, Find find) {
  for (i64 done = 0; done < depth; convolution.next_tap(tap)) {
    const i64 count = least(convolution.channels - tap.channel, depth - done);
    const Element* first = find(tap);
    copy_run<Config>(to + done, first != nullptr ? first + (tap.channel * channel_stride) : nullptr,
                     channel_stride, count);
    done += count;
  }
}

/// Fills `to` with the rows from `pixel` on, and the places along K from `k` on.
template <class Config, class Element>
TW_OUTLINED void gather_pixels(const Convolution& convolution, const Array& image, i64 pixel, i64 k,
                               const Block<Element, Major::k> to) {
  if (to.depth == 0) return;
  const Convolution::Tap start = convolution.tap(static_cast<u32>(k));
  for (i64 line = 0; line < to.lines; ++line) {
    const Convolution::Corner corner = convolution.corner(static_cast<u64>(pixel + line));
    gather_line<Config>(
        convolution, start, image.column_stride, to.depth, const_cast<Element*>(to.at(line, 0)),
        [&](const Convolution::Tap& tap) __attribute__((always_inline)) {
          i64 offset;
          return convolution.find(corner, tap, offset) ? static_cast<const Element*>(image.data) + offset
                                                       : nullptr;
        });
  }
}

/// The same for the columns of a weight whose taps and channels do not make one axis.
template <class Config, class Element>
TW_OUTLINED void gather_filters(const Convolution& convolution, const Array& array, int weight, i64 column,
                                i64 k, const Block<Element, Major::k> to) {
  if (to.depth == 0) return;
  const Convolution::Tap start = convolution.tap(static_cast<u32>(k));
  for (i64 line = 0; line < to.lines; ++line) {
    const Element* filter = static_cast<const Element*>(array.data) + ((column + line) * array.column_stride);
    gather_line<Config>(convolution, start, array.row_stride, to.depth, const_cast<Element*>(to.at(line, 0)),
                        [&](const Convolution::Tap& tap) __attribute__((always_inline)) {
                          return filter + convolution.weight_offset(weight, tap);
                        });
  }
}

}  // namespace tilewright::kernels::cpu

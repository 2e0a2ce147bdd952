// Where a convolution's loader finds its elements. Compiled into both the library and the kernels.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels {

/// A convolution is an implicit GEMM: each row of `a` is one output pixel, and the loader fetches its window.
/// K runs over the filter's taps, row after row, and within each tap over the channels. `a`'s column stride
/// and a weight's row stride are the strides of their channels.
struct Convolution {
  struct Axis {
    i32 inputs;
    i32 outputs;
    i32 taps;
    i32 stride;
    i32 padding;  // Before the first input.
    i32 dilation;
    i64 input_stride;
    i64 tap_strides[2];  // Of each weight.
  };

  /// Where the first tap of an output pixel lies, maybe in the padding.
  struct Corner {
    i64 image;
    i32 y;
    i32 x;
  };

  /// A place along K.
  struct Tap {
    i32 y;
    i32 x;
    i32 channel;
  };

  Axis y;
  Axis x;
  i32 channels;
  i64 images;
  i64 image_stride;
  i64 first_pixel;  // Of this launch, which counts its rows from there. A product may run in slices.

  /// `Number` is unsigned, and as narrow as the caller can afford.
  template <class Number>
  TW_INLINE Corner corner(Number pixel) const {
    pixel += static_cast<Number>(first_pixel);
    const Number line = pixel / static_cast<Number>(x.outputs);
    const Number image = line / static_cast<Number>(y.outputs);
    return {static_cast<i64>(image), (static_cast<i32>(line - (image * y.outputs)) * y.stride) - y.padding,
            (static_cast<i32>(pixel - (line * x.outputs)) * x.stride) - x.padding};
  }

  TW_INLINE Tap tap(u32 k) const {
    const u32 number = k / static_cast<u32>(channels);
    const u32 row = number / static_cast<u32>(x.taps);
    return {static_cast<i32>(row), static_cast<i32>(number - (row * x.taps)),
            static_cast<i32>(k - (number * channels))};
  }

  TW_INLINE void next_tap(Tap& tap) const {
    tap.channel = 0;
    if (++tap.x < x.taps) return;
    tap.x = 0;
    ++tap.y;
  }

  /// Whether the tap lies in the image. If so, `offset` is that of its pixel in the input.
  TW_INLINE bool find(const Corner& corner, const Tap& tap, i64& offset) const {
    const i32 down = corner.y + (tap.y * y.dilation);
    const i32 across = corner.x + (tap.x * x.dilation);
    offset = (corner.image * image_stride) + (down * y.input_stride) + (across * x.input_stride);
    return down >= 0 && down < y.inputs && across >= 0 && across < x.inputs;
  }

  /// Of the tap's first channel in a weight.
  TW_INLINE i64 weight_offset(int weight, const Tap& tap) const {
    return (tap.y * y.tap_strides[weight]) + (tap.x * x.tap_strides[weight]);
  }
};

}  // namespace tilewright::kernels

// How the `cpu` family convolves without unfolding. The part of the image under a strip of output pixels is
// copied once, with its padding, and the micro-kernel finds each tap in that patch by a table of offsets.
//
// A block of K is all the taps of some channels, in the order in which the weights hold them.
#pragma once

#include <tilewright/gemm/cpu/words.hpp>

namespace tilewright::kernels::cpu {

/// Also asks for what lies `ahead` elements further on.
template <class Config, class Element, class Word>
TW_INLINE void widen_run(Word* to, const Element* from, i64 stride, i64 count, i64 ahead) {
  using W = Words<Config>;
  if (stride == 1 && count >= W::lanes) {
    for (i64 i = 0; i < count; i += W::lanes) {
      const i64 place = least(i, count - W::lanes);
      prefetch(reinterpret_cast<u64>(from + place) + (ahead * sizeof(Element)));
      store(to + place, W::along_line(from + place, 1, W::lanes));
    }
  } else {
    for (i64 i = 0; i < count; ++i) to[i] = widen<Word>(load<Element>(from + (i * stride)));
  }
}

/// The patches of one block of K. A patch has a line for each row of taps. Along it lie, side by side, the
/// stretches of the image that the strip's pixels see: one for each line of the output that the strip
/// touches.
template <class Config>
class Patch {
  using W = Words<Config>;
  using Word = typename W::Word;

 public:
  /// `taps_last` says that K runs over the taps of each channel, and not over the channels of each tap.
  TW_INLINE Patch(const Convolution& convolution, const Array& image, i64 k, i64 depth, bool taps_last)
      : convolution_(convolution),
        image_(image),
        taps_last_(taps_last),
        channels_last_(image.column_stride == 1 && convolution.channels > 1),
        first_channel_(k / taps()),
        channels_(depth / taps()),
        columns_(patch_columns(convolution.x.stride, window(), convolution.x.outputs)) {}

  TW_INLINE i64 taps() const { return i64{convolution_.y.taps} * convolution_.x.taps; }

  /// For each place along K, the distance from a window's first tap.
  TW_OUTLINED void write_offsets(i32* offsets) const {
    const i64 channel_step = taps_last_ ? taps() : 1;
    for (i64 y = 0; y < convolution_.y.taps; ++y) {
      for (i64 x = 0; x < convolution_.x.taps; ++x, offsets += taps_last_ ? 1 : channels_) {
        for (i64 channel = 0; channel < channels_; ++channel)
          offsets[channel * channel_step] = static_cast<i32>(place(channel, y, x * convolution_.x.dilation));
      }
    }
  }

  /// Copies what `count` pixels from `pixel` on see to `words`, and gives each one's first tap in `starts`.
  TW_OUTLINED void fill(i64 pixel, i64 count, Word* words, i32* starts) const {
    const Convolution::Axis& x = convolution_.x;
    const i64 size = channels_ * convolution_.y.taps * columns_;
    for (i64 i = 0; i < size; i += W::lanes) store(words + i, typename W::V{});
    for (i64 done = 0, column = 0; done < count;) {
      const Convolution::Corner corner = convolution_.corner(static_cast<u64>(pixel + done));
      const i64 pixels = least(count - done, x.outputs - ((corner.x + x.padding) / x.stride));
      for (i64 i = 0; i < pixels; ++i)
        starts[done++] = static_cast<i32>(place(0, 0, column + (i * x.stride)));
      const i64 width = ((pixels - 1) * x.stride) + window();
      copy_stretch(corner, width, words + place(0, 0, column));
      column += width;
    }
  }

 private:
  TW_INLINE i64 window() const { return ((convolution_.x.taps - 1) * convolution_.x.dilation) + 1; }

  /// The patch keeps the image's own order, so that copies are runs.
  TW_INLINE i64 place(i64 channel, i64 line, i64 column) const {
    return channels_last_ ? (((line * columns_) + column) * channels_) + channel
                          : (((channel * convolution_.y.taps) + line) * columns_) + column;
  }

  TW_INLINE void copy_stretch(const Convolution::Corner& corner, i64 width, Word* to) const {
    const Convolution::Axis& x = convolution_.x;
    const Convolution::Axis& y = convolution_.y;
    const i64 skipped = corner.x < 0 ? -i64{corner.x} : 0;
    const i64 count = least(width, i64{x.inputs} - corner.x) - skipped;
    for (i64 line = 0; line < y.taps && count > 0; ++line) {
      const i64 down = corner.y + (line * y.dilation);
      if (down < 0 || down >= y.inputs) continue;
      const auto* const from = static_cast<const typename Config::A*>(image_.data) +
                               (corner.image * convolution_.image_stride) + (down * y.input_stride) +
                               ((corner.x + skipped) * x.input_stride) +
                               (first_channel_ * image_.column_stride);
      Word* const first = to + place(0, line, skipped);
      const bool is_one_run = channels_last_ && x.input_stride == channels_;
      const i64 runs = channels_last_ ? (is_one_run ? 1 : count) : channels_;
      const i64 length = channels_last_ ? (is_one_run ? count * channels_ : channels_) : count;
      const i64 from_step = channels_last_ ? x.input_stride : image_.column_stride;
      const i64 to_step = channels_last_ ? channels_ : y.taps * columns_;
      const i64 stride = channels_last_ ? 1 : x.input_stride;
      for (i64 run = 0; run < runs; ++run)
        widen_run<Config>(first + (run * to_step), from + (run * from_step), stride, length,
                          y.stride * y.input_stride);
    }
  }

  const Convolution& convolution_;
  const Array& image_;
  bool taps_last_;
  bool channels_last_;
  i64 first_channel_;
  i64 channels_;
  i64 columns_;
};

}  // namespace tilewright::kernels::cpu

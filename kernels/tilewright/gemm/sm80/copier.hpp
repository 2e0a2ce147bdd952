// One thread's share of copying an operand's tiles from global memory to panels. `start` copies the last tile
// along K, the only one that may be ragged. `copy` then takes the whole ones in order, in `Parts` parts each.
#pragma once

#include <tilewright/gemm/sm80/panel.hpp>

namespace tilewright::kernels::sm80 {

/// The last tile along K.
struct LastTile {
  int number;
  int depth;
};

template <class Config, class Layout, int Width>
using PanelWalk = tiled::Walk<Config, Layout, Width, smaller(Layout::length / Width, Config::threads)>;

/// Copies with `cp.async`. Its form that pads with zeros takes several more instructions, so whole tiles do
/// without: beyond the output's edges their panels keep old values, which reach only sums that are never
/// stored.
template <class Config, class Layout>
class AsyncCopier {
  static constexpr int bytes = Layout::alignment;
  static constexpr int width = bytes / Layout::element_bytes;
  using Walk = PanelWalk<Config, Layout, width>;

 public:
  TW_INLINE void start(const Array& array, const Sizes& sizes, const tiled::Job<Config>& job, LastTile last,
                       u32 panel) {
    walk_.start(array, sizes, job, threadIdx.x);
    first_target_ = ptx::opaque(shared_address(Layout::offset(walk_.line, walk_.place)));
    next_ = reinterpret_cast<const u8*>(walk_.source(0));
    TW_UNROLL
    for (int pass = 0; pass < Walk::passes; ++pass) {
      copy_padded(pass, panel, next_ + (last.number * distance(Walk::passes)), last.depth);
    }
  }

  /// Copies the runs that the output's edge cuts short, which `copy` leaves out. Few threads have any.
  TW_INLINE void copy_cut_runs(u32 panel, bool exists) const {
    if constexpr (!Layout::along_k) {
      if (walk_.room % width == 0 || !exists) return;
#pragma unroll 1
      for (int pass = 0; pass < Walk::passes; ++pass) {
        if (walk_.inside(pass, Config::tile_k) % width != 0) copy_padded(pass, panel, next_, Config::tile_k);
      }
    }
  }

  template <int Parts>
  TW_INLINE void copy(int part, u32 panel, bool exists) {
    if (part == 0) {
      target_ = ptx::opaque(first_target_ + panel);
      room_ = ptx::opaque(exists ? walk_.room : 0);
    }
    TW_UNROLL
    for (int pass = 0; pass < Walk::passes; ++pass) {
      if (pass * Parts / Walk::passes != part) continue;
      const int reach = Layout::along_k ? Walk::lines_to(pass) + 1 : Walk::places_to(pass) + width;
      ptx::cp_async_if<bytes>(reach <= room_, moved(target_, pass), next_, bytes);
      next_ = ptx::opaque(next_ + (distance(pass + 1) - distance(pass)));
    }
  }

 private:
  TW_INLINE i64 distance(int pass) const { return walk_.distance(pass) * Layout::element_bytes; }

  TW_INLINE static u32 moved(u32 target, int pass) {
    return Layout::moved(target, Walk::lines_to(pass), Walk::places_to(pass));
  }

  TW_INLINE void copy_padded(int pass, u32 panel, const u8* first, int depth) const {
    ptx::cp_async_if<bytes>(true, moved(first_target_ + panel, pass), first + distance(pass),
                            walk_.inside(pass, depth) * Layout::element_bytes);
  }

  Walk walk_;
  const u8* next_;
  u32 first_target_;
  u32 target_;  // This and `room_` are those of the tile in hand.
  int room_;
};

/// `cp.async` needs four aligned bytes. Anything else passes through registers, a word at a time.
template <class Config, class Layout>
class WordCopier {
  using Walk = PanelWalk<Config, Layout, larger(4 / Layout::element_bytes, 1)>;

 public:
  TW_INLINE void start(const Array& array, const Sizes& sizes, const tiled::Job<Config>& job, LastTile last,
                       u32 panel) {
    walk_.start(array, sizes, job, threadIdx.x);
    Walk at_end = walk_;
    at_end.advance(last.number);
    copy_padded(at_end, panel, last.depth);
  }

  TW_INLINE void copy_cut_runs(u32 /*panel*/, bool /*exists*/) const {}

  template <int Parts>
  TW_INLINE void copy(int part, u32 panel, bool exists) {
    if (part > 0 || !exists) return;
    copy_padded(walk_, panel, Config::tile_k);
    walk_.advance();
  }

 private:
  TW_INLINE static void copy_padded(const Walk& walk, u32 panel, int depth) {
    typename Walk::Piece pieces[Walk::passes];
    walk.load(pieces, depth);
    const u32 first = Layout::offset(walk.line, walk.place);
    TW_UNROLL
    for (int pass = 0; pass < Walk::passes; ++pass) {
      const u32 target = panel + Layout::moved(first, Walk::lines_to(pass), Walk::places_to(pass));
      TW_UNROLL
      for (int word = 0; word < larger(Layout::element_bytes / 4, 1); ++word)
        reinterpret_cast<u32*>(&shared[target])[word] = pieces[pass].words[word];
    }
  }

  Walk walk_;
};

template <class Config, class Layout,
          bool Asynchronous = Layout::major != Major::strided && Layout::alignment >= 4>
struct Copier : AsyncCopier<Config, Layout> {};
template <class Config, class Layout>
struct Copier<Config, Layout, false> : WordCopier<Config, Layout> {};

}  // namespace tilewright::kernels::sm80

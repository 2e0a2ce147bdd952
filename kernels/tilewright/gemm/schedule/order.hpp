// The order in which the tiles of one matrix are computed.
#pragma once

#include <tilewright/platform.hpp>

namespace tilewright::kernels::schedule {

template <class Number>
struct Place {
  Number row;
  Number column;
};

/// Tiles are numbered down bands that are `band` tiles high, so that those which run together cover a near
/// square and share their operands in the cache. Every other band runs backwards, to start on the columns
/// that the cache still holds.
template <class Number>
TW_INLINE Place<Number> place_in_bands(Number tile, Number rows, Number columns, Number band) {
  const Number index = tile / (band * columns);
  const Number top = index * band;
  tile -= top * columns;
  const Number height = rows - top < band ? rows - top : band;
  const Number step = tile / height;
  return {top + tile - (step * height), index % 2 == 0 ? step : columns - 1 - step};
}

}  // namespace tilewright::kernels::schedule

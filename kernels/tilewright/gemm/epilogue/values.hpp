// How a family calls an epilogue: it sets the products and inputs, applies, and takes the outputs, each in
// the type that the epilogue computes it in.
#pragma once

#include <tilewright/gemm/epilogue/access.hpp>
#include <tilewright/gemm/params.hpp>
#include <tilewright/lanes.hpp>

namespace tilewright::kernels {

/// `Count` values with as many lanes as `V`. Each has one type, and compilers drop its places in the others.
template <class V, int Count, bool Mixed = true>
struct Values {
  template <class T>
  TW_INLINE Like<T, V>& at(int i) {
    if constexpr (is_same<T, i32>) {
      return as_i32[i];
    } else if constexpr (is_same<T, i64>) {
      return as_i64[i];
    } else {
      return as_real[i];
    }
  }

  V as_real[Count + 1];
  Like<i32, V> as_i32[Count + 1];
  Like<i64, V> as_i64[Count + 1];
};

template <class V, int Count>
struct Values<V, Count, false> {
  template <class T>
  TW_INLINE V& at(int i) {
    return as_real[i];
  }

  V as_real[Count > 0 ? Count : 1];
};

template <class Epilogue, class = void>
struct ValueTypes {
  static constexpr bool mixed = false;
  using Product = typename Epilogue::Real;
  template <int I>
  using Input = Product;
  template <int I>
  using Output = Product;
};

template <class Epilogue>
struct ValueTypes<Epilogue, decltype(void(sizeof(typename Epilogue::Product)))> {
  static constexpr bool mixed = true;
  using Product = typename Epilogue::Product;
  template <int I>
  using Input = Item<I, typename Epilogue::InputValues>;
  template <int I>
  using Output = Item<I, typename Epilogue::OutputValues>;
};

template <class Epilogue, int I>
using InputValue = typename ValueTypes<Epilogue>::template Input<I>;
template <class Epilogue, int I>
using OutputValue = typename ValueTypes<Epilogue>::template Output<I>;

/// The epilogue at one element or, on a processor, at `Lanes` neighbours.
template <class Epilogue, int Lanes = 1>
class Evaluation {
  using Types = ValueTypes<Epilogue>;
  using V = Vector<typename Epilogue::Real, Lanes>;

 public:
  template <class Sums>
  TW_INLINE void set_product(int weight, Sums sums) {
    products_[weight] = lane_cast<typename Types::Product>(sums);
  }

  template <int I>
  TW_INLINE auto& input(Index<I> /*index*/) {
    return inputs_.template at<InputValue<Epilogue, I>>(I);
  }

  TW_INLINE void apply(const Scalar* scalars) {
    if constexpr (Types::mixed) {
      Epilogue::template apply<V>(products_, inputs_, scalars, outputs_);
    } else {
      Epilogue::template apply<V>(products_, inputs_.as_real, scalars, outputs_.as_real);
    }
  }

  template <int I>
  TW_INLINE auto output(Index<I> /*index*/) {
    return outputs_.template at<OutputValue<Epilogue, I>>(I);
  }

 private:
  Vector<typename Types::Product, Lanes> products_[Epilogue::products];
  Values<V, Epilogue::Inputs::size, Types::mixed> inputs_;
  Values<V, Epilogue::Outputs::size, Types::mixed> outputs_;
};

}  // namespace tilewright::kernels

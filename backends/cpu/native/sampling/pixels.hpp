// The fast path's view of pictures in bytes, or with up to four channels last. One load takes a row of a sample's
// taps with all their channels, as words of four bytes.
#pragma once

#include "backends/cpu/native/sampling/lanes.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

/// The taps of a vector of samples.
template <class Element, int Channels, int Taps>
struct Words {
  static constexpr int per_word = sizeof(Element) == 1 ? 4 : 1;
  /// Of a row: a whole number of pairs, so a few bytes more may be read.
  static constexpr int count = (Taps * Channels + 2 * per_word - 1) / (2 * per_word) * 2;

  [[gnu::always_inline]] Words(const Element* image, std::int64_t row_stride, const std::uint32_t* offsets) {
#pragma GCC unroll 2
    for (int row = 0; row < Taps; row += 2) load<0>(image + row * row_stride, row_stride, offsets, row);
  }

  [[gnu::always_inline]] Floats at(int row, int tap, int channel) const {
    const int element = tap * Channels + channel;
    const Floats word = rows[row][element / per_word];
    if constexpr (per_word == 1) return word;
    const Lanes<std::uint32_t> byte =
        reinterpret_cast<Lanes<std::uint32_t>>(word.data) >> (element % per_word * 8) & 255;
    return __builtin_convertvector(reinterpret_cast<Lanes<std::int32_t>>(byte), Floats::register_type);
  }

  Floats rows[Taps][count];

 private:
  template <int First>
  [[gnu::always_inline]] void load(const Element* upper, std::int64_t row_stride, const std::uint32_t* offsets,
                                   int row) {
    constexpr int now = count - First < 4 ? 2 : 4;
    const Element* const both[] = {opaque(upper + First * per_word), opaque(upper + First * per_word + row_stride)};
    Floats loaded[2][now];
    load_neighbours(both, opaque(offsets), loaded);
#pragma GCC unroll 8
    for (int i = 0; i < 2 * now; ++i) rows[row + i / now][First + i % now] = loaded[i / now][i % now];
    if constexpr (First + now < count) load<First + now>(upper, row_stride, offsets, row);
  }
};

/// One channel of some Words, for a Blender whose rows are 1 apart.
template <class SomeWords>
struct LoadedPlane {
  const SomeWords* words;
  int channel;

  template <int Rows, int Count>
  [[gnu::always_inline]] void load(std::int64_t row, std::int64_t, const std::uint32_t*,
                                   Floats (&values)[Rows][Count]) const {
#pragma GCC unroll 8
    for (int i = 0; i < Rows * Count; ++i)
      values[i / Count][i % Count] = words->at(static_cast<int>(row) + i / Count, i % Count, channel);
  }
};

/// Vector `Part` of the elements of a vector of pixels, with those of `Channel` and the later ones filled in.
template <int Channels, int Part, int Channel = 1>
[[gnu::always_inline]] inline Floats interleaved(Floats so_far, const Floats* channels) {
  if constexpr (Channel >= Channels) {
    return so_far;
  } else {
    constexpr auto source = [](int lane) {
      const int element = Part * lanes + lane;
      return element % Channels == Channel ? lanes + element / Channels : Channel == 1 ? element / Channels : lane;
    };
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      return interleaved<Channels, Part, Channel + 1>(
          __builtin_shufflevector(so_far.data, channels[Channel].data, source(Lane)...), channels);
    }(std::make_integer_sequence<int, lanes>());
  }
}

template <int Channels, int Part = 0>
[[gnu::always_inline]] inline void store_interleaved(const Floats* channels, float* to) {
  interleaved<Channels, Part>(channels[0], channels).store_unaligned(to + Part * lanes);
  if constexpr (Part + 1 < Channels) store_interleaved<Channels, Part + 1>(channels, to);
}

}  // namespace weft::cpu::WEFT_ISA::sampling

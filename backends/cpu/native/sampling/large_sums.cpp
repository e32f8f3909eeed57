#include "backends/cpu/native/sampling/large_sums.hpp"

#include <array>
#include <cmath>

#include "core/graph/random.hpp"

namespace weft::cpu::sample {

void LargeSums::set_aside(const Tile& tile, const Channels& channels) {
  constexpr std::int64_t samples_between_looks = 1024;
  constexpr double large_ratio = 64;
  const Sampler& sampler = sampling_.sampler;
  samples_ += tile.count;
  if (sampler.image != DType::f32 || samples_ < (looks_ + 1) * samples_between_looks) return;
  // At random, or the looks could keep step with the rows.
  const int sample = static_cast<int>(detail::random_uniform<double>(0, ++looks_) * tile.count);
  std::array<std::int64_t, max_taps> offsets;
  const int taps = sampling_.loops.list_taps(sampler, tile, sample, offsets.data());
  for (std::int64_t c = 0; c < channels.count; ++c) {
    const double cotangent = detail::visit_floating(sampling_.result, [&]<class T>(T) -> double {
      return static_cast<const T*>(channels.values)[c * sampler.value_channel_stride + sample * sampler.sample_stride];
    });
    for (int k = 0; cotangent != 0 && k < taps; ++k) {
      float& sum = static_cast<float*>(channels.image)[c * channels.stride + offsets[k] - channels.first_offset];
      if (std::abs(sum) > large_ratio * std::abs(cotangent)) sums_[&sum] += std::exchange(sum, 0.0F);
    }
  }
}

void LargeSums::put_back() const {
  for (const auto& [place, sum] : sums_) *place = static_cast<float>(sum + *place);
}

}  // namespace weft::cpu::sample

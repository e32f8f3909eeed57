#include <cstring>
#include <limits>
#include <memory>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/sampling/launch.hpp"

namespace weft::cpu {
namespace sample {
namespace {

using detail::SampleDefinition;

/// Channels share the work of finding taps, but scattered samples need a group's planes to stay in the L2 cache.
constexpr std::int64_t cached_bytes = 512 << 10, min_group_size = 4, max_group_size = 16;

const SampleDefinition& definition_of(const plan::NativeRequest& request) {
  return static_cast<const SampleDefinition&>(*request.definition);
}

void write_element(double value, DType dtype, unsigned char* bytes) {
  detail::visit_dtype(dtype, [&]<class T>(T) {
    const T element = detail::convert<T>(value);
    std::memcpy(bytes, &element, sizeof element);
  });
}

Sampler sampler_for(const plan::NativeRequest& request) {
  const SampleOptions& options = definition_of(request).options;
  const detail::TensorType& image = request.inputs[0];
  const Shape size = detail::spatial_shape(image.shape, options.layout);
  const bool is_planar = options.layout == Layout::channels_first;

  Sampler sampler{};
  sampler.rank = detail::rank_of(size);
  sampler.mode = options.mode;
  sampler.padding = options.padding;
  sampler.align_corners = options.align_corners;
  sampler.is_flow = definition_of(request).source == PositionSource::flow;
  sampler.image = image.dtype;
  sampler.working = detail::working_dtype(image.dtype, request.inputs[1].dtype);
  sampler.outside = options.padding == Padding::zeros ? options.fill : 0;
  write_element(sampler.outside, image.dtype, sampler.outside_bytes);
  write_element(detail::is_floating(image.dtype) ? std::numeric_limits<double>::quiet_NaN() : options.fill, image.dtype,
                sampler.no_value_bytes);
  sampler.sample_stride = is_planar ? 1 : image.shape[-1];
  sampler.value_channel_stride = is_planar ? detail::numel(definition_of(request).size) : 1;
  std::int64_t stride = sampler.sample_stride;
  for (int a = 0; a < sampler.rank; stride *= size[-1 - a], ++a) {
    const auto [scale, offset] = detail::pixel_mapping(size[-1 - a], options.align_corners);
    sampler.axes[a] = options.coords == Coords::pixel ? Axis{size[-1 - a], stride, 0, 1, 0}
                                                      : Axis{size[-1 - a], stride, 1, scale, offset};
  }
  return sampler;
}

TapLoops loops_for(const Sampler& sampler) {
  const TapLoops fast = block_taps().choose(sampler);
  TapLoops loops = general_taps().choose(sampler);
  for (TapLoop TapLoops::* loop :
       {&TapLoops::forward, &TapLoops::add_position_gradient, &TapLoops::add_image_gradient}) {
    if (fast.*loop != nullptr) loops.*loop = fast.*loop;
  }
  return loops;
}

/// Finding even one tap takes as long as reading a few.
std::int64_t sample_cost(const Sampling& s) { return std::max<std::int64_t>(s.group_size * s.taps, 4); }

void write_result(const Sampling& s, void* image, void* positions, void* result) {
  const Cut cut(s.batch * s.groups, s.positions.source.samples, sample_cost(s));
  cut.for_each_piece([&](const Piece& piece, std::int64_t, Tile& tile) {
    const std::int64_t item = s.groups == 1 ? piece.item : piece.item / s.groups, group = piece.item - item * s.groups;
    s.positions.for_each_tile(positions, {item, piece.first, piece.last}, tile, [&] {
      s.loops.forward(s.sampler, tile, s.channels_at(image, result, item, group, tile.first));
    });
  });
}

void deliver_result(const Sampling& s, void* image, void* positions, const Deliver& deliver) {
  // A block stays in the first-level cache, and repays a call of the epilogue.
  constexpr std::int64_t block_elements = 6 << 10;
  const std::int64_t samples = s.positions.source.samples, step = s.sampler.sample_stride;
  const std::int64_t block = detail::divide_up(block_elements / s.group_size + 1, tile_samples) * tile_samples;
  Sampler into_block = s.sampler;
  if (step == 1) into_block.value_channel_stride = block;
  Cut(s.batch * s.groups, samples, sample_cost(s)).for_each_piece([&](const Piece& piece, std::int64_t, Tile& tile) {
    const detail::Scratch room(block * s.group_size * detail::size_of(s.result));
    const std::int64_t item = piece.item / s.groups, channel = piece.item % s.groups * s.group_size;
    Channels channels = s.channels_of(image, item, piece.item % s.groups);
    for (std::int64_t first = piece.first; first < piece.last; first += block) {
      const std::int64_t count = std::min(block, piece.last - first);
      s.positions.for_each_tile(positions, {item, first, first + count}, tile, [&] {
        channels.values = element_at(room.as<void>(), (tile.first - first) * step, s.result);
        s.loops.forward(into_block, tile, channels);
      });
      for (std::int64_t c = 0; c < channels.count; c += step) {
        deliver((item * s.channels + channel + c) * samples + first * step, count * step,
                element_at(room.as<void>(), c * block, s.result));
      }
    }
  });
}

void write_position_gradient(const Sampling& s, void* image, void* positions, void* cotangent, plan::Buffer& gradient) {
  if (s.sampler.mode == Mode::nearest) {
    std::memset(gradient.host(), 0, gradient.bytes());
    return;
  }
  const std::int64_t readers = s.batch / s.positions.batch;
  const std::size_t column_bytes = column_length * detail::size_of(s.sampler.working);
  s.positions.write_gradient(
      positions, gradient.host(), readers * s.channels * s.taps, [&](std::int64_t item, Tile& tile) {
        std::memset(&tile.gradient, 0, s.sampler.rank * column_bytes);
        for (std::int64_t reader = item; reader < item + readers; ++reader) {
          for (std::int64_t group = 0; group < s.groups; ++group) {
            s.loops.add_position_gradient(s.sampler, tile, s.channels_at(image, cotangent, reader, group, tile.first));
          }
        }
      });
}

}  // namespace

Sampling::Sampling(const plan::NativeRequest& request)
    : request(request),
      sampler(sampler_for(request)),
      positions(definition_of(request), request.inputs[1], sampler.rank, sampler.working),
      loops(loops_for(sampler)),
      result(request.result.dtype),
      batch(request.result.shape[0]),
      images(request.inputs[0].shape[0]) {
  const Layout layout = definition_of(request).options.layout;
  channels = detail::channel_count(request.result.shape, layout);
  pixels = detail::numel(detail::spatial_shape(request.inputs[0].shape, layout));
  const bool is_planar = layout == Layout::channels_first;
  channel_stride = is_planar ? pixels : 1;
  const std::int64_t cached_planes = cached_bytes / (pixels * detail::size_of(sampler.image));
  groups = is_planar ? detail::divide_up(channels, std::clamp(cached_planes, min_group_size, max_group_size)) : 1;
  group_size = detail::divide_up(channels, groups);
  for (int a = 0; a < sampler.rank; ++a) taps *= detail::taps_along_an_axis(sampler.mode);
}

Channels Sampling::channels_of(void* image, std::int64_t item, std::int64_t group) const {
  const std::int64_t channel = group * group_size;
  const std::int64_t in_image = (images == 1 ? 0 : item) * channels * pixels + channel * channel_stride;
  return {std::min(group_size, channels - channel), element_at(image, in_image, sampler.image), channel_stride,
          nullptr};
}

Channels Sampling::channels_at(void* image, void* values, std::int64_t item, std::int64_t group,
                               std::int64_t first) const {
  Channels some = channels_of(image, item, group);
  const std::int64_t channel = group * group_size;
  some.values = element_at(
      values, values_offset(item) + channel * sampler.value_channel_stride + first * sampler.sample_stride, result);
  return some;
}

}  // namespace sample

using namespace sample;

plan::Launch prepare_sample(const plan::NativeRequest& request) {
  const auto sampling = std::make_shared<const Sampling>(request);
  const auto run = [sampling, wrt = request.wrt](const plan::Bindings& bindings) {
    void *image = bindings.inputs[0]->host(), *positions = bindings.inputs[1]->host();
    if (wrt.empty()) return write_result(*sampling, image, positions, bindings.outputs[0]->host());
    void* cotangent = bindings.inputs[2]->host();
    if (wrt.back() == 1) write_position_gradient(*sampling, image, positions, cotangent, *bindings.outputs.back());
    if (wrt.front() == 0) write_image_gradient(*sampling, positions, cotangent, bindings.outputs[0]->host());
  };
  return {run, sampling->positions.held_bytes()};
}

DeliveringLaunch prepare_delivered_samples(const plan::NativeRequest& request) {
  const auto sampling = std::make_shared<const Sampling>(request);
  return {[sampling](const plan::Bindings& bindings, const Deliver& deliver) {
            deliver_result(*sampling, bindings.inputs[0]->host(), bindings.inputs[1]->host(), deliver);
          },
          sampling->positions.held_bytes()};
}

bool samples_bytes_as_fast(const plan::NativeRequest& request) {
  const Sampler sampler = sampler_for(request);
  return request.wrt.empty() && sampler.mode != Mode::nearest && is_picture(sampler);
}

plan::Launch prepare_splat(const plan::NativeRequest& request) {
  const auto& splat = static_cast<const detail::SplatDefinition&>(*request.definition);
  const auto sampling = std::make_shared<Sampling>(
      plan::NativeRequest{splat.sampler, {request.result, request.inputs[1]}, splat.samples_type(request.result), {0}});
  sampling->shares_values = request.inputs[0].shape[0] == 1;
  const auto run = [sampling](const plan::Bindings& bindings) {
    write_image_gradient(*sampling, bindings.inputs[1]->host(), bindings.inputs[0]->host(),
                         bindings.outputs[0]->host());
  };
  return {run, sampling->positions.held_bytes()};
}

plan::Launch prepare_affine_grid(const plan::NativeRequest& request) {
  const auto& definition = static_cast<const detail::AffineGridDefinition&>(*request.definition);
  const int rank = detail::rank_of(definition.size);
  const DType dtype = request.result.dtype;
  const SampleOptions options{.align_corners = definition.options.align_corners, .coords = definition.options.coords};
  const auto positions = std::make_shared<const Positions>(
      SampleDefinition(PositionSource::affine, options, definition.size), request.inputs[0], rank, dtype);
  const auto run = [positions, rank, dtype, is_gradient = !request.wrt.empty()](const plan::Bindings& bindings) {
    const std::int64_t samples = positions->source.samples;
    void *theta = bindings.inputs[0]->host(), *output = bindings.outputs[0]->host();
    void* grid = is_gradient ? bindings.inputs[1]->host() : output;
    const auto grid_at = [&](std::int64_t item, const Tile& tile) {
      return element_at(grid, (item * samples + tile.first) * rank, dtype);
    };
    if (is_gradient) {
      return positions->write_gradient(theta, output, rank, [&](std::int64_t item, Tile& tile) {
        positions->loops.deinterleave(grid_at(item, tile), rank, tile.count, tile.gradient);
      });
    }
    Cut(positions->batch, samples, rank).for_each_piece([&](const Piece& piece, std::int64_t, Tile& tile) {
      positions->for_each_tile(theta, piece, tile, [&] {
        positions->loops.interleave(tile.coordinates, rank, tile.count, grid_at(piece.item, tile));
      });
    });
  };
  return {run, positions->held_bytes()};
}

}  // namespace weft::cpu

#include "support/random_graph.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

using Sizes = std::vector<std::int64_t>;

Sizes sizes_of(const Tensor& x) {
  const Shape shape = x.shape();
  return {shape.begin(), shape.end()};
}

class GraphMaker {
 public:
  GraphMaker(int seed, std::optional<Backend> reader)
      : random_(seed), is_large_(seed % 8 == 7), dtype_(seed % 3 == 0 ? DType::f32 : DType::f64), reader_(reader) {}

  Tensors outputs() {
    for (int i = 0; i < 2; ++i) values_.push_back(leaf(random_sizes()));
    for (std::int64_t left = pick(3, 14); left > 0; --left) {
      Tensor made = step(recent());
      if (made.numel() <= (is_large_ ? 200'000 : 2000)) values_.push_back(std::move(made));
      if (pick(0, 7) == 0) read(recent());
    }
    Tensors results = {values_.back(), recent(), recent()};
    Tensor loss = zeros({}, dtype_);
    for (const Tensor& result : results) loss += sum(result * data(result.shape()));
    if (pick(0, 3) == 0) read(loss);
    Tensors wanted = leaves_;
    if (const Tensor intermediate = recent(); intermediate.is_tracked()) wanted.push_back(intermediate);
    for (const Tensor& gradient : grad(loss, wanted)) results.push_back(gradient);
    return results;
  }

 private:
  std::int64_t pick(std::int64_t low, std::int64_t high) { return between(random_, low, high); }
  int axis_of(const Tensor& x) { return static_cast<int>(pick(0, x.rank() - 1)); }
  Tensor data(const Shape& shape) { return uniform(random_, shape, dtype_); }
  Tensor leaf(const Shape& shape) { return leaves_.emplace_back(track(data(shape))); }
  Tensor recent() { return values_[std::max(pick(0, std::ssize(values_) - 1), pick(0, std::ssize(values_) - 1))]; }

  // The value itself, or something that leaves it pending.
  void read(const Tensor& x) {
    const Tensor wanted = pick(0, 1) == 0 ? x : sum(x * x);
    if (!reader_) return;
    const BackendScope use(*reader_);
    eval({wanted});
  }

  Sizes random_sizes() {
    Sizes sizes(pick(1, is_large_ ? 3 : 4));
    for (std::int64_t& size : sizes) size = pick(0, 40) == 0 ? 0 : std::max<std::int64_t>(pick(0, 6), 1);
    if (is_large_) {
      sizes[pick(0, std::ssize(sizes) - 1)] = pick(250, 1100);
      sizes[pick(0, std::ssize(sizes) - 1)] *= pick(1, 5);
    }
    return sizes;
  }

  // An earlier value that broadcasts against x, or else a new one.
  Tensor partner(const Tensor& x) {
    for (int tries = 0; tries < 4; ++tries) {
      Tensor other = recent();
      if (other.shape() == x.shape()) return other;
      if (other.numel() == x.numel()) return reshape(other, x.shape());
    }
    Sizes sizes = sizes_of(x);
    for (std::int64_t& size : sizes) size = pick(0, 2) == 0 ? 1 : size;
    return leaf(sizes);
  }

  Tensor indices(const Shape& shape, std::int64_t size) {
    Sizes sizes(shape.begin(), shape.end());
    for (std::int64_t& length : sizes) length = pick(0, 2) == 0 ? 1 : length;
    const DType dtype = pick(0, 1) == 0 ? DType::i32 : DType::i64;
    return expand(cast(floor(uniform(random_, sizes, DType::f64) * static_cast<double>(size)), dtype), shape);
  }

  Tensor regrouped(const Tensor& x) {
    Sizes sizes;
    std::int64_t rest = x.numel();
    for (int tries = 0; tries < 3 && rest > 0; ++tries) {
      const std::int64_t factor = std::gcd(rest, pick(1, 12));
      sizes.insert(sizes.begin(), factor);
      rest /= factor;
    }
    sizes.insert(sizes.begin() + pick(0, std::ssize(sizes)), rest);
    return reshape(x, sizes);
  }

  Tensor view(const Tensor& x) {
    const int axis = axis_of(x);
    const std::int64_t size = x.size(axis);
    switch (pick(0, 5)) {
      case 0: return regrouped(x);
      case 1: return transpose(x, axis, axis_of(x));
      case 2: return flip(x, axis);
      case 3: return size > 0 ? select(x, axis, pick(-size, size - 1)) : x;
      case 4: {
        if (x.rank() > 4) return x;
        Sizes sizes = sizes_of(x);
        sizes.insert(sizes.begin() + axis, pick(1, 4));
        return expand(unsqueeze(x, axis), sizes);
      }
      default: {
        const std::int64_t start = pick(0, size / 2);
        const std::int64_t stop = pick(size / 2, size + 1);
        return slice(x, axis, start, stop, pick(1, 3));
      }
    }
  }

  Tensor rearranged(const Tensor& x) {
    const int axis = axis_of(x);
    const std::int64_t size = x.size(axis);
    if (size == 0) return concat({x, x}, axis);
    Sizes sizes = sizes_of(x);
    sizes[axis] = pick(0, 2 * size);
    switch (pick(0, 6)) {
      case 0: return gather(x, axis, indices(sizes, size));
      case 1: return index_select(x, axis, indices(sizes[axis], size));
      case 2: {
        const Tensor index = indices(sizes, size);
        return scatter_add(x, axis, index, leaf(sizes));
      }
      case 3: {
        sizes[axis] += 1;
        const Tensor index = indices(x.shape(), sizes[axis]);
        return scatter_add(scatter_add(zeros(sizes, dtype_), axis, index, x), axis, -1 - index, x * x);
      }
      case 4: return concat({x, expand(partner(x), x.shape()), slice(x, axis, 1)}, axis);
      case 5: return x.rank() < 5 ? stack({x, sin(x)}, static_cast<int>(pick(0, x.rank()))) : diff(x, axis);
      default: {
        const auto padding = static_cast<Padding>(x.size(-1) > 2 ? pick(0, 3) : 0);
        return pad(x, pick(0, 2), 1, padding, 0.5);
      }
    }
  }

  Tensor reduced(const Tensor& x) {
    Sizes axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (pick(0, 1) == 0) axes.push_back(axis);
    }
    const bool keep_axes = pick(0, 1) == 0;
    switch (x.numel() == 0 ? 0 : pick(0, 4)) {
      case 0: return sum(x, axes, keep_axes);
      case 1: return x - mean(x, axes, true);
      case 2: return sum(x, axes, true) - sum(x * partner(x), axes, true);
      // Noise breaks the ties, which the last bit of a sum could otherwise decide.
      case 3: return max(x + data(x.shape()), axes, keep_axes);
      default: return min(x + data(x.shape()), axes, keep_axes);
    }
  }

  Tensor mapped(const Tensor& x) {
    const Tensor y = partner(x);
    switch (pick(0, 6)) {
      case 0: return x + y;
      case 1: return x * tanh(y);
      case 2: return x / (2 + y * y);
      case 3: return where(data(x.shape()) > 0, x, y);
      case 4: return clamp(x + data(x.shape()), -0.5, 0.75) - y;
      case 5: return x * cast(reshape(arange(x.numel()), x.shape()) < pick(0, x.numel()), dtype_);
      default: return detach(sin(x)) * y - 1;
    }
  }

  Tensor multiplied(const Tensor& x) {
    if (x.size(-1) > 64 && x.numel() > 64 * x.size(-1)) return x;
    if (x.rank() >= 2 && x.size(-2) < 64 && pick(0, 1) == 0) return matmul(x, transpose(x));
    return matmul(x, transpose(leaf({pick(1, 5), x.size(-1)})));
  }

  Tensor called(const Tensor& x) {
    if (x.numel() == 0) return x;
    const Tensor rows = reshape(x, {1, -1, x.size(-1)});
    const std::int64_t length = pick(1, 2 * x.size(-1));
    switch (pick(0, 7)) {
      case 0: return softmax(x, axis_of(x));
      case 1: return log_softmax(x, axis_of(x));
      case 2: return layer_norm(x, 1);
      case 3: return x * mse_loss(tanh(x), partner(x));
      case 4: return resize(rows, length, {.mode = Mode::cubic});
      case 5: return max_pool(rows + data(rows.shape()), 3, {.stride = 2, .padding = 1});
      case 6: return conv(rows, leaf({2, rows.size(1), 3}) / rows.size(1), {.same = true});
      default: return flow_sample(rows, leaf({1, 1, x.size(-1)}), {.mode = Mode::cubic});
    }
  }

  Tensor step(const Tensor& x) {
    const std::int64_t kind = x.rank() == 0 ? 0 : pick(0, 13);
    if (kind > 11) return called(x);
    if (kind < 3) return mapped(x);
    if (kind < 7) return view(x);
    if (kind < 9) return rearranged(x);
    return kind < 11 ? reduced(x) : multiplied(x);
  }

  std::mt19937 random_;
  bool is_large_;
  DType dtype_;
  std::optional<Backend> reader_;
  Tensors leaves_, values_;
};

Tensors evaluated_on(Backend backend, int seed, void (*evaluate)(const Tensors&) = eval) {
  Tensors outputs = GraphMaker(seed, backend == Backend::reference ? std::nullopt : std::optional(backend)).outputs();
  const BackendScope use(backend);
  evaluate(outputs);
  return outputs;
}

}  // namespace

void check_random_graphs(Backend backend, int first_seed, int count, void (*evaluate)(const Tensors&)) {
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    const Tensors expected = evaluated_on(Backend::reference, seed);
    const Tensors actual = evaluated_on(backend, seed, evaluate);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      INFO("seed " << seed << ", output " << i);
      // A result may cancel to nothing. Its rounding is then that of the data, whose size is 1.
      const auto beside_one = [](const Tensor& x) { return pad(flatten(x), 0, 1, Padding::zeros, 1); };
      CHECK(actual[i].shape() == expected[i].shape());
      check_close(beside_one(actual[i]), beside_one(expected[i]), actual[i].dtype() == DType::f32 ? 1e-4 : 1e-9);
    }
  }
}

}  // namespace weft::test

#include "bench/passes.hpp"

#include <cmath>

namespace weft::bench {
namespace {

Tensor dense(const Tensor& x) { return from_data(x.data<float>(), x.shape()); }

Tensors evaluated(Tensors outputs) {
  eval(outputs);
  return outputs;
}

Shape spatial_size(const Tensor& x, Layout layout) {
  const Shape shape = x.shape();
  const auto* first = shape.begin() + (layout == Layout::channels_last ? 1 : 2);
  return std::vector<std::int64_t>(first, first + x.rank() - 2);
}

Shape scaled(const Shape& size, double factor) {
  const double per_axis = std::pow(factor, 1.0 / static_cast<double>(size.size()));
  std::vector<std::int64_t> result;
  for (const std::int64_t n : size) result.push_back(std::llround(static_cast<double>(n) * per_axis));
  return result;
}

Tensor stretched(const Tensor& x, Layout layout, double factor) {
  return dense(resize(x, scaled(spatial_size(x, layout), factor), {.layout = layout}));
}

}  // namespace

std::vector<Pass> passes_of(const cases::Case& workload, Impl impl) {
  if (workload.op == "step") return {training_step(workload)};
  const Function op = cases::operation(workload, impl);
  const Tensors inputs = workload.numbered("in");

  Tensors arguments = inputs;
  Tensors wanted;
  for (const std::int64_t i : workload.list("wrt")) {
    arguments.at(i) = track(inputs.at(i));
    wanted.push_back(arguments[i]);
  }
  // From data, since ones() would let the planner skip reading it.
  const Tensor shaped = op(inputs);
  const Tensor cotangent = from_data(std::vector<float>(shaped.numel(), 1), shaped.shape());
  Tensors with_cotangent = inputs;
  with_cotangent.push_back(cotangent);

  const auto forward = [=] { return evaluated({op(inputs)}); };
  const auto backward = [=] {
    const Tensor out = op(arguments);
    Tensors outputs = vjp(out, wanted, cotangent);
    outputs.insert(outputs.begin(), out);
    return evaluated(std::move(outputs));
  };
  return {{"forward", [inputs] { return Tensors(inputs); }, forward, forward},
          {"backward", [with_cotangent] { return with_cotangent; }, backward, backward}};
}

cases::Case enlarged(cases::Case workload, double factor) {
  if (workload.op == "step") throw Error(workload.name + ": expected an op workload to enlarge, got a training step");
  Tensor& image = workload.arrays.at("in0");
  image =
      stretched(image, workload.options.contains("layout") ? Layout::channels_last : Layout::channels_first, factor);
  if (workload.options.contains("size")) workload.set_list("size", scaled(workload.list("size"), factor));
  if (workload.op == "grid_sample" || workload.op == "flow_sample") {
    Tensor& where = workload.arrays.at("in1");
    where = stretched(where, workload.op == "grid_sample" ? Layout::channels_last : Layout::channels_first, factor);
  }
  return workload;
}

}  // namespace weft::bench

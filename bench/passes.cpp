#include "bench/passes.hpp"

#include <cmath>

#include "examples/lessons/3_composite_sampler.hpp"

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

/// Empty unless the workload is bilinear grid_sample with options that the lesson has.
Function lesson_form(const cases::Case& workload) {
  if (workload.op != "grid_sample" || workload.arrays.at("in0").rank() != 4) return {};
  const SampleOptions options = cases::sample_options(workload);
  if (options.mode != Mode::linear || options.antialias) return {};
  return [options](const Tensors& in) {
    return lesson::bilinear_sample(in[0], in[1], options.padding, options.align_corners);
  };
}

Function form_of(const cases::Case& workload, Form form) {
  if (form == Form::lesson) return lesson_form(workload);
  if (workload.op == "formula") return formula(workload.name);
  return cases::operation(workload, form == Form::fused ? Impl::fused : Impl::composed);
}

}  // namespace

std::vector<Pass> passes_of(const cases::Case& workload, Form form) {
  if (form == Form::bf16 && !is_available(Precision::bf16)) return {};
  if (workload.op == "step" && form != Form::lesson) return {training_step(workload)};
  if (workload.op == "model" && form != Form::lesson) return {model_pass(workload, form)};
  if (workload.op == "loop" && form != Form::lesson) return {loop_pass(workload)};
  if (workload.op == "plain" && form != Form::lesson) return {plain_pass(workload)};
  if (workload.op == "camera" && form != Form::lesson) return {camera_pass(workload)};
  const Function op = form_of(workload, form);
  if (!op) return {};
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
  if (workload.op == "step" || workload.op == "formula" || workload.op == "model" || workload.op == "plain" ||
      workload.op == "loop" || workload.op == "camera")
    throw Error(workload.name + ": expected an op workload to enlarge, got a " + workload.op);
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

#include <algorithm>
#include <array>

#include "backends/cpu/matmul/matmul.hpp"
#include "backends/cpu/merged/boxed_program.hpp"
#include "backends/cpu/merged/merged.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/program.hpp"
#include "backends/plan/rewrites/rewrites.hpp"

namespace weft::cpu {
namespace {

constexpr int epilogue_axes = 3;

class Finishing {
 public:
  explicit Finishing(const plan::FinishedProduct& work)
      : product_(std::holds_alternative<plan::MatmulRequest>(work.product)
                     ? prepare_matmul(std::get<plan::MatmulRequest>(work.product))
                     : prepare_forward_conv(std::get<plan::NativeRequest>(work.product))),
        epilogue_(work.epilogue),
        result_(work.result),
        blocks_(work.epilogue, epilogue_axes, work.arguments, [](const plan::Instruction&) { return false; }) {}

  std::int64_t held_bytes() const {
    constexpr int usual_shapes = 4;
    return blocks_.held_bytes(usual_shapes);
  }

  void run(const plan::Bindings& bindings) const {
    std::vector<plan::Buffer*> inputs(bindings.inputs.begin() + 1, bindings.inputs.end());
    inputs[0] = bindings.outputs[result_];
    const auto outputs = bindings.outputs.first(epilogue_.output_sizes.size());
    const auto finish = [&](std::int64_t outer, Interval rows, Interval columns) {
      std::vector<plan::Word> arguments(bindings.arguments.size() + epilogue_axes);
      std::ranges::copy(std::array{outer, rows.first, columns.first},
                        std::ranges::copy(bindings.arguments, arguments.begin()).out);
      blocks_.run(std::array{std::int64_t{1}, length(rows), length(columns)}, {inputs, outputs, arguments});
    };
    if (product_({bindings.inputs.first(2), bindings.outputs.subspan(result_, 1), {}}, std::cref(finish))) return;
    whole_.get([&] { return prepare_program(plan::shortened(epilogue_, {})); })
        .run({inputs, outputs, bindings.arguments});
  }

 private:
  ProductLaunch product_;
  plan::Program epilogue_;
  int result_;
  BoxedProgram blocks_;
  mutable MadeOnce<plan::Launch> whole_;
};

}  // namespace

plan::Launch prepare_finished_product(const plan::FinishedProduct& work) {
  const auto finishing = std::make_shared<const Finishing>(work);
  return {[finishing](const plan::Bindings& bindings) { finishing->run(bindings); }, finishing->held_bytes()};
}

}  // namespace weft::cpu

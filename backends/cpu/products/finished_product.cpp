#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/products/merged.hpp"

namespace weft::cpu {
namespace {

class Finishing {
 public:
  Finishing(const plan::FinishedProduct& work, ProductLaunch product)
      : product_(std::move(product)),
        epilogue_(work.epilogue),
        result_(work.result),
        arguments_(work.arguments),
        blocks_(epilogue_, std::array{std::int64_t{1}, epilogue_.extents[1], epilogue_.extents[2]}) {}

  std::int64_t held_bytes() const { return 2 * blocks_.held_bytes(); }

  void run(const plan::Bindings& bindings) const {
    std::vector<plan::Buffer*> inputs(bindings.inputs.begin() + 1, bindings.inputs.end());
    inputs[0] = bindings.outputs[result_];
    const auto outputs = bindings.outputs.first(epilogue_.output_sizes.size());
    std::vector<Memory> buffers;
    for (const auto& some : {std::span<plan::Buffer* const>(inputs), outputs}) {
      for (plan::Buffer* buffer : some) buffers.push_back({buffer->as<std::byte>()});
    }
    const auto arguments = bindings.arguments.last(arguments_);
    const Runner& runner = blocks_.runner_for(arguments);
    const auto finish = [&](std::int64_t outer, Interval rows, Interval columns) {
      runner.run({Interval{outer, outer + 1}, rows, columns}, buffers, arguments);
    };
    if (product_({bindings.inputs.first(2), bindings.outputs.subspan(result_, 1), bindings.arguments},
                 std::cref(finish)))
      return;
    whole_.get([&] { return prepare_program(epilogue_); }).run({inputs, outputs, arguments});
  }

 private:
  ProductLaunch product_;
  plan::Program epilogue_;
  int result_, arguments_;
  PreparedProgram blocks_;
  mutable MadeOnce<plan::Launch> whole_;
};

}  // namespace

plan::Launch prepare_finished_product(const plan::FinishedProduct& work, ProductLaunch product) {
  const auto finishing = std::make_shared<const Finishing>(work, std::move(product));
  return {[finishing](const plan::Bindings& bindings) { finishing->run(bindings); }, finishing->held_bytes()};
}

}  // namespace weft::cpu

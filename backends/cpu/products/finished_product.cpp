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

plan::Launch prepare_finished_product(const plan::FinishedProduct& work, const DeliveringLaunch& product) {
  const plan::List<std::int64_t>& loops = work.epilogue.extents;
  // Short rows come whole, and then run as one long row.
  constexpr std::int64_t shortest_cut_row = 256;
  const std::array extents = {std::int64_t{1}, loops[1], loops[2]};
  const auto blocks = std::make_shared<const PreparedProgram>(
      work.epilogue, std::span(extents).first(loops[2] < shortest_cut_row ? 2 : 3));
  const auto& request = std::get<plan::NativeRequest>(work.product);
  const auto run = [blocks, extents, product = product.run, own_inputs = request.inputs.size(),
                    own_arguments = work.arguments,
                    size = detail::size_of(request.result.dtype)](const plan::Bindings& bindings) {
    const auto arguments = bindings.arguments.last(own_arguments);
    const Runner& runner = blocks->runner_for(arguments);
    product(bindings, [&](std::int64_t first, std::int64_t count, const void* elements) {
      plan::Few<Memory, 16> buffers = {{static_cast<std::byte*>(const_cast<void*>(elements)), first * size}};
      for (const auto& some : {bindings.inputs.subspan(own_inputs), bindings.outputs}) {
        for (plan::Buffer* buffer : some) buffers.push_back({buffer->as<std::byte>()});
      }
      const std::int64_t outer = first / extents[2] / extents[1], row = first / extents[2] % extents[1],
                         column = first % extents[2];
      runner.run({Interval{outer, outer + 1}, Interval{row, row + detail::divide_up(count, extents[2])},
                  Interval{column, std::min(column + count, extents[2])}},
                 buffers, arguments);
    });
  };
  return {run, blocks->held_bytes() + product.held_bytes};
}

}  // namespace weft::cpu

#include "backends/gpu/programs/sections.hpp"

#include <algorithm>

#include "backends/gpu/programs/expression.hpp"
#include "backends/gpu/programs/printer.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

using Digits = std::vector<std::pair<std::string, std::int64_t>>;

/// Reductions that a group folds at a time. Four of every dtype stay within the 32 KB that OpenCL promises it.
constexpr std::size_t folds_at_a_time = 4;

/// What the sections of a kernel declare outside their own code.
struct Declarations {
  std::string macros, totals;
  std::map<DType, std::size_t> shared_rows;
};

class SectionPrinter {
 public:
  SectionPrinter(KernelBuilder& builder, const Section& section, std::int64_t first_thread, int number)
      : builder_(builder),
        section_(section),
        distribution_(section.distribution),
        program_(section.stage.program),
        printer_(builder, section.stage, section.distribution.looped),
        first_thread_(first_thread),
        number_(number) {
    for (const auto& [dtype, slot] : section.partials) builder.pointer(slot, dtype, true);
    for (int i = 0; i < std::ssize(program_.code); ++i) {
      const bool reduces = program_.code[i].action == plan::Action::reduce;
      if (reduces) reductions_.push_back(i);
      if (!reduces || distribution_.parts == 1) printer_.claim_parameters(program_.code[i]);
    }
  }

  /// Its code, in the pieces between which a group waits. Only the totals last from one piece to the next.
  std::vector<std::string> print(Declarations& declarations) {
    const std::string opening = print_position();
    std::vector<std::string> pieces = {print_loop(declarations)};
    if (distribution_.folds_in_groups()) {
      for (std::size_t first = 0; first < reductions_.size(); first += folds_at_a_time) {
        if (first > 0) pieces.emplace_back();
        print_folds(first, pieces, declarations);
      }
    } else {
      for (std::size_t i = 0; i < reductions_.size(); ++i) pieces.back() += print_result(i);
    }
    for (std::string& piece : pieces) piece = fmt::format("{}{}  }}}}\n", opening, piece);
    return pieces;
  }

 private:
  bool is_looped(std::size_t axis) const { return (distribution_.looped >> axis & 1) != 0; }
  std::string total(int instruction) const { return fmt::format("total{}_{}", number_, instruction); }

  /// The lane, if it is wanted, takes the innermost looped axis's place: neighbouring threads touch neighbouring
  /// elements.
  Digits digits(bool looped, bool has_lane = false) const {
    Digits list;
    for (std::size_t axis = 0; axis < program_.extents.size(); ++axis) {
      if (is_looped(axis) == looped) list.emplace_back(fmt::format("i{}", axis), program_.extents[axis]);
      if (has_lane && distribution_.looped >> axis == 1) list.emplace_back("lane", distribution_.lanes);
    }
    return list;
  }

  /// Opens two blocks, which only the threads that have work enter.
  std::string print_position() {
    const std::string end = builder_.index(first_thread_ + distribution_.threads());
    const std::string first = number_ == 0 ? "0" : builder_.index(first_thread_);
    std::string text = fmt::format(
        "  if (THREAD_ID >= {0} && THREAD_ID < {1}) {{\n  index_t outer = (index_t)THREAD_ID - {0};\n", first, end);
    if (!distribution_.folds_in_groups()) return text + "  {\n" + printer_.split("outer", digits(false, true));

    const std::int64_t width = distribution_.loops_in_a_group(), blocks = detail::divide_up(distribution_.loops, width);
    Digits thread = {
        {"part", distribution_.parts}, {"block", blocks}, {"lane_in_group", distribution_.height}, {"slot", width}};
    if (distribution_.is_innermost) std::swap(thread[2], thread[3]);
    text += printer_.split("outer", thread);
    height_ = builder_.index(distribution_.height);
    const std::string width_text = builder_.index(width);
    spacing_ = distribution_.is_innermost ? "1" : width_text;
    text += fmt::format("  const index_t loop = block * {} + slot, lane = part * {} + lane_in_group;\n", width_text,
                        height_);
    text += fmt::format("  if (loop < {}) {{\n  outer = loop;\n", builder_.index(distribution_.loops));
    return text + printer_.split("outer", digits(false));
  }

  /// The values that the loop leaves alone, and then the loop.
  std::string print_loop(Declarations& declarations) {
    std::string before, inside = "  {\n";
    if (distribution_.looped != 0) {
      const std::string size = builder_.index(distribution_.loop_size);
      inside = fmt::format("  for (index_t step = lane; step < {}; step += {}) {{\n  index_t inner = step;\n", size,
                           builder_.index(distribution_.lanes));
      inside += printer_.split("inner", digits(true));
    }
    for (int i = 0; i < std::ssize(program_.code); ++i) {
      const plan::Instruction& instruction = program_.code[i];
      if (instruction.action == plan::Action::reduce) {
        declarations.totals += fmt::format("  {} {} = {};\n", type_name(instruction.dtype), total(i),
                                           identity_of(instruction.reduction, instruction.dtype));
        inside +=
            fmt::format("  {} = {};\n", total(i), folded(i, total(i), fmt::format("r{}", instruction.operands[0])));
      } else {
        (is_effect(instruction.action) || (instruction.varies & distribution_.looped) != 0 ? inside : before) +=
            printer_.statement(i);
      }
    }
    return fmt::format("{}{}  }}\n", before, inside);
  }

  std::string folded(int reduction, std::string first, std::string second) const {
    const plan::Instruction& instruction = program_.code[reduction];
    const std::string operands[] = {std::move(first), std::move(second)};
    return expression(info_of(instruction.reduction).folds_with, instruction.dtype, instruction.dtype, operands);
  }

  /// Ends the last piece, and adds two.
  void print_folds(std::size_t first, std::vector<std::string>& pieces, Declarations& declarations) {
    std::string middle, last;
    for (std::size_t i = first; i < std::min(first + folds_at_a_time, reductions_.size()); ++i) {
      const DType dtype = program_.code[reductions_[i]].dtype;
      declarations.shared_rows[dtype] = std::max(declarations.shared_rows[dtype], i - first + 1);
      const std::string sum = total(reductions_[i]), row = fmt::format("shared_{}[{}]", dtype, i - first);
      declarations.macros += fmt::format("#define fold_{}(a, b) ({})\n", sum, folded(reductions_[i], "a", "b"));
      const std::string operands =
          fmt::format("fold_{0}, {0}, {1}, lane_in_group, {2}, {3}", sum, row, height_, spacing_);
      pieces.back() += fmt::format("  {}[LOCAL_ID] = {};\n", row, sum);
      middle += fmt::format("  FOLD_ONTO_FIRST_LANES({})\n", operands);
      last += fmt::format("  FOLD_ONTO_LANE_0({})\n  if (lane_in_group == 0){}", operands, print_result(i));
    }
    pieces.insert(pieces.end(), {middle, last});
  }

  std::string print_result(std::size_t ordinal) {
    const plan::Instruction& reduce = program_.code[reductions_[ordinal]];
    const std::string sum = total(reductions_[ordinal]);
    if (distribution_.parts == 1) return fmt::format("  {} = {};\n", printer_.element(reduce), sum);
    if (partial_.empty()) {
      const std::string loops = builder_.index(distribution_.loops), parts = builder_.index(distribution_.parts);
      partial_ = fmt::format(
          fmt::runtime(distribution_.is_innermost ? "{0} * {1} + loop * {1} + part" : "{0} * {1} + part * {0} + loop"),
          loops, parts);
    }
    const auto has_its_dtype = [&](int other) { return program_.code[other].dtype == reduce.dtype; };
    return fmt::format("  {}[{} * {}] = {};\n",
                       builder_.pointer(section_.partials.at(reduce.dtype), reduce.dtype, true),
                       std::ranges::count_if(std::span(reductions_).first(ordinal), has_its_dtype), partial_, sum);
  }

  KernelBuilder& builder_;
  const Section& section_;
  const Distribution& distribution_;
  const plan::Program& program_;
  Printer printer_;
  std::int64_t first_thread_;
  int number_;
  std::vector<int> reductions_;
  std::string height_, spacing_, partial_;
};

std::int64_t in_whole_groups(std::int64_t threads) { return detail::divide_up(threads, group_size) * group_size; }

}  // namespace

KernelCall print_kernel(std::span<const Section> sections) {
  std::vector<std::int64_t> counts, first_threads = {0};
  bool has_tallies = false, tallies_f64 = false;
  for (const auto& [stage, distribution, partials] : sections) {
    std::ranges::copy(counts_of(stage.program), std::back_inserter(counts));
    if (!partials.empty()) counts.push_back(distribution.loops * distribution.parts * std::ssize(stage.outputs));
    first_threads.push_back(first_threads.back() + in_whole_groups(distribution.threads()));
    has_tallies |= !stage.tallies.empty();
    for (const auto& entry : stage.tallies) tallies_f64 |= entry.second.dtype == DType::f64;
  }
  counts.push_back(first_threads.back());
  KernelBuilder builder(counts);
  std::vector<SectionPrinter> printers;
  printers.reserve(sections.size());
  for (int i = 0; i < std::ssize(sections); ++i) printers.emplace_back(builder, sections[i], first_threads[i], i);

  // Barriers stand outside every condition, between the sections' pieces of the same number.
  Declarations declarations;
  std::vector<std::string> body;
  for (SectionPrinter& printer : printers) {
    const std::vector<std::string> pieces = printer.print(declarations);
    body.resize(std::max(body.size(), pieces.size()));
    for (std::size_t i = 0; i < pieces.size(); ++i) body[i] += pieces[i];
  }
  std::string shared;
  for (const auto& [dtype, rows] : declarations.shared_rows)
    shared += fmt::format("  SHARED {} shared_{}[{}][GROUP_SIZE];\n", type_name(dtype), dtype, rows);
  return builder.finish(
      fmt::format("{}{}{} weft_kernel(PARAMETERS) {{\n{}{}{}}}\n", has_tallies ? tally_source(tallies_f64) : "",
                  declarations.macros, body.size() > 1 ? "GROUP_KERNEL" : "KERNEL", shared, declarations.totals,
                  fmt::join(body, "  BARRIER();\n")),
      first_threads.back());
}

}  // namespace weft::gpu

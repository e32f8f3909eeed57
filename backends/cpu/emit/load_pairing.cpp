#include <map>
#include <tuple>

#include "backends/cpu/emit/vector_code.hpp"

namespace weft::cpu::jit {
namespace {

// Choices for Op::shuffle.
constexpr int even_lanes = 0x88, odd_lanes = 0xdd, low_halves = 0x44, high_halves = 0xee;
// Runs that are loaded together, part by part, so that they share each lane's offset while it is in a register.
constexpr std::size_t runs_together = 2;
// In elements. Gathers that are closer than this read one row.
constexpr std::int64_t shortest_row = 16;
constexpr std::int64_t rows_ahead = 2;

/// The value of each neighbour, from the parts of their run.
std::vector<int> unpacked(Code& code, const std::vector<int>& parts, int lane_bytes) {
  const auto mix = [&](Op op, int a, int b, int choice = 0) { return append(code, {op, {a, b, -1}, choice}); };
  if (parts.size() == 1) return parts;
  if (lane_bytes == 8)
    return {mix(Op::shuffle, parts[0], parts[1], low_halves), mix(Op::shuffle, parts[0], parts[1], high_halves)};
  if (parts.size() == 2)
    return {mix(Op::shuffle, parts[0], parts[1], even_lanes), mix(Op::shuffle, parts[0], parts[1], odd_lanes)};
  std::vector<int> neighbours;
  for (const Op unpack : {Op::unpack_low, Op::unpack_high}) {
    const int front = mix(unpack, parts[0], parts[1]), back = mix(unpack, parts[2], parts[3]);
    for (const int halves : {low_halves, high_halves}) neighbours.push_back(mix(Op::shuffle, front, back, halves));
  }
  return neighbours;
}

/// The gathers from one buffer at one set of offsets. A run reads only what they would have, so it stays in bounds.
class Family {
 public:
  explicit Family(int lane_bytes) : lane_bytes_(lane_bytes) {}

  void add(std::int64_t displacement) { values_[displacement] = unread; }

  int value_of(const VectorInstruction& gather, Code& code) {
    while (values_[gather.immediate] == unread) {
      std::vector<VectorInstruction> runs = {claim_run(gather, gather.immediate)};
      for (auto next = values_.upper_bound(gather.immediate); next != values_.end() && runs.size() < runs_together;
           ++next) {
        if (next->second == unread) runs.push_back(claim_run(gather, next->first));
      }
      load(runs, code);
    }
    return values_[gather.immediate];
  }

 private:
  static constexpr int unread = -1, claimed = -2, longest_load_bytes = 16;

  int longest_run() const { return longest_load_bytes / lane_bytes_; }

  bool is_unread(std::int64_t displacement) const {
    const auto found = values_.find(displacement);
    return found != values_.end() && found->second == unread;
  }

  VectorInstruction claim_run(VectorInstruction gather, std::int64_t first) {
    while (is_unread(first - 1)) --first;
    int length = 1;
    while (length < longest_run() && is_unread(first + length)) ++length;
    gather.immediate = first;
    gather.run = length == 3 ? 2 : length;
    for (int i = 0; i < gather.run; ++i) values_[first + i] = claimed;
    return gather;
  }

  void load(std::vector<VectorInstruction> runs, Code& code) {
    std::vector<std::vector<int>> parts(runs.size());
    for (int part = 0; part < longest_run(); ++part) {
      for (std::size_t i = 0; i < runs.size(); ++i) {
        runs[i].part = part;
        if (part < runs[i].run) parts[i].push_back(append(code, runs[i]));
      }
    }
    for (std::size_t i = 0; i < runs.size(); ++i) {
      std::int64_t displacement = runs[i].immediate;
      for (const int value : unpacked(code, parts[i], lane_bytes_)) values_[displacement++] = value;
    }
  }

  int lane_bytes_;
  std::map<std::int64_t, int> values_;  // By displacement.
};

std::pair<int, int> family_of(const VectorInstruction& gather) { return {gather.place, gather.operands[0]}; }

}  // namespace

Code pair_loads(const Code& code, int lane_bytes) {
  std::map<std::pair<int, int>, Family> families;
  for (const VectorInstruction& instruction : code) {
    if (instruction.op == Op::gather)
      families.try_emplace(family_of(instruction), lane_bytes).first->second.add(instruction.immediate);
  }
  Code paired;
  std::vector<int> values;
  for (const VectorInstruction& original : code) {
    const VectorInstruction instruction = renumbered(original, values);
    values.push_back(original.op == Op::gather ? families.at(family_of(original)).value_of(instruction, paired)
                                               : append(paired, instruction));
  }
  return paired;
}

Code add_prefetches(Code code) {
  std::map<std::pair<int, int>, std::map<std::int64_t, VectorInstruction*>> families;
  for (VectorInstruction& instruction : code) {
    if (instruction.op == Op::gather && instruction.part == 0)
      families[family_of(instruction)][instruction.immediate] = &instruction;
  }
  for (const auto& [family, gathers] : families) {
    const auto second_row = gathers.lower_bound(gathers.begin()->first + shortest_row);
    if (second_row == gathers.end()) continue;
    gathers.rbegin()->second->prefetch =
        static_cast<std::int32_t>(rows_ahead * (second_row->first - gathers.begin()->first));
  }
  return code;
}

}  // namespace weft::cpu::jit

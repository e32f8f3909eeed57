#include "backends/cpu/jit/emission.hpp"

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>

#include "backends/cpu/jit/allocation.hpp"
#include "core/log.hpp"

namespace weft::cpu::jit {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the registers' names.
using Choice = VectorLoop::Choice;
using Where = Location::Kind;
using Xbyak::Label;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::RegExp;
using Xbyak::Ymm;

// Predicates of vcmpps, and the bit that keeps rounding from raising an exception.
constexpr std::uint8_t equal_to = 0, less_than = 1, at_most = 2, unequal_to = 4, quietly = 8;
constexpr int lane_bytes = 4, alignment = 64;
// About a tile.
constexpr int prefetched_bytes = 4096;

struct Target {
  int lanes;
  int first_vector, vectors;  ///< The registers below the first are the emitter's own.
};
Target target_of(Isa isa) { return isa == Isa::avx512 ? Target{16, 3, 32} : Target{8, 1, 16}; }

// rdi has the table of registers, rsi the number of lanes, and rcx the current vector's first. rax is scratch, and r8
// to r15 hold the offsets of a gather's lanes. What is left holds pointers from the table.
class Emitter : Xbyak::CodeGenerator {
 public:
  Emitter(std::span<std::uint8_t> buffer, const Layout& layout, Target target)
      : CodeGenerator(buffer.size(), buffer.data()), layout_(layout), lanes_(target.lanes) {}

  std::size_t run(const VectorLoop& loop, const Allocation& fast, const Allocation& general) {
    const std::array<Reg64, 6> saved = {rbx, rbp, r12, r13, r14, r15};
    for (const Reg64& reg : saved) push(reg);
    const int slots_bytes = std::max(fast.slots, general.slots) * vector_bytes();
    mov(rax, rsp);
    sub(rsp, slots_bytes + alignment);
    and_(rsp, -alignment);
    const Xbyak::Address old_stack = qword[rsp + slots_bytes], whole_lanes = qword[rsp + slots_bytes + 8];
    mov(old_stack, rax);
    mov(esi, esi);
    mov(rax, rsi);
    and_(rax, -lanes_);
    mov(whole_lanes, rax);
    hold_pointers(loop);
    xor_(ecx, ecx);

    Label again, next;
    L(again);
    for (const int place : loop.streams) prefetcht1(ptr[start_of(place) + rcx * lane_bytes + prefetched_bytes]);
    if (loop.choice == Choice::by_flags) {
      cmp(byte[start_of(loop.flags) + rcx], 0);
      je(general_, T_NEAR);
    } else if (loop.choice != Choice::none) {
      cmp(rcx, whole_lanes);
      jae(general_, T_NEAR);
    }
    add_version(loop, fast, true);
    L(next);
    add(rcx, lanes_);
    cmp(rcx, rsi);
    jb(again, T_NEAR);
    mov(rsp, old_stack);
    std::for_each(saved.rbegin(), saved.rend(), [&](const Reg64& reg) { pop(reg); });
    vzeroupper();
    ret();
    L(general_);
    add_version(loop, general, false);
    jmp(next, T_NEAR);
    add_constants();
    return getSize();
  }

 private:
  bool is_wide() const { return lanes_ == 16; }
  int vector_bytes() const { return lanes_ * lane_bytes; }
  Ymm vector(int index) const { return is_wide() ? Ymm(index, Operand::ZMM, 512) : Ymm(index); }

  void hold_pointers(const VectorLoop& loop) {
    const auto gathers = [](const Code& code) {
      return std::ranges::count(code, Op::gather, &VectorInstruction::op) > 0;
    };
    std::vector<Reg64> spare = {rbp, rbx, rdx};
    if (!gathers(loop.fast) && !gathers(loop.general)) spare.insert(spare.end(), {r10, r11, r12, r13, r14, r15});
    for (const bool wants_lookups : {true, false}) {
      for (const VectorInstruction& instruction : loop.fast) {
        const int place = instruction.place;
        if (is_lookup(instruction.op) != wants_lookups || place < 0 || layout_[place] || spare.empty()) continue;
        if (!pointers_.try_emplace(place, spare.back()).second) continue;
        mov(spare.back(), ptr[rdi + place * sizeof(void*)]);
        spare.pop_back();
      }
    }
  }

  /// May use rax.
  RegExp start_of(int place) {
    if (const std::optional<int> offset = layout_[place]) return rdi + *offset;
    if (const auto held = pointers_.find(place); held != pointers_.end()) return held->second;
    mov(rax, ptr[rdi + place * sizeof(void*)]);
    return rax;
  }

  RegExp address_of(Location location) {
    if (location.kind == Where::slot) return rsp + location.index * vector_bytes();
    const RegExp start = start_of(location.index);
    return location.kind == Where::uniform ? start : start + rcx * lane_bytes;
  }

  Xbyak::Address memory(Location location) {
    return location.kind == Where::constant ? ptr[rip + constants_[location.index]] : ptr[address_of(location)];
  }

  void add_constants() {
    while (getSize() % alignment != 0) db(0xcc);
    L(lane_numbers_);
    for (int lane = 0; lane < alignment / lane_bytes; ++lane) dd(lane);
    for (auto& [bits, label] : constants_) {
      L(label);
      for (int lane = 0; lane < lanes_; ++lane) dd(bits);
    }
    while (getSize() % alignment != 0) db(0);
  }

  void add_version(const VectorLoop& loop, const Allocation& allocation, bool is_fast) {
    held_offsets_.fill({-1, -1});
    for (const AllocatedInstruction& allocated : allocation.code) {
      const Op op = allocated.instruction.op;
      const Location last = allocated.operands[std::max(info_of(op).arity - 1, 0)];
      if (op == Op::gather) {
        gather(allocated);
      } else if (is_lookup(op)) {
        load_at_one_lane(allocated);
      } else if (last.kind == Where::vector || last.kind == Where::none) {
        add_instruction(allocated, vector(last.index));
      } else {
        add_instruction(allocated, memory(last));
      }
    }
    if (loop.choice == Choice::by_guard && loop.flags >= 0) mov(byte[start_of(loop.flags) + rcx], is_fast ? 1 : 0);
  }

  // Gathers that follow each other mostly have the same offsets, which then stay in their registers.
  Reg64 offset_of(const AllocatedInstruction& allocated, int lane, int holder) {
    const Reg64 reg(Operand::R8 + holder);
    const std::pair wanted = {allocated.instruction.operands[0], lane};
    if (std::exchange(held_offsets_[holder], wanted) != wanted)
      movsxd(reg, dword[address_of(allocated.operands[0]) + lane * lane_bytes]);
    return reg;
  }

  // Scalar loads, since gather instructions are slower on AMD's CPUs and on Intel's patched ones. A broadcast and a
  // blend need no shuffle unit, as an insertion would.
  void gather_eight(const AllocatedInstruction& allocated, const Ymm& to, int first_lane) {
    const VectorInstruction& instruction = allocated.instruction;
    const int run = instruction.run, elements = 8 / run;
    const auto lane_of = [&](int i) {
      return first_lane + i / (4 / run) * 4 + instruction.part * (4 / run) + i % (4 / run);
    };
    // Eight lanes all stay in registers. Of sixteen, those of one part do.
    const auto offset = [&](int i) {
      return offset_of(allocated, lane_of(i), is_wide() ? (first_lane / run + i) % 8 : lane_of(i));
    };
    for (int i = 0; i < elements; ++i) offset(i);
    const RegExp start = start_of(instruction.place) + instruction.immediate * lane_bytes;
    if (instruction.prefetch != 0 && first_lane == 0)
      prefetcht1(ptr[start + offset(0) * lane_bytes + instruction.prefetch * lane_bytes]);
    for (int i = 0; i < elements; ++i) {
      const Xbyak::Address from = ptr[start + offset(i) * lane_bytes];
      if (run == 4) {
        i == 0 ? vmovups(Xbyak::Xmm(to.getIdx()), from) : vinsertf128(to, to, from, 1);
        continue;
      }
      run == 2 ? vbroadcastsd(i == 0 ? to : ymm0, from) : vbroadcastss(i == 0 ? to : ymm0, from);
      if (i > 0) vblendps(to, to, ymm0, ((1 << run) - 1) << (i * run));
    }
  }

  void gather(const AllocatedInstruction& allocated) {
    if (!is_wide()) return gather_eight(allocated, vector(allocated.result.index), 0);
    gather_eight(allocated, ymm1, 0);
    gather_eight(allocated, ymm2, 8);
    vinsertf64x4(Xbyak::Zmm(allocated.result.index), zmm1, ymm2, 1);
  }

  void load_at_one_lane(const AllocatedInstruction& allocated) {
    const VectorInstruction& instruction = allocated.instruction;
    const int lane = instruction.part * (lanes_ - 1), shift = instruction.op == Op::load_one ? 0 : lane;
    const Reg64 offset = offset_of(allocated, lane, instruction.part);
    const Xbyak::Address from =
        ptr[start_of(instruction.place) + offset * lane_bytes + (instruction.immediate - shift) * lane_bytes];
    const Ymm to = vector(allocated.result.index);
    if (instruction.op == Op::load_one) return vbroadcastss(to, from);
    if (instruction.op == Op::load_run) return vmovups(to, from);
    if (!is_wide()) return vmaskmovps(to, vector(allocated.operands[1].index), from);
    vpmovd2m(k1, vector(allocated.operands[1].index));
    vmovups(to | k1 | T_z, from);
  }

  void compare_reals(const Ymm& to, const Ymm& a, const Operand& b, std::uint8_t predicate) {
    if (!is_wide()) return vcmpps(to, a, b, predicate);
    vcmpps(k1, a, b, predicate);
    vpmovm2d(to, k1);
  }

  void compare_integers(const Ymm& to, const Ymm& a, const Operand& b, bool for_equality) {
    if (!is_wide()) return for_equality ? vpcmpeqd(to, a, b) : vpcmpgtd(to, a, b);
    for_equality ? vpcmpeqd(k1, a, b) : vpcmpgtd(k1, a, b);
    vpmovm2d(to, k1);
  }

  void blend(const Ymm& to, const Ymm& mask, const Ymm& if_clear, const Operand& if_set) {
    if (!is_wide()) return vblendvps(to, if_clear, if_set, mask);
    vpmovd2m(k1, mask);
    vblendmps(to | k1, if_clear, if_set);
  }

  void live_lanes(const Ymm& to) {
    mov(eax, esi);
    sub(eax, ecx);
    vmovd(xmm0, eax);
    vpbroadcastd(to, xmm0);
    compare_integers(to, to, ptr[rip + lane_numbers_], false);
  }

  void add_to_totals(int place, const Ymm& values) {
    const RegExp totals = start_of(place) + rcx * sizeof(double);
    const Ymm sum = vector(0);
    for (const int half : {0, 1}) {
      const int source = half == 0 ? values.getIdx() : 0;
      if (half == 1) is_wide() ? vextractf64x4(ymm0, Xbyak::Zmm(values.getIdx()), 1) : vextractf128(xmm0, values, 1);
      is_wide() ? vcvtps2pd(sum, Ymm(source)) : vcvtps2pd(sum, Xbyak::Xmm(source));
      vaddpd(sum, sum, ptr[totals + half * vector_bytes()]);
      vmovupd(ptr[totals + half * vector_bytes()], sum);
    }
  }

  void guard(const Ymm& mask) {
    if (is_wide()) {
      vpmovd2m(k1, mask);
      kortestw(k1, k1);
      jnc(general_, T_NEAR);
    } else {
      vmovmskps(eax, mask);
      cmp(eax, 0xff);
      jne(general_, T_NEAR);
    }
  }

  void add_instruction(const AllocatedInstruction& allocated, const Operand& last) {
    const auto immediate = static_cast<std::uint8_t>(allocated.instruction.immediate);
    const auto in_vector = [&](Location at) { return vector(at.kind == Where::vector ? at.index : 0); };
    const Ymm to = in_vector(allocated.result), a = in_vector(allocated.operands[0]);
    switch (allocated.instruction.op) {
      case Op::live_lanes: return live_lanes(to);
      case Op::first_lane: return last.isMEM() ? vbroadcastss(to, last) : vbroadcastss(to, Xbyak::Xmm(a.getIdx()));
      case Op::add_f32: return vaddps(to, a, last);
      case Op::subtract_f32: return vsubps(to, a, last);
      case Op::multiply_f32: return vmulps(to, a, last);
      case Op::divide_f32: return vdivps(to, a, last);
      case Op::min_f32: return vminps(to, a, last);
      case Op::max_f32: return vmaxps(to, a, last);
      case Op::sqrt_f32: return vsqrtps(to, last);
      case Op::round_f32:
        return is_wide() ? vrndscaleps(to, last, immediate | quietly) : vroundps(to, last, immediate | quietly);
      case Op::less_f32: return compare_reals(to, a, last, less_than);
      case Op::less_equal_f32: return compare_reals(to, a, last, at_most);
      case Op::equal_f32: return compare_reals(to, a, last, equal_to);
      case Op::unequal_f32: return compare_reals(to, a, last, unequal_to);
      case Op::to_i32: return vcvttps2dq(to, last);
      case Op::to_f32: return vcvtdq2ps(to, last);
      case Op::add_i32: return vpaddd(to, a, last);
      case Op::subtract_i32: return vpsubd(to, a, last);
      case Op::multiply_i32: return vpmulld(to, a, last);
      case Op::shift_left:
        // AVX2 has no shift of memory.
        if (last.isMEM()) vmovups(to, last);
        return vpslld(to, last.isMEM() ? to : a, immediate);
      case Op::min_i32: return vpminsd(to, a, last);
      case Op::max_i32: return vpmaxsd(to, a, last);
      case Op::abs_i32: return vpabsd(to, last);
      case Op::equal_i32: return compare_integers(to, a, last, true);
      case Op::greater_i32: return compare_integers(to, a, last, false);
      case Op::bit_and: return vandps(to, a, last);
      case Op::and_not: return vandnps(to, a, last);
      case Op::bit_or: return vorps(to, a, last);
      case Op::bit_xor: return vxorps(to, a, last);
      case Op::blend: return blend(to, a, in_vector(allocated.operands[1]), last);
      case Op::shuffle: return vshufps(to, a, last, immediate);
      case Op::unpack_low: return vunpcklps(to, a, last);
      case Op::unpack_high: return vunpckhps(to, a, last);
      case Op::store: return vmovups(memory({Where::lanes, allocated.instruction.place}), a);
      case Op::add_to_totals: return add_to_totals(allocated.instruction.place, a);
      case Op::guard: return guard(a);
      case Op::move:
        return allocated.result.kind == Where::slot ? vmovups(memory(allocated.result), a) : vmovups(to, last);
      case Op::constant:
      case Op::load:
      case Op::load_uniform:
      case Op::gather:
      case Op::load_one:
      case Op::load_run:
      case Op::masked_load_run: break;
    }
  }

  const Layout& layout_;
  int lanes_;
  Label general_, lane_numbers_;
  std::map<std::int32_t, Label> constants_;
  std::map<int, Reg64> pointers_;                    // By place.
  std::array<std::pair<int, int>, 8> held_offsets_;  // The value and the lane in each of r8 to r15.
};

// Bounds on an instruction's code, with any constant that it brings.
constexpr std::size_t most_instruction_bytes = 112, most_gather_bytes = 640;

std::size_t most_bytes_of(const Allocation& allocation) {
  std::size_t bytes = 0;
  for (const AllocatedInstruction& allocated : allocation.code)
    bytes += allocated.instruction.op == Op::gather ? most_gather_bytes : most_instruction_bytes;
  return bytes;
}

}  // namespace

void emit(const VectorLoop& loop, const Layout& layout, Isa isa, std::vector<std::uint8_t>& code) {
  const Target target = target_of(isa);
  const Allocation fast = allocate(loop.fast, target.first_vector, target.vectors);
  const Allocation general = allocate(loop.general, target.first_vector, target.vectors);
  if (detail::logs_code()) detail::log_debug("after allocation:\n" + to_text(fast) + "otherwise:\n" + to_text(general));
  constexpr std::size_t frame_bytes = 512;
  const std::size_t start = code.size();
  code.resize(start + frame_bytes + loop.streams.size() * most_instruction_bytes + most_bytes_of(fast) +
              most_bytes_of(general));
  code.resize(start + Emitter(std::span(code).subspan(start), layout, target).run(loop, fast, general));
}

}  // namespace weft::cpu::jit

#include "backends/cpu/jit/emission.hpp"

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>
#include <span>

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
using Xbyak::Xmm;
using Xbyak::Ymm;

// Predicates of vcmpps, and the bit that keeps rounding from raising an exception.
constexpr std::uint8_t equal_to = 0, less_than = 1, at_most = 2, unequal_to = 4, quietly = 8;
constexpr int alignment = 64;
// About a tile.
constexpr int prefetched_bytes = 4096;

struct Target {
  int first_vector, vectors;  ///< The registers below the first are the emitter's own.
};
Target target_of(Isa isa) { return isa == Isa::avx512 ? Target{3, 32} : Target{1, 16}; }

struct AllocatedLoop {
  Allocation before_rows, before_row, unrolled, fast, general, after_row;

  std::array<const Allocation*, 6> parts() const {
    return {&before_rows, &before_row, &unrolled, &fast, &general, &after_row};
  }
};

// rdi has the table of pointers, rsi the lanes of a row, and rcx the current vector's first. rax is scratch, and r8
// to r15 hold the offsets of a gather's lanes. What is left holds pointers from the table.
class Emitter : Xbyak::CodeGenerator {
 public:
  Emitter(std::span<std::uint8_t> buffer, const Layout& layout, Isa isa, int lane_bytes)
      : CodeGenerator(buffer.size(), buffer.data()),
        layout_(layout),
        lane_bytes_(lane_bytes),
        lanes_(vector_bytes_of(isa) / lane_bytes) {}

  std::size_t run(const VectorLoop& loop, const AllocatedLoop& allocated) {
    const std::array<Reg64, 6> saved = {rbx, rbp, r12, r13, r14, r15};
    for (const Reg64& reg : saved) push(reg);
    const int slots_bytes = std::ranges::max(allocated.parts(), {}, &Allocation::slots)->slots * vector_bytes();
    mov(rax, rsp);
    sub(rsp, slots_bytes + alignment);
    and_(rsp, -alignment);
    const Xbyak::Address old_stack = qword[rsp + slots_bytes], whole_lanes = qword[rsp + slots_bytes + 8],
                         unrolled_lanes = qword[rsp + slots_bytes + 16], rows_left = dword[rsp + slots_bytes + 24];
    mov(old_stack, rax);
    mov(rows_left, edx);
    mov(esi, esi);
    mov(rax, rsi);
    and_(rax, -lanes_);
    mov(whole_lanes, rax);
    and_(rax, -loop.at_once * lanes_);
    mov(unrolled_lanes, rax);
    hold_pointers(loop);
    add_code(allocated.before_rows);

    Label row, again, next, row_done;
    L(row);
    add_code(allocated.before_row);
    xor_(ecx, ecx);
    if (!loop.unrolled.empty()) {
      Label unrolled_again;
      cmp(rcx, unrolled_lanes);
      jae(again, T_NEAR);
      L(unrolled_again);
      prefetch(loop, loop.at_once * vector_bytes());
      add_code(allocated.unrolled);
      add(rcx, loop.at_once * lanes_);
      cmp(rcx, unrolled_lanes);
      jb(unrolled_again, T_NEAR);
      cmp(rcx, rsi);
      jae(row_done, T_NEAR);
    }
    L(again);
    prefetch(loop, vector_bytes());
    if (loop.choice == Choice::by_flags) {
      cmp(byte[start_of(loop.flags) + rcx], 0);
      je(general_, T_NEAR);
    } else if (loop.choice != Choice::none) {
      cmp(rcx, whole_lanes);
      jae(general_, T_NEAR);
    }
    add_version(loop, allocated.fast, true);
    L(next);
    add(rcx, lanes_);
    cmp(rcx, rsi);
    jb(again, T_NEAR);
    L(row_done);
    add_code(allocated.after_row);
    for (const auto& [place, bytes] : loop.row_steps) {
      const auto held = pointers_.find(place);
      mov(rax, bytes);
      held != pointers_.end() ? add(held->second, rax) : add(qword[rdi + place * sizeof(void*)], rax);
    }
    dec(rows_left);
    jnz(row, T_NEAR);

    mov(rsp, old_stack);
    std::for_each(saved.rbegin(), saved.rend(), [&](const Reg64& reg) { pop(reg); });
    vzeroupper();
    ret();
    L(general_);
    add_version(loop, allocated.general, false);
    jmp(next, T_NEAR);
    add_constants();
    return getSize();
  }

 private:
  int vector_bytes() const { return lanes_ * lane_bytes_; }
  bool is_wide() const { return vector_bytes() == 64; }
  bool has_doubles() const { return lane_bytes_ == 8; }
  Ymm vector(std::int64_t index) const {
    return is_wide() ? Ymm(static_cast<int>(index), Operand::ZMM, 512) : Ymm(static_cast<int>(index));
  }
  Xmm half_of(const Ymm& whole) const {
    return is_wide() ? Xmm(whole.getIdx(), Operand::YMM, 256) : Xmm(whole.getIdx());
  }

  void prefetch(const VectorLoop& loop, int bytes) {
    for (const int place : loop.streams) {
      for (int line = 0; line < bytes; line += alignment)
        prefetcht1(ptr[start_of(place) + rcx * lane_bytes_ + prefetched_bytes + line]);
    }
  }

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
    const RegExp start = start_of(static_cast<int>(location.index));
    return location.kind == Where::uniform ? start : start + rcx * lane_bytes_ + location.part * vector_bytes();
  }

  Xbyak::Address memory(Location location) {
    return location.kind == Where::constant ? ptr[rip + constants_[location.index]] : ptr[address_of(location)];
  }

  void add_constants() {
    while (getSize() % alignment != 0) db(0xcc);
    L(lane_numbers_);
    for (int byte = 0; byte < alignment; byte += 4) dd(byte / lane_bytes_);
    for (auto& [bits, label] : constants_) {
      L(label);
      for (int lane = 0; lane < lanes_; ++lane) db(bits, lane_bytes_);
    }
    while (getSize() % alignment != 0) db(0);
  }

  void add_code(const Allocation& allocation) {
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
  }

  void add_version(const VectorLoop& loop, const Allocation& allocation, bool is_fast) {
    add_code(allocation);
    if (loop.choice == Choice::by_guard && loop.flags >= 0) mov(byte[start_of(loop.flags) + rcx], is_fast ? 1 : 0);
  }

  // Gathers that follow each other mostly have the same offsets, which then stay in their registers.
  Reg64 offset_of(const AllocatedInstruction& allocated, int lane, int holder) {
    const Reg64 reg(Operand::R8 + holder);
    const std::pair wanted = {allocated.instruction.operands[0], lane};
    if (std::exchange(held_offsets_[holder], wanted) != wanted)
      movsxd(reg, dword[address_of(allocated.operands[0]) + lane * lane_bytes_]);
    return reg;
  }

  // Scalar loads, since gather instructions are slower on AMD's CPUs and on Intel's patched ones. A broadcast and a
  // blend need no shuffle unit, as an insertion would.
  void gather_256_bits(const AllocatedInstruction& allocated, const Ymm& to, int first_lane) {
    const VectorInstruction& instruction = allocated.instruction;
    const int run = instruction.run, words = run * lane_bytes_ / 4, loads = 8 / words, per_half = loads / 2;
    const auto lane_of = [&](int i) {
      return first_lane + (i / per_half * run + instruction.part) * per_half + i % per_half;
    };
    // Eight lanes all stay in registers. Of sixteen, those of one part do.
    const auto offset = [&](int i) {
      return offset_of(allocated, lane_of(i), lanes_ > 8 ? (first_lane / run + i) % 8 : lane_of(i));
    };
    for (int i = 0; i < loads; ++i) offset(i);
    const RegExp start = start_of(instruction.place) + instruction.immediate * lane_bytes_;
    if (instruction.prefetch != 0 && first_lane == 0)
      prefetcht1(ptr[start + offset(0) * lane_bytes_ + instruction.prefetch * lane_bytes_]);
    for (int i = 0; i < loads; ++i) {
      const Xbyak::Address from = ptr[start + offset(i) * lane_bytes_];
      if (words == 4) {
        i == 0 ? vmovups(Xmm(to.getIdx()), from) : vinsertf128(to, to, from, 1);
        continue;
      }
      words == 2 ? vbroadcastsd(i == 0 ? to : ymm0, from) : vbroadcastss(i == 0 ? to : ymm0, from);
      if (i > 0) vblendps(to, to, ymm0, ((1 << words) - 1) << (i * words));
    }
  }

  void gather(const AllocatedInstruction& allocated) {
    if (!is_wide()) return gather_256_bits(allocated, vector(allocated.result.index), 0);
    gather_256_bits(allocated, ymm1, 0);
    gather_256_bits(allocated, ymm2, lanes_ / 2);
    vinsertf64x4(Xbyak::Zmm(vector(allocated.result.index).getIdx()), zmm1, ymm2, 1);
  }

  void broadcast(const Ymm& to, const Xbyak::Address& from) {
    has_doubles() ? vbroadcastsd(to, from) : vbroadcastss(to, from);
  }

  void masked_load(const Ymm& to, const Ymm& mask, const Xbyak::Address& from) {
    if (!is_wide()) return vmaskmovps(to, mask, from);
    vpmovd2m(k1, mask);
    vmovups(to | k1 | T_z, from);
  }

  void masked_store(const Xbyak::Address& to, const Ymm& mask, const Ymm& value) {
    if (!is_wide()) return vmaskmovps(to, mask, value);
    vpmovd2m(k1, mask);
    vmovups(to | k1, value);
  }

  /// From half a vector of i32 to lanes of 64 bits.
  void double_up(const Ymm& to, const Operand& narrow) {
    vpmovzxdq(to, narrow);
    vmovsldup(to, to);
  }

  /// The reverse, into the emitter's own register.
  Xmm halved(const Operand& lanes) {
    const Ymm own = vector(0);
    constexpr std::uint8_t even = 0x08;
    is_wide() ? vmovups(own, lanes) : vpshufd(own, lanes, even);
    is_wide() ? vpmovqd(ymm0, own) : vpermq(own, own, even);
    return half_of(own);
  }

  void load_at_one_lane(const AllocatedInstruction& allocated) {
    const VectorInstruction& instruction = allocated.instruction;
    const int lane = instruction.part * (lanes_ - 1), shift = instruction.op == Op::load_one ? 0 : lane;
    const Reg64 offset = offset_of(allocated, lane, instruction.part);
    const Xbyak::Address from =
        ptr[start_of(instruction.place) + offset * lane_bytes_ + (instruction.immediate - shift) * lane_bytes_];
    const Ymm to = vector(allocated.result.index);
    if (instruction.op == Op::load_one) return broadcast(to, from);
    if (instruction.op == Op::load_run) return vmovups(to, from);
    masked_load(to, vector(allocated.operands[1].index), from);
  }

  void compare_reals(const Ymm& to, const Ymm& a, const Operand& b, std::uint8_t predicate) {
    if (!is_wide()) return has_doubles() ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
    has_doubles() ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    has_doubles() ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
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

  void widen(const Ymm& to, const Ymm& values, int half) {
    if (half == 1) is_wide() ? vextractf64x4(ymm0, Xbyak::Zmm(values.getIdx()), 1) : vextractf128(xmm0, values, 1);
    vcvtps2pd(to, half_of(half == 0 ? values : vector(0)));
  }

  void add_to_totals(int place, const Ymm& values, int part) {
    const int halves = has_doubles() ? 1 : 2;
    const RegExp totals = start_of(place) + rcx * sizeof(double) + part * halves * vector_bytes();
    for (int half = 0; half < halves; ++half) {
      if (!has_doubles()) widen(vector(0), values, half);
      vaddpd(vector(0), has_doubles() ? values : vector(0), ptr[totals + half * vector_bytes()]);
      vmovupd(ptr[totals + half * vector_bytes()], vector(0));
    }
  }

  void swap(const Ymm& to, const Ymm& x, int bytes) {
    constexpr std::uint8_t neighbours = 0xb1, pairs = 0x4e;
    if (bytes <= 8) return vpermilps(to, x, bytes == 4 ? neighbours : pairs);
    is_wide() ? vshuff32x4(to, x, x, bytes == 16 ? neighbours : pairs) : vperm2f128(to, x, x, 1);
  }

  void multiply_add(const Ymm& to, const Ymm& a, const Ymm& b, const Operand& c) {
    if (!c.isMEM() && c.getIdx() == to.getIdx()) return has_doubles() ? vfmadd231pd(to, a, b) : vfmadd231ps(to, a, b);
    if (to != a && to != b) vmovaps(to, a);
    const Ymm& other = to == b ? a : b;
    has_doubles() ? vfmadd213pd(to, other, c) : vfmadd213ps(to, other, c);
  }

  void round(const Ymm& to, const Operand& x, std::uint8_t mode) {
    if (is_wide()) return has_doubles() ? vrndscalepd(to, x, mode) : vrndscaleps(to, x, mode);
    has_doubles() ? vroundpd(to, x, mode) : vroundps(to, x, mode);
  }

  void to_integers(const Ymm& to, const Operand& x) {
    if (!has_doubles()) return vcvttps2dq(to, x);
    // From memory, the instruction would not say how many it reads.
    vmovups(to, x);
    vcvttpd2dq(half_of(to), to);
    double_up(to, half_of(to));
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
    const Ymm to = in_vector(allocated.result), a = in_vector(allocated.operands[0]),
              b = in_vector(allocated.operands[1]);
    const int place = allocated.instruction.place;
    switch (allocated.instruction.op) {
      case Op::broadcast: return broadcast(to, memory({Where::uniform, place}));
      case Op::load_narrow: return double_up(to, ptr[start_of(place) + rcx * 4]);
      case Op::masked_load: return masked_load(to, a, memory({Where::lanes, place}));
      case Op::multiply_add: return multiply_add(to, a, b, last);
      case Op::scale: return has_doubles() ? vscalefpd(to, a, last) : vscalefps(to, a, last);
      case Op::widen: return widen(to, a, immediate);
      case Op::add_f64: return vaddpd(to, a, last);
      case Op::swap: return swap(to, a, immediate);
      case Op::live_lanes: return live_lanes(to);
      case Op::first_lane: return last.isMEM() ? vbroadcastss(to, last) : vbroadcastss(to, Xmm(a.getIdx()));
      case Op::add_real: return has_doubles() ? vaddpd(to, a, last) : vaddps(to, a, last);
      case Op::subtract_real: return has_doubles() ? vsubpd(to, a, last) : vsubps(to, a, last);
      case Op::multiply_real: return has_doubles() ? vmulpd(to, a, last) : vmulps(to, a, last);
      case Op::divide_real: return has_doubles() ? vdivpd(to, a, last) : vdivps(to, a, last);
      case Op::min_real: return has_doubles() ? vminpd(to, a, last) : vminps(to, a, last);
      case Op::max_real: return has_doubles() ? vmaxpd(to, a, last) : vmaxps(to, a, last);
      case Op::sqrt_real: return has_doubles() ? vsqrtpd(to, last) : vsqrtps(to, last);
      case Op::round_real: return round(to, last, immediate | quietly);
      case Op::less_real: return compare_reals(to, a, last, less_than);
      case Op::less_equal_real: return compare_reals(to, a, last, at_most);
      case Op::equal_real: return compare_reals(to, a, last, equal_to);
      case Op::unequal_real: return compare_reals(to, a, last, unequal_to);
      case Op::to_i32: return to_integers(to, last);
      case Op::to_real: return has_doubles() ? vcvtdq2pd(to, halved(last)) : vcvtdq2ps(to, last);
      case Op::add_i32: return vpaddd(to, a, last);
      case Op::subtract_i32: return vpsubd(to, a, last);
      case Op::multiply_i32: return vpmulld(to, a, last);
      case Op::shift_left:
      case Op::shift_real:
        // AVX2 has no shift of memory.
        if (last.isMEM()) vmovups(to, last);
        if (has_doubles() && allocated.instruction.op == Op::shift_real)
          return vpsllq(to, last.isMEM() ? to : a, immediate);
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
      case Op::blend: return blend(to, a, b, last);
      case Op::shuffle: return vshufps(to, a, last, immediate);
      case Op::unpack_low: return vunpcklps(to, a, last);
      case Op::unpack_high: return vunpckhps(to, a, last);
      case Op::store: return vmovups(memory({Where::lanes, place, allocated.instruction.part}), a);
      case Op::store_narrow: return vmovups(ptr[start_of(place) + rcx * 4], halved(a));
      case Op::masked_store: return masked_store(memory({Where::lanes, place}), b, a);
      case Op::store_uniform: return vmovups(memory({Where::uniform, place}), a);
      case Op::set_total: return vmovaps(to, a);
      case Op::add_to_totals: return add_to_totals(place, a, allocated.instruction.part);
      case Op::guard: return guard(a);
      case Op::move:
        return allocated.result.kind == Where::slot ? vmovups(memory(allocated.result), a) : vmovups(to, last);
      case Op::constant:
      case Op::load:
      case Op::load_uniform:
      case Op::total:
      case Op::gather:
      case Op::load_one:
      case Op::load_run:
      case Op::masked_load_run: break;
    }
  }

  const Layout& layout_;
  int lane_bytes_, lanes_;
  Label general_, lane_numbers_;
  std::map<std::int64_t, Label> constants_;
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
  const auto allocated = [&](const Code& part) {
    return allocate(part, target.first_vector, target.vectors - loop.totals);
  };
  const AllocatedLoop parts = {allocated(loop.before_rows), allocated(loop.before_row), allocated(loop.unrolled),
                               allocated(loop.fast),        allocated(loop.general),    allocated(loop.after_row)};
  if (detail::logs_code())
    detail::log_debug("after allocation:\n" + to_text(parts.fast) + "otherwise:\n" + to_text(parts.general));
  constexpr std::size_t frame_bytes = 512;
  std::size_t most_bytes =
      frame_bytes + ((1 + loop.at_once) * loop.streams.size() + loop.row_steps.size()) * most_instruction_bytes;
  for (const Allocation* part : parts.parts()) most_bytes += most_bytes_of(*part);
  const std::size_t start = code.size();
  code.resize(start + most_bytes);
  code.resize(start + Emitter(std::span(code).subspan(start), layout, isa, loop.lane_bytes).run(loop, parts));
}

}  // namespace weft::cpu::jit

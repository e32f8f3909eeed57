#include "backends/cpu/emit/emission.hpp"

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "backends/cpu/emit/allocation.hpp"
#include "core/log.hpp"

namespace weft::cpu::jit {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the registers' names.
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
constexpr int prefetched_bytes = 4096;

struct Target {
  int first_vector, vectors;  ///< The registers below the first are the emitter's own.
};
Target target_of(Isa isa) { return isa == Isa::avx512 ? Target{3, 32} : Target{1, 16}; }

using AllocatedLoop = std::map<const Code*, Allocation>;

// rdi has the table of pointers, rsi the columns, rcx the current vector's first, and rdx that lane's number among all
// rows. rax is scratch, and r8 to r15 hold the offsets of a gather's lanes. What is left holds the places' pointers.
class Emitter : Xbyak::CodeGenerator {
 public:
  Emitter(std::span<std::uint8_t> buffer, const VectorLoop& loop, const AllocatedLoop& allocated, Isa isa)
      : CodeGenerator(buffer.size(), buffer.data()),
        loop_(loop),
        allocated_(allocated),
        lane_bytes_(loop.lane_bytes),
        lanes_(vector_bytes_of(isa) / lane_bytes_) {
    for (const auto& [code, allocation] : allocated)
      counters_start_ = std::max(counters_start_, allocation.slots * vector_bytes());
  }

  std::size_t run() {
    const std::array<Reg64, 6> saved = {rbx, rbp, r12, r13, r14, r15};
    for (const Reg64& reg : saved) push(reg);
    mov(rax, rsp);
    sub(rsp, counters_start_ + (first_cursor + loop_.places.size()) * sizeof(void*));
    and_(rsp, -alignment);
    mov(counter(old_stack), rax);
    mov(edx, edx);
    mov(counter(all_rows), rdx);
    mov(esi, esi);
    for (const auto& [which, added, unit] : {std::tuple(whole_lanes, 0, lanes_),
                                             {unrolled_lanes, 0, loop_.at_once * lanes_},
                                             {pitch, block_lanes - 1, block_lanes}}) {
      lea(rax, ptr[rsi + added]);
      and_(rax, -unit);
      mov(counter(which), rax);
    }
    hold_pointers();
    add_code(loop_.once);
    if (loop_.versions >= 0) add_pass(loop_.columns);
    if (!loop_.elements.fast.empty()) add_rows();
    mov(rsp, counter(old_stack));
    std::for_each(saved.rbegin(), saved.rend(), [&](const Reg64& reg) { pop(reg); });
    vzeroupper();
    ret();
    add_constants();
    return getSize();
  }

 private:
  /// On the stack, after the slots. A place that moves with the rows, and has no register, has its cursor here.
  enum Counter : std::uint8_t { old_stack, all_rows, rows_left, whole_lanes, unrolled_lanes, pitch, first_cursor };
  Xbyak::Address counter(int which) const { return qword[rsp + counters_start_ + which * sizeof(void*)]; }

  void add_rows() {
    Label row;
    xor_(edx, edx);
    mov(rax, counter(all_rows));
    mov(counter(rows_left), rax);
    for (int i = 0; i < std::ssize(loop_.places); ++i) {
      if (loop_.places[i].row_step == 0) continue;
      mov(rax, entry_of(i));
      set_cursor(i);
    }
    L(row);
    for (int i = 0; i < std::ssize(loop_.places); ++i) {
      if (loop_.places[i].row_offsets < 0) continue;
      imul(rax, qword[start_of(loop_.places[i].row_offsets)], lane_bytes_);
      add(rax, entry_of(i));
      set_cursor(i);
    }
    add_code(loop_.before_row);
    add_pass(loop_.elements);
    add_code(loop_.after_row);
    sub(rdx, rcx);
    add(rdx, counter(pitch));
    for (int i = 0; i < std::ssize(loop_.places); ++i) {
      if (loop_.places[i].row_step == 0) continue;
      mov(rax, loop_.places[i].row_step);
      pointers_.contains(i) ? add(pointers_.at(i), rax) : add(counter(first_cursor + i), rax);
    }
    dec(counter(rows_left));
    jnz(row, T_NEAR);
  }

  void add_pass(const Pass& pass) {
    const bool is_of_row = &pass == &loop_.elements;
    Label again, general, done;
    general_ = &general;
    const auto add_body = [&](const Code& code, int vectors, int version, const Operand& end, const Label& next) {
      if (is_of_row) prefetch(vectors * vector_bytes());
      add_code(code);
      if (!is_of_row) mov(byte[lanes_of(loop_.versions, 1)], version);
      add(rcx, vectors * lanes_);
      add(rdx, vectors * lanes_);
      cmp(rcx, end);
      jb(next, T_NEAR);
    };
    xor_(ecx, ecx);
    if (is_of_row && !loop_.unrolled.empty()) {
      Label unrolled;
      cmp(rcx, counter(unrolled_lanes));
      jae(again, T_NEAR);
      L(unrolled);
      add_body(loop_.unrolled, loop_.at_once, 0, counter(unrolled_lanes), unrolled);
      cmp(rcx, rsi);
      jae(done, T_NEAR);
    }
    L(again);
    if (is_of_row && loop_.versions >= 0) {
      cmp(byte[lanes_of(loop_.versions, 1)], 1);
    } else if (loop_.has_general) {
      cmp(rcx, counter(whole_lanes));
    }
    if (loop_.has_general) jae(general, T_NEAR);
    add_body(pass.fast, 1, 0, rsi, again);
    if (loop_.has_general) {
      jmp(done, T_NEAR);
      L(general);
      add_body(pass.general, 1, 1, rsi, again);
    }
    L(done);
  }

  int vector_bytes() const { return lanes_ * lane_bytes_; }
  bool is_wide() const { return vector_bytes() == 64; }
  bool has_doubles() const { return lane_bytes_ == 8; }
  Ymm vector(std::int64_t index) const {
    return is_wide() ? Ymm(static_cast<int>(index), Operand::ZMM, 512) : Ymm(static_cast<int>(index));
  }
  Xmm half_of(const Ymm& whole) const {
    return is_wide() ? Xmm(whole.getIdx(), Operand::YMM, 256) : Xmm(whole.getIdx());
  }

  void prefetch(int bytes) {
    for (int place = 0; place < std::ssize(loop_.places); ++place) {
      for (int line = 0; line < bytes && loop_.places[place].is_stream; line += alignment)
        prefetcht1(ptr[lanes_of(place, lane_bytes_) + prefetched_bytes + line]);
    }
  }

  Xbyak::Address entry_of(int place) const { return qword[rdi + loop_.places[place].number * sizeof(void*)]; }
  bool moves(int place) const { return loop_.places[place].row_step != 0 || loop_.places[place].row_offsets >= 0; }
  void set_cursor(int place) {
    pointers_.contains(place) ? mov(pointers_.at(place), rax) : mov(counter(first_cursor + place), rax);
  }

  void hold_pointers() {
    std::vector<Reg64> spare = {rbp, rbx};
    const auto gathers = [](auto part) {
      return std::ranges::count(*part.second, Op::gather, &VectorInstruction::op) > 0;
    };
    if (std::ranges::none_of(loop_.parts(), gathers)) spare.insert(spare.end(), {r8, r9, r10, r11, r12, r13, r14, r15});
    for (const bool wants_gathers : {true, false}) {
      for (const VectorInstruction& instruction : loop_.elements.fast) {
        const int place = instruction.place;
        if ((instruction.op == Op::gather) != wants_gathers || place < 0 || spare.empty()) continue;
        if (loop_.places[place].base != Place::Base::table || !pointers_.try_emplace(place, spare.back()).second)
          continue;
        mov(spare.back(), entry_of(place));
        spare.pop_back();
      }
    }
  }

  /// May use rax.
  RegExp start_of(int place) {
    const Place& described = loop_.places[place];
    if (described.base == Place::Base::scratch) return rdi + described.number;
    if (const auto held = pointers_.find(place); held != pointers_.end()) return held->second;
    mov(rax, moves(place) ? counter(first_cursor + place) : entry_of(place));
    return rax;
  }
  RegExp lanes_of(int place, int bytes) {
    return start_of(place) + (loop_.places[place].has_pitch ? rdx : rcx) * bytes;
  }

  RegExp address_of(Location location) {
    if (location.kind == Where::slot) return rsp + location.index * vector_bytes();
    const auto place = static_cast<int>(location.index);
    return location.kind == Where::uniform ? start_of(place)
                                           : lanes_of(place, lane_bytes_) + location.part * vector_bytes();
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

  void add_code(const Code& code) {
    held_offsets_.fill({-1, -1});
    for (const AllocatedInstruction& allocated : allocated_.at(&code).code) {
      const Op op = allocated.instruction.op;
      const Location last = allocated.operands[std::max(info_of(op).arity - 1, 0)];
      if (op == Op::gather) {
        gather(allocated);
      } else if (last.kind == Where::vector || last.kind == Where::none) {
        add_instruction(allocated, vector(last.index));
      } else {
        add_instruction(allocated, memory(last));
      }
    }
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

  void broadcast(const Ymm& to, const Xbyak::Address& from, int bytes) {
    bytes == 8 ? vbroadcastsd(to, from) : vbroadcastss(to, from);
  }

  void masked_load(const Ymm& to, const Ymm& mask, const Xbyak::Address& from) {
    if (!is_wide()) return vmaskmovps(to, mask, from);
    vpmovd2m(k1, mask);
    vmovups(to | k1 | T_z, from);
  }

  void masked_store(const Xbyak::Address& to, const Ymm& mask, const Ymm& value) {
    if (is_wide()) {
      vpmovd2m(k1, mask);
      return vmovups(to | k1, value);
    }
    // AMD's CPUs are slow at it, and a vector that failed the guard is mostly whole.
    Label whole, done;
    cmp(rcx, counter(whole_lanes));
    jb(whole);
    vmaskmovps(to, mask, value);
    jmp(done);
    L(whole);
    vmovups(to, value);
    L(done);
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
      jnc(*general_, T_NEAR);
    } else {
      vmovmskps(eax, mask);
      cmp(eax, 0xff);
      jne(*general_, T_NEAR);
    }
  }

  void add_instruction(const AllocatedInstruction& allocated, const Operand& last) {
    const auto immediate = static_cast<std::uint8_t>(allocated.instruction.immediate);
    const auto in_vector = [&](Location at) { return vector(at.kind == Where::vector ? at.index : 0); };
    const Ymm to = in_vector(allocated.result), a = in_vector(allocated.operands[0]),
              b = in_vector(allocated.operands[1]);
    const int place = allocated.instruction.place;
    const auto narrow_lanes = [&] { return ptr[lanes_of(place, 4) + allocated.instruction.part * lanes_ * 4]; };
    switch (allocated.instruction.op) {
      case Op::broadcast: return broadcast(to, memory({Where::uniform, place}), immediate);
      case Op::load_narrow: return double_up(to, narrow_lanes());
      case Op::masked_load: return masked_load(to, a, memory({Where::lanes, place}));
      case Op::multiply_add: return multiply_add(to, a, b, last);
      case Op::scale: return has_doubles() ? vscalefpd(to, a, last) : vscalefps(to, a, last);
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
      case Op::store_narrow: return vmovups(narrow_lanes(), halved(a));
      case Op::masked_store: return masked_store(memory({Where::lanes, place}), b, a);
      case Op::store_uniform: return vmovups(memory({Where::uniform, place}), a);
      case Op::set_total: return vmovaps(to, a);
      case Op::guard: return guard(a);
      case Op::move:
        return allocated.result.kind == Where::slot ? vmovups(memory(allocated.result), a) : vmovups(to, last);
      case Op::constant:
      case Op::load:
      case Op::load_uniform:
      case Op::total:
      case Op::gather: break;
    }
  }

  const VectorLoop& loop_;
  const AllocatedLoop& allocated_;
  int lane_bytes_, lanes_, counters_start_ = 0;
  Label lane_numbers_;
  const Label* general_ = nullptr;  // Of the pass that is being emitted.
  std::map<std::int64_t, Label> constants_;
  std::map<int, Reg64> pointers_;                    // By place.
  std::array<std::pair<int, int>, 8> held_offsets_;  // The value and the lane in each of r8 to r15.
};

// Bounds on an instruction's code, with any constant that it brings.
constexpr std::size_t most_instruction_bytes = 112, most_gather_bytes = 640;

}  // namespace

void emit(const VectorLoop& loop, Isa isa, std::vector<std::uint8_t>& code) {
  constexpr std::size_t frame_bytes = 1024;
  const Target target = target_of(isa);
  std::size_t most_bytes = frame_bytes + 3 * loop.places.size() * most_instruction_bytes;
  AllocatedLoop allocated;
  for (const auto& [title, part] : loop.parts()) {
    const Allocation& allocation = allocated[part] = allocate(*part, target.first_vector, target.vectors - loop.totals);
    if (detail::logs_code() && !part->empty())
      detail::log_debug(std::string("after allocation, ") + title + ":\n" + to_text(allocation));
    for (const AllocatedInstruction& each : allocation.code)
      most_bytes += each.instruction.op == Op::gather ? most_gather_bytes : most_instruction_bytes;
  }
  const std::size_t start = code.size();
  code.resize(start + most_bytes);
  code.resize(start + Emitter(std::span(code).subspan(start), loop, allocated, isa).run());
}

}  // namespace weft::cpu::jit

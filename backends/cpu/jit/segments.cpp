#include "backends/cpu/jit/segments.hpp"

#include <algorithm>
#include <map>

#include "backends/cpu/jit/maps.hpp"

namespace weft::cpu::jit {
namespace {

using Kind = LoopCall::Kind;

bool can_compile(const LoopCall& call, const std::vector<LoopCall>& calls, int lane_bytes) {
  if (call.width != Width::whole && call.width != Width::current) return false;
  if (call.kind == Kind::add) return call.is_sum && calls[call.operands[1]].dtype == real_of(lane_bytes);
  if (call.kind == Kind::load) return is_narrow(call.pattern) && fills_lane(call.dtype, lane_bytes);
  const auto fits = [&](int value) { return fits_lane(calls[value].dtype, lane_bytes); };
  return call.kind == Kind::map && can_lower(call.opcode) && fits(call.result) &&
         std::ranges::all_of(call.operands, fits);
}

bool comes_last(const LoopCall& call) {
  return call.kind == Kind::store || call.kind == Kind::queue || call.kind == Kind::sum_piles ||
         call.kind == Kind::add || call.kind == Kind::fold_rows ||
         (call.width == Width::kept && call.kind != Kind::start) || call.kind == Kind::fold;
}

}  // namespace

Segmentation find_segments(const std::vector<LoopCall>& calls, int lane_bytes) {
  Segmentation segmentation = {{}, {}, std::vector<bool>(calls.size())};
  std::vector<Moment>& moments = segmentation.moments;
  std::map<int, int> last_segment;  // By nesting.
  for (const LoopCall& call : calls) {
    int phase = 0;
    for (const int value : registers_read(call)) {
      if (moments[value].nesting == call.nesting) phase = std::max(phase, moments[value].phase);
    }
    if ((phase % 2 == 1) != can_compile(call, calls, lane_bytes)) ++phase;
    moments.push_back({call.nesting, phase});
    last_segment[call.nesting] = std::max(last_segment[call.nesting], phase | 1);
  }

  std::vector<int> latest;
  for (const LoopCall& call : calls) latest.push_back(last_segment[call.nesting]);
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    const bool is_compiled = segmentation.is_compiled(call->result);
    int& phase = moments[call->result].phase;
    if (is_compiled) {
      phase = latest[call->result];
    } else if (comes_last(*call)) {
      phase = last_segment[call->nesting] + 1;
    }
    for (const int value : registers_read(*call)) {
      if (moments[value].nesting == call->nesting)
        latest[value] = std::min(latest[value], is_compiled ? phase : phase - 1);
      if (!is_compiled) segmentation.is_exported[value] = true;
    }
  }

  std::map<Moment, Segment> segments;
  for (const LoopCall& call : calls) {
    if (!segmentation.is_compiled(call.result)) continue;
    const Moment moment = moments[call.result];
    segments.try_emplace(moment, Segment{moment, call.width, {}}).first->second.calls.push_back(call.result);
  }
  for (auto& [moment, segment] : segments) segmentation.segments.push_back(std::move(segment));
  return segmentation;
}

}  // namespace weft::cpu::jit

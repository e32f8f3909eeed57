// What the fast version assumes: that nothing which makes an index safe has any effect. On the way to an address, a
// clamp leaves its operand alone, a select takes the data and not its stand-in, and a cast does not saturate.
#pragma once

#include "backends/cpu/jit/guard.hpp"
#include "backends/cpu/jit/segments.hpp"

namespace weft::cpu::jit {

class Speculation {
 public:
  Speculation(const std::vector<LoopCall>& calls, const Segmentation& segmentation);

  /// The one segment that makes assumptions: that with the most to assume, if any has some.
  std::optional<int> segment() const { return segment_; }
  /// The value of a map in that segment, under whatever this has the guard assume. Nothing if it assumes nothing.
  std::optional<int> lower(const LoopCall& map, std::array<int, 3> operands, Builder& builder, Guard& guard) const;

 private:
  /// What a value depends on. Where two compete, the higher is expected to win.
  enum class Source : std::uint8_t { uniform, positions, data };

  bool is_candidate(const LoopCall& call) const;
  bool is_tested_by(int condition, int value, int depth = 0) const;

  const std::vector<LoopCall>& calls_;
  std::vector<Source> sources_;
  std::vector<bool> feeds_address_;
  std::optional<int> segment_;
};

}  // namespace weft::cpu::jit

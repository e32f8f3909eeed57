// What the fast version assumes: that nothing which makes an index safe has any effect. On the way to an address, a
// clamp leaves its operand alone, a select takes the data and not its stand-in, and a cast does not saturate.
#pragma once

#include "backends/cpu/emit/guard.hpp"
#include "backends/cpu/loops/nest.hpp"

namespace weft::cpu::jit {

class Speculation {
 public:
  explicit Speculation(const std::vector<Statement>& code);

  bool is_candidate(int value) const;
  /// The value of a candidate, under whatever this has the guard assume. Nothing if it assumes nothing.
  std::optional<int> lower(const Statement& map, std::array<int, 3> operands, Builder& builder, Guard& guard) const;

 private:
  /// What a value depends on. Where two compete, the higher is expected to win.
  enum class Source : std::uint8_t { uniform, positions, data };

  bool is_tested_by(int condition, int value, int depth = 0) const;

  const std::vector<Statement>& code_;
  std::vector<Source> sources_;
  std::vector<bool> feeds_address_;
};

}  // namespace weft::cpu::jit

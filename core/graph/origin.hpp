// Who made a node, and under which scopes. Its gradient and its copies in a transform are made under the same.
#pragma once

#include <string_view>

#include "core/profile/timer.hpp"
#include "core/scoped.hpp"

namespace weft::detail {

/// Each text lasts as long as the process, or is null.
struct Origin {
  const char* op = nullptr;      ///< The outermost public op.
  const char* label = nullptr;   ///< The user's LabelScopes, joined by slashes.
  const char* module = nullptr;  ///< The dotted name of the innermost layer.
  bool is_backward = false;      ///< The node is part of that op's gradient.
  bool rounds = false;           ///< Under a PrecisionScope of bf16.
  bool operator==(const Origin&) const = default;
};

/// What the nodes that this thread makes now will get.
inline constinit thread_local Origin current_origin;

/// A copy that lasts. Equal texts share one.
const char* lasting(std::string_view text);
/// The label and the module's name, as far as there are any.
std::string place_of(const Origin& origin);

/// For nodes that are made on behalf of another: its gradient, or its copy in a transform.
struct OriginScope : Scoped<Origin> {
  explicit OriginScope(const Origin& origin) : Scoped(current_origin, origin) {}
};

/// An op's start is a safe moment to evaluate what holds too much: see release.hpp.
inline constinit thread_local bool is_release_due = false;
void release_held_memory();

/// Opens every public op. The ops that it calls in turn leave the name alone.
class OpScope {
 public:
  explicit OpScope(const char* op) : is_outermost_(current_origin.op == nullptr && op != nullptr) {
    if (!is_outermost_) return;
    if (is_release_due) release_held_memory();
    timer_.start(Phase::building);
    current_origin.op = op;
  }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() {
    if (is_outermost_) current_origin.op = nullptr;
  }

 private:
  bool is_outermost_;
  Timer timer_;
};

}  // namespace weft::detail

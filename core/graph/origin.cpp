#include "core/graph/origin.hpp"

#include <set>

#include <weft/profile.hpp>

#include "core/locks.hpp"
#include "core/text.hpp"

namespace weft {

const char* detail::lasting(std::string_view text) {
  static auto& texts = *new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex_of(Lock::names));
  const auto found = texts.find(text);
  return (found != texts.end() ? found : texts.emplace(text).first)->c_str();
}

std::string detail::place_of(const Origin& origin) {
  if (origin.label != nullptr && origin.module != nullptr) return fmt::format("{}/{}", origin.label, origin.module);
  return origin.label != nullptr ? origin.label : origin.module != nullptr ? origin.module : "";
}

LabelScope::LabelScope(std::string_view label) : outer_(detail::current_origin.label) {
  if (label.empty()) return;
  detail::current_origin.label =
      outer_ == nullptr ? detail::lasting(label) : detail::lasting(fmt::format("{}/{}", outer_, label));
}

LabelScope::~LabelScope() { detail::current_origin.label = outer_; }

}  // namespace weft

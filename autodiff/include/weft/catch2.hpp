/// @file
/// Matchers for Catch2, version 2 or 3, whose failures show weft's reports. weft/weft.hpp leaves this header out.
#pragma once

// Version 2 if the program has included it already, since a machine may have both.
#if !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) && __has_include(<catch2/matchers/catch_matchers.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#elif !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED)
#include <catch2/catch.hpp>
#endif

#include <functional>
#include <sstream>
#include <string>
#include <utility>

#include <weft/check_op.hpp>
#include <weft/closeness.hpp>
#include <weft/compare.hpp>
#include <weft/gradcheck.hpp>

namespace weft::detail {

#ifdef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
using Catch::MatcherBase;
#else
using Catch::Matchers::MatcherBase;
#endif

/// Matches if `check` gives a report that is true. Catch2 asks for the description afterwards.
template <class Subject, class Check>
class ReportMatcher final : public MatcherBase<Subject> {
 public:
  ReportMatcher(const char* claim, Check check) : claim_(claim), check_(std::move(check)) {}

  bool match(const Subject& subject) const override {
    const auto report = check_(subject);
    std::ostringstream text;
    text << '\n' << report;
    report_ = text.str();
    if constexpr (requires { this->m_cachedToString; }) this->m_cachedToString.clear();  // The newest have no cache.
    return static_cast<bool>(report);
  }
  std::string describe() const override { return claim_ + report_; }

 private:
  const char* claim_;
  Check check_;
  mutable std::string report_;
};

template <class Subject, class Check>
ReportMatcher<Subject, Check> matcher(const char* claim, Check check) {
  return {claim, std::move(check)};
}

}  // namespace weft::detail

/// For CHECK_THAT and REQUIRE_THAT.
namespace weft::matchers {

/// Matches a Tensor by weft::closeness.
inline auto is_close_to(const Tensor& expected, const Tolerance& tolerance = {}) {
  return detail::matcher<Tensor>("is close to the expected tensor",
                                 [=](const Tensor& actual) { return closeness(actual, expected, tolerance); });
}

/// Matches a Function by weft::gradcheck.
inline auto passes_gradcheck(const Tensors& inputs, const GradcheckOptions& options = {}) {
  return detail::matcher<Function>("passes gradcheck",
                                   [=](const Function& f) { return gradcheck(f, inputs, options); });
}

/// Matches a Function whose output and gradients agree with those of `first`, by weft::compare.
inline auto agrees_with(const Function& first, const Tensors& inputs, const CompareOptions& options = {.repeats = 1}) {
  return detail::matcher<Function>("(second) agrees with the first function",
                                   [=](const Function& second) { return compare(first, second, inputs, options); });
}

/// Matches a CustomOp by weft::check_op.
inline auto passes_check_op(const Tensors& example, const CheckOpOptions& options = {}) {
  return detail::matcher<CustomOp>("passes check_op",
                                   [=](const CustomOp& op) { return check_op(op, example, options); });
}

}  // namespace weft::matchers

// Holding a backend to the expected values.
#pragma once

#include <vector>

#include "oracle/runner/cases.hpp"

namespace weft::test {

/// Every case in tests/oracle, or in the folder that WEFT_ORACLE names.
const std::vector<cases::Case>& oracle_cases();

/// Checks the result, the gradients and, where the case has them and `order` is 2, the second derivatives.
/// Evaluates on the current backend. An Error fails the test without ending it.
void check_case(const cases::Case& row, DType dtype, Impl impl, int order = 2);

}  // namespace weft::test

// The calls that ../op_cases.py records.
#pragma once

#include "oracle/runner/cases.hpp"

namespace weft::cases {

bool is_model_op(const std::string& op);
Function model_op(const Case& row, Impl impl);

}  // namespace weft::cases

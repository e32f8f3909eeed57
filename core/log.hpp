// weft's own logger, on standard error. WEFT_LOG sets its level; by default only warnings show.
#pragma once

#include <string_view>

namespace weft::detail {

/// The debug level, with the planner's data after every pass besides.
bool logs_ir();
/// That, and the compiler's code after each of its stages.
bool logs_code();
bool logs_debug();
void log_debug(std::string_view message);
void log_warning(std::string_view message);

}  // namespace weft::detail

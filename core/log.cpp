#include "core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "core/locks.hpp"
#include "core/setting.hpp"

namespace weft::detail {
namespace {

// Unregistered, so that the program's own use of spdlog neither sees nor changes it.
spdlog::logger* make_logger() {
  auto* logger = new spdlog::logger("weft", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger->set_pattern("[weft %l] %v");
  logger->set_level(spdlog::level::warn);
  const std::string name(logs_ir() ? "debug" : setting("WEFT_LOG"));
  if (name.empty()) return logger;
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level != spdlog::level::off || name == "off") {
    logger->set_level(level);
  } else {
    logger->log(spdlog::level::warn,
                spdlog::string_view_t("WEFT_LOG: expected code, ir, debug, warn or off, got " + name));
  }
  return logger;
}

// Never destroyed, so that tensors with static lifetime can still be evaluated at exit.
spdlog::logger& logger() {
  static spdlog::logger* const instance = make_logger();
  return *instance;
}

void write(spdlog::level::level_enum level, std::string_view message) {
  const std::lock_guard lock(mutex_of(Lock::log));
  logger().log(level, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace

bool logs_ir() {
  static const bool is_on = setting("WEFT_LOG") == "ir" || logs_code();
  return is_on;
}

bool logs_code() {
  static const bool is_on = setting("WEFT_LOG") == "code";
  return is_on;
}

bool logs_debug() { return logger().should_log(spdlog::level::debug); }

void log_debug(std::string_view message) { write(spdlog::level::debug, message); }
void log_warning(std::string_view message) { write(spdlog::level::warn, message); }

}  // namespace weft::detail

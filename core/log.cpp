#include "core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>

namespace weft::detail {
namespace {

// Unregistered, so that the program's own use of spdlog neither sees nor changes it.
spdlog::logger* make_logger() {
  auto* logger = new spdlog::logger("weft", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("[weft %l] %v");
  logger->set_level(spdlog::level::warn);
  const char* setting = std::getenv("WEFT_LOG");
  const std::string name = setting != nullptr ? setting : "";
  if (name.empty()) return logger;
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level != spdlog::level::off || name == "off") {
    logger->set_level(level);
  } else {
    logger->log(spdlog::level::warn, spdlog::string_view_t("WEFT_LOG: expected debug, warn or off, got " + name));
  }
  return logger;
}

// Never destroyed, so that tensors with static lifetime can still be evaluated at exit.
spdlog::logger& logger() {
  static spdlog::logger* const instance = make_logger();
  return *instance;
}

}  // namespace

bool logs_debug() { return logger().should_log(spdlog::level::debug); }

void log_debug(std::string_view message) {
  logger().log(spdlog::level::debug, spdlog::string_view_t(message.data(), message.size()));
}

void log_warning(std::string_view message) {
  logger().log(spdlog::level::warn, spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace weft::detail

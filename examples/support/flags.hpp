// A few kinds of flag on top of CLI11, whose mistakes run_main reports.
#pragma once

#include <sstream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>

namespace example {

/// A flag that takes one of a few names. Its default is what `value` holds now.
template <class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Value& value,
                        const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
  std::string names, initial;
  for (const auto& [name, choice] : choices) {
    names += (names.empty() ? "" : "|") + name;
    if (choice == value) initial = name;
  }
  const auto choose = [=, &value](const std::string& given) {
    for (const auto& [name, choice] : choices) {
      if (name != given) continue;
      value = choice;
      return;
    }
    throw CLI::ValidationError(flag, "expected " + names + ", got " + given);
  };
  return app.add_option_function<std::string>(flag, choose, help)->type_name(names)->default_str(initial);
}

/// A flag that takes a number from `low` to `high`. Unlike CLI::Range, it refuses NaN.
template <class Number>
CLI::Option* add_number(CLI::App& app, const std::string& flag, Number& value, std::type_identity_t<Number> low,
                        std::type_identity_t<Number> high, const std::string& help) {
  const auto read = [=, &value](const std::string& given) {
    std::istringstream text(given);
    if (text >> value && text.eof() && value >= low && value <= high) return;
    std::ostringstream cause;
    cause << "expected a " << (std::is_integral_v<Number> ? "whole " : "") << "number from " << low << " to " << high
          << ", got " << given;
    throw CLI::ValidationError(flag, cause.str());
  };
  std::ostringstream initial;
  initial << value;
  return app.add_option_function<std::string>(flag, read, help)->type_name("NUMBER")->default_str(initial.str());
}

/// False if the program has nothing left to do, as after --help. Throws on a mistake.
inline bool parse(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  }
  return true;
}

}  // namespace example

// A recording as a table, and as a trace.
#include <algorithm>
#include <ostream>

#include <nlohmann/json.hpp>

#include "core/profile/recording.hpp"
#include "core/text.hpp"

namespace weft {
namespace detail {
namespace {

constexpr double ns_per_ms = 1e6, ns_per_us = 1e3;

std::string in_quotes(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

const char* name_of(Phase phase) {
  switch (phase) {
    case Phase::building: return "building";
    case Phase::planning: return "planning";
    case Phase::compiling: return "compiling";
    case Phase::kernel: return "kernel";
    case Phase::profiling: break;
  }
  return "profiling";
}

std::string trace_fields(const KernelNote& note) {
  const auto& [label, kind, stores, ops, bytes, flops] = note;
  return fmt::format(R"("name":{},"args":{{"kind":{},"stores":{},"bytes":{},"flops":{}}})",
                     in_quotes(label.empty() ? ops : label + ": " + ops), in_quotes(kind), in_quotes(stores), bytes,
                     flops);
}

}  // namespace

Profile Recording::profile() const {
  const auto ms = [&](Phase phase) {
    return static_cast<double>(phase_ns[static_cast<std::size_t>(phase)]) / ns_per_ms;
  };
  Profile profile = {.kernels = {},
                     .total_ms = static_cast<double>(now_ns() - start_ns) / ns_per_ms - ms(Phase::profiling),
                     .kernels_ms = ms(Phase::kernel),
                     .building_ms = ms(Phase::building),
                     .planning_ms = ms(Phase::planning),
                     .compiling_ms = ms(Phase::compiling)};
  for (const auto& [note, totals] : kernels) {
    const double own_ms = static_cast<double>(totals.ns) / ns_per_ms;
    const auto flops = static_cast<double>(note.flops) * static_cast<double>(totals.calls);
    profile.kernels.push_back({note.label, note.kind, note.stores, note.ops, totals.calls, own_ms,
                               own_ms > 0 ? own_ms / profile.kernels_ms : 0, note.bytes * totals.calls,
                               own_ms > 0 ? flops / static_cast<double>(totals.ns) : 0});
  }
  std::ranges::stable_sort(profile.kernels, std::greater(), &Profile::Kernel::ms);
  return profile;
}

void Recording::write_trace(std::ostream& out) const {
  std::map<const KernelNote*, std::string> fields;
  for (const auto& [note, totals] : kernels) fields[&note] = trace_fields(note);
  out << fmt::format(R"({{"traceEvents":[{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"weft{}"}}}})",
                     has_dropped_events ? fmt::format(", the first {} events", events.size()) : "");
  for (const Event& event : events) {
    out << fmt::format(
        ",\n"
        R"({{"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},"cat":"{}",{}}})",
        event.thread, static_cast<double>(event.start_ns - start_ns) / ns_per_us,
        static_cast<double>(event.end_ns - event.start_ns) / ns_per_us, name_of(event.phase),
        event.note != nullptr ? fields[event.note] : fmt::format(R"("name":"{}")", name_of(event.phase)));
  }
  out << "]}\n";
}

}  // namespace detail

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  constexpr std::size_t most_rows = 30, widest_label = 40;
  const std::span shown = std::span(profile.kernels).first(std::min(profile.kernels.size(), most_rows));
  std::size_t label_width = 5, kind_width = 4;
  for (const Profile::Kernel& kernel : shown) {
    label_width = std::max(label_width, std::min(kernel.label.size(), widest_label));
    kind_width = std::max(kind_width, kernel.kind.size());
  }
  std::string text = fmt::format("{:>7} {:>10} {:>6} {:>9} {:>8}  {:{}}  {:{}}  ops\n", "calls", "ms", "share", "MB",
                                 "GFLOP/s", "kind", kind_width, "label", label_width);
  for (const Profile::Kernel& kernel : shown) {
    text += fmt::format("{:7} {:10.3f} {:5.1f}% {:9.1f} {:8.1f}  {:{}}  {:{}}  {}\n", kernel.calls, kernel.ms,
                        100 * kernel.share, static_cast<double>(kernel.bytes) / 1e6, kernel.gflops, kernel.kind,
                        kind_width, kernel.label, label_width, kernel.ops);
  }
  if (const std::span rest = std::span(profile.kernels).subspan(shown.size()); !rest.empty()) {
    Profile::Kernel sum = {};
    for (const Profile::Kernel& kernel : rest) {
      sum.calls += kernel.calls;
      sum.ms += kernel.ms;
      sum.share += kernel.share;
    }
    text += fmt::format("{:7} {:10.3f} {:5.1f}%  in {} more\n", sum.calls, sum.ms, 100 * sum.share, rest.size());
  }
  const double rest =
      profile.total_ms - profile.kernels_ms - profile.building_ms - profile.planning_ms - profile.compiling_ms;
  return out
         << text
         << fmt::format(
                "{:.3f} ms: kernels {:.3f}, building graphs {:.3f}, planning {:.3f}, compiling {:.3f}, other {:.3f}\n",
                profile.total_ms, profile.kernels_ms, profile.building_ms, profile.planning_ms, profile.compiling_ms,
                std::max(rest, 0.0));
}

std::ostream& operator<<(std::ostream& out, const ProfileScope& scope) { return out << scope.report(); }

}  // namespace weft

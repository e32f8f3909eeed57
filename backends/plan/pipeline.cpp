#include "backends/plan/pipeline.hpp"

#include "backends/plan/ir/print.hpp"
#include "backends/plan/ir/verify.hpp"
#include "backends/plan/passes/passes.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "core/setting.hpp"

namespace weft::plan {
namespace {

class Inspector {
 public:
  template <class... Ir>
  void operator()(const char* pass, const Ir&... ir) {
    static const bool verifies = detail::is_switched_on("WEFT_VERIFY", false) || detail::logs_ir();
    if (detail::logs_ir()) log(pass, to_text(ir...));
    try {
      if (verifies) verify(ir...);
    } catch (const Error& error) {
      throw Error(fmt::format("{} (after {}; this is a fault in weft)", error.what(), pass));
    }
  }

 private:
  void log(const char* pass, std::string text) {
    detail::log_debug(text == last_text_ ? fmt::format("after {}: unchanged", pass)
                                         : fmt::format("after {}:\n{}", pass, text));
    last_text_ = std::move(text);
  }

  std::string last_text_;
};

}  // namespace

Lowered lower(Graph graph, const Device& device) {
  const Capabilities capabilities = device.capabilities();
  Inspector inspect;
  const auto run = [&](const char* name, const auto& pass) {
    graph = pass(std::move(graph));
    inspect(name, graph);
  };

  inspect("snapshot", graph);
  run("inline_calls", [&](Graph calling) { return inline_calls(std::move(calling), device); });
  run("eliminate_dead_code", eliminate_dead_code);
  if (!capabilities.takes_means) run("lower_means", lower_means);

  Schedule schedule;
  if (capabilities.takes_programs) {
    run("eliminate_common_subexpressions", eliminate_common_subexpressions);
    if (capabilities.convolves_channels_last) run("keep_channels_last", keep_channels_last);
    run("lower_concats", lower_concats);
    run("eliminate_empty_values", eliminate_empty_values);
    run("simplify", simplify);
    run("eliminate_common_subexpressions", eliminate_common_subexpressions);
    run("eliminate_dead_code", eliminate_dead_code);
    run("skip_casts", [&](Graph plain) { return skip_casts(std::move(plain), capabilities); });
    run("join_products", join_products);
    if (capabilities.chains_rows)
      run("chain_scores", [&](Graph plain) { return chain_scores(std::move(plain), capabilities); });
    if (capabilities.widens_scatters) run("widen_scatters", widen_scatters);
    run("insert_copies", insert_copies);
    schedule = mark_weights(graph, fuse(graph, capabilities));
    inspect("fuse", graph, schedule);
    schedule = order_for_memory(graph, std::move(schedule));
    inspect("order_for_memory", graph, schedule);
    schedule = rematerialise(graph, std::move(schedule));
    inspect("rematerialise", graph, schedule);
    if (capabilities.chains_rows) {
      schedule = chain_rows(graph, std::move(schedule));
      inspect("chain_rows", graph, schedule);
    }
    schedule = attach_epilogues(graph, std::move(schedule), device);
    inspect("attach_epilogues", graph, schedule);
    if (capabilities.is_remote) {
      schedule = pack_programs(graph, std::move(schedule), capabilities.most_bindings.value());
      inspect("pack_programs", graph, schedule);
    }
  } else {
    schedule = schedule_primitives(graph);
    inspect("schedule_primitives", graph, schedule);
  }

  Allocation allocation = assign_buffers(graph, schedule, capabilities.overwrites_inputs);
  inspect("assign_buffers", allocation);
  return {std::move(graph), std::move(schedule), std::move(allocation)};
}

}  // namespace weft::plan

#include "backends/plan/memory/costs.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

struct Job {
  List<int> needs, feeds;
  int depth = 0;        ///< The longest chain of kernels before it.
  double growth = 0;    ///< The bytes that it stores, less its share of those that it reads.
  std::size_t met = 0;  ///< How many of its needs have run.
  std::size_t visited = 0;
  bool has_run = false;
};

// `kernels` are in an order in which they can run.
List<Job> find_jobs(const Graph& graph, const List<Kernel>& kernels) {
  List<int> writer(graph.values.size(), -1), readers(graph.values.size());
  for (const Kernel& kernel : kernels) {
    for (const int input : kernel.inputs) {
      if (input >= 0) ++readers[graph.unshaped(input)];
    }
  }
  std::vector<bool> is_output(graph.values.size());
  for (const int output : graph.outputs) is_output[graph.unshaped(output)] = true;

  List<Job> jobs(kernels.size());
  for (int i = 0; i < std::ssize(kernels); ++i) {
    Job& job = jobs[i];
    const auto read = [&](int input) {
      const int id = graph.unshaped(input);
      if (writer[id] < 0) return;
      job.needs.push_back(writer[id]);
      if (!is_output[id]) job.growth -= bytes_in(graph[id].type) / std::max(readers[id], 1);
    };
    for (const int input : kernels[i].inputs) {
      if (input >= 0) read(input);
    }
    for (const int id : kernels[i].values) {
      if (graph[id].is<prim::Pad, prim::ScatterAdd>()) read(graph[id].inputs[0]);
    }
    for (const int output : kernels[i].outputs) {
      writer[output] = i;
      job.growth += bytes_in(graph[output].type);
    }
    // The longest chain goes first, so that the others' results need not wait for it.
    std::ranges::sort(job.needs, {}, [&](int need) { return std::pair(-jobs[need].depth, need); });
    job.needs.erase(std::ranges::unique(job.needs).begin(), job.needs.end());
    if (!job.needs.empty()) job.depth = jobs[job.needs.front()].depth + 1;
    for (const int need : job.needs) jobs[need].feeds.push_back(i);
  }
  return jobs;
}

void run_with_what_frees_memory(List<Job>& jobs, int first, List<int>& order) {
  order.push_back(first);
  for (std::size_t next = order.size() - 1; next < order.size(); ++next) {
    jobs[order[next]].has_run = true;
    for (const int reader : jobs[order[next]].feeds) {
      if (++jobs[reader].met == jobs[reader].needs.size() && jobs[reader].growth <= 0) order.push_back(reader);
    }
  }
}

}  // namespace

Schedule order_for_memory(const Graph& graph, Schedule schedule) {
  List<Kernel> kernels = std::exchange(schedule.kernels, {});
  List<Job> jobs = find_jobs(graph, kernels);
  List<int> stack, order;
  for (int i = 0; i < std::ssize(jobs); ++i) {
    if (jobs[i].feeds.empty()) stack.push_back(i);
  }
  std::ranges::sort(stack, {}, [&](int i) { return std::tuple(jobs[i].depth, -jobs[i].growth, -i); });
  while (!stack.empty()) {
    const int top = stack.back();
    Job& job = jobs[top];
    if (!job.has_run && job.visited < job.needs.size()) {
      stack.push_back(job.needs[job.visited++]);
      continue;
    }
    stack.pop_back();
    if (!job.has_run) run_with_what_frees_memory(jobs, top, order);
  }
  for (const int i : order) schedule.kernels.push_back(std::move(kernels[i]));
  return schedule;
}

}  // namespace weft::plan

// Continues a list of token numbers with a published language model, after teaching it an answer if there is one.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>
#include <weft/weft.hpp>

#include "llama.hpp"
#include "support/flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
using Tokens = std::vector<std::int64_t>;
namespace fs = std::filesystem;

example::LlamaSizes read_sizes(const fs::path& path) try {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot be read");
  const auto config = nlohmann::json::parse(file);
  const bool is_plain = config.value("model_type", "") == "llama" &&
                        config.value("rope_scaling", nlohmann::json()).is_null() &&
                        !config.value("attention_bias", false) && !config.value("mlp_bias", false);
  const std::int64_t heads = config.at("num_attention_heads");
  if (!is_plain || heads < 1) throw std::runtime_error("expected a Llama model without biases or scaled positions");
  return {config.at("num_hidden_layers"), heads, config.value("num_key_value_heads", heads), config.at("rms_norm_eps"),
          config.at("rope_theta")};
} catch (const std::exception& error) {
  throw std::runtime_error(path.string() + ": " + error.what());
}

Tensor as_tensor(const Tokens& tokens) { return from_data(tokens, std::ssize(tokens)); }

void teach(example::Llama& model, const Tokens& prompt, const Tokens& answer, int steps, std::int64_t rank) {
  Tokens text = prompt;
  text.insert(text.end(), answer.begin(), answer.end() - 1);
  Adam optimizer(model.add_adapters(rank), {.learning_rate = 1e-3});
  for (int step = 1; step <= steps; ++step) {
    const Tensor states = slice(model.states(as_tensor(text)), 0, std::ssize(prompt) - 1);
    const Tensor loss = cross_entropy(model.logits(states), as_tensor(answer));
    optimizer.step(loss);
    std::cerr << "step " << step << ": loss " << loss.item() << '\n';
  }
}

/// Prints the tokens as they come, and returns the logits that each was drawn from.
Tensors decode(const example::Llama& model, const Tokens& prompt, int count, double temperature) {
  const NoGradScope untracked;
  example::KeyCache cache = model.empty_cache(std::ssize(prompt) + count);
  Tensors all_logits;
  Tensor tokens = as_tensor(prompt);
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    const Tensor logits = model.logits(slice(model.states(tokens, &cache), 0, -1));
    tokens = flatten(temperature > 0 ? multinomial(softmax(logits / temperature)) : argmax(logits, 1));
    eval({tokens, all_logits.emplace_back(logits)});
    std::cout << tokens.data<std::int64_t>()[0] << (i + 1 < count ? ' ' : '\n') << std::flush;
    if (i == 0) start = std::chrono::steady_clock::now();
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (count > 1) std::cerr << (count - 1) / taken.count() << " tokens a second\n";
  return all_logits;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("continue_tokens", [&] {
    fs::path folder, logits_file;
    Tokens prompt, answer;
    int count = 20, steps = 20, rank = 4, seed = 0;
    double temperature = 0;
    bool rounds = false;
    CLI::App app("Continues token numbers with a Llama model, such as HuggingFaceTB/SmolLM2-135M-Instruct.");
    app.add_option("model", folder, "The folder with its config.json and model.safetensors")->required();
    app.add_option("tokens", prompt, "The numbers of the first tokens")->required();
    example::add_number(app, "--new", count, 1, 8192, "How many tokens to add");
    example::add_number(app, "--temperature", temperature, 0, 100, "With 0, each token is the likeliest one");
    example::add_number(app, "--seed", seed, 0, 1 << 30, "Of the draws, and of the adapters");
    app.add_option("--answer", answer, "First tune adapters, so that these tokens follow");
    example::add_number(app, "--steps", steps, 1, 100000, "Of that tuning");
    example::add_number(app, "--rank", rank, 1, 256, "Of the adapters");
    app.add_flag("--bf16", rounds, "Round the products' operands to bf16, where the hardware has that");
    app.add_option("--logits", logits_file, "Also write each new token's logits to this .npy file");
    if (!example::parse(app, argc, argv)) return 0;

    manual_seed(seed);
    const example::LlamaSizes sizes = read_sizes(folder / "config.json");
    example::Llama model(sizes, io::load_safetensors(folder / "model.safetensors"));
    for (const Tokens* tokens : {&prompt, &answer}) {
      for (const std::int64_t token : *tokens) {
        if (token >= 0 && token < model.vocabulary()) continue;
        throw std::runtime_error("expected tokens from 0 to " + std::to_string(model.vocabulary() - 1) + ", got " +
                                 std::to_string(token));
      }
    }
    const PrecisionScope precision(rounds ? Precision::bf16 : Precision::f32);
    if (!answer.empty()) teach(model, prompt, answer, steps, rank);
    const Tensors logits = decode(model, prompt, count, temperature);
    if (!logits_file.empty()) io::save_npy(logits_file, concat(logits, 0));
    return 0;
  });
}

// Trains a small transformer to predict the next character of a text, and lets it write.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "support/flags.hpp"
#include "support/progress.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;

constexpr std::int64_t context = 64, width = 96, heads = 4, depth = 3, batch_size = 16;

struct Block : nn::Module {
  nn::LayerNorm norm = add("norm", nn::LayerNorm(width));
  nn::MultiheadAttention attend = add("attend", nn::MultiheadAttention(width, heads, {.batch_first = true}));
  nn::Sequential mlp = add("mlp", nn::Sequential(nn::LayerNorm(width), nn::Linear(width, 4 * width), gelu_tanh,
                                                 nn::Linear(4 * width, width)));

  Tensor operator()(const Tensor& x) const {
    const Tensor mixed = x + attend(norm(x), {.causal = true});
    return mixed + mlp(mixed);
  }
};

struct Transformer : nn::Module {
  explicit Transformer(std::int64_t alphabet)
      : characters(add("characters", nn::Embedding(alphabet, width))),
        positions(add("positions", nn::Embedding(context, width))),
        body(add("body", nn::Sequential())) {
    nn::init::normal(characters.weight, 0, 0.1);
    nn::init::normal(positions.weight, 0, 0.1);
    for (int i = 0; i < depth; ++i) body.append(Block());
    body.append(nn::LayerNorm(width));
    body.append(nn::Linear(width, alphabet));
  }

  /// [N, length] -> the logits of each next character, [N, length, alphabet].
  Tensor operator()(const Tensor& text) const { return body(characters(text) + positions(arange(text.size(1)))); }

  nn::Embedding characters, positions;
  nn::Sequential body;
};

struct Text {
  std::vector<std::string> alphabet;
  Tensor codes;  ///< Each character's place in the alphabet.
};

/// A character is a byte, with the bytes that continue it in UTF-8. Every line ends in \n alone.
Text read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    throw std::runtime_error(path + ": expected a file that can be read");
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.find('\0') != std::string::npos)
    throw std::runtime_error(path + ": expected text in UTF-8, got zero bytes, as UTF-16 has");
  std::map<std::string, std::int32_t> known;
  std::vector<std::string> alphabet;
  std::vector<std::int32_t> codes;
  for (std::size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size();) {
    if (bytes.compare(at, 2, "\r\n") == 0) ++at;
    std::string character(1, bytes[at] == '\r' ? '\n' : bytes[at]);
    for (++at; (character[0] & 0xC0) == 0xC0 && (bytes[at] & 0xC0) == 0x80; ++at) character += bytes[at];
    const auto [entry, is_new] = known.try_emplace(character, static_cast<std::int32_t>(alphabet.size()));
    if (is_new) alphabet.push_back(character);
    codes.push_back(entry->second);
  }
  if (std::ssize(codes) < 10 * (context + 1)) {
    throw std::runtime_error(path + ": expected at least " + std::to_string(10 * (context + 1)) + " characters, got " +
                             std::to_string(codes.size()));
  }
  return {alphabet, from_data(codes, codes.size())};
}

/// On passages from random places.
Tensor loss_on(const Transformer& model, const Tensor& codes) {
  const Tensor places = randint(0, codes.numel() - context, {batch_size, 1}) + arange(context + 1);
  const Tensor passages = reshape(index_select(codes, 0, flatten(places)), places.shape());
  const Tensor logits = model(slice(passages, 1, 0, -1));
  return cross_entropy(reshape(logits, {batch_size * context, -1}), flatten(slice(passages, 1, 1)));
}

void train(const Transformer& model, const Tensor& codes, int steps) {
  Parameters matrices, vectors;
  for (const Parameter& parameter : model.parameters())
    (parameter.shape().size() > 1 ? matrices : vectors).push_back(parameter);
  Adam adam(matrices, {.learning_rate = 3e-3, .beta2 = 0.99, .weight_decay = 0.1});
  adam.add_group(vectors, {.weight_decay = 0});
  adam.set_schedule(warmup_schedule(steps / 20, cosine_schedule(steps - steps / 20, 0.1)));
  example::Progress progress("training", steps);
  for (int step = 0; step < steps; ++step) {
    const Tensor loss = loss_on(model, codes);
    adam.step(loss);
    progress.advance("loss " + std::to_string(loss.item()));
  }
}

double mean_loss(const Transformer& model, const Tensor& codes) {
  constexpr int rounds = 20;
  double total = 0;
  for (int i = 0; i < rounds; ++i) total += loss_on(model, codes).item();
  return total / rounds;
}

/// Goes on from the text's first passage. The window stays full, so every character takes the same plan.
void write(const Transformer& model, const Text& text, int count, double temperature) {
  std::vector<std::int32_t> window = slice(text.codes, 0, 0, context).to_vector<std::int32_t>();
  for (int i = 0; i < count; ++i) {
    const Tensor logits = select(model(from_data(window, {1, context})), 1, -1);
    // With Gumbel's noise, the largest is a draw from the softmax.
    const auto next = static_cast<std::int32_t>(argmax(logits - temperature * log(-log(rand_like(logits))), 1).item());
    std::cout << text.alphabet[next] << std::flush;
    window.erase(window.begin());
    window.push_back(next);
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("train_gpt", [&] {
    constexpr int most = std::numeric_limits<int>::max();
    std::string path;
    int steps = 2000, characters = 400, seed = 0;
    double temperature = 0.8;
    CLI::App app(
        "Trains a character-level transformer on nine tenths of a text, tests it on the rest, and lets it write.");
    app.add_option("text", path, "A text file in UTF-8")->required();
    example::add_number(app, "--steps", steps, 1, most, "Of training, on 16 passages of 64 characters each");
    example::add_number(app, "--characters", characters, 0, most, "How many to write");
    example::add_number(app, "--temperature", temperature, 0, 100, "0 always takes the likeliest character");
    example::add_number(app, "--seed", seed, 0, most, "Of the weights, the passages and the writing");
    if (!example::parse(app, argc, argv)) return 0;

    const Text text = read_text(path);
    const std::int64_t length = text.codes.numel();
    const Tensors parts = split(text.codes, {length - length / 10, length / 10});
    eval(parts);
    std::cout << length << " characters, " << text.alphabet.size() << " different ones\n" << std::flush;
    manual_seed(seed);
    const Transformer model(std::ssize(text.alphabet));
    train(model, parts[0], steps);
    std::cout << std::fixed << std::setprecision(3) << "loss in nats a character: " << mean_loss(model, parts[0])
              << " trained on, " << mean_loss(model, parts[1]) << " held out\n\n";
    write(model, text, characters, temperature);
    return 0;
  });
}

// A language model of the Llama family, such as SmolLM2, with a cache of keys and low-rank adapters.
#pragma once

#include <cmath>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <weft/weft.hpp>

namespace example {

/// From the model's config.json.
struct LlamaSizes {
  std::int64_t layers, heads, key_heads;
  double epsilon, rotary_base;
};

/// For each layer, the keys and values of the tokens so far: [key heads, room, features].
struct KeyCache {
  weft::Tensors keys, values;
  std::int64_t length = 0;
};

class Llama {
 public:
  Llama(const LlamaSizes& sizes, weft::NamedTensors weights) : sizes_(sizes), weights_(std::move(weights)) {}

  std::int64_t vocabulary() const { return weight("model.embed_tokens").size(0); }

  KeyCache empty_cache(std::int64_t room) const {
    const weft::Tensors nothing(sizes_.layers, weft::zeros({sizes_.key_heads, room, features()}));
    return {nothing, nothing};
  }

  /// Gives every query and value projection a trainable term, which starts at 0. The published weights stay as they
  /// are.
  weft::Parameters add_adapters(std::int64_t rank) {
    weft::Parameters trained;
    for (const auto& [name, matrix] : weights_) {
      if (!name.ends_with("q_proj.weight") && !name.ends_with("v_proj.weight")) continue;
      const weft::Parameter down(weft::randn({rank, matrix.size(1)}) / std::sqrt(matrix.size(1)));
      const weft::Parameter up(weft::zeros({matrix.size(0), rank}));
      adapters_.emplace(name, Adapter{down, up});
      trained.insert(trained.end(), {down, up});
    }
    return trained;
  }

  /// A row for each token. With a cache, the tokens follow those that it holds, and join them.
  weft::Tensor states(const weft::Tensor& tokens, KeyCache* cache = nullptr) const {
    using namespace weft;
    const std::int64_t count = tokens.numel(), first = cache != nullptr ? cache->length : 0;
    const Tensor rates =
        pow(sizes_.rotary_base, arange(features() / 2, DType::f32) * (-2.0 / static_cast<double>(features())));
    const Tensor angles = unsqueeze(arange(count, DType::f32) + first, 1) * rates;
    const Tensor cosines = cos(angles), sines = sin(angles);
    const auto turned = [&](const Tensor& heads) {
      const Tensors half = chunk(heads, 2, -1);
      return concat({half[0] * cosines - half[1] * sines, half[1] * cosines + half[0] * sines}, -1);
    };

    Tensor x = index_select(weight("model.embed_tokens"), 0, tokens);
    for (std::int64_t i = 0; i < sizes_.layers; ++i) {
      const std::string layer = "model.layers." + std::to_string(i) + ".";
      Tensor y = normed(layer + "input_layernorm", x);
      const auto heads_of = [&](const char* name) {
        return transpose(reshape(projected(layer + name, y), {count, -1, features()}), 0, 1);
      };
      Tensor k = turned(heads_of("self_attn.k_proj")), v = heads_of("self_attn.v_proj");
      if (cache != nullptr) {
        cache->keys[i] = slice_update(cache->keys[i], 1, first, k);
        cache->values[i] = slice_update(cache->values[i], 1, first, v);
        k = slice(cache->keys[i], 1, 0, first + count);
        v = slice(cache->values[i], 1, 0, first + count);
      }
      y = attention(turned(heads_of("self_attn.q_proj")), k, v, {.causal = Causal::last_key});
      x += projected(layer + "self_attn.o_proj", reshape(transpose(y, 0, 1), {count, -1}));
      y = normed(layer + "post_attention_layernorm", x);
      x += projected(layer + "mlp.down_proj",
                     silu(projected(layer + "mlp.gate_proj", y)) * projected(layer + "mlp.up_proj", y));
    }
    if (cache != nullptr) cache->length += count;
    return normed("model.norm", x);
  }

  /// Of the token that follows each state's.
  weft::Tensor logits(const weft::Tensor& states) const {
    return projected(weights_.contains("lm_head.weight") ? "lm_head" : "model.embed_tokens", states);
  }

 private:
  struct Adapter {
    weft::Parameter down, up;
  };

  const weft::Tensor& weight(const std::string& name) const {
    const auto found = weights_.find(name + ".weight");
    if (found == weights_.end())
      throw std::runtime_error("expected a Llama model, got one without " + name + ".weight");
    return found->second;
  }
  std::int64_t features() const { return weight("model.layers.0.self_attn.q_proj").size(0) / sizes_.heads; }

  weft::Tensor projected(const std::string& name, const weft::Tensor& x) const {
    weft::Tensor y = matmul(x, transpose(weight(name)));
    const auto adapter = adapters_.find(name + ".weight");
    if (adapter == adapters_.end()) return y;
    return y + matmul(matmul(x, transpose(adapter->second.down)), transpose(adapter->second.up));
  }

  weft::Tensor normed(const std::string& name, const weft::Tensor& x) const {
    return x / sqrt(mean(square(x), -1, true) + sizes_.epsilon) * weight(name);
  }

  LlamaSizes sizes_;
  weft::NamedTensors weights_;
  std::map<std::string, Adapter> adapters_;
};

}  // namespace example

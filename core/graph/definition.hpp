// What a Call node calls: an op that has a decomposition and may have native kernels.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <weft/tensor.hpp>

#include "core/memory/recycling.hpp"

namespace weft::detail {

/// Everything that sets one plan apart from another, as a list of words.
class Key {
 public:
  template <class... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }
  std::span<const std::int64_t> words() const { return {words_.data(), size_}; }
  void reserve(std::size_t count) {
    if (count > words_.size()) words_.resize(count);
  }
  /// A copy without spare room.
  Key trimmed() const {
    Key copy;
    copy.words_.assign(words().begin(), words().end());
    copy.size_ = size_;
    return copy;
  }
  void clear() { size_ = 0; }
  bool operator==(const Key& other) const { return std::ranges::equal(words(), other.words()); }

 private:
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add_one(T value) {
    if (size_ == words_.size()) grow();
    words_[size_++] = static_cast<std::int64_t>(value);
  }
  /// For objects of static lifetime.
  void add_one(const void* address) { add_one(reinterpret_cast<std::intptr_t>(address)); }
  void add_one(double value) { add_one(std::bit_cast<std::int64_t>(value)); }
  void add_one(const Shape& shape) {
    add_one(shape.size());
    for (const std::int64_t size : shape) add_one(size);
  }
  // Apart, so that adding a word is always inlined.
  [[gnu::noinline]] void grow() { words_.resize(std::max<std::size_t>(2 * size_, 16)); }

  List<std::int64_t> words_;
  std::size_t size_ = 0;
};

class CustomDefinition;

/// An op with its options, immutable. Backends find their native kernels by its dynamic type.
class Definition {
 public:
  virtual ~Definition() = default;

  virtual std::string name() const = 0;
  /// The op's meaning. It may use any op, other Calls included, but must not evaluate or read `inputs`.
  /// It runs only when a plan is built, and the numbers in it become that plan's constants.
  virtual Tensor decompose(const Tensors& inputs) const = 0;
  /// The gradient for the first input, if the op knows a shorter one than its decomposition gives; else nothing. The
  /// same rules hold for it, and higher derivatives are taken of it.
  virtual Tensor first_gradient(const Tensors& /*inputs*/, const Tensor& /*cotangent*/) const { return {}; }
  /// Adds every option that bears on the result. The type, shapes and dtypes are in the key already.
  virtual void add_options(Key& key) const = 0;
  /// For ops of one input whose gradient does not depend on it: the gradient then neither keeps nor reads it.
  virtual bool is_linear() const { return false; }
  /// Whether Impl binds the first derivatives too. If not, they are composed, as higher ones always are.
  virtual bool may_fuse_gradients() const { return true; }
  /// Whether axis 0 of every input and of the result counts samples that never meet, of which an input may have one for
  /// all. vmap then makes that axis longer, and the native kernel stays in use.
  virtual bool is_per_sample() const { return false; }

  /// Not null for an op that brings its own kernel or gradient.
  virtual const CustomDefinition* as_custom() const { return nullptr; }
  /// Only such an op has more than one result.
  virtual Tensor decompose_result(const Tensors& inputs, int /*result*/) const { return decompose(inputs); }
};
using DefinitionPtr = std::shared_ptr<const Definition>;

}  // namespace weft::detail

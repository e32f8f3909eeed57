// Assembles one kernel's source and its parameter list side by side, so that the two cannot disagree.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

/// About as many threads as keep a large GPU busy. Fixed, so that sums do not depend on the device.
inline constexpr std::int64_t busy_threads = 1 << 16;

/// Threads whose accesses the hardware can merge.
inline constexpr std::int64_t warp = 32;

/// The type of a dtype's elements in kernels.
std::string_view type_name(DType dtype);

/// Numbers become parameters, which cost a GPU nothing and let one compiled kernel serve every shape. A source sees
/// kernels/common.cl, the type `index_t`, and the macros PARAMETERS and ARGUMENTS.
class KernelBuilder {
 public:
  /// index_t has 32 bits if every one of `counts`, the sizes of the buffers and of the loops, allows it.
  explicit KernelBuilder(std::span<const std::int64_t> counts);
  KernelBuilder(std::initializer_list<std::int64_t> counts) : KernelBuilder(std::span(counts)) {}

  DType index_dtype() const { return is_wide_ ? DType::i64 : DType::i32; }

  void define(std::string_view name, std::string_view value);
  void define(std::string_view name, std::int64_t value) { define(name, std::to_string(value)); }
  void define(std::string_view name, DType dtype) { define(name, type_name(dtype)); }

  // Each of these gives an expression. A pointer or a word that is asked for again gives the same one. Once the
  // parameter list is full, numbers are written out as literals.
  std::string pointer(Slot slot, DType dtype, bool is_written);
  std::string launch_word(int index, DType dtype);
  std::string number(detail::Word value, DType dtype);
  std::string index(std::int64_t value) { return number(value, index_dtype()); }
  std::string divisor(std::int64_t value);

  // Each of these adds a member to the struct Arguments, which the macro ARGUMENTS initialises.
  void add_input(std::string_view name, Slot slot, DType dtype);
  void add_output(std::string_view name, Slot slot, DType dtype);
  void add_number(std::string_view name, detail::Word value, DType dtype);
  void add_index(std::string_view name, std::int64_t value);
  void add_divisor(std::string_view name, std::int64_t value);
  void add_reals(std::string_view name, std::span<const double> values, DType dtype);
  void add_indices(std::string_view name, std::span<const std::int64_t> values);
  void add_divisors(std::string_view name, std::span<const std::int64_t> values);

  KernelCall finish(std::string_view source, std::int64_t threads);

 private:
  std::string parameter(std::string_view type, const Parameter& value, std::size_t bytes);
  void add_member(std::string_view type, std::string_view name, std::string_view value);
  template <class T, class Print>
  void add_array(std::string_view type, std::string_view name, std::span<const T> values, Print print);

  bool is_wide_;
  std::string definitions_, members_, initialisers_;
  std::vector<std::string> signature_;
  std::vector<Parameter> parameters_;
  std::map<std::tuple<Slot, DType, bool>, std::string> pointers_;
  std::map<std::pair<int, DType>, std::string> words_;
  std::size_t parameter_bytes_ = 0;
};

}  // namespace weft::gpu

#include "backends/reference/arrays.hpp"

namespace weft::reference {

using plan::Opcode;

namespace {

template <class T>
T modulo(T a, T b) {
  T rest = 0;
  if constexpr (std::is_integral_v<T>) {
    if (b != 0 && b != -1) rest = a % b;
  } else {
    rest = std::fmod(a, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T apply(Opcode opcode, T a, T b, T c) {
  const auto wrapping_a = static_cast<Wrapping<T>>(a);
  const auto wrapping_b = static_cast<Wrapping<T>>(b);
  const auto x = static_cast<double>(a);
  const auto y = static_cast<double>(b);
  switch (opcode) {
    case Opcode::cast: return a;
    case Opcode::logical_not: return a == 0;
    case Opcode::negate: return static_cast<T>(-wrapping_a);
    case Opcode::abs: return std::signbit(a) ? static_cast<T>(-wrapping_a) : a;
    case Opcode::floor: return static_cast<T>(std::floor(x));
    case Opcode::ceil: return static_cast<T>(std::ceil(x));
    case Opcode::round: return static_cast<T>(std::nearbyint(x));
    case Opcode::sqrt: return static_cast<T>(std::sqrt(x));
    case Opcode::exp: return static_cast<T>(std::exp(x));
    case Opcode::log: return static_cast<T>(std::log(x));
    case Opcode::log1p: return static_cast<T>(std::log1p(x));
    case Opcode::sin: return static_cast<T>(std::sin(x));
    case Opcode::cos: return static_cast<T>(std::cos(x));
    case Opcode::tanh: return static_cast<T>(std::tanh(x));
    case Opcode::sigmoid: return static_cast<T>(x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)));
    case Opcode::expm1: return static_cast<T>(std::expm1(x));
    case Opcode::atan2: return static_cast<T>(std::atan2(x, y));
    case Opcode::erf: return static_cast<T>(std::erf(x));
    case Opcode::erfc: return static_cast<T>(std::erfc(x));
    case Opcode::add: return plus(a, b);
    case Opcode::subtract: return static_cast<T>(wrapping_a - wrapping_b);
    case Opcode::multiply: return static_cast<T>(wrapping_a * wrapping_b);
    case Opcode::divide: return static_cast<T>(x / y);
    case Opcode::chain_multiply: return static_cast<T>(x == 0 ? 0 : x * y);
    case Opcode::chain_divide: return static_cast<T>(x == 0 ? 0 : x / y);
    case Opcode::absorbing_multiply: return static_cast<T>(x == 0 || y == 0 ? 0 : x * y);
    case Opcode::pow: return static_cast<T>(std::pow(x, y));
    case Opcode::remainder: return modulo(a, b);
    case Opcode::minimum: return smaller(a, b);
    case Opcode::maximum: return larger(a, b);
    case Opcode::less: return a < b;
    case Opcode::less_equal: return a <= b;
    case Opcode::equal: return a == b;
    case Opcode::not_equal: return a != b;
    case Opcode::logical_and: return a != 0 && b != 0;
    case Opcode::logical_or: return a != 0 || b != 0;
    case Opcode::select: return a != 0 ? b : c;
    case Opcode::clamp: break;
  }
  return smaller(larger(a, b), c);
}

template <class Wide>
void run_widened_map(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings) {
  const Opcode opcode = primitive.value.as<plan::prim::Map>()->opcode;
  std::vector<xt::xarray<Wide>> operands;
  for (std::size_t i = 0; i < primitive.inputs.size(); ++i) {
    operands.push_back(load<Wide>(*bindings.inputs[i], primitive.inputs[i].dtype, primitive.value.numel()));
  }
  const auto function = xt::vectorize([opcode](Wide a, Wide b, Wide c) { return apply(opcode, a, b, c); });
  // An op ignores the operands that it lacks, so any array can stand in for them.
  const xt::xarray<Wide> result = function(operands.front(), operands[operands.size() / 2], operands.back());
  store(result, *bindings.outputs[0], primitive.value.type.dtype);
}

}  // namespace

void run_map(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings) {
  if (detail::is_floating(primitive.inputs.back().dtype)) return run_widened_map<double>(primitive, bindings);
  run_widened_map<std::int64_t>(primitive, bindings);
}

}  // namespace weft::reference

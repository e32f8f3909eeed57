// Tensors travel side by side in one block of memory, and the results borrow from that block.
#include <cmath>
#include <cstring>
#include <map>

#include <weft/creation.hpp>
#include <weft/mpi.hpp>

#include "autodiff/mpi/world.hpp"
#include "ops/primitives.hpp"

namespace weft::mpi {
namespace {

using namespace detail;

std::int64_t in_whole_lines(std::int64_t bytes) {
  constexpr std::int64_t cache_line = 64;
  return divide_up(bytes, cache_line) * cache_line;
}

Tensor tensor_in(const BufferPtr& block, std::int64_t offset, const TensorType& type) {
  return make_input(type, std::make_shared<Buffer>(block->as<char>() + offset, bytes_of(type), block));
}

/// The same on any machine.
struct Hash {
  std::uint64_t value = 0xcbf29ce484222325;

  void add(std::int64_t number) { value = (std::rotl(value, 23) ^ static_cast<std::uint64_t>(number)) * 0x100000001b3; }
  void add(const TensorType& type) {
    add(static_cast<std::int64_t>(type.dtype));
    add(rank_of(type.shape));
    for (const std::int64_t size : type.shape) add(size);
  }
};

/// In a broadcast's block, its name and its elements follow, each on a line of its own.
struct Entry {
  TensorType type;
  std::int64_t name_bytes;

  static std::int64_t name_offset() { return in_whole_lines(sizeof(Entry)); }
  std::int64_t elements_offset() const { return name_offset() + in_whole_lines(name_bytes); }
  std::int64_t bytes() const { return elements_offset() + in_whole_lines(bytes_of(type)); }
};
static_assert(std::is_trivially_copyable_v<Entry>);

BufferPtr packed(const NamedTensors& tensors) {
  Tensors all;
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += Entry{type_of("mpi::broadcast", tensor), std::ssize(name)}.bytes();
    all.push_back(tensor);
  }
  eval(all);
  auto block = std::make_shared<Buffer>(bytes);
  char* next = block->as<char>();
  std::fill_n(next, bytes, 0);
  for (const auto& [name, tensor] : tensors) {
    const Entry entry = {type_of(tensor), std::ssize(name)};
    std::memcpy(next, &entry, sizeof(entry));
    std::ranges::copy(name, next + Entry::name_offset());
    std::copy_n(node_of(tensor).result->as<char>(), bytes_of(entry.type), next + entry.elements_offset());
    next += entry.bytes();
  }
  return block;
}

NamedTensors unpacked(const BufferPtr& block) {
  NamedTensors tensors;
  Entry entry = {};
  for (std::int64_t offset = 0; offset < block->bytes(); offset += entry.bytes()) {
    const char* start = block->as<char>() + offset;
    std::memcpy(&entry, start, sizeof(entry));
    tensors[std::string(start + Entry::name_offset(), entry.name_bytes)] =
        tensor_in(block, offset + entry.elements_offset(), entry.type);
  }
  return tensors;
}

/// All the tensors of one dtype.
struct Terms {
  std::int64_t bytes = 0;
  BufferPtr block;
};

}  // namespace

NamedTensors broadcast(const NamedTensors& tensors, int root) {
  constexpr auto op = "mpi::broadcast";
  const OpScope scope(op);
  if (root < 0 || root >= size()) fail(op, "expected a root from 0 to {}, got {}", size() - 1, root);
  BufferPtr block = rank() == root ? packed(tensors) : nullptr;
  const auto intents = meet(
      {Call::broadcast, static_cast<std::uint64_t>(root), block ? static_cast<double>(block->bytes()) : 0}, "root");
  if (!block) block = std::make_shared<Buffer>(static_cast<std::int64_t>(intents[root].amount));
  broadcast_bytes(Call::broadcast, block->host(), block->bytes(), root);
  return unpacked(block);
}

void broadcast(nn::Module& module, int root) {
  const NamedTensors state = broadcast(module.state(), root);
  if (rank() != root) module.load_state(state);
}

Tensors all_reduce_mean(const Tensors& tensors, double weight) {
  constexpr auto op = "mpi::all_reduce_mean";
  const OpScope scope(op);
  if (!std::isfinite(weight) || weight < 0) fail(op, "expected a finite weight of at least 0, got {}", weight);
  Tensors own;
  std::vector<std::int64_t> offsets;
  std::map<DType, Terms> by_dtype;
  Hash types;
  for (const Tensor& tensor : tensors) {
    const TensorType& type = type_of(own.emplace_back(as_dtype(tensor, floating(type_of(op, tensor).dtype))));
    types.add(type);
    offsets.push_back(by_dtype[type.dtype].bytes);
    by_dtype[type.dtype].bytes += in_whole_lines(bytes_of(type));
  }
  // What can fail on one rank alone comes before the ranks meet.
  if (weight > 0) {
    eval(own);
    for (const Tensor& tensor : own) node_of(tensor).result->host();
  }
  for (auto& [dtype, terms] : by_dtype) {
    const std::int64_t row = size() * size_of(dtype);
    terms.block = std::make_shared<Buffer>(divide_up(terms.bytes, row) * row);
    std::fill_n(terms.block->as<char>(), terms.block->bytes(), 0);
  }

  double total = 0;
  for (const Intent& intent : meet({Call::all_reduce_mean, types.value, weight}, "shapes and dtypes"))
    total += intent.amount;
  if (total == 0 || !std::isfinite(total)) fail(op, "expected weights with a finite sum above 0, got {}", total);
  Tensors means;
  for (std::size_t i = 0; i < own.size(); ++i) {
    const TensorType& type = type_of(own[i]);
    const BufferPtr& block = by_dtype[type.dtype].block;
    means.push_back(tensor_in(block, offsets[i], type));
    if (weight == 0) continue;
    visit_floating(type.dtype, [&]<class T>(T) {
      const auto share = static_cast<T>(weight / total);
      std::ranges::transform(own[i].data<T>(), block->as<T>() + offsets[i] / size_of(type.dtype),
                             [share](T value) { return value * share; });
    });
  }
  for (const auto& [dtype, terms] : by_dtype) add_up(terms.block->host(), terms.block->bytes() / size_of(dtype), dtype);
  return means;
}

Batches batches(const Tensors& data, std::int64_t size, bool shuffle) {
  const Batches whole = weft::batches(data, size, false);
  const std::int64_t rows = data[0].size(0);
  // Every rank draws, so that generators which were in step stay so.
  std::vector<std::int64_t> order = shuffle ? randperm(rows).to_vector<std::int64_t>() : std::vector<std::int64_t>();
  Hash arguments;
  for (const std::int64_t argument : {rows, size, std::int64_t{shuffle}}) arguments.add(argument);
  meet({Call::batches, arguments.value}, "length of the data, batch size and shuffle");
  broadcast_bytes(Call::batches, order.data(), std::ssize(order) * size_of(DType::i64), 0);
  return share_of(whole, shuffle ? from_data(order, rows) : Tensor(), rank(), mpi::size());
}

}  // namespace weft::mpi

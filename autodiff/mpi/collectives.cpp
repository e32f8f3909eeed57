// Tensors travel side by side in one block of memory, and the results borrow from that block.
#include <cmath>
#include <cstring>
#include <map>

#include <weft/creation.hpp>
#include <weft/mpi.hpp>

#include "autodiff/mpi/world.hpp"
#include "autodiff/tape/rules.hpp"
#include "autodiff/training/parameter.hpp"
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

NamedTensors broadcast_as(Call call, const NamedTensors& tensors, int root, Hash arguments, std::string_view shared) {
  constexpr auto op = "mpi::broadcast";
  const OpScope scope(op);
  BufferPtr block = before_meeting([&] {
    if (root < 0 || root >= size()) fail(op, "expected a root from 0 to {}, got {}", size() - 1, root);
    return rank() == root ? packed(tensors) : nullptr;
  });
  arguments.add(root);
  const auto intents = meet({call, arguments.value, block ? static_cast<double>(block->bytes()) : 0}, shared);
  if (!block) block = std::make_shared<Buffer>(static_cast<std::int64_t>(intents[root].amount));
  broadcast_bytes(call, block->host(), block->bytes(), root);
  return unpacked(block);
}

/// A rank's part in a mean: its tensors, then a 0 for each that is an absent gradient and a 1 for the others, and a
/// cleared block for those of each dtype.
struct Terms {
  Tensors tensors;
  std::vector<std::int64_t> offsets;
  std::map<DType, BufferPtr> blocks;
  Hash types;
};

Terms terms_of(const char* op, const Tensors& tensors, double weight) {
  if (!std::isfinite(weight) || weight < 0) fail(op, "expected a finite weight of at least 0, got {}", weight);
  Terms terms;
  std::map<DType, std::int64_t> bytes;
  std::vector<float> is_present;
  for (const Tensor& tensor : tensors) is_present.push_back(holds_value(tensor) && is_absent(tensor) ? 0 : 1);
  Tensors all = tensors;
  all.push_back(from_data(is_present, is_present.size()));
  for (const Tensor& tensor : all) {
    const TensorType& type = type_of(terms.tensors.emplace_back(as_dtype(tensor, floating(type_of(op, tensor).dtype))));
    terms.types.add(type);
    terms.offsets.push_back(bytes[type.dtype]);
    bytes[type.dtype] += in_whole_lines(bytes_of(type));
  }
  if (weight > 0) {
    eval(terms.tensors);
    for (const Tensor& tensor : terms.tensors) node_of(tensor).result->host();
  }
  for (const auto& [dtype, used] : bytes) {
    const std::int64_t row = size() * size_of(dtype);
    const BufferPtr& block = terms.blocks[dtype] = std::make_shared<Buffer>(divide_up(used, row) * row);
    std::fill_n(block->as<char>(), block->bytes(), 0);
  }
  return terms;
}

}  // namespace

NamedTensors broadcast(const NamedTensors& tensors, int root) {
  return broadcast_as(Call::broadcast, tensors, root, {}, "root");
}

void broadcast(nn::Module& module, int root) {
  const NamedTensors own = before_meeting([&] { return module.state(); });
  Hash members;
  for (const auto& [name, value] : own) {
    for (const unsigned char letter : name) members.add(letter);
    members.add(type_of(value));
  }
  const NamedTensors state = broadcast_as(Call::broadcast_module, own, root, members, "root, names, shapes and dtypes");
  if (rank() != root) module.load_state(state);
  const RankMean mean = [](const std::function<Tensors()>& own, double weight) {
    return all_reduce_mean(before_meeting(own), weight);
  };
  for (const Parameter& parameter : module.parameters()) {
    ParameterAccess::slot(parameter).rank_mean = size() > 1 ? mean : nullptr;
    ParameterAccess::slot(parameter).is_broadcast = true;
  }
}

Tensors all_reduce_mean(const Tensors& tensors, double weight) {
  constexpr auto op = "mpi::all_reduce_mean";
  const OpScope scope(op);
  const Terms terms = before_meeting([&] { return terms_of(op, tensors, weight); });
  double total = 0;
  for (const Intent& intent :
       meet({Call::all_reduce_mean, terms.types.value, weight}, "shapes, dtypes and number of tensors"))
    total += intent.amount;
  if (total == 0 || !std::isfinite(total)) fail(op, "expected weights with a finite sum above 0, got {}", total);
  Tensors means;
  for (std::size_t i = 0; i < terms.tensors.size(); ++i) {
    const TensorType& type = type_of(terms.tensors[i]);
    const BufferPtr& block = terms.blocks.at(type.dtype);
    means.push_back(tensor_in(block, terms.offsets[i], type));
    if (weight == 0) continue;
    visit_floating(type.dtype, [&]<class T>(T) {
      const auto share = static_cast<T>(weight / total);
      std::ranges::transform(terms.tensors[i].data<T>(), block->as<T>() + terms.offsets[i] / size_of(type.dtype),
                             [share](T value) { return value * share; });
    });
  }
  for (const auto& [dtype, block] : terms.blocks) add_up(block->host(), block->bytes() / size_of(dtype), dtype);
  const std::vector<float> presence = means.back().to_vector<float>();
  means.pop_back();
  for (std::size_t i = 0; i < means.size(); ++i) {
    if (presence[i] == 0) means[i] = absent_gradient(type_of(means[i]));
  }
  return means;
}

Batches batches(const Tensors& data, std::int64_t size, const BatchOptions& options) {
  const Batches whole = before_meeting([&] { return weft::batches(data, size, false); });
  const std::int64_t rows = data[0].size(0);
  // Every rank draws, so that generators which were in step stay so.
  std::vector<std::int64_t> order;
  if (options.shuffle) order = before_meeting([&] { return randperm(rows).to_vector<std::int64_t>(); });
  Hash arguments;
  for (const std::int64_t argument : {rows, size, std::int64_t{options.shuffle}, std::int64_t{options.drop_last}})
    arguments.add(argument);
  meet({Call::batches, arguments.value},
       fmt::format("length of the data ({} here), batch size ({} here) and options", rows, size));
  broadcast_bytes(Call::batches, order.data(), std::ssize(order) * size_of(DType::i64), 0);
  return share_of(whole, options.shuffle ? from_data(order, rows) : Tensor(),
                  options.drop_last ? rows / size : whole.size(), rank(), mpi::size());
}

}  // namespace weft::mpi

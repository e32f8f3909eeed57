#include <algorithm>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/train.hpp>

#include "autodiff/training/ranks.hpp"
#include "core/error.hpp"
#include "core/graph/node.hpp"

namespace weft {

using namespace detail;

namespace {
constexpr auto op = "batches";
}

struct Batches::Epoch {
  Tensors data;
  Tensor order;  ///< Holds nothing without shuffling.
  std::int64_t batch_size;
  std::int64_t count;
  std::int64_t share = 0, shares = 1;
  bool is_shared = false;  ///< It comes from mpi::batches, even if there is one rank.
};

Tensors Batches::Iterator::operator*() const {
  if (!epoch_ || index_ >= epoch_->count) fail(op, "expected an iterator at a batch, got one past the last");
  const std::int64_t first = index_ * epoch_->batch_size;
  const std::int64_t length = std::min(epoch_->batch_size, epoch_->data[0].size(0) - first);
  // The first shares are the longer ones.
  const auto start_of = [&](std::int64_t share) {
    return first + share * (length / epoch_->shares) + std::min(share, length % epoch_->shares);
  };
  const auto rows_of = [&](const Tensor& x) {
    return slice(x, 0, start_of(epoch_->share), start_of(epoch_->share + 1));
  };
  if (epoch_->is_shared) last_share() = {epoch_, start_of(epoch_->share + 1) - start_of(epoch_->share)};
  if (last_share().epoch.expired()) last_share().rows.reset();
  const Tensor rows = holds_value(epoch_->order) ? rows_of(epoch_->order) : Tensor();
  Tensors batch = epoch_->data;
  for (Tensor& x : batch) x = holds_value(rows) ? index_select(x, 0, rows) : rows_of(x);
  return batch;
}

Batches::Iterator& Batches::Iterator::operator++() {
  ++index_;
  if (epoch_ && epoch_->is_shared && index_ == epoch_->count) last_share().epoch.reset();
  return *this;
}

Batches::Iterator Batches::begin() const {
  Iterator first;
  first.epoch_ = epoch_;
  return first;
}

Batches::Iterator Batches::end() const {
  Iterator last = begin();
  last.index_ = size();
  return last;
}

std::int64_t Batches::size() const { return epoch_ ? epoch_->count : 0; }

Batches batches(const Tensors& data, std::int64_t size, FlagArgument shuffle) {
  if (size < 1) fail(op, "expected a batch size of at least 1, got {}", size);
  if (data.empty()) fail(op, "expected at least one tensor, got none");
  for (const Tensor& x : data) {
    if (type_of(op, x).shape.empty()) fail(op, "expected tensors with an axis to cut, got a scalar");
    if (x.size(0) != data[0].size(0)) {
      fail(op, "expected tensors of equal length along axis 0, got {} and {}", data[0].shape(), x.shape());
    }
  }
  const std::int64_t rows = data[0].size(0), batch_size = std::min(size, std::max<std::int64_t>(rows, 1));
  Batches epoch;
  epoch.epoch_ = std::make_shared<Batches::Epoch>(
      Batches::Epoch{data, shuffle ? randperm(rows) : Tensor(), batch_size, divide_up(rows, batch_size)});
  return epoch;
}

Batches detail::share_of(const Batches& whole, const Tensor& order, std::int64_t count, int share, int shares) {
  const Batches::Epoch& all = *whole.epoch_;
  Batches part;
  part.epoch_ =
      std::make_shared<Batches::Epoch>(Batches::Epoch{all.data, order, all.batch_size, count, share, shares, true});
  return part;
}

}  // namespace weft

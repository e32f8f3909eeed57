// What has passed between the host and any device, for tests.
#pragma once

#include <atomic>
#include <cstdint>

namespace weft::gpu {

template <class Count>
struct Counts {
  Count uploads, downloads;  ///< Of tensors and of kernels' tables.
  Count allocations;         ///< Requests that the pool passed on to the driver.
  Count launches;            ///< Kernels, library calls and the clearing of buffers.
  Count waits;               ///< How often the host has stood still for the device's queue.
};
inline constinit Counts<std::atomic<std::int64_t>> counted = {};

using Traffic = Counts<std::int64_t>;
inline Traffic traffic() {
  return {counted.uploads, counted.downloads, counted.allocations, counted.launches, counted.waits};
}

}  // namespace weft::gpu

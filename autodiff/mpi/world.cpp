#include "autodiff/mpi/world.hpp"

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <weft/mpi.hpp>

#include "core/error.hpp"
#include "core/setting.hpp"

namespace weft::mpi {
namespace {

using detail::fail;

// MPI counts in ints. A longer message would be no faster.
constexpr std::int64_t most_message_bytes = 256 << 20;

const char* name_of(Call call) {
  switch (call) {
    case Call::exit:
    case Call::failure: return "mpi";
    case Call::broadcast_module: return "mpi::broadcast of a module";
    case Call::broadcast: return "mpi::broadcast";
    case Call::all_reduce_mean: return "mpi::all_reduce_mean";
    case Call::batches: break;
  }
  return "mpi::batches";
}

void check(std::string_view op, int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail(op, "expected MPI to succeed, got {}", text);
}

/// Of its own, so that weft's messages never match the program's.
MPI_Comm communicator(std::string_view op) {
  static MPI_Comm own = [&] {
    MPI_Comm copy = MPI_COMM_NULL;
    check(op, MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    check(op, MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
    return copy;
  }();
  return own;
}

bool has_ended() {
  int answer = 0;
  MPI_Finalized(&answer);
  return answer != 0;
}

std::vector<Intent> exchange(const Intent& intent) {
  const char* op = name_of(intent.call);
  std::vector<Intent> all(size(), intent);
  if (size() == 1) return all;
  if (has_ended()) fail(op, "expected MPI to be running, got a call after MPI_Finalize");
  check(op, MPI_Allgather(&intent, sizeof(Intent), MPI_BYTE, all.data(), sizeof(Intent), MPI_BYTE, communicator(op)));
  return all;
}

pid_t starting_process = 0;  // A child that it forks is no rank.
bool has_joined = false;     // Not if the launcher was refused.

// MPI_Finalize would wait in silence for ranks that are waiting for this one. So it first answers each of their calls,
// which then throws. Nobody is killed before it has left main, so a checkpoint that is being written gets finished.
void leave() {
  if (getpid() != starting_process || has_ended()) return;
  std::fflush(nullptr);
  try {
    while (has_joined && std::ranges::count(exchange({Call::exit}), Call::exit, &Intent::call) < size()) {
    }
  } catch (const Error&) {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  MPI_Finalize();
}

// Starting MPI in a lone process starts a daemon too, and aborts if that fails.
bool has_launcher() {
  return std::ranges::any_of(std::array{"PMIX_RANK", "PMI_RANK", "PMI_PORT", "OMPI_COMM_WORLD_RANK"},
                             [](const char* name) { return !detail::setting(name).empty(); });
}

struct Place {
  int rank, size;
};

// Under a launcher that this MPI does not understand, every process would be rank 0 of a job of its own.
Place agreeing_with_launcher(Place found) {
  const auto refuse = [&](const char* name) {
    fail("mpi",
         "expected MPI to see the job that the launcher started, got {} rank(s) where {}={}; use the mpirun of the MPI "
         "that weft was built with, or srun --mpi=pmix",
         found.size, name, detail::setting(name));
  };
  // The innermost launcher counts: mpirun may itself run inside a step of Slurm's.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (detail::setting(name).empty()) continue;
    if (detail::setting(name) != std::to_string(found.size)) refuse(name);
    return found;
  }
  if (found.size > 1) return found;
  const auto is_unlike = [](const char* name, std::string_view alone) {
    return !detail::setting(name).empty() && detail::setting(name) != alone;
  };
  if (!detail::setting("PMI_PORT").empty()) {
    if (detail::setting("MPI_LOCALNRANKS") != "1" || is_unlike("PMI_ID", "0")) refuse("PMI_PORT");
  } else if (is_unlike("SLURM_STEP_NUM_TASKS", "1")) {
    refuse("SLURM_STEP_NUM_TASKS");
  }
  return found;
}

Place place() {
  static const Place own = [] {
    if (has_ended()) fail("mpi", "expected MPI to be running, got a call after MPI_Finalize");
    int is_started = 0, threads = 0;
    MPI_Initialized(&is_started);
    if (is_started == 0) {
      if (!has_launcher()) return agreeing_with_launcher({0, 1});
      check("mpi", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threads));
      starting_process = getpid();
      std::atexit(leave);
    }
    Place found = {};
    MPI_Comm_rank(MPI_COMM_WORLD, &found.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &found.size);
    found = agreeing_with_launcher(found);
    has_joined = true;
    return found;
  }();
  return own;
}

}  // namespace

int rank() { return place().rank; }
int size() { return place().size; }

std::vector<Intent> meet(const Intent& intent, std::string_view shared) {
  const char* op = name_of(intent.call);
  std::vector<Intent> all = exchange(intent);
  if (const auto gone = std::ranges::find(all, Call::exit, &Intent::call); gone != all.end())
    fail(op, "expected every rank to take part, got rank {}, which has ended", gone - all.begin());
  if (const auto failed = std::ranges::find(all, Call::failure, &Intent::call); failed != all.end())
    fail(op, "expected every rank to take part, got rank {}, whose call has failed", failed - all.begin());
  for (int other = 0; other < size(); ++other) {
    if (all[other].call != intent.call)
      fail(op, "expected the same call on every rank, got {} on rank {}", name_of(all[other].call), other);
    if (all[other].arguments != intent.arguments)
      fail(op, "expected the same {} on every rank, got a difference between ranks {} and {}", shared, rank(), other);
  }
  return all;
}

void report_failure() { exchange({Call::failure}); }

void broadcast_bytes(Call call, void* bytes, std::int64_t count, int root) {
  if (size() == 1) return;
  const char* op = name_of(call);
  for (std::int64_t done = 0; done < count; done += most_message_bytes) {
    check(op, MPI_Bcast(static_cast<char*>(bytes) + done, static_cast<int>(std::min(count - done, most_message_bytes)),
                        MPI_BYTE, root, communicator(op)));
  }
}

// MPI_Allreduce moves as many bytes, but does not promise every rank the same bits.
void add_up(void* elements, std::int64_t count, DType dtype) {
  if (size() == 1) return;
  const char* op = name_of(Call::all_reduce_mean);
  MPI_Datatype type = dtype == DType::f32 ? MPI_FLOAT : MPI_DOUBLE;
  const std::int64_t bytes = detail::size_of(dtype), most = most_message_bytes / bytes / size() * size();
  for (std::int64_t done = 0; done < count; done += most) {
    char* message = static_cast<char*>(elements) + done * bytes;
    const auto share = static_cast<int>(std::min(count - done, most) / size());
    check(op, MPI_Reduce_scatter_block(MPI_IN_PLACE, message, share, type, MPI_SUM, communicator(op)));
    std::memmove(message + bytes * share * rank(), message, bytes * share);
    check(op, MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, message, share, type, communicator(op)));
  }
}

}  // namespace weft::mpi

// The entry points of the NCCL stand-in.
#include <cstring>

#include "config.h"
#include "group.h"
#include "jobs.h"
#include "process.h"
#include "settings.h"

namespace emulator::nccl {
namespace {

using library::refuse;

/// Runs `body(lock)` under the process-wide lock, and turns a Refusal into a report and a status.
template <typename Body>
ncclResult_t call(const char* name, Body body) {
  Lock lock(process().mutex);
  try {
    return body(lock);
  } catch (const library::Refusal& refusal) {
    if (!refusal.reason.empty()) process().report(text(name, ": ", refusal.reason));
    return static_cast<ncclResult_t>(refusal.status);
  } catch (const std::exception& failure) {
    process().report(text(name, ": ", failure.what()));
    return ncclSystemError;
  }
}

/// Runs `body(group)`, which adds one call to the thread's open group. With no group open, the call
/// forms a group of its own and is executed at once.
template <typename Body>
ncclResult_t groupedCall(const char* name, Body body) {
  Group& group = Group::ofThisThread();
  group.start();
  ncclResult_t added = call(name, [&](Lock&) {
    body(group);
    return ncclSuccess;
  });
  group.recordError(added);
  ncclResult_t ended = call(name, [&](Lock& lock) { return group.end(lock, name); });
  return added != ncclSuccess ? added : ended;
}

void requirePointer(const void* result) {
  if (result == nullptr) refuse(ncclInvalidArgument, "the result pointer is NULL");
}

bool usedByAnotherThread(const Communicator& communicator) {
  return communicator.activeThread != std::thread::id() &&
         communicator.activeThread != std::this_thread::get_id();
}

std::shared_ptr<Communicator> idleCommunicator(ncclComm_t handle) {
  auto communicator = process().communicators.get(handle);
  if (usedByAnotherThread(*communicator)) {
    refuse(ncclInvalidUsage, "two threads use the communicator of rank ", communicator->rank,
           " at once");
  }
  if (communicator->error() == ncclSuccess && communicator->inProgress()) {
    refuse(ncclInvalidArgument, "an earlier call on rank ", communicator->rank,
           " is still in progress. Poll ncclCommGetAsyncError first");
  }
  if (communicator->error() == ncclSuccess) communicator->jobThread = {};
  return communicator;
}

std::shared_ptr<Communicator> usableCommunicator(ncclComm_t handle) {
  auto communicator = idleCommunicator(handle);
  if (ncclResult_t error = communicator->error(); error != ncclSuccess) refuse(error, "");
  if (communicator->finalized)
    refuse(ncclInvalidArgument, "use after finalize on rank ", communicator->rank);
  return communicator;
}

ncclResult_t initRank(const char* name, ncclComm_t* result, int ranks, const ncclUniqueId& id,
                      int rank, const ncclConfig_t* config) {
  return groupedCall(name, [&](Group& group) {
    requirePointer(result);
    *result = nullptr;
    // Refuse a bad NCCL_EMULATOR_VERSION here, so that no later call fails on it.
    emulatedVersion();
    if (ranks < 1 || ranks > kMaxRanks)
      refuse(ncclInvalidArgument, ranks, " ranks are not from 1 to ", kMaxRanks);
    if (rank < 0 || rank >= ranks)
      refuse(ncclInvalidArgument, rank, " is not a rank from 0 to ", ranks - 1);
    bool blocking = readBlocking(config, true);
    auto place = extension::currentPlace();
    if (!place) refuse(ncclUnhandledCudaError, "no context is current on this thread");
    loadNetworkPlugin();
    SegmentId segment;
    std::memcpy(&segment, id.internal, sizeof segment);
    group.addInit(Communicator::open(Segment::open(segment), *place, rank, ranks, blocking),
                  result);
  });
}

ncclResult_t communicate(ncclComm_t handle, Operation operation) {
  ncclResult_t status = groupedCall(operation.call.name(), [&](Group& group) {
    auto communicator = usableCommunicator(handle);
    try {
      checkOperation(operation, communicator->rank, communicator->ranks, communicator->place);
    } catch (const library::Refusal& refusal) {
      if (!communicator->blocking)
        communicator->fail(static_cast<ncclResult_t>(refusal.status), "");
      throw;
    }
    group.add(communicator, operation);
  });
  // Before NCCL 2.24, a send or receive outside a group returns ncclSuccess while it is still in
  // progress.
  bool hides =
      status == ncclInProgress && !operation.call.isCollective() && emulatedVersion() < 22400;
  return hides ? ncclSuccess : status;
}

template <typename Read>
ncclResult_t query(const char* name, ncclComm_t handle, int* result, Read read) {
  return call(name, [&](Lock&) {
    requirePointer(result);
    *result = read(*idleCommunicator(handle));
    return ncclSuccess;
  });
}

}  // namespace
}  // namespace emulator::nccl

using namespace emulator;
using namespace emulator::nccl;

ncclResult_t ncclGetVersion(int* version) {
  return call(__func__, [&](Lock&) {
    requirePointer(version);
    *version = emulatedVersion();
    return ncclSuccess;
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error";
    case ncclSystemError:
      return "unhandled system error";
    case ncclInternalError:
      return "internal error";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
  }
  return "unknown result code";
}

const char* ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  Lock lock(process().mutex);
  copy = process().lastError;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return call(__func__, [&](Lock&) {
    requirePointer(id);
    process().dropJoinedSegments();
    const Segment& segment = *process().pendingSegments.emplace_back(Segment::create());
    *id = {};
    std::memcpy(id->internal, &segment.id(), sizeof(SegmentId));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return initRank(__func__, comm, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return initRank(__func__, comm, ranks, id, rank, config);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config) {
  ncclResult_t status = groupedCall(__func__, [&](Group& group) {
    requirePointer(child);
    auto parent = usableCommunicator(comm);
    *child = nullptr;
    if (color < NCCL_SPLIT_NOCOLOR)
      refuse(ncclInvalidArgument, "the color ", color, " is negative but not NCCL_SPLIT_NOCOLOR");
    group.add(parent, splitJob(color, key, readBlocking(config, parent->blocking), child));
  });
  // As in NCCL, only ncclCommGetAsyncError shows that a split is still in progress.
  return status == ncclInProgress ? ncclSuccess : status;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return groupedCall(__func__, [&](Group& group) {
    auto communicator = usableCommunicator(comm);
    if (communicator->blocking) extension::countHostWait();
    group.add(communicator, finalizeJob());
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return call(__func__, [&](Lock& lock) {
    auto communicator = idleCommunicator(comm);
    ncclResult_t result = ncclSuccess;
    communicator->activeThread = std::this_thread::get_id();
    if (communicator->error() == ncclSuccess && !communicator->finalized) {
      extension::countHostWait();
      communicator->addJob(finalizeJob());
      result = communicator->await(lock, "ncclCommDestroy");
    }
    awaitRanksOfThisHost(*communicator, lock);
    communicator->close(lock);
    if (!extension::placeOf(nullptr, communicator->place.context))
      refuse(ncclUnhandledCudaError, "the communicator has outlived its context");
    return result;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return call(__func__, [&](Lock& lock) {
    auto communicator = process().communicators.get(comm);
    if (usedByAnotherThread(*communicator)) {
      process().report(text("ncclCommAbort: two threads use the communicator of rank ",
                            communicator->rank, " at once"));
    }
    communicator->close(lock);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return call(__func__, [&](Lock&) {
    requirePointer(state);
    *state = process().communicators.get(comm)->poll();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return query(__func__, comm, count, [](const Communicator& self) { return self.ranks; });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return query(__func__, comm, rank, [](const Communicator& self) { return self.rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return query(__func__, comm, device, [](const Communicator& self) { return self.place.device; });
}

ncclResult_t ncclGroupStart() {
  Group::ofThisThread().start();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return call(__func__, [](Lock& lock) { return Group::ofThisThread().end(lock, "ncclGroupEnd"); });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, CUstream stream) {
  return communicate(comm, {{Kind::kSend, count, type, ncclSum, peer}, sendbuff, nullptr, stream});
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream) {
  return communicate(comm, {{Kind::kRecv, count, type, ncclSum, peer}, nullptr, recvbuff, stream});
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, CUstream stream) {
  return communicate(comm, {{Kind::kAllReduce, count, type, op}, sendbuff, recvbuff, stream});
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t type, ncclComm_t comm, CUstream stream) {
  return communicate(comm, {{Kind::kAllGather, sendcount, type}, sendbuff, recvbuff, stream});
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               CUstream stream) {
  return communicate(comm,
                     {{Kind::kReduceScatter, recvcount, type, op}, sendbuff, recvbuff, stream});
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, CUstream stream) {
  return communicate(comm,
                     {{Kind::kBroadcast, count, type, ncclSum, root}, sendbuff, recvbuff, stream});
}

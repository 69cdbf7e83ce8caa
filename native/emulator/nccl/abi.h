// The part of NCCL's C interface that the stand-in implements.
#pragma once

#include <cuda.h>

#include <climits>
#include <cstddef>

#include "library.h"

using ncclComm_t = struct ncclComm*;

struct ncclUniqueId {
  char internal[128];
};

enum ncclResult_t : int {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
};

enum ncclRedOp_t : int { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps };

enum ncclDataType_t : int {
  ncclInt8,
  ncclUint8,
  ncclInt32,
  ncclUint32,
  ncclInt64,
  ncclUint64,
  ncclFloat16,
  ncclFloat32,
  ncclFloat64,
  ncclBfloat16,
  ncclFloat8e4m3,
  ncclFloat8e5m2,
  ncclNumTypes,
};

constexpr int NCCL_VERSION_CODE = 22903;
constexpr int NCCL_SPLIT_NOCOLOR = -1;
constexpr int NCCL_CONFIG_UNDEF_INT = INT_MIN;
constexpr unsigned NCCL_API_MAGIC = 0xcafebeef;

/// The defaults are those of NCCL_CONFIG_INITIALIZER.
struct ncclConfig_t {
  size_t size = sizeof(ncclConfig_t);
  unsigned magic = NCCL_API_MAGIC;
  unsigned version = NCCL_VERSION_CODE;
  int blocking = NCCL_CONFIG_UNDEF_INT;
  int cgaClusterSize = NCCL_CONFIG_UNDEF_INT;
  int minCTAs = NCCL_CONFIG_UNDEF_INT;
  int maxCTAs = NCCL_CONFIG_UNDEF_INT;
  const char* netName = nullptr;
  int splitShare = NCCL_CONFIG_UNDEF_INT;
  int trafficClass = NCCL_CONFIG_UNDEF_INT;
  const char* commName = nullptr;
  int collnetEnable = NCCL_CONFIG_UNDEF_INT;
  int CTAPolicy = NCCL_CONFIG_UNDEF_INT;
  int shrinkShare = NCCL_CONFIG_UNDEF_INT;
  int nvlsCTAs = NCCL_CONFIG_UNDEF_INT;
  int nChannelsPerNetPeer = NCCL_CONFIG_UNDEF_INT;
  int nvlinkCentricSched = NCCL_CONFIG_UNDEF_INT;
  int graphUsageMode = NCCL_CONFIG_UNDEF_INT;
  int numRmaCtx = NCCL_CONFIG_UNDEF_INT;
};

EMULATOR_LIBRARY_API ncclResult_t ncclGetVersion(int* version);
EMULATOR_LIBRARY_API const char* ncclGetErrorString(ncclResult_t result);
EMULATOR_LIBRARY_API const char* ncclGetLastError(ncclComm_t comm);
EMULATOR_LIBRARY_API ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
EMULATOR_LIBRARY_API ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id,
                                                   int rank);
EMULATOR_LIBRARY_API ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks,
                                                         ncclUniqueId id, int rank,
                                                         ncclConfig_t* config);
EMULATOR_LIBRARY_API ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key,
                                                ncclComm_t* child, ncclConfig_t* config);
EMULATOR_LIBRARY_API ncclResult_t ncclCommFinalize(ncclComm_t comm);
EMULATOR_LIBRARY_API ncclResult_t ncclCommDestroy(ncclComm_t comm);
EMULATOR_LIBRARY_API ncclResult_t ncclCommAbort(ncclComm_t comm);
EMULATOR_LIBRARY_API ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state);
EMULATOR_LIBRARY_API ncclResult_t ncclCommCount(ncclComm_t comm, int* count);
EMULATOR_LIBRARY_API ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank);
EMULATOR_LIBRARY_API ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device);
EMULATOR_LIBRARY_API ncclResult_t ncclGroupStart();
EMULATOR_LIBRARY_API ncclResult_t ncclGroupEnd();
EMULATOR_LIBRARY_API ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t type,
                                           int peer, ncclComm_t comm, CUstream stream);
EMULATOR_LIBRARY_API ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t type,
                                           int peer, ncclComm_t comm, CUstream stream);
EMULATOR_LIBRARY_API ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                                                ncclDataType_t type, ncclRedOp_t op,
                                                ncclComm_t comm, CUstream stream);
EMULATOR_LIBRARY_API ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff,
                                                size_t sendcount, ncclDataType_t type,
                                                ncclComm_t comm, CUstream stream);
EMULATOR_LIBRARY_API ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff,
                                                    size_t recvcount, ncclDataType_t type,
                                                    ncclRedOp_t op, ncclComm_t comm,
                                                    CUstream stream);
EMULATOR_LIBRARY_API ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                                                ncclDataType_t type, int root, ncclComm_t comm,
                                                CUstream stream);

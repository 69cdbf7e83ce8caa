#include "operation.h"

namespace emulator::nccl {
namespace {

using library::overlap;
using library::refuse;

struct TypeInfo {
  const char* name;
  size_t size;
};

constexpr TypeInfo kTypes[ncclNumTypes] = {{"int8", 1},     {"uint8", 1},      {"int32", 4},
                                           {"uint32", 4},   {"int64", 8},      {"uint64", 8},
                                           {"float16", 2},  {"float32", 4},    {"float64", 8},
                                           {"bfloat16", 2}, {"float8e4m3", 1}, {"float8e5m2", 1}};
constexpr const char* kReductions[ncclNumOps] = {"sum", "prod", "max", "min", "avg"};
constexpr const char* kNames[] = {"ncclSend",      "ncclRecv",          "ncclAllReduce",
                                  "ncclAllGather", "ncclReduceScatter", "ncclBroadcast"};

// No buffer holds this many elements, and a smaller count cannot overflow a size in bytes.
constexpr size_t kCountLimit = size_t{1} << 52;

void checkSignature(const Signature& call, int ranks) {
  if (call.type < 0 || call.type >= ncclNumTypes)
    refuse(ncclInvalidArgument, call.type, " is not a data type");
  if (call.op < 0 || call.op >= ncclNumOps)
    refuse(ncclInvalidArgument, call.op, " is not a reduction");
  if (call.reduces() && call.type >= ncclFloat8e4m3)
    refuse(ncclInvalidArgument, "the emulator does not reduce 8-bit floats");
  if (call.peerOrRoot < 0 || call.peerOrRoot >= ranks) {
    refuse(ncclInvalidArgument, call.isCollective() ? "root " : "peer ", call.peerOrRoot,
           " is not a rank from 0 to ", ranks - 1);
  }
  if (call.count >= kCountLimit)
    refuse(ncclInvalidArgument, "the count ", call.count, " is out of bounds");
}

void setBufferSizes(Operation& operation, int rank, int ranks) {
  const Signature& call = operation.call;
  bool sends =
      call.kind != Kind::kRecv && (call.kind != Kind::kBroadcast || call.peerOrRoot == rank);
  if (sends) operation.sendBytes = call.bytes() * (call.kind == Kind::kReduceScatter ? ranks : 1);
  if (call.kind != Kind::kSend)
    operation.receiveBytes = call.bytes() * (call.kind == Kind::kAllGather ? ranks : 1);
}

void checkBuffer(const char* name, const void* address, size_t bytes, const Signature& call,
                 extension::Place place) {
  if (bytes == 0) return;
  if (auto device = extension::deviceOf(address); device && *device != place.device) {
    refuse(ncclInvalidArgument, name, " is on another device, ", *device,
           ", than the communicator's, ", place.device);
  }
  library::requireArray(ncclInvalidArgument, place, name, address, bytes, call.elementSize());
}

bool isInPlace(const Operation& operation, int rank) {
  auto send = reinterpret_cast<uintptr_t>(operation.send);
  auto receive = reinterpret_cast<uintptr_t>(operation.receive);
  size_t ownPart = rank * operation.call.bytes();
  if (operation.call.kind == Kind::kAllGather) return send == receive + ownPart;
  if (operation.call.kind == Kind::kReduceScatter) return receive == send + ownPart;
  return send == receive;
}

bool isToSelf(const Operation& operation, Kind kind, int rank) {
  return operation.call.kind == kind && operation.call.peerOrRoot == rank;
}

void checkSelfSends(const std::vector<Operation>& operations, int rank) {
  int unmatched = 0;
  for (const Operation& operation : operations) {
    unmatched += isToSelf(operation, Kind::kSend, rank) - isToSelf(operation, Kind::kRecv, rank);
  }
  if (unmatched > 0)
    refuse(ncclInvalidUsage, "rank ", rank,
           " has a send to itself with no receive in the same group");
  if (unmatched < 0)
    refuse(ncclInvalidUsage, "rank ", rank,
           " has a receive from itself with no send in the same group");
}

bool clobbers(const Operation& writer, const Operation& other, int rank) {
  if (isToSelf(writer, Kind::kRecv, rank) && isToSelf(other, Kind::kSend, rank) &&
      writer.receive == other.send)
    return false;
  return overlap(writer.receive, writer.receiveBytes, other.send, other.sendBytes) ||
         overlap(writer.receive, writer.receiveBytes, other.receive, other.receiveBytes);
}

}  // namespace

size_t Signature::elementSize() const { return kTypes[type].size; }

const char* Signature::name() const { return kNames[static_cast<int>(kind)]; }

std::string Signature::describe() const {
  std::string call = text(name(), " of ", count, " ", kTypes[type].name);
  if (reduces()) return text(call, " by ", kReductions[op]);
  if (kind == Kind::kAllGather) return call;
  return text(call, kind == Kind::kSend ? " to rank " : " from rank ", peerOrRoot);
}

const char* Signature::differenceFrom(const Signature& peer) const {
  if (isCollective() && kind != peer.kind) return "collectives";
  if (type != peer.type) return "types";
  if (count != peer.count) return "counts";
  if (op != peer.op) return "reductions";
  if (isCollective() && peerOrRoot != peer.peerOrRoot) return "roots";
  return nullptr;
}

void checkOperation(Operation& operation, int rank, int ranks, extension::Place communicatorPlace) {
  checkSignature(operation.call, ranks);
  if (!extension::placeOf(nullptr, communicatorPlace.context))
    refuse(ncclUnhandledCudaError, "the communicator has outlived its context");
  auto place = extension::placeOf(operation.stream, communicatorPlace.context);
  if (!place)
    refuse(ncclInvalidArgument, "the stream ", operation.stream, " is destroyed or unknown");
  if (place->device != communicatorPlace.device) {
    refuse(ncclInvalidArgument, "the stream is on another device, ", place->device,
           ", than the communicator's, ", communicatorPlace.device);
  }
  operation.context = place->context;
  setBufferSizes(operation, rank, ranks);
  checkBuffer("sendbuff", operation.send, operation.sendBytes, operation.call, *place);
  checkBuffer("recvbuff", operation.receive, operation.receiveBytes, operation.call, *place);
  if (overlap(operation.send, operation.sendBytes, operation.receive, operation.receiveBytes) &&
      !isInPlace(operation, rank)) {
    refuse(ncclInvalidArgument, "sendbuff and recvbuff overlap, but not as the in-place form does");
  }
}

void checkTogether(const std::vector<Operation>& operations, int rank) {
  checkSelfSends(operations, rank);
  for (const Operation& writer : operations) {
    if (writer.context != operations.front().context)
      refuse(ncclInvalidUsage, "rank ", rank, " uses streams of two contexts in one group");
    for (const Operation& other : operations) {
      if (&writer != &other && clobbers(writer, other, rank)) {
        refuse(ncclInvalidUsage, "on rank ", rank, " the result of ", writer.call.describe(),
               " overlaps a buffer of ", other.call.describe(), " in the same group");
      }
    }
  }
}

}  // namespace emulator::nccl

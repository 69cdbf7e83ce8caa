// ldmatrix, stmatrix and movmatrix. In an 8x8 matrix of 16-bit elements, lane 4r + c holds columns
// 2c and 2c + 1 of row r.
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

constexpr int kSide = 8;
constexpr uint32_t kRowBytes = 16;

using MatrixRow [[gnu::vector_size(kRowBytes)]] = uint16_t;

// Interleaving the upper rows with the lower ones three times transposes the matrix.
void transpose(Row& matrix) {
  MatrixRow rows[kSide], next[kSide];
  std::memcpy(rows, &matrix, sizeof rows);
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
#pragma GCC unroll 4
    for (int i = 0; i < kSide / 2; ++i) {
      MatrixRow a = rows[i], b = rows[i + kSide / 2];
      next[2 * i] = MatrixRow{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      next[2 * i + 1] = MatrixRow{a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
    std::memcpy(rows, next, sizeof rows);
  }
  std::memcpy(&matrix, rows, sizeof rows);
}

// Lane 8m + r gives the address of row r of matrix m. The address operand comes after the matrix
// registers.
HostAddresses locateRows(Warp& warp, const Instruction& in, int matrices, Use use) {
  auto rowLanes = static_cast<Mask>(lowBits(kSide * matrices));
  HostAddresses located = locate(warp, in, rowLanes, Addresses(warp, in, matrices), kRowBytes, use);
  if (Mask elsewhere = rowLanes & ~located.shared) {
    warp.fault(FaultKind::IllegalAddress, in, firstLane(elsewhere),
               "the address of a row is not in shared memory");
  }
  return located;
}

// For the race detector, the whole warp reads each row. Likewise the whole warp writes each row in
// stmatrix.
void loadMatrices(Warp& warp, const Instruction& in, Mask) {
  HostAddresses located = locateRows(warp, in, in.writes, Use::Read);
  for (int matrix = 0; matrix < in.writes; ++matrix) {
    Row& destination = warp.row(in, matrix);
    for (int row = 0; row < kSide; ++row) {
      const uint8_t* source = located.host[kSide * matrix + row];
      recordSharedAccess(warp, in, kAllLanes, source, kRowBytes, AccessKind::Read);
      std::memcpy(&destination[4 * row], source, kRowBytes);
    }
    if (in.mode.variant) transpose(destination);
  }
}

void storeMatrices(Warp& warp, const Instruction& in, Mask) {
  HostAddresses located = locateRows(warp, in, in.reads - 1, Use::Write);
  for (int matrix = 0; matrix < in.reads - 1; ++matrix) {
    Row source = warp.row(in, matrix);
    if (in.mode.variant) transpose(source);
    for (int row = 0; row < kSide; ++row) {
      uint8_t* to = located.host[kSide * matrix + row];
      bool changed = overwrite(to, reinterpret_cast<uint8_t*>(&source[4 * row]), kRowBytes);
      warp.grid.changes += changed;
      recordSharedAccess(warp, in, kAllLanes, to, kRowBytes, AccessKind::Write, !changed);
    }
  }
}

void moveMatrix(Warp& warp, const Instruction& in, Mask) {
  transpose(warp.row(in, 0) = warp.row(in, 1));
}

void takeCommonModifiers(Decoder& d) {
  d.requireTarget(75);
  for (auto name : {"sync", "aligned", "m8n8", "b16"}) d.requiredChoice({name});
  d.operandCount(2);
}

void decodeLoadOrStore(Decoder& d) {
  const bool loads = d.opcode() == "ldmatrix";
  takeCommonModifiers(d);
  if (!loads) d.requireTarget(90);
  Mode mode;
  mode.variant = d.flag("trans");
  mode.space = takeSpace(d);
  d.require(mode.space == Space::Generic || mode.space == Space::Shared,
            "this works on shared memory only");
  std::vector<Slot> writes, reads;
  for (const Operand& element :
       d.elements(d.operand(loads ? 0 : 1), 1 << d.requiredChoice({"x1", "x2", "x4"}))) {
    if (loads) {
      writes.push_back(d.destination(element, Type::B32));
    } else {
      reads.push_back(d.source(element, Type::B32));
    }
  }
  Address address = d.address(loads ? 1 : 0, mode);
  reads.push_back(address.base);
  Instruction& in = d.emit(loads ? loadMatrices : storeMatrices, writes, reads, mode);
  in.offset = address.offset;
  in.flow = Flow::Aligned;
}

void decodeMove(Decoder& d) {
  takeCommonModifiers(d);
  d.requiredChoice({"trans"});
  d.emitSimple(moveMatrix, Type::B32, {Type::B32}).flow = Flow::Aligned;
}

}  // namespace

void addMatrixMoves(Opcodes& opcodes) {
  for (auto name : {"ldmatrix", "stmatrix"}) opcodes.add(name, decodeLoadOrStore);
  opcodes.add("movmatrix", decodeMove);
}

}  // namespace ptx

// ldmatrix and movmatrix. In an 8x8 matrix of 16-bit elements, lane 4r + c holds columns 2c and 2c
// + 1 of row r.
#include "../run/memory.h"
#include "opcodes.h"
#include "qualifiers.h"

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

// Lane 8m + r gives the address of row r of matrix m. The whole warp counts as reading each row.
void loadMatrices(Warp& warp, const Instruction& in, Mask) {
  auto rowLanes = static_cast<Mask>(lowBits(kSide * in.writes));
  Places places = locate(warp, in, rowLanes, Addresses(warp, in, in.writes), kRowBytes, Use::Read);
  if (Mask elsewhere = rowLanes & ~places.shared) {
    warp.fault(FaultKind::IllegalAddress, in, firstLane(elsewhere),
               "the address of a row is not in shared memory");
  }
  for (int matrix = 0; matrix < in.writes; ++matrix) {
    Row& destination = warp.row(in, matrix);
    for (int row = 0; row < kSide; ++row) {
      const uint8_t* source = places.host[kSide * matrix + row];
      touchShared(warp, in, kAllLanes, source, kRowBytes, AccessKind::Read);
      std::memcpy(&destination[4 * row], source, kRowBytes);
    }
    if (in.mode.variant) transpose(destination);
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

void decodeLoad(Decoder& d) {
  takeCommonModifiers(d);
  Mode mode;
  mode.variant = d.flag("trans");
  mode.space = takeSpace(d);
  d.require(mode.space == Space::Generic || mode.space == Space::Shared,
            "this reads shared memory only");
  std::vector<Slot> destinations;
  for (const Operand& element :
       d.elements(d.operand(0), 1 << d.requiredChoice({"x1", "x2", "x4"}))) {
    destinations.push_back(d.destination(element, Type::B32));
  }
  Address address = d.address(1, mode);
  Instruction& in = d.emit(loadMatrices, destinations, {address.base}, mode);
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
  opcodes.add("ldmatrix", decodeLoad);
  opcodes.add("movmatrix", decodeMove);
}

}  // namespace ptx

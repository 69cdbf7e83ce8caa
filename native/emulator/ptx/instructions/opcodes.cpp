#include "opcodes.h"

namespace ptx {
namespace {

std::optional<Type> lastType(std::string_view opcode) {
  for (size_t dot; (dot = opcode.rfind('.')) != std::string_view::npos;
       opcode = opcode.substr(0, dot)) {
    if (std::optional<Type> type = typeNamed(opcode.substr(dot + 1))) return type;
  }
  return std::nullopt;
}

}  // namespace

const Opcodes& Opcodes::all() {
  // Never destroyed, since a thread may still be loading a module while the process exits.
  static const Opcodes* table = [] {
    auto* opcodes = new Opcodes;
    for (auto addFamily :
         {addAsyncCopy, addAtomics, addBitOperations, addBulkCopies, addClusters, addComparisons,
          addControl, addConversions, addFloatArithmetic, addHalfArithmetic, addIntegerArithmetic,
          addLoadsAndStores, addMatrixMoves, addMma, addMbarriers, addMoves, addSynchronization,
          addWarpCollectives, addWgmma}) {
      addFamily(*opcodes);
    }
    return opcodes;
  }();
  return *table;
}

Opcodes::Match Opcodes::find(std::string_view opcode) const {
  for (size_t length = opcode.size(); length != std::string_view::npos;
       length = opcode.rfind('.', length - 1)) {
    auto found = entries_.find(opcode.substr(0, length));
    if (found == entries_.end()) continue;
    for (const Entry& entry : found->second) {
      std::optional<Type> type = entry.types ? lastType(opcode) : std::nullopt;
      if (!entry.types || (type && entry.types->has(*type))) return {entry.decode, length};
    }
  }
  return {};
}

}  // namespace ptx

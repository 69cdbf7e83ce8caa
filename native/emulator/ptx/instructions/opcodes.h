// The table from opcode to decoder. To add a family of instructions, write a file with an add
// function, declare that below, and call it in opcodes.cpp.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/types.h"

namespace ptx {

class Decoder;

class Opcodes {
 public:
  using Decode = void (*)(Decoder&);
  struct Match {
    Decode decode = nullptr;
    size_t length = 0;  // the length of the opcode without its modifiers
  };

  static const Opcodes& all();

  // The name may have dots, as "cp.async" does. The longest name that fits a statement wins.
  void add(std::string_view name, Decode decode) {
    entries_[name].push_back({decode, std::nullopt});
  }
  // For a name that several families share, such as "add". The statement's last type selects the
  // decoder.
  void add(std::string_view name, TypeSet types, Decode decode) {
    entries_[name].push_back({decode, types});
  }

  Match find(std::string_view opcode) const;

 private:
  struct Entry {
    Decode decode;
    std::optional<TypeSet> types;
  };

  std::unordered_map<std::string_view, std::vector<Entry>> entries_;
};

void addAsyncCopy(Opcodes&);
void addAtomics(Opcodes&);
void addBitOperations(Opcodes&);
void addBulkCopies(Opcodes&);
void addClusters(Opcodes&);
void addComparisons(Opcodes&);
void addControl(Opcodes&);
void addConversions(Opcodes&);
void addFloatArithmetic(Opcodes&);
void addHalfArithmetic(Opcodes&);
void addIntegerArithmetic(Opcodes&);
void addLoadsAndStores(Opcodes&);
void addMatrixMoves(Opcodes&);
void addMma(Opcodes&);
void addMbarriers(Opcodes&);
void addMoves(Opcodes&);
void addSynchronization(Opcodes&);
void addWarpCollectives(Opcodes&);
void addWgmma(Opcodes&);

}  // namespace ptx

// Turns parsed statements into executable steps. The decode functions in instructions/ use a
// Decoder to read a statement's modifiers and operands, and to emit its steps.
#pragma once

#include <map>

#include "body.h"

namespace ptx {

struct Address {
  Slot base;
  int64_t offset;
};

class Decoder {
 public:
  Decoder(const Program& program, Body& body, Function& function);

  void decodeAll();

  [[noreturn]] void fail(const std::string& problem) const;
  void require(bool condition, const char* problem) const;
  void requireTarget(int architecture) const;
  void requireHopper() const;
  Function& function() { return function_; }
  std::string_view opcode() const { return opcode_; }

  // Each of these consumes a modifier of the statement. A modifier that is left over is an error.
  bool flag(std::string_view name);
  int choice(std::initializer_list<std::string_view> names);  // the index of the name found, or -1
  int requiredChoice(std::initializer_list<std::string_view> names);
  std::string_view takeStartingWith(std::string_view prefix);  // empty if there is none
  Type type(TypeSet allowed);
  std::optional<Rounding> rounding();

  void operandCount(size_t least, size_t most) const;
  void operandCount(size_t count) const { operandCount(count, count); }
  bool has(size_t index) const { return index < statement_->operands.size(); }
  const Operand& operand(size_t index) const;
  // The elements of a vector operand, of which there must be `count`. A scalar counts as one.
  std::vector<Operand> elements(const Operand& operand, size_t count) const;
  // How many elements a vector operand has, or 0 if it is a scalar.
  size_t vectorLength(const Operand& operand) const;
  // The two sides of "a|b". Where there is only one, the other is the sink "_".
  std::pair<const Operand&, const Operand&> pair(size_t index) const;
  std::optional<Symbol> lookUp(const Operand& operand) const;
  Symbol symbol(const Operand& operand, Symbol::Kind kind, const char* what) const;
  // The width of a register operand, or 0 for any other operand.
  int registerBits(const Operand& operand) const;
  uint64_t immediate(size_t index) const;

  Slot source(const Operand& operand, Type type);
  Slot source(size_t index, Type type) { return source(operand(index), type); }
  Slot destination(const Operand& operand, Type type);
  Slot destination(size_t index, Type type) { return destination(operand(index), type); }
  // These accept a register that is wider than the type, as ld, st and cvt do. The step must extend
  // its result to 32 bits. For a 64-bit register, the decoder adds a step that extends it further.
  Slot wideSource(const Operand& operand, Type type);
  Slot wideDestination(const Operand& operand, Type type);
  // Resolves an address operand. Sets `mode.wideAddress`, and sets `mode.space` to the variable's
  // space, which is local memory for the .param variable of a call.
  Address address(size_t index, Mode& mode) { return address(operand(index), mode); }
  Address address(const Operand& operand, Mode& mode);

  Slot constant(uint64_t value) { return frameConstant(FrameConstant::Kind::Constant, value); }
  Slot temporary(Type type);
  Slot carry();

  // Appends a step. The returned reference is valid until the next step is emitted.
  Instruction& emit(Handler handler, const std::vector<Slot>& writes,
                    const std::vector<Slot>& reads, Mode mode = {});
  Instruction& emit(Flow flow, const std::vector<Slot>& reads = {});
  void emitCollective(CollectiveHandler handler, const std::vector<Slot>& writes,
                      const std::vector<Slot>& reads, Mode mode);
  // Emits a step that writes a new temporary, and returns the temporary.
  Slot compute(Handler handler, Type type, const std::vector<Slot>& reads, Mode mode = {});
  // Emits a step for a statement whose operands are exactly one destination and these sources.
  Instruction& emitSimple(Handler handler, Type result, std::initializer_list<Type> sources,
                          Mode mode = {});

 private:
  struct Extension {
    Slot from, to;
    bool isSigned;
  };

  void decode(const Body::Entry& entry);
  void decodeGuard();
  void finish(const std::vector<uint32_t>& firstSteps);
  Slot frameConstant(FrameConstant::Kind kind, uint64_t value);
  Slot registerOf(const Operand& operand, Type type, bool mayBeWider) const;
  Slot addressOf(const Symbol& variable);

  const Program& program_;
  Body& body_;
  Function& function_;
  std::map<std::pair<FrameConstant::Kind, uint64_t>, Slot> constants_;
  std::vector<bool> temporaries_;
  Slot carry_ = kNoSlot;

  const Statement* statement_ = nullptr;
  const Scope* scope_ = nullptr;
  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  Slot guard_ = kNoSlot;
  std::vector<Extension> extensions_;
};

}  // namespace ptx

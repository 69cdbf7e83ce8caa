// Branches, calls and exits. They are only decoded here: Warp::advance executes them.
#include "opcodes.h"
#include "ptx/parse/decoder.h"
#include "ptx/run/warp.h"

namespace ptx {
namespace {

// Compilers put .uni on branches that only part of a warp reaches, so it is not checked.
void decodeBranch(Decoder& d) {
  d.flag("uni");
  d.operandCount(1);
  uint32_t statement = d.symbol(d.operand(0), Symbol::Kind::Label, "label").index;
  d.emit(Flow::Branch).target = statement;
}

void decodeBranchByTable(Decoder& d) {
  d.flag("uni");
  d.operandCount(2);
  uint32_t table =
      d.symbol(d.operand(1), Symbol::Kind::BranchTable, "list of branch targets").index;
  d.emit(Flow::BranchTable, {d.source(0, Type::U32)}).target = table;
}

// Reads the parameter list at operand `index`, if there is one, and advances `index` past it.
std::vector<Span> takeParameters(Decoder& d, size_t& index) {
  std::vector<Span> spans;
  if (!d.has(index) || d.operand(index).kind != Operand::Kind::List) return spans;
  for (const Operand& item : d.operand(index++).items) {
    Symbol variable = d.symbol(item, Symbol::Kind::Variable, ".param variable");
    d.require(variable.space == Space::Local,
              "a call's parameters must be .param variables of the caller");
    spans.push_back({variable.index, variable.size});
  }
  return spans;
}

void decodeCall(Decoder& d) {
  d.flag("uni");
  CallSite site;
  size_t index = 0;
  site.results = takeParameters(d, index);
  const Operand& callee = d.operand(index++);
  site.arguments = takeParameters(d, index);
  std::vector<Slot> reads;
  if (d.registerBits(callee)) {
    reads.push_back(d.source(callee, Type::U64));
  } else {
    site.callee = d.symbol(callee, Symbol::Kind::Function, "function").index;
  }
  d.operandCount(index + reads.size());
  d.emit(Flow::Call, reads).target = d.function().calls.size();
  d.function().calls.push_back(std::move(site));
}

void decodeReturn(Decoder& d) {
  d.flag("uni");
  d.operandCount(0);
  d.emit(d.opcode() == "exit" || d.function().isKernel ? Flow::Exit : Flow::Return);
}

void trap(Warp& warp, const Instruction& in, Mask active) {
  warp.fault(FaultKind::Trap, in, firstLane(active), "the kernel executed a trap");
}

void decodeTrap(Decoder& d) {
  d.operandCount(0);
  d.emit(trap, {}, {});
}

}  // namespace

void addControl(Opcodes& opcodes) {
  opcodes.add("bra", decodeBranch);
  opcodes.add("brx.idx", decodeBranchByTable);
  opcodes.add("call", decodeCall);
  for (auto name : {"ret", "exit"}) opcodes.add(name, decodeReturn);
  for (auto name : {"trap", "brkpt"}) opcodes.add(name, decodeTrap);
}

}  // namespace ptx

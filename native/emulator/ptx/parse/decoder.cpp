// The Decoder's loop over a function's statements, its reading of modifiers, and its emitting of
// steps. Operands are resolved in operands.cpp.
#include "decoder.h"

#include <algorithm>

#include "control_flow.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/opcodes.h"
#include "register_allocation.h"

namespace ptx {
namespace {

bool mentions(const std::vector<Operand>& operands, std::string_view name) {
  return std::any_of(operands.begin(), operands.end(), [&](const Operand& operand) {
    return operand.name == name || mentions(operand.items, name);
  });
}

}  // namespace

void decodeBody(const Program& program, Body& body, Function& function) {
  Decoder(program, body, function).decodeAll();
}

Decoder::Decoder(const Program& program, Body& body, Function& function)
    : program_(program), body_(body), function_(function) {}

void Decoder::decodeAll() {
  Statement closingBrace{body_.lastLine, std::nullopt, "ret", {}};
  body_.entries.push_back({closingBrace, &body_.scopes.front()});
  function_.code.reserve(body_.entries.size());
  std::vector<uint32_t> firstSteps;
  for (const Body::Entry& entry : body_.entries) {
    firstSteps.push_back(function_.code.size());
    decode(entry);
  }
  finish(firstSteps);
}

void Decoder::decode(const Body::Entry& entry) {
  statement_ = &entry.statement;
  scope_ = entry.scope;
  Opcodes::Match match = Opcodes::all().find(statement_->opcode);
  if (!match.decode) fail("unknown or unsupported instruction");
  opcode_ = statement_->opcode.substr(0, match.length);
  modifiers_.clear();
  for (std::string_view rest = statement_->opcode.substr(match.length); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
  decodeGuard();
  match.decode(*this);
  if (!modifiers_.empty())
    fail("the modifier ." + std::string(modifiers_.front()) + " is unknown or not allowed here");
  for (const Extension& extension : extensions_) {
    emit(extension.isSigned ? lanewise<cast<int64_t, int32_t>> : lanewise<cast<uint64_t, uint32_t>>,
         {extension.to}, {extension.from});
  }
  extensions_.clear();
}

void Decoder::decodeGuard() {
  guard_ = kNoSlot;
  if (!statement_->guard) return;
  Slot guard = registerOf(*statement_->guard, Type::Pred, false);
  // Copy the guard if the statement also has it as an operand. Otherwise one of the statement's
  // steps could change the guard of the next.
  bool mayChange = mentions(statement_->operands, statement_->guard->name);
  guard_ = mayChange ? compute(copyHandler(Type::Pred), Type::Pred, {guard}) : guard;
}

void Decoder::finish(const std::vector<uint32_t>& firstSteps) {
  const Slot* operands = function_.operands.data();
  for (Instruction& in : function_.code) {
    in.operands = operands;
    operands += in.writes + in.reads;
    if (in.flow == Flow::Branch) in.target = firstSteps[in.target];
  }
  for (const Body::LabelList& list : body_.branchTables) {
    std::vector<uint32_t>& table = function_.branchTables.emplace_back();
    for (std::string_view name : list.labels) {
      std::optional<Symbol> label = list.scope->find(name);
      if (!label || label->kind != Symbol::Kind::Label)
        throw ParseError(list.line, quoted(name) + " is not a label");
      table.push_back(firstSteps[label->index]);
    }
  }
  std::vector<BasicBlock> blocks = findBasicBlocks(function_);
  rankForReconvergence(blocks, function_);
  temporaries_.resize(body_.slotBits.size());
  listWgmmaUses(body_.slotBits, function_);
  allocateRegisters(blocks, body_.slotBits, temporaries_, function_);
}

void Decoder::fail(const std::string& problem) const {
  throw ParseError(statement_->line, std::string(statement_->opcode) + ": " + problem);
}

void Decoder::require(bool condition, const char* problem) const {
  if (!condition) fail(problem);
}

void Decoder::requireTarget(int architecture) const {
  if (program_.target >= architecture) return;
  fail("this needs .target sm_" + std::to_string(architecture) +
       " or later, but the module's is sm_" + std::to_string(program_.target));
}

void Decoder::requireHopper() const {
  require(program_.target == 90 && program_.architectureSpecific, "this needs .target sm_90a");
}

bool Decoder::flag(std::string_view name) { return choice({name}) == 0; }

int Decoder::choice(std::initializer_list<std::string_view> names) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    auto name = std::find(names.begin(), names.end(), *modifier);
    if (name == names.end()) continue;
    modifiers_.erase(modifier);
    return static_cast<int>(name - names.begin());
  }
  return -1;
}

std::string_view Decoder::takeStartingWith(std::string_view prefix) {
  auto found = std::find_if(modifiers_.begin(), modifiers_.end(), [&](std::string_view modifier) {
    return modifier.substr(0, prefix.size()) == prefix;
  });
  if (found == modifiers_.end()) return {};
  std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

int Decoder::requiredChoice(std::initializer_list<std::string_view> names) {
  int chosen = choice(names);
  if (chosen >= 0) return chosen;
  std::string list;
  for (std::string_view name : names) list += (list.empty() ? "." : " or .") + std::string(name);
  fail("this needs " + list);
}

Type Decoder::type(TypeSet allowed) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    std::optional<Type> type = typeNamed(*modifier);
    if (!type) continue;
    if (!allowed.has(*type))
      fail("the type ." + std::string(*modifier) + " is not allowed or not supported here");
    modifiers_.erase(modifier);
    return *type;
  }
  fail("a type is missing, unknown or not supported");
}

std::optional<Rounding> Decoder::rounding() {
  int chosen = choice({"rn", "rz", "rm", "rp"});
  return chosen < 0 ? std::nullopt : std::optional(static_cast<Rounding>(chosen));
}

Slot Decoder::frameConstant(FrameConstant::Kind kind, uint64_t value) {
  auto [entry, added] = constants_.try_emplace({kind, value}, body_.slotBits.size());
  if (added) {
    body_.slotBits.push_back(0);
    function_.constants.push_back({kind, value, entry->second});
  }
  return entry->second;
}

Slot Decoder::temporary(Type type) {
  temporaries_.resize(body_.slotBits.size());
  temporaries_.push_back(true);
  body_.slotBits.push_back(bitsOf(type));
  return body_.slotBits.size() - 1;
}

Slot Decoder::carry() {
  if (carry_ == kNoSlot) {
    carry_ = body_.slotBits.size();
    body_.slotBits.push_back(1);
  }
  return carry_;
}

Instruction& Decoder::emit(Handler handler, const std::vector<Slot>& writes,
                           const std::vector<Slot>& reads, Mode mode) {
  function_.operands.insert(function_.operands.end(), writes.begin(), writes.end());
  function_.operands.insert(function_.operands.end(), reads.begin(), reads.end());
  Instruction& in = function_.code.emplace_back();
  in.execute = handler;
  in.writes = writes.size();
  in.reads = reads.size();
  in.guard = guard_;
  in.guardNegated = guard_ != kNoSlot && statement_->guard->negated;
  in.line = statement_->line;
  in.mode = mode;
  if (opcode_ == "mov" || opcode_ == "prmt") in.role = Role::Renames;
  return in;
}

Instruction& Decoder::emit(Flow flow, const std::vector<Slot>& reads) {
  Instruction& in = emit(nullptr, {}, reads);
  in.flow = flow;
  return in;
}

void Decoder::emitCollective(CollectiveHandler handler, const std::vector<Slot>& writes,
                             const std::vector<Slot>& reads, Mode mode) {
  Instruction& in = emit(nullptr, writes, reads, mode);
  in.flow = Flow::Collective;
  in.collective = handler;
}

Slot Decoder::compute(Handler handler, Type type, const std::vector<Slot>& reads, Mode mode) {
  Slot result = temporary(type);
  emit(handler, {result}, reads, mode);
  return result;
}

Instruction& Decoder::emitSimple(Handler handler, Type result, std::initializer_list<Type> sources,
                                 Mode mode) {
  operandCount(1 + sources.size());
  std::vector<Slot> reads;
  reads.reserve(sources.size());
  for (Type type : sources) reads.push_back(source(1 + reads.size(), type));
  return emit(handler, {destination(0, result)}, reads, mode);
}

}  // namespace ptx

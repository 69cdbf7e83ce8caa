// A module in decoded form: what parse/ produces and run/ executes.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "lanes.h"
#include "ptx.h"
#include "types.h"

namespace ptx {

class Warp;
class Meeting;
struct Instruction;

// Where each state space lies among generic addresses. Global and constant addresses are already
// generic.
inline constexpr uint64_t kWindowBytes = uint64_t{1} << 32;
inline constexpr uint64_t kFirstWindow = uint64_t{1} << 63;
constexpr uint64_t windowOf(Space space) {
  return space < Space::Shared ? 0 : kFirstWindow + kWindowBytes * static_cast<int>(space);
}
constexpr Space spaceOf(uint64_t generic) {
  bool windowed =
      generic >= windowOf(Space::Shared) && generic < windowOf(Space::Param) + kWindowBytes;
  return windowed ? static_cast<Space>((generic - kFirstWindow) / kWindowBytes) : Space::Global;
}
inline constexpr uint64_t kFunctionWindow = kFirstWindow + 16 * kWindowBytes;

// Shared and local memory start above 0, so that a null address faults.
inline constexpr uint32_t kSharedBase = 1024;
inline constexpr uint32_t kLocalBase = 1024;

// Names a register or a constant: first by its number in the function, and after allocation by its
// row in the frame.
using Slot = uint32_t;
inline constexpr Slot kNoSlot = ~Slot{0};

using Handler = void (*)(Warp&, const Instruction&, Mask active);
using CollectiveHandler = void (*)(Warp&, const Instruction&, const Meeting&);

enum class Flow : uint8_t {
  Plain,
  Aligned,     // needs all 32 lanes at this instruction
  Collective,  // waits for the lanes that its last operand names
  Branch,
  BranchTable,
  Call,
  Return,
  Exit,
};

enum class Order : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease };

// What an instruction is to the registers that a wgmma names. One that only renames or packs
// values may follow the wgmma.fence, since compilers put it there and ptxas allows for that.
enum class Role : uint8_t { Ordinary, Renames, Product };

// A step's access to a register that some wgmma of its function names.
struct Watch {
  uint32_t id;
  bool writes;
};

// An instruction's modifiers. Each family reads those that it set.
struct Mode {
  Type type = Type::B32;
  Type sourceType = Type::B32;
  Space space = Space::Generic;
  Order order = Order::Weak;
  Rounding rounding = Rounding::NearestEven;
  uint8_t variant = 0;
  uint8_t count = 1;
  bool aligned = false;
  bool wideAddress = false;
  bool flush = false;
  bool saturate = false;
  bool finite = false;
  bool relu = false;
  bool keepNaN = false;
  bool xorSign = false;
};

// One step for a warp. A PTX instruction decodes to one step, or to a few that pass values in
// temporary registers.
struct Instruction {
  Handler execute = nullptr;
  union {
    Handler wrapped = nullptr;
    CollectiveHandler collective;
  };
  const Slot* operands = nullptr;  // those written, then those read
  int64_t offset = 0;              // added to the address operand
  Slot guard = kNoSlot;
  uint32_t target = 0;  // an index into the code, the branch tables or the call sites
  uint32_t watch = 0;   // an index into the function's watches, whose first is empty
  int line = 0;
  // Diverged lanes run in ascending rank, which makes them meet again. Lanes that come here to
  // begin another lap of a loop take lapRank, which is after the loop's body.
  uint32_t rank = 0, lapRank = 0;
  uint16_t writes = 0, reads = 0;
  Flow flow = Flow::Plain;
  Role role = Role::Ordinary;
  bool guardNegated = false;
  bool leader = false;  // starts a basic block
  Mode mode;
};

// A value that is fixed for the life of a frame. It takes two rows.
struct Preset {
  enum class Kind : uint8_t { Constant, GlobalVariable, SharedVariable, FrameOffset };
  Kind kind;
  uint64_t value;
  Slot slot;
};

// Part of a frame's local memory, which also holds the .param variables of calls.
struct Span {
  uint32_t offset, size;
};

struct CallSite {
  std::optional<uint32_t> callee;  // none if the operand gives it
  std::vector<Span> results, arguments;
};

// A function that the system provides. It gets one lane's local memory for the calling frame.
using SystemCall = void (*)(Warp&, const Instruction&, int lane, const CallSite&,
                            uint8_t* frameMemory);

struct Function {
  std::string name;
  bool isKernel = false;
  SystemCall system = nullptr;
  std::vector<Span> results, arguments;
  uint32_t localBytes = 0;  // .local variables alone
  uint32_t frameBytes = 0;

  std::vector<Instruction> code;  // empty if the function is only declared
  std::vector<Slot> operands;
  std::vector<std::vector<uint32_t>> branchTables;
  std::vector<CallSite> calls;
  std::vector<Preset> presets;
  std::vector<std::vector<Watch>> watches;
  uint32_t watchedRegisters = 0;
  uint32_t registerRows = 0;  // the presets' rows follow these

  std::vector<uint32_t> sharedAddresses;  // for a kernel, of each of Program::sharedVariables
};

struct SharedVariable {
  uint32_t size, alignment;
  bool dynamic;
};

struct Initializer {
  // Holds `size` bytes of a variable's address plus the addend, from bit `shift` up.
  struct Relocation {
    uint64_t offset, addend;
    uint32_t variable;
    int size, shift;
  };
  std::vector<uint8_t> bytes;
  std::vector<Relocation> relocations;
};

struct Program {
  std::string text;
  int version = 0, target = 0;
  bool architectureSpecific = false;
  std::deque<Function> functions;
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
  std::vector<Initializer> initializers;  // one for each variable
  std::vector<SharedVariable> sharedVariables;

  // Without its comment, and with single spaces.
  std::string lineText(int line) const;
};

}  // namespace ptx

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
class LaneGroup;
struct Instruction;

// Shared, local and parameter memory each have a 4 GiB window in the generic address space. Global
// and constant addresses are generic addresses as they are.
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

// The top byte of a shared address is its tag: 0 for the thread's own block, and otherwise one more
// than the rank of the block that mapa has mapped it to.
inline constexpr int kTagShift = 24;
constexpr uint32_t tagOf(uint64_t address) { return static_cast<uint32_t>(address) >> kTagShift; }
constexpr uint64_t withTag(uint64_t address, uint8_t tag) {
  return (address & ~(uint64_t{0xFF} << kTagShift)) | uint64_t{tag} << kTagShift;
}

// Identifies a register or a FrameConstant. During decoding it is a number within the function.
// After register allocation it is an index into the frame's rows.
using Slot = uint32_t;
inline constexpr Slot kNoSlot = ~Slot{0};

using Handler = void (*)(Warp&, const Instruction&, Mask active);
using CollectiveHandler = void (*)(Warp&, const Instruction&, const LaneGroup&);

enum class Flow : uint8_t {
  Plain,
  Aligned,     // needs all 32 lanes at this instruction
  Collective,  // waits for the lanes in its member mask, the last operand
  Branch,
  BranchTable,
  Call,
  Return,
  Exit,
  // These two do nothing unless blocks interleave. Then they pause the warp.
  BeforeTicket,  // comes before an atomic that may take a ticket from a counter in global memory
  AfterSignal,   // comes after a write to global memory that may end another block's spin
};

enum class Order : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease };

// How an instruction is checked against the registers of a wgmma. `Renames` is mov and prmt, which
// only move or pack values. They may come after the wgmma.fence, because compilers put them there
// and ptxas allows for that.
enum class Role : uint8_t { Ordinary, Renames, Wgmma };

// An instruction's access to a register that some wgmma in the same function uses.
struct WgmmaUse {
  uint32_t id;
  bool writes;
};

// An instruction's modifiers. A handler reads only the fields that its decoder set, and `variant`
// and `count` mean something different for each opcode.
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
  bool remote = false;  // a shared address may be in another block of the cluster
  bool flush = false;
  bool saturate = false;
  bool finite = false;
  bool relu = false;
  bool keepNaN = false;
  bool xorSign = false;
};

// One step that a warp executes. A PTX instruction decodes to one step, or to a few steps that pass
// values in temporary registers.
struct Instruction {
  Handler execute = nullptr;
  union {
    Handler wrapped = nullptr;
    CollectiveHandler collective;
  };
  const Slot* operands = nullptr;  // the destinations, then the sources
  int64_t offset = 0;              // added to the address operand
  Slot guard = kNoSlot;
  uint32_t target = 0;    // an index into the code, the branch tables or the call sites
  uint32_t wgmmaUse = 0;  // an index into Function::wgmmaUses, or 0 for none
  int line = 0;
  // Of a warp's diverged paths, the one with the lowest rank runs first, which makes them
  // reconverge. Lanes that reach this instruction by a loop's back edge take `backEdgeRank`
  // instead, which is higher than every rank in the loop's body.
  uint32_t rank = 0, backEdgeRank = 0;
  uint16_t writes = 0, reads = 0;
  Flow flow = Flow::Plain;
  Role role = Role::Ordinary;
  bool guardNegated = false;
  bool leader = false;  // starts a basic block
  Mode mode;
};

// A constant or a variable's address, which does not change during the life of a frame. It takes
// two rows.
struct FrameConstant {
  enum class Kind : uint8_t { Constant, GlobalVariable, SharedVariable, FrameOffset };
  Kind kind;
  uint64_t value;
  Slot slot;
};

// A range of a frame's local memory. The .param variables of calls are in local memory too.
struct Span {
  uint32_t offset, size;
};

struct CallSite {
  std::optional<uint32_t> callee;  // empty for an indirect call
  std::vector<Span> results, arguments;
};

// A built-in device function, such as vprintf. `frameMemory` is the calling frame's local memory in
// this lane.
using SystemCall = void (*)(Warp&, const Instruction&, int lane, const CallSite&,
                            uint8_t* frameMemory);

struct Function {
  std::string name;
  bool isKernel = false;
  SystemCall system = nullptr;
  std::vector<Span> results, arguments;
  uint32_t localBytes = 0;  // the .local variables only
  uint32_t frameBytes = 0;

  std::vector<Instruction> code;  // empty if the function is only declared
  std::vector<Slot> operands;
  std::vector<std::vector<uint32_t>> branchTables;
  std::vector<CallSite> calls;
  std::vector<FrameConstant> constants;
  std::vector<std::vector<WgmmaUse>> wgmmaUses;
  uint32_t wgmmaRegisterCount = 0;
  uint32_t registerRows = 0;  // the rows of `constants` follow these

  // In a kernel, the address of each of Program::sharedVariables.
  std::vector<uint32_t> sharedAddresses;
};

struct SharedVariable {
  uint32_t size, alignment;
  bool dynamic;
};

struct Initializer {
  // A place in the initial value that holds a variable's address: `size` bytes of (address +
  // addend) >> shift.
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
  bool architectureSpecific = false;  // true for a target such as sm_90a
  std::deque<Function> functions;
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
  std::vector<Initializer> initializers;  // one for each variable
  std::vector<SharedVariable> sharedVariables;

  // The text of a PTX line, without its comment and with runs of spaces collapsed.
  std::string lineText(int line) const;
};

}  // namespace ptx

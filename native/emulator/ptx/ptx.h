// The PTX interpreter's only public header: parse a module, then run its kernels on the calling
// thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;
  uint64_t count() const { return uint64_t{x} * y * z; }
};

// Thrown for text that is not PTX, or that uses a feature which the interpreter or the module's
// .target lacks. what() names the line.
class ParseError : public std::runtime_error {
 public:
  ParseError(int line, const std::string& message)
      : std::runtime_error("PTX line " + std::to_string(line) + ": " + message), line(line) {}
  int line;
};

struct Parameter {
  std::string name;
  uint32_t offset = 0, size = 0, alignment = 1;
};

// The most blocks that a cluster may have on every GPU with clusters.
inline constexpr uint32_t kMaxClusterBlocks = 8;

struct Function;

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  uint32_t staticSharedBytes = 0;
  uint32_t localBytes = 0;
  std::optional<Dim3> maxThreads;       // .maxntid, which limits only the product of the extents
  std::optional<Dim3> requiredThreads;  // .reqntid
  uint32_t maxRegisters = 0;            // .maxnreg, or 0
  uint32_t minBlocksPerSm = 0;          // .minnctapersm, or 0
  std::optional<Dim3> cluster;          // .reqnctapercluster
  bool needsCluster = false;            // .explicitcluster
  const Function* body = nullptr;
};

// A module-scope .global or .const variable. The code that loads the module must allocate device
// memory for it.
struct Variable {
  std::string name;
  bool constant = false;
  uint64_t size = 0;
  uint32_t alignment = 1;
};

struct Program;

// Immutable, so any number of threads may run its kernels at once.
class Module {
 public:
  // Throws ParseError.
  static std::shared_ptr<const Module> parse(std::string_view text);

  explicit Module(std::unique_ptr<Program> program);
  ~Module();

  int version() const;  // 90 for ".version 9.0"
  int target() const;   // 80 for ".target sm_80"
  const std::vector<Kernel>& kernels() const;
  const Kernel* findKernel(std::string_view name) const;  // null if there is none
  const std::vector<Variable>& variables() const;

  // The first contents of variables()[index], which may hold the addresses of the other variables.
  std::vector<uint8_t> initialBytes(size_t index,
                                    const std::vector<uint64_t>& variableAddresses) const;

  const Program& program() const { return *program_; }

 private:
  std::unique_ptr<Program> program_;
};

// The interpreter's access to global memory, which the caller provides. It must not use addresses
// from 2^63 up: they are the generic windows of the other state spaces.
class GlobalMemory {
 public:
  struct Range {
    uint64_t base = 0, size = 0;  // size is 0 if the address is invalid
    uint8_t* host = nullptr;      // the host address of `base`, aligned like it up to 16 bytes
    bool writable = true;
    // Why the address is invalid, such as "4 bytes past the end of an allocation of 64 bytes".
    std::string problem;
  };

  virtual ~GlobalMemory() = default;

  // Returns the range that contains the address. Its host memory must stay mapped until ptx::run
  // returns.
  virtual Range find(uint64_t address) = 0;
};

struct Launch {
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  std::vector<uint8_t> parameters;          // Kernel::parameterBytes long
  std::vector<uint64_t> variableAddresses;  // one for each of Module::variables()
  int architecture = 80;
  int multiprocessors = 108;
  // How many blocks, or clusters, start together and take turns at global atomics and spins.
  int interleavedBlocks = 1;
  // If given, the run ends with FaultKind::Cancelled soon after this becomes true.
  const std::atomic<bool>* cancelled = nullptr;
};

enum class FaultKind {
  // Out-of-bounds, freed or read-only memory, in any state space.
  IllegalAddress,
  MisalignedAddress,
  // A divergent .aligned instruction, a bad member mask or a bad operand value.
  IllegalInstruction,
  // Unordered accesses to shared memory, or an access to memory or registers that an asynchronous
  // operation is still using.
  Race,
  // A barrier that cannot complete, or a spin loop that cannot end.
  Deadlock,
  Trap,
  Assert,  // a failed device-side assert()
  StackOverflow,
  Cancelled,
};

// A fault in a kernel. what() is one line with the problem and every field of the site.
class Fault : public std::runtime_error {
 public:
  struct Site {
    std::string kernel;
    int line = 0;
    std::string text;  // the text of that PTX line
    Dim3 block, thread;
  };

  Fault(FaultKind kind, Site site, const std::string& problem);

  FaultKind kind;
  Site site;
};

struct Statistics {
  uint64_t warpInstructions = 0;
  uint64_t bankConflicts =
      // The extra passes over shared memory that bank conflicts caused.
      0;
  std::map<int, uint64_t> bankConflictsByLine;
};

// Runs the whole grid, and throws Fault at the first fault. The caller must have checked the launch
// against the device's limits.
Statistics run(const Module& module, const Kernel& kernel, const Launch& launch,
               GlobalMemory& memory);

}  // namespace ptx

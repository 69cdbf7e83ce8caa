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

// Text that is not PTX, or that uses what the interpreter or the module's own target lacks. what()
// names the line.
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
  const Function* body = nullptr;
};

// A module-scope .global or .const variable. Whoever loads the module gives each one device memory.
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

  int version() const;                // 90 for ".version 9.0"
  int target() const;                 // 80 for ".target sm_80"
  bool architectureSpecific() const;  // as in sm_90a, which runs on that architecture alone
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

// Device addresses from 2^63 up are the interpreter's own: its generic windows onto the other state
// spaces.
class GlobalMemory {
 public:
  struct Range {
    uint64_t base = 0, size = 0;  // size is 0 if the address is invalid
    uint8_t* host = nullptr;      // where base lies; aligned like base, up to 16 bytes
    bool writable = true;
    std::string problem;  // why the address is invalid, such as "4 bytes past the end of an
                          // allocation of 64 bytes"
  };

  virtual ~GlobalMemory() = default;

  // The range that holds the address. It must stay mapped until the run that asked for it returns.
  virtual Range find(uint64_t address) = 0;
};

struct Launch {
  Dim3 grid, block;
  uint32_t dynamicSharedBytes = 0;
  std::vector<uint8_t> parameters;          // Kernel::parameterBytes of them
  std::vector<uint64_t> variableAddresses;  // one for each of Module::variables()
  int architecture = 80;
  int multiprocessors = 108;
  // If given, the run ends with FaultKind::Cancelled soon after this becomes true.
  const std::atomic<bool>* cancelled = nullptr;
};

enum class FaultKind {
  IllegalAddress,      // out of bounds, freed or read-only, in any state space
  MisalignedAddress,   //
  IllegalInstruction,  // a divergent .aligned instruction, a bad member mask or a bad operand value
  Race,      // unordered accesses to shared memory, or a touch of what asynchronous work still owns
  Deadlock,  // a barrier that cannot complete, or spinning that cannot end
  Trap,      //
  Assert,    // a failed device-side assert()
  StackOverflow,  //
  Cancelled,
};

// what() is one line that holds all of the fields.
class Fault : public std::runtime_error {
 public:
  struct Site {
    std::string kernel;
    int line = 0;
    std::string text;  // of that PTX line
    Dim3 block, thread;
  };

  Fault(FaultKind kind, Site site, const std::string& problem);

  FaultKind kind;
  Site site;
};

struct Statistics {
  uint64_t warpInstructions = 0;
  uint64_t bankConflicts =
      0;  // passes over shared memory beyond the fewest that the accesses' widths allow
  std::map<int, uint64_t> bankConflictsByLine;
};

// Runs the whole grid, and throws Fault at the first one. The caller has checked the launch against
// the device's limits.
Statistics run(const Module& module, const Kernel& kernel, const Launch& launch,
               GlobalMemory& memory);

}  // namespace ptx

#include "linker.h"

#include <algorithm>
#include <set>

namespace ptx {
namespace {

constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;

bool sameSizes(const std::vector<Span>& a, const std::vector<Span>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Span x, Span y) { return x.size == y.size; });
}

void collectReachable(const Program& program, const Function& function,
                      std::set<const Function*>& reached) {
  if (!reached.insert(&function).second) return;
  for (const CallSite& call : function.calls) {
    if (call.callee) {
      collectReachable(program, program.functions[*call.callee], reached);
      continue;
    }
    for (const Function& candidate : program.functions) {
      if (!callProblem(call, candidate)) collectReachable(program, candidate, reached);
    }
  }
}

void layOut(const Program& program, Kernel& kernel, Function& body) {
  std::set<const Function*> reached;
  collectReachable(program, body, reached);
  std::set<size_t> used;
  for (const Function* function : reached) {
    kernel.localBytes += function->localBytes;
    for (const FrameConstant& frameConstant : function->constants) {
      if (frameConstant.kind == FrameConstant::Kind::SharedVariable)
        used.insert(frameConstant.value);
    }
  }

  body.sharedAddresses.resize(program.sharedVariables.size());
  uint64_t end = 0;
  uint32_t dynamicAlignment = 1;
  for (size_t index : used) {
    const SharedVariable& variable = program.sharedVariables[index];
    if (variable.dynamic) {
      dynamicAlignment = std::max({dynamicAlignment, variable.alignment, 16u});
    } else {
      end = alignUp(end, variable.alignment);
      body.sharedAddresses[index] = kSharedBase + end;
      end += variable.size;
    }
  }
  if (end > kMaxStaticSharedBytes && !program.architectureSpecific) {
    throw ParseError(body.code.front().line,
                     kernel.name + " has " + std::to_string(end) +
                         " bytes of static shared memory; more than 48 KiB must be dynamic");
  }
  kernel.staticSharedBytes = alignUp(end, dynamicAlignment);
  for (size_t index : used) {
    if (program.sharedVariables[index].dynamic)
      body.sharedAddresses[index] = kSharedBase + kernel.staticSharedBytes;
  }
}

}  // namespace

std::optional<std::string> callProblem(const CallSite& call, const Function& callee) {
  if (callee.isKernel) return callee.name + " is a kernel, which cannot be called";
  if (callee.code.empty() && !callee.system)
    return "the function " + callee.name + " is not defined in this module";
  if (!sameSizes(call.arguments, callee.arguments) || !sameSizes(call.results, callee.results)) {
    return "the call's parameters differ in number or size from those of " + callee.name;
  }
  return std::nullopt;
}

void link(Program& program) {
  for (const Function& function : program.functions) {
    for (const Instruction& in : function.code) {
      if (in.flow != Flow::Call || !function.calls[in.target].callee) continue;
      const CallSite& call = function.calls[in.target];
      if (auto problem = callProblem(call, program.functions[*call.callee]))
        throw ParseError(in.line, *problem);
    }
  }
  for (Kernel& kernel : program.kernels) {
    for (Function& function : program.functions) {
      if (&function == kernel.body) layOut(program, kernel, function);
    }
  }
}

}  // namespace ptx

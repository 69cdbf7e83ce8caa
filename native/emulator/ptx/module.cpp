// The methods of Module, Program and Fault.
#include <algorithm>
#include <cstring>
#include <sstream>

#include "program.h"
#include "ptx/parse/parser.h"

namespace ptx {
namespace {

std::string describe(Dim3 index) {
  return "(" + std::to_string(index.x) + "," + std::to_string(index.y) + "," +
         std::to_string(index.z) + ")";
}

}  // namespace

std::shared_ptr<const Module> Module::parse(std::string_view text) {
  auto program = std::make_unique<Program>();
  program->text = text;
  parseProgram(*program);
  return std::make_shared<const Module>(std::move(program));
}

Module::Module(std::unique_ptr<Program> program) : program_(std::move(program)) {}
Module::~Module() = default;

int Module::version() const { return program_->version; }
int Module::target() const { return program_->target; }
const std::vector<Kernel>& Module::kernels() const { return program_->kernels; }
const std::vector<Variable>& Module::variables() const { return program_->variables; }

const Kernel* Module::findKernel(std::string_view name) const {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

std::vector<uint8_t> Module::initialBytes(size_t index,
                                          const std::vector<uint64_t>& variableAddresses) const {
  const Initializer& initializer = program_->initializers.at(index);
  std::vector<uint8_t> bytes = initializer.bytes;
  bytes.resize(variables()[index].size);
  for (const Initializer::Relocation& relocation : initializer.relocations) {
    uint64_t value =
        (variableAddresses.at(relocation.variable) + relocation.addend) >> relocation.shift;
    std::memcpy(&bytes[relocation.offset], &value, relocation.size);
  }
  return bytes;
}

std::string Program::lineText(int line) const {
  size_t start = 0;
  for (int passed = 1; passed < line; ++passed)
    start = std::min(text.find('\n', start), text.size() - 1) + 1;
  std::string whole = text.substr(start, text.find('\n', start) - start);
  std::istringstream words(whole.substr(0, whole.find("//")));
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  // Shorten a long register list in the report: a wgmma may name 128 registers.
  constexpr size_t kLongestList = 80;
  size_t open = result.find('{'), close = result.find('}', open);
  if (close != std::string::npos && close - open > kLongestList) {
    size_t first = result.find(',', open), last = result.rfind(',', close);
    if (first < last) result.replace(first, last - first, ", ...");
  }
  return result;
}

Fault::Fault(FaultKind kind, Site where, const std::string& problem)
    : std::runtime_error(problem + "; in kernel " + where.kernel + ", block " +
                         describe(where.block) + ", thread " + describe(where.thread) +
                         ", at PTX line " + std::to_string(where.line) + ": " + where.text),
      kind(kind),
      site(std::move(where)) {}

}  // namespace ptx

// Runs small kernels on the interpreter alone, without the driver.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "ptx/ptx.h"
#include "tests/harness.h"

namespace test {

template <typename To, typename From>
To bitsAs(From from) {
  To to{};
  std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}

inline std::string replaced(std::string text, const std::string& part, const std::string& with) {
  size_t at = text.find(part);
  CHECK(at != std::string::npos);
  return text.replace(at, part.size(), with);
}

// A kernel around a body of PTX. In the body, %t is the thread's index and %b the block's. %g
// points to global memory and %s to 4 KiB of shared memory. %gt and %st point to the thread's own
// word in each.
class PtxKernel : ptx::GlobalMemory {
 public:
  static constexpr uint64_t kBase = 0x7000'0000'0000;

  explicit PtxKernel(std::string body, uint32_t threads = 32, uint32_t blocks = 1)
      : body_(std::move(body)) {
    launch.block.x = threads;
    launch.grid.x = blocks;
    launch.dynamicSharedBytes = 4096;
  }

  std::string text() const {
    return ".version 8.4\n.target " + target + "\n.address_size 64\n" + declarations + R"(
      .extern .shared .align 16 .b8 memory[];
      .visible .entry probe(.param .u64 data) )" +
           tuning + R"( {
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t, %b, %s, %st;
        .reg .b64 %d<8>, %g, %gt;
        ld.param.u64 %g, [data]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %s, memory;
        mad.wide.u32 %gt, %t, 4, %g; mad.lo.u32 %st, %t, 4, %s;
      )" + body_ +
           "\n}\n";
  }

  ptx::Statistics run() {
    auto module = ptx::Module::parse(text());
    launch.parameters.resize(sizeof kBase);
    std::memcpy(launch.parameters.data(), &kBase, sizeof kBase);
    // The module's variables go in the second half of `words`.
    launch.variableAddresses.clear();
    for (size_t i = 0; i < module->variables().size(); ++i) {
      launch.variableAddresses.push_back(kBase + 2 * words.size() + 256 * i);
    }
    for (size_t i = 0; i < module->variables().size(); ++i) {
      std::vector<uint8_t> bytes = module->initialBytes(i, launch.variableAddresses);
      std::memcpy(&words[words.size() / 2 + 64 * i], bytes.data(), bytes.size());
    }
    return ptx::run(*module, *module->findKernel("probe"), launch, *this);
  }

  // Checks that the kernel gives a fault of this kind at the line that contains `at`, and returns
  // the report.
  std::string fault(ptx::FaultKind kind, const std::string& at) {
    try {
      run();
    } catch (const ptx::Fault& fault) {
      if (fault.kind != kind) fail(__FILE__, __LINE__, fault.what());
      CHECK_CONTAINS(fault.site.text, at);
      CHECK_CONTAINS(fault.what(), "kernel probe", "PTX line " + std::to_string(lineOf(at)) + ":");
      return fault.what();
    }
    fail(__FILE__, __LINE__, "no fault at " + at + " in\n" + body_);
  }

  int lineOf(const std::string& part) const {
    std::string all = text();
    CHECK(body_.find(part) != std::string::npos || declarations.find(part) != std::string::npos);
    return 1 + static_cast<int>(std::count(all.begin(), all.begin() + all.rfind(part), '\n'));
  }

  std::string target = "sm_80", declarations, tuning;
  ptx::Launch launch;
  std::vector<uint32_t> words = std::vector<uint32_t>(4096);

 private:
  Range find(uint64_t address) override {
    if (address - kBase >= 4 * words.size()) return {0, 0, nullptr, false, "it was freed"};
    return {kBase, 4 * words.size(), reinterpret_cast<uint8_t*>(words.data()), true, ""};
  }

  std::string body_;
};

// Runs the statements once for each row of three values, and returns one result for each row. The
// statements read the values from %h1 to %h3, %r1 to %r3 or %d1 to %d3 (16, 32 or 64 bits), and
// write the result to %h0, %r0 or %d0.
inline std::vector<uint64_t> evaluate(const std::string& statements,
                                      const std::vector<std::array<uint64_t, 3>>& rows) {
  PtxKernel kernel(R"(
    mad.lo.u32 %r9, %b, 32, %t; mad.wide.u32 %d7, %r9, 24, %g;
    ld.global.b64 %d1, [%d7]; ld.global.b64 %d2, [%d7+8]; ld.global.b64 %d3, [%d7+16];
    ld.global.b32 %r1, [%d7]; ld.global.b32 %r2, [%d7+8]; ld.global.b32 %r3, [%d7+16];
    ld.global.b16 %h1, [%d7]; ld.global.b16 %h2, [%d7+8]; ld.global.b16 %h3, [%d7+16];
    mov.b16 %h0, 0; mov.b32 %r0, 0; mov.b64 %d0, 0;
    )" + statements + R"(;
    cvt.u64.u16 %d4, %h0; cvt.u64.u32 %d5, %r0; or.b64 %d0, %d0, %d4; or.b64 %d0, %d0, %d5;
    st.global.b64 [%d7], %d0;)",
                   32, (rows.size() + 31) / 32);
  kernel.target = "sm_90";
  kernel.words.resize(6 * (rows.size() + 32));
  std::memcpy(kernel.words.data(), rows.data(), 24 * rows.size());
  kernel.run();
  std::vector<uint64_t> results(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&results[i], &kernel.words[6 * i], 8);
  return results;
}

// Checks the statements against a function of three 64-bit values.
template <typename Expected>
void checkAgainst(const std::string& statements, const std::vector<std::array<uint64_t, 3>>& rows,
                  Expected expected) {
  std::vector<uint64_t> results = evaluate(statements, rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    auto [a, b, c] = rows[i];
    auto value = expected(a, b, c);
    if (results[i] == bitsAs<uint64_t>(value)) continue;
    std::ostringstream text;
    text << std::hex << statements << " of " << a << ", " << b << ", " << c << " is " << results[i]
         << ", not " << bitsAs<uint64_t>(value);
    fail(__FILE__, __LINE__, text.str());
  }
}

// One worked example: the result, and then the sources.
struct Example {
  const char* statements;
  uint64_t result, a = 0, b = 0, c = 0;
};

inline void checkExamples(std::initializer_list<Example> examples) {
  for (const Example& e : examples) {
    checkAgainst(e.statements, {{e.a, e.b, e.c}}, [&](auto...) { return e.result; });
  }
}

}  // namespace test

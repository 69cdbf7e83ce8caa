// Kernels for sm_90a, and a way to inject a fault into one by changing a statement.
#pragma once

#include "fixture.h"

namespace test {

/// Like PtxKernel, with 16 KiB of shared memory. %bar is the address of its last 8 bytes, and
/// %first is true in thread 0. The line `WAIT 0;` or `WAIT 1;` polls the mbarrier at %bar for that
/// parity.
inline PtxKernel hopperKernel(std::string body, uint32_t threads) {
  for (size_t at; (at = body.find("WAIT ")) != std::string::npos;) {
    body.replace(at, 7,
                 "{ poll: mbarrier.try_wait.parity.shared.b64 %p7, [%bar], " +
                     body.substr(at + 5, 1) + "; @!%p7 bra poll; }");
  }
  PtxKernel kernel(R"(
    .reg .pred %first; .reg .b32 %bar; .reg .f32 %f<16>;
    setp.eq.u32 %first, %t, 0; add.u32 %bar, %s, 16376;
    )" + body,
                   threads);
  kernel.target = "sm_90a";
  kernel.launch.dynamicSharedBytes = 16384;
  return kernel;
}

/// Checks that running the kernel gives a fault of this kind, whose report contains each of the
/// parts.
inline void checkFault(PtxKernel kernel, ptx::FaultKind kind,
                       std::initializer_list<std::string> parts) {
  try {
    kernel.run();
  } catch (const ptx::Fault& fault) {
    if (fault.kind != kind) fail(__FILE__, __LINE__, fault.what());
    return checkContains(__FILE__, __LINE__, fault.what(), parts);
  }
  fail(__FILE__, __LINE__, "nothing was reported in\n" + kernel.text());
}

/// A kernel that runs without a fault. with() and without() check that, and return a changed copy.
struct PassingKernel {
  std::string body;
  uint32_t threads;

  PtxKernel with(const std::string& part, const std::string& change) const {
    hopperKernel(body, threads).run();
    return hopperKernel(replaced(body, part, change), threads);
  }
  PtxKernel without(const std::string& part) const { return with(part, ""); }
};

}  // namespace test

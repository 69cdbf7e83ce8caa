#include <random>

#include "fixture.h"

using test::PtxKernel;

namespace {

void checkRefused(const std::string& statement, const std::string& why,
                  const std::string& target = "sm_80") {
  PtxKernel kernel("ret;\n" + statement);
  kernel.target = target;
  try {
    ptx::Module::parse(kernel.text());
  } catch (const ptx::ParseError& error) {
    CHECK_CONTAINS(error.what(), why, "PTX line " + std::to_string(kernel.lineOf(statement)) + ":");
    return;
  }
  test::fail(__FILE__, __LINE__, "accepted " + statement);
}

const std::string kModule = R"(
  .version 8.4
  .target sm_86
  .address_size 64
  .file 1 "a.cu"
  .const .align 8 .u16 table[2][2] = {{1, 2}, {-1, 0x10 + 2 * 3}};
  .global .u64 pointers[] = {generic(table) + 2, 7};
  .shared .align 8 .b8 used[20];
  .shared .align 8 .b8 unused[1000];
  .func (.param .b32 out) helper(.param .b32 in) {
    .reg .b32 %r; ld.shared.u32 %r, [used]; st.param.b32 [out], %r; ret;
  }
  .entry first(.param .u8 a, .param .align 16 .b8 b[32748]) .maxntid 64, 2 .minnctapersm 3 {
    .local .align 4 .b8 depot[40]; /* two
    lines */
    .loc 1 2 3
    { .param .b32 x; .param .b32 y; call (y), helper, (x); }
    .pragma "nounroll";
  }
  .section .debug_str { $L: .b8 1, 2 }
)";

}  // namespace

TEST(refusesWhatItDoesNotKnow) {
  checkRefused("frobnicate.b32 %r1, %r2;", "frobnicate.b32: unknown");
  checkRefused("add.sideways.u32 %r1, %r2, %r3;", ".sideways");
  checkRefused("add.ftz.f64 %d1, %d2, %d3;", ".ftz");
  checkRefused("popc.u32 %r1, %r2;", "the type .u32");
  checkRefused("cvt.f16.f32 %h1, %r1;", "rounding modifier");
  checkRefused("add.u32 %r1, %r2;", "takes 3 operands");
  checkRefused("add.u32 %r1, %r2, %r32;", "'%r32' is not a declared register");
  checkRefused("add.u32 %r1, %r2, %d1;", "64 bits where 32");
  checkRefused("bra NOWHERE;", "'NOWHERE' is not a declared label");
  checkRefused("ld.global.u32 %r1, [memory];", "another state space");
  checkRefused("cp.async.cg.shared.global [%s], [%g], 8;", "the size must be 16");
}

TEST(refusesWhatTheTargetLacks) {
  checkRefused("add.bf16 %h1, %h2, %h3;", "sm_90");
  checkRefused("max.xorsign.abs.f32 %r1, %r2, %r3;", "sm_86");
  checkRefused("cvt.rn.satfinite.e4m3x2.f32 %h1, %r2, %r3;", "sm_89", "sm_86");
  checkRefused("cp.async.wait_all;", "sm_80", "sm_75");
}

TEST(describesKernelsAndVariables) {
  auto module = ptx::Module::parse(kModule);
  CHECK_EQ(module->version(), 84);
  CHECK_EQ(module->target(), 86);
  CHECK(!module->findKernel("helper"));
  const ptx::Kernel& kernel = *module->findKernel("first");
  CHECK_EQ(kernel.parameters[1].offset, 16);
  CHECK_EQ(kernel.parameterBytes, 32764);
  CHECK_EQ(kernel.staticSharedBytes, 20);
  CHECK_EQ(kernel.localBytes, 40);
  CHECK_EQ(kernel.maxThreads->count(), 128);
  CHECK(module->variables()[0].constant);
  CHECK_EQ(module->initialBytes(0, {0x500, 0}), std::vector<uint8_t>{1, 0, 2, 0, 255, 255, 22, 0});
  CHECK_EQ(module->initialBytes(1, {0x500, 0}),
           std::vector<uint8_t>{2, 5, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0});
}

TEST(damagedTextEndsInAParseErrorOrAModule) {
  std::mt19937 random(1);
  const std::string alphabet = "{}[]();,.<>%@!|0 \"x";
  int refused = 0;
  for (size_t i = 0; i < 2 * kModule.size(); ++i) {
    std::string text = kModule;
    if (i % 2) text.resize(i / 2);
    if (i % 2 == 0) text[i / 2] = alphabet[random() % alphabet.size()];
    try {
      ptx::Module::parse(text);
    } catch (const ptx::ParseError&) {
      ++refused;
    }
  }
  CHECK(refused > static_cast<int>(kModule.size()));
}

// cuTensorMapEncodeTiled, and the copies that use its maps.
#include <functional>
#include <numeric>

#include "fixture.h"
#include "tests/ptx/fixture.h"

using namespace fixture;

namespace {

constexpr int kRows = 5, kColumns = 36, kBoxRows = 8;

// The arguments of cuTensorMapEncodeTiled for a matrix of 32-bit words.
struct Arguments {
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT32;
  cuuint32_t rank = 2;
  CUdeviceptr address = allocate(4 * kRows * kColumns);
  cuuint64_t extents[5] = {kColumns - 1, kRows}, strides[4] = {4 * kColumns};
  cuuint32_t box[5] = {32, kBoxRows}, steps[5] = {1, 1};
  CUtensorMapInterleave interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;

  CUresult encode(CUtensorMap* map) const {
    return cuTensorMapEncodeTiled(map, type, rank, reinterpret_cast<void*>(address), extents,
                                  strides, box, steps, interleave, swizzle,
                                  CU_TENSOR_MAP_L2_PROMOTION_NONE, fill);
  }
};

// Loads the box at (4, -1), copies it to `out` still swizzled, and adds it to the matrix at (8, 3).
const std::string kKernel = R"(.version 8.4
.target sm_90a
.address_size 64
.visible .entry boxes(.param .align 64 .b8 map[128], .param .u64 out) {
  .shared .align 1024 .b8 tile[2048];
  .shared .align 8 .b64 bar;
  .reg .pred %p; .reg .b64 %map, %out, %policy;
  mov.b64 %map, map; cvta.param.u64 %map, %map; ld.param.u64 %out, [out];
  createpolicy.fractional.L2::evict_first.b64 %policy, 1.0;
  prefetch.tensormap [%map];
  cp.async.bulk.prefetch.tensor.2d.L2.global.L2::cache_hint [%map, {0, 0}], %policy;
  mbarrier.init.shared.b64 [bar], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [bar], 1024;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [tile], [%map, {4, -1}], [bar], %policy;
  poll: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra poll;
  cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 1024;
  cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group.L2::cache_hint [%map, {8, 3}], [tile], %policy;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
})";

void startHopper() {
  setenv("CUDA_EMULATOR_ARCH", "sm_90", 1);
  start();
}

CUresult run(const std::string& text, CUtensorMap& map, CUdeviceptr out) {
  CUmodule module;
  CHECK_OK(cuModuleLoadData(&module, text.c_str()));
  void* pointers[] = {&map, &out};
  CHECK_OK(
      cuLaunchKernel(kernel("boxes", module), 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr));
  return cuCtxSynchronize();
}

// A fault leaves a sticky error in its context, so each check uses a new context.
void checkFaultOf(const std::string& text, std::function<void(Arguments&)> change, CUresult status,
                  const std::string& report) {
  startHopper();
  Arguments arguments;
  change(arguments);
  CUtensorMap map;
  CHECK_OK(arguments.encode(&map));
  CHECK_REFUSED(run(text, map, allocate(1024)), status, report);
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
}

}  // namespace

TEST(aBoxIsSwizzledFilledAndClipped) {
  startHopper();
  Arguments arguments;
  std::vector<uint32_t> matrix(kRows * kColumns), box(32 * kBoxRows), sums(matrix.size());
  std::iota(matrix.begin(), matrix.end(), 1);
  CHECK_OK(cuMemcpyHtoD(arguments.address, matrix.data(), 4 * matrix.size()));
  CUtensorMap map;
  CHECK_OK(arguments.encode(&map));
  CUdeviceptr out = allocate(1024);
  CHECK_OK(run(kKernel, map, out));
  CHECK_OK(cuMemcpyDtoH(box.data(), out, 1024));
  CHECK_OK(cuMemcpyDtoH(sums.data(), arguments.address, 4 * sums.size()));

  auto inside = [](int row, int column) {
    return row >= 0 && row < kRows && column < kColumns - 1;
  };
  std::vector<uint32_t> expected = matrix;
  for (int row = 0; row < kBoxRows; ++row) {
    for (int column = 0; column < 32; ++column) {
      uint32_t value = inside(row - 1, column + 4) ? matrix[(row - 1) * kColumns + column + 4] : 0;
      CHECK_EQ(box[32 * row + (column ^ 4 * row)], value);
      if (inside(row + 3, column + 8)) expected[(row + 3) * kColumns + column + 8] += value;
    }
  }
  CHECK_EQ(sums, expected);
}

TEST(eachRuleOfAMapIsChecked) {
  startHopper();
  CUtensorMap maps[2];
  auto check = [&](std::function<void(Arguments&)> change, const std::string& report) {
    Arguments arguments;
    change(arguments);
    CHECK_REFUSED(arguments.encode(maps), CUDA_ERROR_INVALID_VALUE, report);
  };
  check([](auto& a) { a.type = CUtensorMapDataType(13); }, "tensorDataType is 13");
  check([](auto& a) { a.rank = 0; }, "tensorRank is 0");
  check([](auto& a) { a.rank = 6; }, "tensorRank is 6");
  check([](auto& a) { a.interleave = CU_TENSOR_MAP_INTERLEAVE_16B; }, "from 3 to 5");
  check([](auto& a) { a.address += 8; }, "globalAddress");
  check([](auto& a) { a.extents[1] = 0; }, "globalDim[1] is 0");
  check([](auto& a) { a.extents[0] = (1ull << 32) + 1; }, "globalDim[0]");
  check([](auto& a) { a.strides[0] = 152; }, "globalStrides[0] is 152");
  check([](auto& a) { a.strides[0] = 1ull << 40; }, "below 2^40");
  check([](auto& a) { a.box[1] = 257; }, "boxDim[1] is 257");
  check([](auto& a) { a.box[0] = 30; }, "rows of 120 bytes");
  check([](auto& a) { a.swizzle = CU_TENSOR_MAP_SWIZZLE_64B; }, "the swizzle's 64");
  check([](auto& a) { a.steps[1] = 9; }, "elementStrides[1] is 9");
  check([](auto& a) { a.fill = CUtensorMapFloatOOBfill(1); }, "float type");
  auto* misaligned = reinterpret_cast<CUtensorMap*>(reinterpret_cast<char*>(maps) + 32);
  CHECK_REFUSED(Arguments().encode(misaligned), CUDA_ERROR_INVALID_VALUE, "multiple of 64");
}

TEST(anOlderGpuHasNoMapsAndLoadsNoHopperCode) {
  start();
  CUtensorMap map;
  CHECK_REFUSED(Arguments().encode(&map), CUDA_ERROR_NOT_SUPPORTED, "sm_80");
  CUmodule module;
  CHECK_EQ(cuModuleLoadData(&module, kKernel.c_str()), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST(eachRuleOfACopyIsChecked) {
  auto check = [](const char* part, const char* change, CUresult status, const char* report) {
    checkFaultOf(test::replaced(kKernel, part, change), [](auto&) {}, status, report);
  };
  check("{4, -1}", "{3, -1}", CUDA_ERROR_ILLEGAL_INSTRUCTION, "multiple of 16 bytes");
  check("{8, 3}", "{8, -3}", CUDA_ERROR_ILLEGAL_INSTRUCTION, "must not be negative");
  check("[tile], [%map", "[tile+64], [%map", CUDA_ERROR_MISALIGNED_ADDRESS, "multiple of 128");
  check("[tile], [%map", "[tile+1152], [%map", CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds");
  check("[%map, {4", "[%out, {4", CUDA_ERROR_ILLEGAL_INSTRUCTION, "no tensor map");
  check("[%map, {4", "[tile, {4", CUDA_ERROR_ILLEGAL_INSTRUCTION, "__grid_constant__");
}

TEST(aMapMustFitItsCopyAndItsMemory) {
  checkFaultOf(
      kKernel, [](auto& a) { a.rank = 1; }, CUDA_ERROR_ILLEGAL_INSTRUCTION,
      "has 1 dimensions, but the copy has 2");
  checkFaultOf(
      kKernel, [](auto& a) { a.extents[1] = 7; }, CUDA_ERROR_ILLEGAL_ADDRESS, "past the end");
  checkFaultOf(
      kKernel, [](auto& a) { a.steps[1] = 2; }, CUDA_ERROR_ILLEGAL_INSTRUCTION,
      "element strides is not emulated");
}

// cuTensorMapEncodeTiled, with the rules of its description in cuda.h.
#include <cstring>

#include "driver/context.h"
#include "driver/memory/host_memory.h"
#include "ptx/tensor_map.h"

using namespace emulator;
using ptx::TensorMap;
using ptx::Type;

namespace {

// In the order of CUtensorMapDataType. Hopper does not have the packed types that follow these.
constexpr Type kElementTypes[] = {Type::U8,  Type::U16,  Type::U32, Type::S32, Type::U64,
                                  Type::S64, Type::F16,  Type::F32, Type::F64, Type::BF16,
                                  Type::F32, Type::TF32, Type::TF32};

void requireChoice(const char* name, unsigned value, unsigned last) {
  require(value <= last, name, " is ", static_cast<int>(value), ", but on sm_90 must be 0 to ",
          last);
}

template <typename T>
void requireEach(const char* name, const T* values, unsigned count, uint64_t limit) {
  require(isMapped(values, count * sizeof(T)), name, " is not an array in host memory");
  for (unsigned i = 0; i < count; ++i) {
    require(values[i] >= 1 && values[i] <= limit, name, "[", i, "] is ", values[i],
            ", but must be from 1 to ", limit);
  }
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType dataType, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api(__func__, [&] {
    currentContext();
    const Chip& chip = machine().chip;
    if (chip.architecture < 90) {
      misuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90, but the device is sm_",
             chip.architecture);
    }
    require(isMapped(result, TensorMap::kBytes) &&
                reinterpret_cast<uintptr_t>(result) % TensorMap::kAlignment == 0,
            "tensorMap is ", hex(result), ", but must be host memory at a multiple of 64");
    requireChoice("tensorDataType", dataType, std::size(kElementTypes) - 1);
    requireChoice("interleave", interleave, CU_TENSOR_MAP_INTERLEAVE_32B);
    requireChoice("swizzle", swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
    requireChoice("l2Promotion", promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
    requireChoice("oobFill", fill, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
    const unsigned leastRank = interleave ? 3 : 1;
    require(rank >= leastRank && rank <= TensorMap::kMaxRank, "tensorRank is ", rank,
            ", but must be from ", leastRank, " to 5");
    requireEach("globalDim", extents, rank, uint64_t{1} << 32);
    requireEach("boxDim", box, rank, 256);
    requireEach("elementStrides", elementStrides, rank, 8);
    require(rank == 1 || isMapped(strides, (rank - 1) * sizeof *strides),
            "globalStrides is not an array in host memory");

    TensorMap map;
    map.address = reinterpret_cast<uint64_t>(address);
    map.rank = rank;
    map.type = kElementTypes[dataType];
    map.swizzleBytes = 16 << swizzle;
    const unsigned alignment = interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
    require(map.address != 0 && map.address % alignment == 0, "globalAddress is ", hex(address),
            ", but must be a positive multiple of ", alignment);
    uint64_t boxBytes = ptx::bytesOf(map.type);
    bool skips = false;
    for (unsigned i = 0; i < rank; ++i) {
      map.extents[i] = extents[i];
      map.box[i] = box[i];
      map.strides[i] = i == 0 ? ptx::bytesOf(map.type) : strides[i - 1];
      require(i == 0 || (map.strides[i] % alignment == 0 && map.strides[i] >> 40 == 0),
              "globalStrides[", i - 1, "] is ", map.strides[i], ", but must be a multiple of ",
              alignment, " below 2^40");
      boxBytes *= (box[i] + elementStrides[i] - 1) / elementStrides[i];
      skips |= i > 0 && elementStrides[i] != 1;
    }
    require(boxBytes <= static_cast<uint64_t>(chip.sharedBytesPerSm), "the box has ", boxBytes,
            " bytes, but shared memory has ", chip.sharedBytesPerSm);
    const uint64_t rowBytes = box[0] * map.strides[0];
    if (!interleave) {
      require(rowBytes % 16 == 0, "boxDim[0] makes rows of ", rowBytes,
              " bytes, which must be a multiple of 16");
      require(!swizzle || rowBytes <= map.swizzleBytes, "boxDim[0] makes rows of ", rowBytes,
              " bytes, which must not exceed the swizzle's ", +map.swizzleBytes);
    }
    require(alignment == 16 || swizzle == CU_TENSOR_MAP_SWIZZLE_32B,
            "an interleave of 32 bytes needs a swizzle of 32 bytes");
    require(!fill || ptx::isFloat(map.type), "oobFill asks for NaN, which needs a float type");

    using Unemulated = TensorMap::Unemulated;
    map.unemulated = interleave                    ? Unemulated::Interleave
                     : skips                       ? Unemulated::ElementStrides
                     : fill                        ? Unemulated::NanFill
                     : map.type == Type::TF32      ? Unemulated::Tf32
                     : rowBytes < map.swizzleBytes ? Unemulated::NarrowRows
                                                   : Unemulated::Nothing;
    std::memset(result, 0, TensorMap::kBytes);
    std::memcpy(result, &map, sizeof map);
  });
}

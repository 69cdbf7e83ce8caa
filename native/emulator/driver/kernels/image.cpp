#include "image.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "driver/machine.h"
#include "driver/memory/host_memory.h"
#include "driver/reports.h"

namespace emulator {
namespace {

// NVIDIA does not document the fatbin format. These are the fields that nvcc 12 and 13 write.
struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t headerBytes;
  uint64_t entriesBytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t headerBytes;
  uint64_t payloadBytes;
  uint32_t compressedBytes;  // 0 if the payload is not compressed
  uint32_t unused[2];
  uint32_t architecture;
};

constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr std::string_view kCubinMagic = "\177ELF";
constexpr uint16_t kPtxEntry = 1;
constexpr size_t kMaxCachedModules = 256;

constexpr const char* kEmbedPtx =
    "the emulator runs only uncompressed PTX; compile with --no-compress and -gencode "
    "arch=compute_80,code=[sm_80,compute_80]";

// Thrown when the image has no code for this device. That is not reported, because a correct
// program may try several images in turn.
struct NoImage {
  std::string reason;
};

template <typename Header>
Header readHeader(std::string_view bytes) {
  if (bytes.size() < sizeof(Header)) misuse(CUDA_ERROR_INVALID_IMAGE, "the fatbin is cut short");
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

std::string_view fatbinEntries(const char* image) {
  auto header = readHeader<FatbinHeader>(
      {image, isMapped(image, sizeof(FatbinHeader)) ? sizeof(FatbinHeader) : 0});
  if (!isMapped(image + header.headerBytes, header.entriesBytes))
    misuse(CUDA_ERROR_INVALID_IMAGE, "the fatbin is cut short");
  return {image + header.headerBytes, header.entriesBytes};
}

// Returns the PTX for the newest architecture that the device can run.
std::string_view ptxInFatbin(const char* image, uint32_t architecture) {
  std::string_view best;
  uint32_t bestArchitecture = 0;
  bool runsOnHardware = false;
  for (std::string_view rest = fatbinEntries(image); !rest.empty();) {
    auto entry = readHeader<EntryHeader>(rest);
    if (entry.headerBytes < sizeof entry || entry.headerBytes > rest.size() ||
        entry.payloadBytes > rest.size() - entry.headerBytes) {
      misuse(CUDA_ERROR_INVALID_IMAGE, "the fatbin is damaged");
    }
    std::string_view payload = rest.substr(entry.headerBytes, entry.payloadBytes);
    rest.remove_prefix(entry.headerBytes + entry.payloadBytes);
    if (entry.architecture > architecture) continue;
    runsOnHardware |= entry.kind == kPtxEntry || entry.architecture / 10 == architecture / 10;
    if (entry.kind == kPtxEntry && entry.compressedBytes == 0 &&
        entry.architecture > bestArchitecture) {
      best = payload.substr(0, payload.find('\0'));
      bestArchitecture = entry.architecture;
    }
  }
  if (bestArchitecture != 0) return best;
  if (runsOnHardware) misuse(CUDA_ERROR_NO_BINARY_FOR_GPU, kEmbedPtx);
  throw NoImage{text("the fatbin has no code for sm_", architecture)};
}

// Returns up to 32 characters that follow the directive, where it first starts a line.
std::string operandOf(std::string_view source, std::string_view directive) {
  for (size_t at = source.find(directive); at != source.npos; at = source.find(directive, at + 1)) {
    size_t before = source.substr(0, at).find_last_not_of(" \t");
    if (before == source.npos || source[before] == '\n')
      return std::string(source.substr(at + directive.size(), 32));
  }
  return "";
}

// Checks .version and .target before parsing. The parser would stop at the first instruction that
// is too new, and its message would hide the real reason.
void checkDirectives(std::string_view source, int architecture) {
  int major = 0, minor = 0, target = 0;
  std::sscanf(operandOf(source, ".version").c_str(), "%3d.%3d", &major, &minor);
  if (major * 10 + minor > kNewestPtxVersion) {
    misuse(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is version ", major, ".", minor,
           ", but this driver reads up to ", kNewestPtxVersion / 10, ".", kNewestPtxVersion % 10);
  }
  std::sscanf(operandOf(source, ".target").c_str(), " sm_%3d", &target);
  if (target > architecture)
    throw NoImage{text("the PTX needs sm_", target, ", but the device is sm_", architecture)};
}

void checkLimits(const ptx::Module& module) {
  uint32_t maxParameterBytes = module.version() >= 81 ? 32764 : 4096;
  for (const ptx::Kernel& kernel : module.kernels()) {
    if (kernel.parameterBytes > maxParameterBytes) {
      misuse(CUDA_ERROR_INVALID_PTX, kernel.name, " has ", kernel.parameterBytes,
             " bytes of parameters, but the limit is ", maxParameterBytes);
    }
    if (kernel.staticSharedBytes > kSharedBytesWithoutOptIn) {
      misuse(CUDA_ERROR_INVALID_PTX, kernel.name, " has ", kernel.staticSharedBytes,
             " bytes of static shared memory, but the limit is ", kSharedBytesWithoutOptIn);
    }
  }
}

struct Cache {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const ptx::Module>, std::less<>> modules;
};

std::shared_ptr<const ptx::Module> decode(std::string_view source) {
  Cache& cache = global<Cache>();
  std::lock_guard lock(cache.mutex);
  auto found = cache.modules.find(source);
  if (found != cache.modules.end()) return found->second;
  std::shared_ptr<const ptx::Module> module;
  try {
    module = ptx::Module::parse(source);
  } catch (const ptx::ParseError& error) {
    misuse(CUDA_ERROR_INVALID_PTX, error.what());
  }
  checkLimits(*module);
  if (cache.modules.size() == kMaxCachedModules) cache.modules.clear();
  cache.modules.emplace(source, module);
  return module;
}

}  // namespace

std::shared_ptr<const ptx::Module> decodeImage(const void* image, std::string& log) {
  require(isMapped(image, 1), "the image at ", hex(image), " is not host memory");
  auto bytes = static_cast<const char*>(image);
  auto startsWith = [&](std::string_view magic) {
    return std::strncmp(bytes, magic.data(), magic.size()) == 0;
  };
  int architecture = machine().chip.architecture;
  try {
    if (startsWith(kCubinMagic))
      misuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "this is a cubin, but ", kEmbedPtx);
    std::string_view source = startsWith(kFatbinMagic) ? ptxInFatbin(bytes, architecture) : bytes;
    if (source.find(".version") == source.npos)
      misuse(CUDA_ERROR_INVALID_IMAGE, "the image is neither a fatbin nor PTX with a .version");
    checkDirectives(source, architecture);
    return decode(source);
  } catch (const NoImage& none) {
    log = none.reason;
    throw Failure{CUDA_ERROR_NO_BINARY_FOR_GPU};
  } catch (const Failure& failure) {
    log = failure.message;
    throw;
  }
}

}  // namespace emulator

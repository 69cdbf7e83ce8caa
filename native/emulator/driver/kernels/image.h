// Finds and parses the PTX in an image given to cuModuleLoadData. Nothing here needs the driver's
// lock.
#pragma once

#include <memory>
#include <string>

#include "ptx/ptx.h"

namespace emulator {

/// Takes PTX text or a fatbin. Parsed modules are cached by their text. On failure it writes the
/// reason to `log` and fails the call.
std::shared_ptr<const ptx::Module> decodeImage(const void* image, std::string& log);

}  // namespace emulator

// Finds and decodes the PTX in what cuModuleLoadData is given. This needs no lock.
#pragma once

#include <memory>
#include <string>

#include "ptx.h"

namespace emulator {

/// Takes PTX text or a fatbin. Each distinct text is decoded once. On failure it sets `log` and
/// fails the call.
std::shared_ptr<const ptx::Module> decodeImage(const void* image, std::string& log);

}  // namespace emulator

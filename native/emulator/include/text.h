// The string helpers that all three stand-ins use.
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>

namespace emulator {

/// Concatenates the parts, each formatted as by operator<<.
template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// The value of an environment variable, or "" if it is not set.
inline std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace emulator

#include "system_calls.h"

#include <algorithm>
#include <cstdio>

#include "ptx/memory_model/access.h"

namespace ptx {
namespace {

// One lane's view of a call.
struct Caller {
  Warp& warp;
  const Instruction& in;
  int lane;
  const CallSite& site;
  uint8_t* frame;

  uint64_t argument(int index) const {
    uint64_t value = 0;
    std::memcpy(&value, frame + site.arguments[index].offset, site.arguments[index].size);
    return value;
  }

  uint64_t load(uint64_t address, uint32_t size) const {
    uint64_t value = 0;
    std::memcpy(&value, locate(warp, in, lane, Space::Generic, address, size, Use::Read), size);
    return value;
  }

  std::string text(uint64_t address) const {
    std::string result;
    while (char c = static_cast<char>(load(address++, 1))) result += c;
    return result;
  }
};

void assertFail(Warp& warp, const Instruction& in, int lane, const CallSite& site, uint8_t* frame) {
  Caller caller{warp, in, lane, site, frame};
  warp.fault(FaultKind::Assert, in, lane,
             "assertion `" + caller.text(caller.argument(0)) + "` failed at " +
                 caller.text(caller.argument(1)) + ":" + std::to_string(caller.argument(2)));
}

// Prints one conversion, such as "%08llx", and moves past its argument.
void printConversion(const Caller& caller, const std::string& conversion, uint64_t& cursor) {
  char letter = conversion.back();
  bool real = std::string_view("aAeEfgG").find(letter) != std::string_view::npos;
  bool wide = real || letter == 's' || letter == 'p' || conversion.find('l') != std::string::npos;
  uint32_t size = wide ? 8 : 4;
  cursor = alignUp(cursor, size) + size;
  uint64_t value = caller.load(cursor - size, size);
  if (real) {
    std::printf(conversion.c_str(), bitCast<double>(value));
  } else if (letter == 's') {
    std::printf(conversion.c_str(), value ? caller.text(value).c_str() : "(null)");
  } else {
    std::printf(conversion.c_str(), value);
  }
}

void print(Warp& warp, const Instruction& in, int lane, const CallSite& site, uint8_t* frame) {
  Caller caller{warp, in, lane, site, frame};
  std::string format = caller.text(caller.argument(0));
  uint64_t cursor = caller.argument(1);
  uint32_t conversions = 0;
  for (size_t i = 0; i < format.size(); ++i) {
    size_t last =
        format[i] == '%' ? format.find_first_not_of("+- #.0123456789hl", i + 1) : std::string::npos;
    if (last != std::string::npos && std::strchr("cdiouxXpsaAeEfgG", format[last])) {
      printConversion(caller, format.substr(i, last - i + 1), cursor);
      ++conversions;
      i = last;
    } else {
      std::putchar(format[i]);
      i += format.compare(i, 2, "%%") == 0;
    }
  }
  std::fflush(stdout);
  std::memcpy(frame + site.results[0].offset, &conversions, sizeof conversions);
}

bool hasSizes(const std::vector<Span>& spans, std::initializer_list<uint32_t> sizes) {
  return std::equal(spans.begin(), spans.end(), sizes.begin(), sizes.end(),
                    [](Span span, uint32_t size) { return span.size == size; });
}

}  // namespace

SystemCall findSystemCall(const Function& declared) {
  if (declared.name == "__assertfail" && hasSizes(declared.arguments, {8, 8, 4, 8, 8}))
    return assertFail;
  if (declared.name == "vprintf" && hasSizes(declared.arguments, {8, 8}) &&
      hasSizes(declared.results, {4})) {
    return print;
  }
  return nullptr;
}

}  // namespace ptx

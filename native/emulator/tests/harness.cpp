#include "harness.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

namespace test {
namespace {

constexpr unsigned kSecondsPerCase = 120;

std::string runningName;
std::vector<std::string> runningArguments;

std::map<std::string, void (*)()>& cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

int runHere() {
  alarm(kSecondsPerCase);
  setenv("CUDA_EMULATOR_ARCH", "sm_80", 1);
  setenv("CUDA_EMULATOR_DEVICES", "8", 1);
  try {
    cases().at(runningName)();
  } catch (const std::exception& error) {
    fail(runningName.c_str(), 0, std::string("it threw: ") + error.what());
  }
  std::string left = takeReports();
  if (!left.empty()) fail(runningName.c_str(), 0, "unexpected reports:\n" + left);
  return 0;
}

bool runInChild(const std::string& name) {
  pid_t child = fork();
  if (child == 0) {
    execl("/proc/self/exe", "run", name.c_str(), nullptr);
    _exit(127);
  }
  int status = -1;
  if (child > 0) waitpid(child, &status, 0);
  std::printf("%s %s\n", status == 0 ? "ok  " : "FAIL", name.c_str());
  std::fflush(stdout);
  return status == 0;
}

int runMatching(const std::vector<std::string>& prefixes) {
  int passed = 0, failed = 0;
  for (const auto& entry : cases()) {
    auto starts = [&](const std::string& prefix) { return entry.first.rfind(prefix, 0) == 0; };
    if (prefixes.empty() || std::any_of(prefixes.begin(), prefixes.end(), starts)) {
      ++(runInChild(entry.first) ? passed : failed);
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace

std::string takeReports() {
  auto take =
      reinterpret_cast<size_t (*)(char*, size_t)>(dlsym(RTLD_DEFAULT, "cuEmulatorTakeReports"));
  std::string text(1 << 16, '\0');
  text.resize(take ? take(text.data(), text.size()) : 0);
  return text;
}

const std::string& name() { return runningName; }

const std::vector<std::string>& arguments() { return runningArguments; }

std::string fatbin(const std::string& name) {
  auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name + ".fatbin");
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(__FILE__, __LINE__, "cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

bool add(const char* file, const char* name, void (*body)()) {
  std::filesystem::path path(file);
  std::string prefix = path.parent_path().filename().string() + "_" + path.stem().string();
  return cases().emplace(prefix + "." + name, body).second;
}

void fail(const char* file, int line, const std::string& message) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, message.c_str());
  std::fflush(nullptr);
  _exit(1);
}

void checkContains(const char* file, int line, const std::string& text,
                   std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      fail(file, line, "\"" + part + "\" is not in \"" + text + "\"");
    }
  }
}

}  // namespace test

int main(int count, char** values) {
  std::vector<std::string> arguments(values + 1, values + count);
  if (arguments == std::vector<std::string>{"--list"}) {
    for (const auto& entry : test::cases()) std::puts(entry.first.c_str());
    return 0;
  }
  if (arguments.empty() || test::cases().count(arguments[0]) == 0) {
    return test::runMatching(arguments);
  }
  test::runningName = arguments[0];
  test::runningArguments.assign(arguments.begin() + 1, arguments.end());
  return test::runHere();
}

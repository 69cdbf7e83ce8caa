// The test harness of the stand-ins. Each case runs in a process of its own, on eight sm_80 devices
// unless it calls setenv before cuInit. A case fails if it leaves a report that it did not take.
//
// The case TEST(name) in tests/FOLDER/FILE.cpp is called FOLDER_FILE.name.
//
//   run              runs every case
//   run PREFIX...    runs the cases whose names start with a prefix
//   run CASE ARG...  runs one case, in this process
//   run --list       prints the names
#pragma once

#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#define TEST(name)                                                    \
  static void name();                                                 \
  static const bool name##Added = ::test::add(__FILE__, #name, name); \
  static void name()

/// A failed check ends the process at once, from any thread.
#define CHECK(...) ((__VA_ARGS__) ? void() : ::test::fail(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_EQ(actual, ...) \
  ::test::checkEqual(__FILE__, __LINE__, #actual, (actual), (__VA_ARGS__))

/// For the status of any of the three libraries.
#define CHECK_OK(...) \
  ::test::checkEqual(__FILE__, __LINE__, #__VA_ARGS__, static_cast<int>(__VA_ARGS__), 0)

/// Checks that the text holds each of the further arguments.
#define CHECK_CONTAINS(text, ...) ::test::checkContains(__FILE__, __LINE__, (text), {__VA_ARGS__})

/// Takes the reports made so far, and checks that they hold each argument.
#define CHECK_REPORT(...) CHECK_CONTAINS(::test::takeReports(), __VA_ARGS__)
/// Checks a call's status, and that it made a report that contains each further argument.
#define CHECK_REFUSED(call, status, ...) (CHECK_EQ(call, status), CHECK_REPORT(__VA_ARGS__))

extern "C" long long cuEmulatorCounter(const char* name);

namespace test {

std::string takeReports();

/// The running case's full name, with which it can start /proc/self/exe as a peer.
const std::string& name();

/// What followed the case's name on the command line.
const std::vector<std::string>& arguments();

/// The contents of NAME.fatbin, which the build compiles from NAME.cu in this folder.
std::string fatbin(const std::string& name);

bool add(const char* file, const char* name, void (*body)());
[[noreturn]] void fail(const char* file, int line, const std::string& message);
void checkContains(const char* file, int line, const std::string& text,
                   std::initializer_list<std::string> parts);

template <typename T>
std::string show(const T& value) {
  std::ostringstream text;
  if constexpr (std::is_enum_v<T>) {
    text << static_cast<long long>(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    text.precision(17);
    text << +value;
  } else {
    text << value;
  }
  return text.str();
}

template <typename T>
std::string show(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ", ") + show(value);
  return "{" + text + "}";
}

template <typename A, typename B>
void checkEqual(const char* file, int line, const char* what, const A& actual, const B& expected) {
  bool equal;
  if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
    equal = static_cast<__int128>(actual) == static_cast<__int128>(expected);
  } else {
    equal = actual == expected;
  }
  if (!equal) fail(file, line, what + (" is " + show(actual)) + ", not " + show(expected));
}

}  // namespace test

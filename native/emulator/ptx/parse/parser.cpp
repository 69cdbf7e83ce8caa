#include "parser.h"

#include <charconv>

#include "body.h"
#include "declaration.h"
#include "linker.h"
#include "ptx/run/system_calls.h"

namespace ptx {
namespace {

constexpr uint32_t kMaxRegisters = 1 << 24;
constexpr uint32_t kMaxFrameBytes = 512 << 10;

class Parser {
 public:
  explicit Parser(Program& program) : program_(program), lexer_(program.text) {}

  void parse() {
    parseHeader();
    while (!lexer_.at(Token::Kind::End)) {
      if (skipAnnotation()) continue;
      bool external = lexer_.accept(".extern");
      if (lexer_.at(".visible") || lexer_.at(".weak") || lexer_.at(".common")) lexer_.next();
      if (lexer_.at(".entry") || lexer_.at(".func")) {
        parseFunction(lexer_.next().text == ".entry");
      } else if (!parseStaticVariables(module_, external)) {
        lexer_.expected("a supported directive");
      }
    }
    link(program_);
  }

 private:
  // Parses the digits at the start of `text`, and removes them from it.
  int takeNumber(std::string_view& text) {
    int number = 0;
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || number > 1000) lexer_.expected("a version or an architecture");
    text.remove_prefix(end - text.data());
    return number;
  }

  void parseHeader() {
    lexer_.expect(".version");
    std::string_view text = lexer_.peek().text;
    program_.version = 10 * takeNumber(text);
    if (text.size() != 2 || text[0] != '.') lexer_.expected("a version such as 8.0");
    program_.version += takeNumber(text = text.substr(1));
    lexer_.next();

    lexer_.expect(".target");
    if (lexer_.peek().text.substr(0, 3) != "sm_") lexer_.expected("a target such as sm_80");
    program_.target = takeNumber(text = lexer_.peek().text.substr(3));
    program_.architectureSpecific = !text.empty();
    lexer_.next();
    while (lexer_.accept(",")) lexer_.word();

    lexer_.expect(".address_size");
    lexer_.expect("64");
  }

  // Debugging information and hints, none of which changes what the code does.
  bool skipAnnotation() {
    if (lexer_.at(".file") || lexer_.at(".loc")) {
      lexer_.skipLine();
    } else if (lexer_.accept(".section")) {
      lexer_.skipPast("}");
    } else if (lexer_.accept(".pragma")) {
      lexer_.skipPast(";");
    } else {
      return false;
    }
    return true;
  }

  bool parseStaticVariables(Scope& scope, bool external) {
    if (!lexer_.at(".global") && !lexer_.at(".const") && !lexer_.at(".shared")) return false;
    Space space = lexer_.at(".global")  ? Space::Global
                  : lexer_.at(".const") ? Space::Const
                                        : Space::Shared;
    lexer_.next();
    if (external && space != Space::Shared)
      lexer_.fail("an .extern variable needs linking, which is not supported");
    ElementType element = parseElementType(lexer_);
    do {
      Declaration variable = parseDeclarator(lexer_, element);
      size_t index =
          space == Space::Shared ? program_.sharedVariables.size() : program_.variables.size();
      scope.declare(lexer_, variable.name, {Symbol::Kind::Variable, uint32_t(index), space});
      if (space == Space::Shared) {
        program_.sharedVariables.push_back({uint32_t(variable.size), element.alignment, external});
      } else {
        program_.initializers.push_back(
            lexer_.accept("=") ? parseInitializer(lexer_, scope, variable) : Initializer{});
        program_.variables.push_back(
            {std::string(variable.name), space == Space::Const, variable.size, element.alignment});
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return true;
  }

  std::vector<Declaration> parseParameterList() {
    std::vector<Declaration> list;
    if (!lexer_.accept("(")) return list;
    while (!lexer_.accept(")")) {
      if (!list.empty()) lexer_.expect(",");
      lexer_.expect(".param");
      list.push_back(parseDeclarator(lexer_, parseElementType(lexer_)));
    }
    return list;
  }

  // Declares a variable at offset `end` of a parameter block or a frame, after aligning that, and
  // advances `end` past it.
  Span place(Scope& scope, const Declaration& variable, Space space, uint32_t& end) {
    uint64_t offset = alignUp(end, variable.element.alignment);
    if (offset + variable.size > kMaxFrameBytes)
      lexer_.fail(quoted(variable.name) + " passes the limit of 512 KiB");
    Span span{uint32_t(offset), uint32_t(variable.size)};
    scope.declare(lexer_, variable.name, {Symbol::Kind::Variable, span.offset, space, span.size});
    end = span.offset + span.size;
    return span;
  }

  Function& declareFunction(std::string_view name) {
    std::optional<Symbol> known = module_.find(name);
    if (known && known->kind == Symbol::Kind::Function) return program_.functions[known->index];
    module_.declare(lexer_, name, {Symbol::Kind::Function, uint32_t(program_.functions.size())});
    Function& function = program_.functions.emplace_back();
    function.name = name;
    return function;
  }

  void parseFunction(bool isKernel) {
    std::vector<Declaration> results = isKernel ? std::vector<Declaration>{} : parseParameterList();
    Function& declared = declareFunction(lexer_.word());
    Function function;
    function.name = declared.name;
    function.isKernel = isKernel;
    Kernel kernel;
    Body body;
    Scope& scope = body.scopes.emplace_back(&module_);
    for (const Declaration& result : results) {
      function.results.push_back(place(scope, result, Space::Local, function.frameBytes));
    }
    for (const Declaration& parameter : parseParameterList()) {
      if (isKernel) {
        Span span = place(scope, parameter, Space::Param, kernel.parameterBytes);
        kernel.parameters.push_back(
            {std::string(parameter.name), span.offset, span.size, parameter.element.alignment});
      } else {
        function.arguments.push_back(place(scope, parameter, Space::Local, function.frameBytes));
      }
    }
    parseTuning(kernel);
    if (lexer_.accept(";")) {
      function.system = findSystemCall(function);
      if (declared.code.empty()) declared = std::move(function);
      return;
    }
    if (!declared.code.empty()) lexer_.fail(quoted(function.name) + " is defined twice");
    declared = std::move(function);
    parseBody(body, declared);
    decodeBody(program_, body, declared);
    if (isKernel) {
      kernel.name = declared.name;
      kernel.body = &declared;
      program_.kernels.push_back(std::move(kernel));
    }
  }

  Dim3 parseExtents() {
    Dim3 extents;
    extents.x = parseCount(lexer_, UINT16_MAX);
    if (lexer_.accept(",")) extents.y = parseCount(lexer_, UINT16_MAX);
    if (lexer_.accept(",")) extents.z = parseCount(lexer_, UINT16_MAX);
    return extents;
  }

  void parseTuning(Kernel& kernel) {
    while (lexer_.at(Token::Kind::Directive)) {
      if (lexer_.accept(".maxntid")) {
        kernel.maxThreads = parseExtents();
      } else if (lexer_.accept(".reqntid")) {
        kernel.requiredThreads = parseExtents();
      } else if (lexer_.accept(".maxnreg")) {
        kernel.maxRegisters = parseCount(lexer_, UINT16_MAX);
      } else if (lexer_.accept(".minnctapersm")) {
        kernel.minBlocksPerSm = parseCount(lexer_, UINT16_MAX);
      } else if (program_.target >= 90 && lexer_.accept(".reqnctapercluster")) {
        kernel.cluster = parseExtents();
      } else if (program_.target >= 90 && lexer_.accept(".explicitcluster")) {
        kernel.needsCluster = true;
      } else if (!lexer_.accept(".noreturn") && !skipAnnotation()) {
        lexer_.expected("a supported directive");
      }
    }
  }

  void parseBody(Body& body, Function& function) {
    lexer_.expect("{");
    for (std::vector<Scope*> open{&body.scopes.front()}; !open.empty();) {
      Scope& scope = *open.back();
      body.lastLine = lexer_.peek().line;
      if (lexer_.accept("{")) {
        open.push_back(&body.scopes.emplace_back(&scope));
      } else if (lexer_.accept("}")) {
        open.pop_back();
      } else if (lexer_.accept(".reg")) {
        parseRegisters(body, scope);
      } else if (lexer_.at(".local") || lexer_.at(".param")) {
        parseFrameVariables(function, scope);
      } else if (!lexer_.accept(";") && !skipAnnotation() && !parseStaticVariables(scope, false)) {
        parseStatement(body, scope);
      }
    }
  }

  void parseRegisters(Body& body, Scope& scope) {
    ElementType element = parseElementType(lexer_);
    do {
      std::string_view name = lexer_.word();
      uint32_t first = body.slotBits.size(), count = element.count;
      if (count == 1 && lexer_.accept("<")) {
        count = parseCount(lexer_, kMaxRegisters - std::min(first, kMaxRegisters));
        lexer_.expect(">");
        scope.declareRange(lexer_, name, first, count);
      } else {
        scope.declare(lexer_, name,
                      {Symbol::Kind::Register, first, Space::Generic, count > 1 ? count : 0});
      }
      body.slotBits.resize(first + count, bitsOf(element.type));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parseFrameVariables(Function& function, Scope& scope) {
    bool local = lexer_.next().text == ".local";
    ElementType element = parseElementType(lexer_);
    do {
      Span span = place(scope, parseDeclarator(lexer_, element), Space::Local, function.frameBytes);
      if (local) function.localBytes += span.size;
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parseStatement(Body& body, Scope& scope) {
    Statement statement;
    statement.line = lexer_.peek().line;
    if (lexer_.accept("@")) {
      statement.guard.emplace();
      statement.guard->negated = lexer_.accept("!");
      statement.guard->name = lexer_.word();
    }
    if (!lexer_.at(Token::Kind::Word)) lexer_.expected("an instruction or a supported directive");
    statement.opcode = lexer_.word();
    if (!statement.guard && lexer_.accept(":")) return parseLabel(body, scope, statement.opcode);
    statement.operands = parseOperands(lexer_, statement.opcode.substr(0, 4) == "call");
    body.entries.push_back({std::move(statement), &scope});
  }

  void parseLabel(Body& body, Scope& scope, std::string_view name) {
    if (lexer_.accept(".branchtargets")) {
      scope.declare(lexer_, name, {Symbol::Kind::BranchTable, uint32_t(body.branchTables.size())});
      Body::LabelList list{{}, &scope, lexer_.peek().line};
      do list.labels.push_back(lexer_.word());
      while (lexer_.accept(","));
      lexer_.expect(";");
      body.branchTables.push_back(std::move(list));
    } else if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      scope.declare(lexer_, name, {Symbol::Kind::Prototype});
      // An indirect call is checked against its actual callee when it runs.
      lexer_.skipPast(";");
    } else {
      scope.declare(lexer_, name, {Symbol::Kind::Label, uint32_t(body.entries.size())});
    }
  }

  Program& program_;
  Lexer lexer_;
  Scope module_;
};

}  // namespace

void parseProgram(Program& program) { Parser(program).parse(); }

}  // namespace ptx

// Splits PTX text into tokens, with one token of lookahead.
#pragma once

#include <string>
#include <string_view>

namespace ptx {

struct Token {
  // A word is a name or an opcode with its modifiers. A directive starts with a dot.
  enum class Kind { End, Word, Directive, Number, String, Punctuation };
  Kind kind = Kind::End;
  std::string_view text;
  int line = 1;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { advance(); }

  const Token& peek() const { return token_; }
  bool at(std::string_view text) const { return token_.text == text; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }

  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view word();
  void skipLine();
  void skipPast(std::string_view text);

  [[noreturn]] void fail(const std::string& message) const;
  [[noreturn]] void expected(const std::string& what) const;

 private:
  void advance();
  void skipSpace();
  void scanName(bool withDots);
  void scanNumber();
  void scanString();
  char ahead(size_t distance = 0) const {
    return position_ + distance < text_.size() ? text_[position_ + distance] : 0;
  }

  std::string_view text_;
  size_t position_ = 0;
  int line_ = 1;
  Token token_;
};

inline std::string quoted(std::string_view text) { return "'" + std::string(text) + "'"; }

}  // namespace ptx

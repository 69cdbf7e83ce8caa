#include "lexer.h"

#include <algorithm>

#include "ptx/ptx.h"

namespace ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

}  // namespace

Token Lexer::next() {
  if (at(Token::Kind::End)) fail("the text ends too soon");
  Token token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) expected(quoted(text));
}

std::string_view Lexer::word() {
  if (!at(Token::Kind::Word)) expected("a name");
  return next().text;
}

void Lexer::skipLine() {
  for (int line = token_.line; token_.line == line && !at(Token::Kind::End);) advance();
}

void Lexer::skipPast(std::string_view text) {
  while (!accept(text)) next();
}

void Lexer::fail(const std::string& message) const { throw ParseError(token_.line, message); }

void Lexer::expected(const std::string& what) const {
  fail("expected " + what + " but found " +
       (at(Token::Kind::End) ? "the end of the text" : quoted(token_.text)));
}

void Lexer::skipSpace() {
  for (;;) {
    char c = ahead();
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      line_ += c == '\n';
      ++position_;
    } else if (c == '/' && ahead(1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && ahead(1) == '*') {
      size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) throw ParseError(line_, "a comment is never closed");
      line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
      position_ = end + 2;
    } else {
      return;
    }
  }
}

void Lexer::scanName(bool withDots) {
  for (++position_;; ++position_) {
    if (ahead() == ':' && ahead(1) == ':') {
      ++position_;
    } else if (!isLetter(ahead()) && !isDigit(ahead()) && !(withDots && ahead() == '.')) {
      return;
    }
  }
}

void Lexer::scanNumber() {
  bool decimal = !isLetter(ahead(1)) || ahead(1) == 'e' || ahead(1) == 'E';
  while (isDigit(ahead()) || isLetter(ahead()) || ahead() == '.') {
    bool exponent = decimal && (ahead() == 'e' || ahead() == 'E');
    position_ += exponent && (ahead(1) == '+' || ahead(1) == '-') ? 2 : 1;
  }
}

void Lexer::scanString() {
  for (++position_; ahead() != '"'; position_ += ahead() == '\\' ? 2 : 1) {
    if (ahead() == '\n' || ahead() == 0) throw ParseError(line_, "a string is never closed");
  }
  ++position_;
}

void Lexer::advance() {
  skipSpace();
  size_t start = position_;
  char c = ahead();
  if (c == 0) {
    token_.kind = Token::Kind::End;
  } else if (isLetter(c) || (c == '%' && (isLetter(ahead(1)) || isDigit(ahead(1))))) {
    token_.kind = Token::Kind::Word;
    scanName(true);
  } else if (c == '.' && isLetter(ahead(1))) {
    token_.kind = Token::Kind::Directive;
    scanName(false);
  } else if (isDigit(c)) {
    token_.kind = Token::Kind::Number;
    scanNumber();
  } else if (c == '"') {
    token_.kind = Token::Kind::String;
    scanString();
  } else {
    token_.kind = Token::Kind::Punctuation;
    position_ += (c == '<' || c == '>') && ahead(1) == c ? 2 : 1;
  }
  token_.text = text_.substr(start, position_ - start);
  token_.line = line_;
}

}  // namespace ptx

// Decides whether a line break ends the statement or the match arm before it. The parser asks only where one could
// end, so what is left to decide is whether the next line carries it on.

#include "tree_sitter/parser.h"

#include <string.h>

enum Token { STATEMENT_BREAK, ARM_BREAK };

static bool is_line_end(int32_t c) { return c == '\n' || c == '\r'; }

static bool is_digit(int32_t c) { return c >= '0' && c <= '9'; }

static bool is_word(int32_t c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Room for the longest joining word, a character that shows a word to be longer, and a zero.
enum { WORD_BYTES = 6 };

static void read_word(TSLexer *lexer, char word[WORD_BYTES]) {
  size_t length = 0;
  for (; length < WORD_BYTES - 1 && is_word(lexer->lookahead); length++) {
    word[length] = (char)lexer->lookahead;
    lexer->advance(lexer, false);
  }
  word[length] = 0;
}

static bool starts_with_joining_word(TSLexer *lexer) {
  char word[WORD_BYTES];
  read_word(lexer, word);
  if (!strcmp(word, "not")) {
    while (lexer->lookahead == ' ' || lexer->lookahead == '\t') lexer->advance(lexer, false);
    read_word(lexer, word);
    return !strcmp(word, "in");
  }
  return !strcmp(word, "and") || !strcmp(word, "or") || !strcmp(word, "in") || !strcmp(word, "then") ||
         !strcmp(word, "else");
}

bool tree_sitter_cxl_external_scanner_scan(void *payload, TSLexer *lexer, const bool *valid) {
  (void)payload;
  // Both are valid only while the parser recovers from an error.
  if (valid[STATEMENT_BREAK] == valid[ARM_BREAK]) return false;
  lexer->result_symbol = valid[ARM_BREAK] ? ARM_BREAK : STATEMENT_BREAK;
  // The token is empty, so the comments that are passed over here still reach the tree.
  lexer->mark_end(lexer);

  bool broken = false;
  for (;;) {
    int32_t c = lexer->lookahead;
    if (c != ' ' && c != '\t' && c != '#' && !is_line_end(c)) break;
    broken |= is_line_end(c);
    lexer->advance(lexer, false);
    if (c != '#') continue;
    if (is_digit(lexer->lookahead)) return broken;  // A date.
    while (!lexer->eof(lexer) && !is_line_end(lexer->lookahead)) lexer->advance(lexer, false);
  }
  if (!broken) return false;

  switch (lexer->lookahead) {
    case '-':
      return valid[ARM_BREAK];
    case '+': case '*': case '/': case '%': case '=': case '!': case '<': case '>': case '?': case '.': case ',':
    case '|':
      return false;
    default:
      return !starts_with_joining_word(lexer);
  }
}

// The scanner keeps no state.

void *tree_sitter_cxl_external_scanner_create(void) { return NULL; }

void tree_sitter_cxl_external_scanner_destroy(void *payload) { (void)payload; }

unsigned tree_sitter_cxl_external_scanner_serialize(void *payload, char *buffer) {
  (void)payload, (void)buffer;
  return 0;
}

void tree_sitter_cxl_external_scanner_deserialize(void *payload, const char *buffer, unsigned length) {
  (void)payload, (void)buffer, (void)length;
}

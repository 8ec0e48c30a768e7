// CXL for editors. It follows the compiler's parser in grammar/src/cxl, but takes a little more: a YAML block's
// header and `${NAME}` placeholders, which are there when CXL is read from a pipeline, and chained comparisons.

const LEVEL = {
  clause: 1,
  branch: 2,
  coalesce: 3,
  or: 4,
  and: 5,
  not: 6,
  comparison: 7,
  sum: 8,
  product: 9,
  negation: 10,
  postfix: 11,
};

const DIGITS = /[0-9]+(_[0-9]+)*/;

/** @param {RuleOrLiteral} rule */
const commas = (rule) => seq(rule, repeat(seq(",", rule)));

export default grammar({
  name: "cxl",
  word: ($) => $.identifier,
  extras: ($) => [/\s/, $.comment],
  // Line breaks that end something. See src/scanner.c.
  externals: ($) => [$._statement_break, $._arm_break],

  rules: {
    program: ($) => seq(optional($._block_header), optional($._statements)),
    _block_header: () => /[|>][-+0-9]*/,

    // Only a statement that starts with a keyword may share a line with the one before it.
    _statements: ($) =>
      seq(
        $._statement,
        repeat(choice($._keyword_statement, seq($._statement_break, $._statement))),
        optional($._statement_break),
      ),
    _statement: ($) => choice($._keyword_statement, $._expression),
    _keyword_statement: ($) =>
      choice($.use, $.let, $.emit, $.emit_all, $.emit_each, $.filter, $.distinct, $.trace, $.function),

    use: ($) =>
      seq("use", $.identifier, repeat(seq(".", $.identifier)), optional(seq("as", field("alias", $.identifier)))),
    let: ($) => seq("let", field("name", $.identifier), "=", field("value", $._expression)),
    emit: ($) =>
      seq(
        "emit",
        field("name", choice($._field, alias("each", $.identifier), $.variable)),
        "=",
        field("value", $._expression),
      ),
    emit_all: ($) => seq("emit", field("input", $._field), ".", "*", optional(seq("except", commas($.column)))),
    column: ($) => seq($._field, repeat(seq(".", $.identifier))),
    emit_each: ($) => seq("emit", "each", $._binding, optional("outer"), field("body", $.block)),
    block: ($) => seq("{", optional($._statements), "}"),
    filter: ($) => seq("filter", $._expression),
    distinct: ($) => seq("distinct", optional(seq("by", commas(field("key", $._field))))),
    // A guard with `then` reads as an `if`.
    trace: ($) => seq("trace", optional($.level), optional($.guard), $._expression),
    level: () => choice("trace", "debug", "info", "warn", "error"),
    guard: ($) => prec(LEVEL.clause, seq("if", $._expression)),
    function: ($) => seq("fn", field("name", $.identifier), $.parameters, "=", field("body", $._expression)),
    parameters: ($) => seq("(", optional(commas($.identifier)), ")"),
    _binding: ($) => seq(field("binding", choice($.identifier, $.it)), "in", field("source", $._expression)),

    _expression: ($) =>
      choice(
        $._field,
        $.variable,
        $.it,
        $.now,
        $.null,
        $.boolean,
        $.integer,
        $.float,
        $.decimal,
        $.string,
        $.date,
        $.array,
        $.comprehension,
        $.map,
        $.group,
        $.call,
        $.method_call,
        $.member,
        $.index,
        $.unary,
        $.binary,
        $.null_test,
        $.if,
        $.match,
      ),

    group: ($) => seq("(", $._expression, ")"),
    array: ($) => seq("[", optional(seq(commas($._expression), optional(","))), "]"),
    comprehension: ($) =>
      seq("[", $._expression, "for", $._binding, optional(seq("if", field("condition", $._expression))), "]"),
    map: ($) => seq("{", optional(seq(commas($.entry), optional(","))), "}"),
    entry: ($) =>
      seq(
        field("key", choice($.identifier, $.string, seq("[", $._expression, "]"))),
        ":",
        field("value", $._expression),
      ),

    call: ($) => prec(LEVEL.postfix, seq(field("name", choice($.identifier, $.variable)), $.arguments)),
    method_call: ($) =>
      prec(LEVEL.postfix + 1, seq(field("receiver", $._expression), ".", field("name", $.identifier), $.arguments)),
    member: ($) => prec(LEVEL.postfix, seq(field("receiver", $._expression), ".", field("name", $._field))),
    index: ($) => prec(LEVEL.postfix, seq(field("receiver", $._expression), "[", $._expression, "]")),
    arguments: ($) => seq("(", optional(choice("*", commas(choice($._expression, $.closure)))), ")"),
    closure: ($) => seq($.it, "=>", field("body", $._expression)),

    unary: ($) =>
      choice(
        prec(LEVEL.negation, seq(field("operator", "-"), $._expression)),
        prec(LEVEL.not, seq(field("operator", "not"), $._expression)),
      ),
    binary: ($) => {
      /** @param {RuleOrLiteral} operator */
      const between = (operator) =>
        seq(field("left", $._expression), field("operator", operator), field("right", $._expression));
      return choice(
        prec.left(LEVEL.product, between(choice("*", "/", "%"))),
        prec.left(LEVEL.sum, between(choice("+", "-"))),
        prec.left(LEVEL.comparison, between(choice("==", "!=", "<", "<=", ">", ">=", "in", seq("not", "in")))),
        prec.left(LEVEL.and, between("and")),
        prec.left(LEVEL.or, between("or")),
        prec.right(LEVEL.coalesce, between("??")),
      );
    },

    null_test: ($) => prec.left(LEVEL.comparison, seq(field("operand", $._expression), "is", optional("not"), $.null)),

    if: ($) =>
      prec.right(
        LEVEL.branch,
        seq(
          "if",
          field("condition", $._expression),
          "then",
          field("consequence", $._expression),
          optional(seq("else", field("alternative", $._expression))),
        ),
      ),
    // A brace straight after `match` opens the arms, and never a map.
    match: ($) =>
      seq(
        "match",
        choice(alias(token(prec(1, "{")), "{"), seq(field("subject", $._expression), "{")),
        repeat1(seq($.arm, optional(choice(",", $._arm_break)))),
        "}",
      ),
    arm: ($) =>
      prec(LEVEL.clause, seq(choice($._patterns, field("pattern", $.wildcard)), "=>", field("value", $._expression))),
    _patterns: ($) => seq(field("pattern", $._expression), repeat(seq("|", field("pattern", $._expression)))),

    variable: ($) => prec(LEVEL.postfix, seq($.namespace, ".", field("name", $._field))),
    _field: ($) => choice($.identifier, $.quoted_name, $.placeholder),

    identifier: () => /[A-Za-z_][A-Za-z0-9_]*/,
    quoted_name: () => /`([^`\r\n]|``)+`/,
    namespace: () => /\$\$?[A-Za-z_][A-Za-z0-9_]*/,
    placeholder: () => /\$\{[^}\r\n]*\}/,
    wildcard: () => "_",
    it: () => "it",
    now: () => "now",
    null: () => "null",
    boolean: () => choice("true", "false"),
    integer: () => token(DIGITS),
    float: () => token(seq(DIGITS, ".", DIGITS)),
    decimal: () => token(seq(DIGITS, optional(seq(".", DIGITS)), "d")),
    string: () => token(choice(/"([^"\\\r\n]|\\[^\r\n])*"/, /'([^'\\\r\n]|\\[^\r\n])*'/)),
    date: () => /#[0-9]+-[0-9]{1,2}-[0-9]{1,2}#/,
    comment: () => /#([^0-9\r\n][^\r\n]*)?/,
  },
});

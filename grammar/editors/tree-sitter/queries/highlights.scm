; Where two patterns capture one node, the later wins.

[(identifier) (quoted_name)] @variable
[(it) (now) (namespace) (wildcard)] @variable.builtin
(parameters (identifier) @variable.parameter)

(emit name: [(identifier) (quoted_name)] @variable.member)
(column (_) @variable.member)
(member name: (_) @variable.member)
(variable name: (_) @variable.member)
(entry key: (identifier) @variable.member)
(use (identifier) @module)

(function name: (identifier) @function)
(call name: (identifier) @function.call)
(method_call name: (identifier) @function.method.call)

(comment) @comment
(string) @string
(date) @string.special
[(integer) (float) (decimal)] @number
[(boolean) (null)] @constant.builtin
(placeholder) @constant

["use" "as" "let" "emit" "each" "except" "for" "in" "outer" "filter" "distinct" "by" "trace" "fn" (level)] @keyword
["if" "then" "else" "match"] @keyword.conditional
["and" "or" "not" "is"] @keyword.operator
["+" "-" "*" "/" "%" "==" "!=" "<" "<=" ">" ">=" "??" "=" "=>" "|"] @operator
["(" ")" "[" "]" "{" "}"] @punctuation.bracket
["," "." ":"] @punctuation.delimiter

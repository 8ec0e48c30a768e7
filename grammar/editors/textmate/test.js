// Runs both grammars in VS Code's own tokenizer, with a YAML grammar around them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

/** @type {Record<string, string>} */
const GRAMMARS = {
  "source.cxl": "cxl.tmLanguage.json",
  "clinker.yaml.injection": "yaml-injection.tmLanguage.json",
  "source.yaml": "../node_modules/tm-grammars/grammars/yaml.json",
};

/** @param {string} path */
const read = (path) => readFileSync(new URL(path, import.meta.url));

await oniguruma.loadWASM(read("../node_modules/vscode-oniguruma/release/onig.wasm"));
const registry = new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async (scope) => JSON.parse(read(GRAMMARS[scope]).toString()),
  getInjections: (scope) => (scope === "source.yaml" ? ["clinker.yaml.injection"] : []),
});

/**
 * The innermost scope of each token of `text`, by the token.
 * @param {string} language
 * @param {string} text
 */
async function scopes(language, text) {
  const grammar = await registry.loadGrammar(language);
  assert.ok(grammar);
  /** @type {Record<string, string | undefined>} */
  const found = {};
  let state = textmate.INITIAL;
  for (const line of text.split("\n")) {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    for (const token of tokens) found[line.slice(token.startIndex, token.endIndex)] = token.scopes.at(-1);
    state = ruleStack;
  }
  return found;
}

test("a date is no comment, and a keyword after a dot is a name", async () => {
  const found = await scopes("source.cxl", "emit a = xs.filter(it => it.if > #2031-04-09#) # why");
  assert.equal(found.emit, "keyword.other.cxl");
  assert.equal(found.filter, "entity.name.function.cxl");
  assert.equal(found.if, "variable.other.property.cxl");
  assert.equal(found["#2031-04-09#"], "constant.other.date.cxl");
  assert.equal(found["# why"], "comment.line.number-sign.cxl");
});

test("`except` is a keyword only after a star", async () => {
  const found = await scopes("source.cxl", "emit p.* except id\nemit a = except");
  assert.equal(found[" except"], "keyword.other.cxl");
  assert.equal(found.except, "variable.other.cxl");
});

test("`is` is a keyword only before `null`, and a decimal is one number", async () => {
  const found = await scopes("source.cxl", "filter a is not null and b in [1_000.5d]");
  assert.equal(found.is, "keyword.operator.word.cxl");
  assert.equal(found["1_000.5d"], "constant.numeric.cxl");
  assert.equal((await scopes("source.cxl", "emit a = is + 1")).is, "variable.other.cxl");
});

test("CXL starts and ends with its YAML value", async () => {
  const found = await scopes(
    "source.yaml",
    `config:
  cxl: |
    let in_block = 1

    emit after_blank = 2
  validations:
    - check: in_item > 0
      message: outside
  conditions:
    large: in_map > 3
  default: small`,
  );
  const names = Object.keys(found).filter((token) => found[token] === "variable.other.cxl");
  assert.deepEqual(names, ["in_block", "after_blank", "in_item", "in_map"]);
  assert.equal(found.large, "entity.name.tag.yaml");
});

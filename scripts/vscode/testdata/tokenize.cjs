// Reads a JSON list of texts on stdin, and colours each as VS Code would with the grammar that the argument names.
// Prints, for each text, its tokens with their lengths in bytes and their scopes, outermost first.
const fs = require("node:fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

function tokenize(grammar, text) {
  const tokens = [];
  let state = textmate.INITIAL;
  for (const line of text.split("\n")) {
    const result = grammar.tokenizeLine(line, state);
    state = result.ruleStack;
    for (const { startIndex, endIndex, scopes } of result.tokens) {
      tokens.push({ bytes: Buffer.byteLength(line.slice(startIndex, endIndex)), scopes });
    }
    tokens.push({ bytes: 1, scopes: [] }); // the newline
  }
  return tokens;
}

async function main(path) {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({ onigLib: Promise.resolve(oniguruma), loadGrammar: async () => null });
  const grammar = await registry.addGrammar(JSON.parse(fs.readFileSync(path, "utf8")));
  const texts = JSON.parse(fs.readFileSync(0, "utf8"));
  console.log(JSON.stringify(texts.map((text) => tokenize(grammar, text))));
}

main(process.argv[2]);

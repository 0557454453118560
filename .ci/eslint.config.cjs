const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", curly: "error" } },
  {
    files: ["cmd/internal/console/page/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Clients' bytes must stay text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
  { files: ["**/*.cjs", "scripts/vscode/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];

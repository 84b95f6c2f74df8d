// ESLint comes from conda-forge without the package @eslint/js, so its own rules say which are recommended.
const { builtinRules } = require.main.require("eslint/use-at-your-own-risk");
const recommended = [...builtinRules].filter(([, rule]) => rule.meta.docs.recommended);

const MARKUP = "Users' text must stay text: build elements with `el`.";

module.exports = [{
  files: ["**/*.js"],
  rules: {
    ...Object.fromEntries(recommended.map(([name]) => [name, "error"])),
    "no-undef": "off", // TypeScript's checker knows the browser's names
    "no-unused-vars": ["error", { ignoreRestSiblings: true }],
    "no-var": "error",
    "prefer-const": "error",
    eqeqeq: "error",
    "no-eval": "error",
    "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: MARKUP }))],
  },
}];

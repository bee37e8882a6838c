import js from "@eslint/js";

const readOnly = (...names) => Object.fromEntries(names.map((name) => [name, "readonly"]));

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: readOnly("Buffer", "console", "performance", "process") },
    rules: {
      eqeqeq: "error",
      "max-len": ["error", 100],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["client/node/**/*.js"],
    languageOptions: { sourceType: "commonjs", globals: readOnly("__dirname") },
  },
];

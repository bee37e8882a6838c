// There is one copy of each class, however a program's modules load the package.
export * from "./index.js";
export { default } from "./index.js";

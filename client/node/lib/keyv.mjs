export { KeyvLarder } from "./keyv.js";

// @keyv/test-suite, which needs Vitest, on the store. package.json holds Vitest and Vite to
// versions that run on Debian 12's Node 18.
import keyvTestSuite, { keyvIteratorTests } from "@keyv/test-suite";
import { Keyv } from "keyv";
import * as vitest from "vitest";
import { require, setUp } from "./support.js";

const { KeyvLarder } = require("larder/keyv");
const { cache } = await setUp({ after: vitest.afterAll });

// Keyv would turn a failure into a miss or a false, which many of these tests expect.
class StrictKeyv extends Keyv {
  constructor(options) {
    super({ ...options, throwOnErrors: true });
  }
}

keyvTestSuite(vitest, StrictKeyv, () => new KeyvLarder(cache));
keyvIteratorTests(vitest, StrictKeyv, () => new KeyvLarder(cache));

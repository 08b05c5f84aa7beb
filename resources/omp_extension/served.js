// What NInfer Tray serves. The app keeps that in a small file, which agents/omp/extension.py writes.
import fs from "node:fs";
import { setup } from "./setup.js";

/** The `model`, its thinking `level`, and our provider's `entries`. Undefined if the file cannot be read. */
export function readServed() {
  try {
    return JSON.parse(fs.readFileSync(setup.served_file, "utf8"));
  } catch {
    return undefined;
  }
}

/** The address that ends in /v1. */
export function gatewayUrl() {
  return (readServed()?.entries.auto ?? setup.run?.entry)?.baseUrl;
}

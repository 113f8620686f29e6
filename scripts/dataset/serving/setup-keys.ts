// Every definition of "the same setup", from the strictest to the loosest. The setup id is stricter than all of them:
// it hashes every field of `getSetupFields`, and only runs with the same id are pooled.

import { getMinBytesPerValue } from "#catalog/precision.js";
import type { Setup } from "./types.js";

/** Setups that agree in these are compared cell by cell, even if their flags, driver or harness differ. */
const COMPARISON_FIELDS = [
  "silicon",
  "devices",
  "model",
  "weights",
  "server",
  "server_version",
  "speculative",
  "offload",
  "server_backend",
  "cpu",
  "power_limit_w",
  "clock_limit_mhz",
  "weights_variant",
] as const;

/** Compared setups must also agree in these, and in KV cache precision, for one to reproduce the other. */
const REPRODUCTION_FIELDS = [
  "random_weights",
  "decode_depth",
  "host_share",
  "n_cpu_moe",
  "ram_bandwidth_gbs",
  "speculative_tokens",
  "arrivals",
] as const;

/** Within one model, `measure` offers to repeat the stored setups that agree with the running server in these. */
export const REPEAT_OFFER_FIELDS = ["silicon", "devices", "weights", "server", "server_version"] as const;

/** Setups that agree in these share one row of a ranking. */
export const RANKING_FIELDS = [
  "silicon",
  "model",
  "devices",
  "weights",
  "offload",
  "speculative",
  "random_weights",
  "private",
] as const;

export function getComparisonKey(setup: Setup): string {
  return JSON.stringify([
    ...COMPARISON_FIELDS.map((field) => setup[field]),
    // Two unknown versions may differ.
    setup.server_version === "unknown" && setup.id,
    // Only the flags say how much was offloaded.
    setup.offload && setup.server_args,
  ]);
}

/** Returns the KV cache precision, or null if it is 16-bit or unknown. Few files state the default of 16 bits. */
export function getQuantizedKvCache(kvCache: string | null): string | null {
  return kvCache && getMinBytesPerValue(kvCache) !== 2 ? kvCache : null;
}

/** Whether two setups with the same comparison key measured the same thing. */
export function canReproduceEachOther(a: Setup, b: Setup): boolean {
  return (
    getQuantizedKvCache(a.kv_cache) === getQuantizedKvCache(b.kv_cache) &&
    REPRODUCTION_FIELDS.every((field) => a[field] === b[field])
  );
}

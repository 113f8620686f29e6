import { kebabCase } from "es-toolkit";
import { normalizePrecision } from "#catalog/precision.js";
import type { Deployment } from "#perf-model/deployment.js";
import { quoteShellWord } from "#util/format.js";

/** Formats `values` as shell-quoted flags, each with a leading space: ` --base-url URL`. Skips undefined values. */
export function formatCliFlags(values: object): string {
  return Object.entries(values)
    .map(([name, value]) => (value === undefined ? "" : ` --${kebabCase(name)} ${quoteShellWord(String(value))}`))
    .join("");
}

const DEFAULT_PORTS: Record<string, number> = {
  "llama.cpp": 8080,
  "mlx-lm": 8080,
  ollama: 11434,
  "lm-studio": 1234,
  vllm: 8000,
  sglang: 30000,
};

/** Returns the `measure` command for `server` on its default local port. `flags` are in camel case, and may be undefined. */
export function formatMeasureCommand(server: string, flags: object): string {
  return `tracebank measure --base-url http://127.0.0.1:${DEFAULT_PORTS[server.endsWith("llama.cpp") ? "llama.cpp" : server] ?? 8000}${formatCliFlags(flags)}`;
}

/** Returns the flags of `measure` that describe `deployment`, in camel case. */
export function getDeploymentFlags(deployment: Deployment): Record<string, string | number | undefined> {
  const { silicon, model, weights, weightBytes, devices, split, server, kvCache, kvBytes, draftTokens, offload } =
    deployment;
  return {
    silicon: silicon.key,
    model: model.key,
    ...(normalizePrecision(weights) ? { weights } : { weightBytes }),
    devices,
    // This server does not say what it is.
    server: server === "mlx-lm" ? server : undefined,
    split: devices > 1 && split !== (deployment.family === "engines" ? "tensor" : "layer") ? split : undefined,
    kvCache: (kvBytes < 2 && normalizePrecision(kvCache ?? "")) || undefined,
    speculativeTokens: draftTokens || undefined,
    nCpuMoe: offload?.cpuMoeLayers || undefined,
    cpuLayers: offload?.cpuLayers || undefined,
  };
}

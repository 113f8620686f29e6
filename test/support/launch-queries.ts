const SPECULATION = { speculativeTokens: 2, acceptanceLength: 2.2 };

/** Plan queries that together give every flag of the launch commands of vLLM, SGLang and llama.cpp. */
export const LAUNCH_QUERIES = [
  ...["vllm", "sglang"].flatMap((server) => [
    { server, model: "llama3-70b", silicon: "l40s", weights: "fp8", users: 8, kvCache: "fp8", ...SPECULATION },
    { server, model: "deepseek-v3", silicon: "b200", weights: "fp8", users: 64, split: "expert", ...SPECULATION },
    { server, model: "qwen3-235b-moe", silicon: "gb10", weights: "fp4", users: 1, ttft: 60_000 },
    { server, model: "llama3-70b", silicon: "h100-sxm", weights: "f16", users: 2, split: "layer" },
  ]),
  {
    server: "llama.cpp",
    model: "qwen3.6-35b-a3b",
    silicon: "rtx-3060",
    users: 1,
    ttft: 60_000,
    kvCache: "q8_0",
    microBatch: 2048,
    ...SPECULATION,
  },
  {
    server: "llama.cpp",
    model: "llama3-70b",
    silicon: "rtx-4090",
    weights: "Q4_0",
    users: 1,
    ttft: 60_000,
    ...SPECULATION,
  },
];

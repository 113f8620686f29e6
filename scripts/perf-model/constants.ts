/**
 * The constants of the step cost, whose formula is in step-cost.ts. Each has a description, the physical or typical
 * value from which bench/prior/fit.ts starts, and the bounds of that fit. The fitted values are in
 * calibration/prior/fitted.json. MFU is model FLOP/s utilisation: the fraction of the peak that is reached.
 */
export const COST_CONSTANT_SPECS = {
  dense_mfu: ["MFU of a dense model's matmuls at a 16-bit peak of 500 TFLOP/s", 0.73, 0.69, 0.8],
  peak_falloff: ["exponent by which dense MFU falls as the 16-bit peak rises", 0.1, 0.05, 0.3],
  balance_falloff: ["exponent by which MFU on NVIDIA falls as the ratio of peak to bandwidth rises", 0.9, 0.4, 1.3],
  moe_mfu: ["MFU of a mixture-of-experts (MoE) model's matmuls", 0.3, 0.15, 0.5],
  expert_width_gain: ["exponent by which MoE MFU rises with the expert width per device", 0.2, 0.1, 0.4],
  moe_peak_falloff: ["exponent by which MoE MFU falls as the peak rises", 0.2, 0.1, 0.5],
  attention_mfu: ["fraction of the 16-bit peak that attention reaches", 0.5, 0.25, 0.7],
  narrow_gain: ["exponent on the ratio of an 8-bit or 4-bit peak to the 16-bit peak", 0.75, 0.55, 0.95],
  activation_bytes: ["bytes of memory traffic per token, layer and hidden unit", 20, 14, 30],
  recurrent_bytes: ["additional bytes of memory traffic per input value of a recurrent layer", 60, 30, 200],
  all_reduce_ns: ["all-reduce time per token, layer and hidden unit, over a fabric such as NVLink", 0.01, 0.008, 0.012],
  pcie_slowdown: ["ratio of all-reduce time over PCIe to that over a fabric", 10, 5, 25],
  eager_layer_ms: ["minimum time per layer of a step that contains prompt tokens", 0.25, 0.15, 0.45],
  weights_bw_eff: ["fraction of the bandwidth that weight reads reach", 0.85, 0.7, 0.92],
  quantised_bw_share: ["multiplier on weights_bw_eff for quantised weights", 0.95, 0.85, 1],
  expert_bw_share: ["multiplier on weights_bw_eff for routed experts", 0.9, 0.6, 1],
  bandwidth_falloff: ["exponent by which weights_bw_eff falls as the bandwidth rises", 0.06, 0.02, 0.15],
  kv_bw_eff: ["fraction of the bandwidth that KV cache reads reach", 0.8, 0.7, 0.92],
  routing_spread: ["exponent on a step's token count that gives its independent expert choices", 0.85, 0.65, 1],
  step_ms: ["fixed overhead per step", 0.5, 0.25, 1],
  layer_ms: ["fixed overhead per layer and step", 0.04, 0.02, 0.07],
  moe_layer_ms: ["additional overhead per layer of an MoE model", 0.03, 0.015, 0.06],
  indexer_layer_ms: ["additional overhead per layer of a model with sparse attention", 0.05, 0.02, 0.12],
  hop_layer_ms: ["communication latency per layer and per doubling of the device count", 0.01, 0.005, 0.025],
  doubling_layer_ms: ["overhead of less tuned kernels, per layer and per doubling of the batch", 0.002, 0.001, 0.004],
  sequence_ms: ["sampling and bookkeeping time per sequence and step", 0.01, 0.005, 0.02],
  other_maker_compute: ["compute efficiency of non-NVIDIA accelerators relative to NVIDIA's", 0.6, 0.3, 1],
  shader_compute: [
    "replaces other_maker_compute on Apple chips without matrix units, which come closer to their low peak",
    2.5,
    1,
    4.5,
  ],
  other_maker_bandwidth: ["bandwidth efficiency of non-NVIDIA accelerators relative to NVIDIA's", 0.85, 0.5, 1.1],
  shared_memory_bandwidth: ["relative bandwidth efficiency of NVIDIA chips with unified memory", 0.8, 0.45, 1.1],
  other_maker_launch: ["per-layer overhead of non-NVIDIA accelerators relative to NVIDIA's", 1.5, 1, 3],
  sglang_launch: ["per-layer overhead of SGLang relative to vLLM's", 1.1, 0.8, 1.6],
  trtllm_launch: ["per-layer overhead of TensorRT-LLM relative to vLLM's", 0.9, 0.6, 1.2],
  sglang_eager: ["multiplier on eager_layer_ms for a dense model under SGLang", 2, 1, 8],
  sglang_moe_eager: ["the same for an MoE model", 4, 1, 8],
  fp4_launch: [
    "per-layer overhead of an fp4 MoE model on NVIDIA's datacentre cards with fp4 arithmetic, relative to others",
    0.7,
    0.5,
    0.9,
  ],
  dequantise_flops: ["operations to unpack one quantised weight, at the device's highest peak", 1, 0.5, 2],
  apple_dequantise_flops: ["the same on Apple chips", 1, 0.5, 2],
  fabric_compute: [
    "further compute efficiency of NVIDIA cards with NVLink, for which llama.cpp is not tuned",
    1,
    0.95,
    1.05,
  ],
  intel_compute: ["further multiplier on other_maker_compute for Intel", 0.8, 0.3, 1.2],
  intel_bandwidth: ["further multiplier on other_maker_bandwidth for Intel", 0.85, 0.5, 1.1],
  pipeline_gain: ["exponent on the device count by which a split by layer speeds up a long prefill", 0.5, 0.2, 1],
  network_slowdown: ["ratio of all-reduce time between two machines to that over a fabric", 20, 8, 60],
  dispatch_layer_ms: ["latency per layer of sending tokens to the experts of other devices", 0.06, 0.02, 0.3],
  draft_step_ms: ["fixed overhead of drafting one token", 0.6, 0.3, 1.5],
  host_bw_eff: ["fraction of the host memory's bandwidth that weight reads reach", 0.85, 0.6, 0.92],
  host_layer_ms: ["synchronisation time per layer with weights in host memory", 0.16, 0.07, 0.25],
  sglang_lag_steps: ["decode steps that pass under SGLang before a computed first token is sent", 1, 0.3, 4],
  floor_ms: ["fixed overhead per request", 10, 5, 20],
  request_ms: ["front-end time per request", 0.5, 0.25, 1.5],
  tokenise_us: ["front-end time per prompt token", 1.5, 0.7, 4],
} as const satisfies Record<string, readonly [description: string, initial: number, min: number, max: number]>;

export type CostConstants = Record<keyof typeof COST_CONSTANT_SPECS, number>;

/** Initial values and bounds that replace those of `COST_CONSTANT_SPECS` for the llama.cpp family. */
export const LLAMA_CPP_CONSTANT_OVERRIDES: Partial<
  Record<keyof CostConstants, [initial: number, min: number, max: number]>
> = {
  dense_mfu: [0.35, 0.2, 0.5],
  moe_mfu: [0.1, 0.05, 0.2],
  balance_falloff: [0.3, 0.05, 1],
  shared_memory_bandwidth: [1, 0.7, 1.1],
  narrow_gain: [0.5, 0.3, 0.8],
  kv_bw_eff: [0.6, 0.4, 0.9],
  fabric_compute: [0.5, 0.2, 1],
  layer_ms: [0.035, 0.015, 0.05],
  weights_bw_eff: [0.88, 0.75, 0.95],
  doubling_layer_ms: [0.01, 0.003, 0.04],
  sequence_ms: [0.1, 0.02, 0.5],
  dequantise_flops: [40, 15, 90],
  apple_dequantise_flops: [12, 4, 40],
  draft_step_ms: [1, 0.5, 2.5],
  peak_falloff: [0.12, 0.03, 0.4],
  fp4_launch: [1, 0.9, 1.1],
  floor_ms: [15, 8, 25],
};

export const IDENTITY_FACTORS = { fixed: 1, reads: 1, arithmetic: 1, context: 1, floor: 1, host: 1 };

/**
 * Multipliers that adapt the step cost to one setup or accelerator. `fixed` scales the overhead of a step, `reads` the
 * weight reads, `arithmetic` the per-token compute, and `context` attention. `floor` scales the per-request overhead,
 * the front-end time and the minimum time of a step with prompt tokens. `host` scales the work on weights in host memory.
 */
export type CorrectionFactors = typeof IDENTITY_FACTORS;

export const FACTOR_NAMES = Object.keys(IDENTITY_FACTORS) as (keyof CorrectionFactors)[];

export function createCorrectionFactors(
  getFactor: (name: keyof CorrectionFactors, index: number) => number,
): CorrectionFactors {
  return Object.fromEntries(FACTOR_NAMES.map((name, index) => [name, getFactor(name, index)])) as CorrectionFactors;
}

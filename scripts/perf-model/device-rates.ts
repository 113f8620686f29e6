// The rates that one device reaches on a deployment. Below, snake_case names are the fitted constants (constants.ts).
//
// P16 is the 16-bit peak and P the peak of the format that the weights are multiplied in, both in TFLOP/s. B is the
// bandwidth in GB/s. A quantised format seldom gains the full ratio P / P16.
//
//     computeScale   = min(1, 0.3 × B / P16) ^ balance_falloff on NVIDIA, times fabric_compute with NVLink; shader_compute
//                      on Apple chips without matrix units; otherwise other_maker_compute, times intel_compute on Intel
//     bandwidthScale = 1 on NVIDIA, shared_memory_bandwidth on NVIDIA with unified memory, otherwise
//                      other_maker_bandwidth, times intel_bandwidth on Intel
//     matmulTflops   = P16 × (P / P16) ^ narrow_gain × computeScale
//     denseMfu       = dense_mfu × (500 / max(150, P16)) ^ peak_falloff
//     moeMfu         = min(denseMfu, moe_mfu × (expert width per device / 1024) ^ expert_width_gain
//                                            × (1000 / matmulTflops) ^ moe_peak_falloff)
//     readEfficiency = min(0.92, weights_bw_eff × quantised_bw_share × (3000 / B) ^ bandwidth_falloff)
//
// `quantised_bw_share` and the time to unpack a weight apply only to weights below 16 bits.

import { isGgufQuant } from "#catalog/precision.js";
import type { Silicon } from "#schema/generated-types.js";
import type { CostConstants } from "./constants.js";
import type { Deployment } from "./deployment.js";
import { getMaker, hasFabric } from "./deployment.js";
import { getApplicablePeakTflops } from "./roofline.js";

export interface DeviceRates {
  msPerMatmulFlop: number;
  msPerAttentionFlop: number;
  /** At the device's achievable bandwidth, before the efficiency of a kind of read. */
  msPerByte: number;
  msPerWeightByte: number;
  /** The time to unpack one weight, which limits decoding on a device with little compute. */
  msPerUnpackedWeight: number;
  /** The per-layer overhead relative to that of vLLM on an NVIDIA card. */
  launchScale: number;
}

// The points at which `dense_mfu`, `moe_mfu` and `weights_bw_eff` apply unscaled.
const DENSE_REFERENCE_TFLOPS = 500;
const MOE_REFERENCE_TFLOPS = 1000;
const REFERENCE_EXPERT_WIDTH = 1024;
const REFERENCE_BANDWIDTH_GBS = 3000;

/** Below this peak, the dense MFU rises no further. */
const MIN_FALLOFF_TFLOPS = 150;
const MAX_BANDWIDTH_EFFICIENCY = 0.92;
/** Above this ratio of peak to bandwidth, the power limit keeps a device increasingly far from its peak. */
const BALANCED_TFLOPS_PER_GBS = 0.3;

function getComputeScale(silicon: Silicon, sixteenBitTflops: number, constants: CostConstants): number {
  const maker = getMaker(silicon);
  if (maker === "nvidia") {
    const balance = Math.min(1, (BALANCED_TFLOPS_PER_GBS * silicon.bandwidth_gbs!) / sixteenBitTflops);
    return balance ** constants.balance_falloff * (hasFabric(silicon) ? constants.fabric_compute : 1);
  }
  if (maker === "apple" && !silicon.tflops?.int8) return constants.shader_compute;
  return constants.other_maker_compute * (maker === "intel" ? constants.intel_compute : 1);
}

function getBandwidthScale(silicon: Silicon, constants: CostConstants): number {
  const maker = getMaker(silicon);
  if (maker !== "nvidia") return constants.other_maker_bandwidth * (maker === "intel" ? constants.intel_bandwidth : 1);
  return silicon.unified_memory ? constants.shared_memory_bandwidth : 1;
}

function getLaunchScale({ silicon, server, weights, parameters }: Deployment, constants: CostConstants): number {
  const isBlackwell = silicon.product_line === "datacentre" && silicon.tflops?.fp4 !== undefined;
  const nvidiaScale = isBlackwell && weights === "fp4" && parameters.routed > 0 ? constants.fp4_launch : 1;
  const makerScale = getMaker(silicon) === "nvidia" ? nvidiaScale : constants.other_maker_launch;
  return makerScale * ({ sglang: constants.sglang_launch, "tensorrt-llm": constants.trtllm_launch }[server] ?? 1);
}

/** Returns undefined if the catalog lacks the silicon's peak or bandwidth. */
export function computeDeviceRates(deployment: Deployment, constants: CostConstants): DeviceRates | undefined {
  const { silicon, weights, weightBytes, shape, devices, split } = deployment;
  // llama.cpp multiplies GGUF quantisations as 8-bit integers, and needs no 32-bit accumulation.
  const isGguf = isGgufQuant(weights);
  const peakTflops = getApplicablePeakTflops({ ...deployment, weights: isGguf ? "int8" : weights });
  if (!peakTflops || !silicon.bandwidth_gbs) return undefined;
  const sixteenBitTflops = getApplicablePeakTflops({ ...deployment, weights: isGguf ? "f16" : "bf16" })!;
  const computeScale = getComputeScale(silicon, sixteenBitTflops, constants);
  const matmulTflops = sixteenBitTflops * (peakTflops / sixteenBitTflops) ** constants.narrow_gain * computeScale;
  const denseMfu =
    constants.dense_mfu *
    (DENSE_REFERENCE_TFLOPS / Math.max(MIN_FALLOFF_TFLOPS, sixteenBitTflops)) ** constants.peak_falloff;
  const expertWidth = (shape?.moe?.ffn ?? REFERENCE_EXPERT_WIDTH) / (split === "tensor" ? devices : 1);
  const moeMfu =
    constants.moe_mfu *
    (expertWidth / REFERENCE_EXPERT_WIDTH) ** constants.expert_width_gain *
    (MOE_REFERENCE_TFLOPS / matmulTflops) ** constants.moe_peak_falloff;
  const isQuantised = weightBytes < 2;
  const readEfficiency = Math.min(
    MAX_BANDWIDTH_EFFICIENCY,
    constants.weights_bw_eff *
      (isQuantised ? constants.quantised_bw_share : 1) *
      (REFERENCE_BANDWIDTH_GBS / silicon.bandwidth_gbs) ** constants.bandwidth_falloff,
  );
  const msPerByte = 1 / (silicon.bandwidth_gbs * 1e6 * getBandwidthScale(silicon, constants));
  const unpackFlops = getMaker(silicon) === "apple" ? constants.apple_dequantise_flops : constants.dequantise_flops;
  return {
    msPerMatmulFlop:
      1 / (matmulTflops * 1e9 * (deployment.parameters.routed > 0 ? Math.min(denseMfu, moeMfu) : denseMfu)),
    msPerAttentionFlop: 1 / (sixteenBitTflops * 1e9 * Math.min(1, constants.attention_mfu * computeScale)),
    msPerByte,
    msPerWeightByte: msPerByte / readEfficiency,
    msPerUnpackedWeight:
      isQuantised && silicon.type !== "cpu"
        ? unpackFlops / (Math.max(sixteenBitTflops, silicon.tflops?.int8 ?? 0) * 1e9)
        : 0,
    launchScale: getLaunchScale(deployment, constants),
  };
}

// The time of one scheduler step.

import { memoize } from "es-toolkit";
import type { CorrectionFactors, CostConstants } from "./constants.js";
import type { Deployment } from "./deployment.js";
import {
  countAttentionRanks,
  countNodes,
  DEFAULT_MICRO_BATCH_TOKENS,
  getHostFractions,
  hasFabric,
} from "./deployment.js";
import { computeDeviceRates } from "./device-rates.js";
import {
  computeRecurrentStateBytes,
  computeTokenFlops,
  countKvValuesRead,
  countParametersRead,
  getRecurrentWidth,
} from "./flops.js";
import { createHostCost } from "./host-cost.js";
import { getKvReplicaCount, getKvValueBytes, getTypicalBytesPerWeight } from "./memory.js";

/** All times are in ms. */
export interface StepCostModel {
  /**
   * Returns the time of a step that decodes `sequenceCount` sequences with a mean context of `contextTokens`, and
   * prefills `prefillTokens` tokens of `promptCount` prompts, whose attention takes `prefillAttentionFlops`.
   */
  step(
    sequenceCount: number,
    contextTokens: number,
    prefillTokens: number,
    prefillAttentionFlops: number,
    promptCount: number,
  ): number;
  /** The fixed overhead of a request outside the engine. */
  requestOverheadMs: number;
  /** The decode steps by which a first token is late, because the engine processes outputs between steps. */
  firstTokenLagSteps: number;
  /** Returns the time for which a request occupies the front end, which handles one request at a time. */
  frontEnd(promptTokens: number): number;
}

/** A step of this many tokens is taken to read every expert. */
const ALL_EXPERTS_TOKENS = 1024;

function getLinkSlowdown(deployment: Deployment, constants: CostConstants): number {
  if (deployment.silicon.link === "none") return constants.network_slowdown;
  return hasFabric(deployment.silicon) && countNodes(deployment) === 1 ? 1 : constants.pcie_slowdown;
}

function getEagerScale({ server, parameters }: Deployment, constants: CostConstants): number {
  if (server !== "sglang") return 1;
  return parameters.routed > 0 ? constants.sglang_moe_eager : constants.sglang_eager;
}

/**
 * Returns the cost model of a deployment, or undefined if the catalog lacks the model's shape, or the silicon's peak
 * or bandwidth.
 *
 * Below, snake_case names are the fitted `constants` (see constants.ts), times are in ms, and the rates are those of
 * device-rates.ts. L is the layer count, H the hidden size, and D the number of devices that share each layer: 1 for a
 * split by layer. A step that decodes s sequences with k drafted tokens each, and prefills t tokens, has
 * n = s × (k + 1) + t tokens, and takes
 *
 *     step = factors.fixed × (overhead + batching)
 *          + sqrt((factors.reads × weightRead)² + (factors.arithmetic × n × perToken)²)
 *          + factors.context × attention + factors.host × host + k × draft
 *
 * The square root is a smooth maximum: the slower of reading the weights and computing dominates, as in a roofline.
 * `host` is in host-cost.ts.
 *
 * Overhead is the time that does not depend on the work: kernel launches and communication latency. `moe_layer_ms`
 * applies only to a mixture-of-experts (MoE) model, `indexer_layer_ms` to one with sparse attention, and
 * `dispatch_layer_ms` to a split by expert. `linkSlowdown` is 1 over a fabric within one node, `network_slowdown`
 * between machines of one device each, and otherwise `pcie_slowdown`.
 *
 *     overhead = step_ms + L × launchScale × (layer_ms + moe_layer_ms + indexer_layer_ms + dispatch_layer_ms
 *                                             + hop_layer_ms × log2(D) × sqrt(linkSlowdown))
 *     batching = (s − 1) × sequence_ms + log2(s × (k + 1)) × L × doubling_layer_ms
 *
 * A step reads each weight that it uses once. If one token uses a fraction f of the routed experts, n tokens use
 * 1 − (1 − f) ^ (n ^ routing_spread) of them; the exponent allows for correlated routing. `weightRead` is the smooth
 * maximum of the time to read those weights and the time to unpack them, divided by D.
 *
 * Each token costs its matmuls, the memory traffic of the recurrent layers, the activation traffic, which every device
 * repeats, and a ring all-reduce.
 *
 *     perToken = (FLOPs × msPerMatmulFlop + recurrent width × recurrent_bytes × msPerByte) / D
 *              + L × H × (activation_bytes × msPerByte + all_reduce_ns × 1e-6 × linkSlowdown × 2 × (1 − 1 / D))
 *
 * Attention is memory-bound in decode, where each sequence reads its KV cache, and reads and writes its recurrent
 * state. It is compute-bound in prefill. A draft step reads one layer and the output head.
 *
 *     attention = (s × (KV cache bytes + 2 × state bytes) × msPerByte / kv_bw_eff + FLOPs × msPerAttentionFlop) / D
 *     draft     = factors.fixed × draft_step_ms + factors.reads × (weightRead of one layer and of the head)
 *
 * A step with t > 0 has a minimum time, that of launching its kernels eagerly. Two more costs are per request.
 *
 *     step    ≥ factors.floor × L × eager_layer_ms × (sglang_eager or sglang_moe_eager under SGLang)
 *     floor    = factors.floor × floor_ms
 *     frontEnd = factors.floor × (request_ms + prompt tokens × tokenise_us / 1000)
 *
 * With a split by expert, only the routed experts are divided by D. Each device runs the rest for its own requests,
 * and the step waits for the one with the most. With a split by layer, the "engines" family runs a pipeline with one
 * stage per device: s and t are divided by max(1, min(stages, s)). llama.cpp overlaps only a prefill's micro-batches.
 */
export function createStepCostModel(
  deployment: Deployment,
  constants: CostConstants,
  factors: CorrectionFactors,
): StepCostModel | undefined {
  const { parameters, shape, split, family, devices, draftTokens } = deployment;
  const rates = computeDeviceRates(deployment, constants);
  if (!shape || !rates) return undefined;
  const shardCount = split === "layer" ? 1 : devices;
  const rankCount = countAttentionRanks(deployment);
  /** The number of devices that share the weights outside the routed experts, and each sequence's attention. */
  const tensorShardCount = shardCount / rankCount;
  const stageCount = devices / shardCount;
  const layerCount = shape.executed_layers ?? shape.layers;
  const isMoe = parameters.routed > 0;
  const linkSlowdown = getLinkSlowdown(deployment, constants);
  const hostFractions = getHostFractions(deployment);

  // Overhead.
  const layerOverheadMs =
    constants.layer_ms +
    (isMoe ? constants.moe_layer_ms : 0) +
    (deployment.attention.some(({ isIndexer }) => isIndexer) || shape.sparse_tokens ? constants.indexer_layer_ms : 0) +
    (rankCount > 1 ? constants.dispatch_layer_ms : 0) +
    constants.hop_layer_ms * Math.log2(shardCount) * linkSlowdown ** 0.5;
  const overheadMs = constants.step_ms + layerCount * layerOverheadMs * rates.launchScale * (1 - hostFractions.layers);
  const minPrefillStepMs = factors.floor * layerCount * constants.eager_layer_ms * getEagerScale(deployment, constants);

  // Weight reads.
  const bytesPerWeight = getTypicalBytesPerWeight(deployment);
  const computeReadMs = (otherCount: number, expertCount: number): number => {
    const bytes =
      otherCount * bytesPerWeight.layers + (expertCount * bytesPerWeight.experts) / constants.expert_bw_share;
    const unpackMs = (otherCount + expertCount) * rates.msPerUnpackedWeight;
    return ((bytes * rates.msPerWeightByte) ** 4 + unpackMs ** 4) ** 0.25;
  };
  const computeWeightReadMs = memoize((tokenCount: number): number => {
    const { experts, others } = countParametersRead(deployment, tokenCount ** constants.routing_spread);
    return computeReadMs(
      (others * (1 - hostFractions.layers)) / tensorShardCount,
      (experts * (1 - hostFractions.experts)) / shardCount,
    );
  });
  const denseWeightReadMs = computeWeightReadMs(1);
  const headReadMs =
    (shape.vocab * shape.hidden * bytesPerWeight.embeddings * rates.msPerWeightByte) / tensorShardCount;

  // Time per token: of the work that all devices share, and of the work that stays on a request's own rank.
  const tokenFlops = computeTokenFlops(deployment);
  const expertFlops = Math.min(tokenFlops, 2 * countParametersRead(deployment, 1).experts);
  const hiddenUnitCount = layerCount * shape.hidden;
  const sharedMsPerToken =
    (expertFlops * rates.msPerMatmulFlop) / shardCount +
    hiddenUnitCount * constants.all_reduce_ns * 1e-6 * linkSlowdown * 2 * (1 - 1 / shardCount);
  const rankMsPerToken =
    ((tokenFlops - expertFlops) * rates.msPerMatmulFlop +
      getRecurrentWidth(deployment) * constants.recurrent_bytes * rates.msPerByte) /
      tensorShardCount +
    hiddenUnitCount * constants.activation_bytes * rates.msPerByte;

  // Attention.
  const msPerKvByte = ((1 - hostFractions.layers) * rates.msPerByte) / constants.kv_bw_eff / tensorShardCount;
  const msPerKvValue = getKvValueBytes(deployment) * getKvReplicaCount(deployment) * msPerKvByte;
  const recurrentStateMs = 2 * computeRecurrentStateBytes(deployment) * msPerKvByte;
  const msPerAttentionFlop = rates.msPerAttentionFlop / tensorShardCount;
  const computeHostMs = createHostCost(deployment, constants);

  return {
    step(totalSequenceCount, contextTokens, totalPrefillTokens, prefillAttentionFlops, promptCount) {
      const microBatchCount = family === "engines" ? Math.max(1, Math.min(stageCount, totalSequenceCount)) : 1;
      const prefillOverlap =
        family === "engines" || stageCount === 1
          ? 1
          : Math.max(1, Math.min(stageCount, totalPrefillTokens / DEFAULT_MICRO_BATCH_TOKENS)) **
            constants.pipeline_gain;
      const sequenceCount = totalSequenceCount / microBatchCount;
      const decodeTokens = sequenceCount * (draftTokens + 1);
      const prefillFraction = 1 / (microBatchCount * prefillOverlap);
      const prefillTokens = totalPrefillTokens * prefillFraction;
      const tokenCount = decodeTokens + prefillTokens;
      // The busiest rank's parts of the sequences and of the prompts.
      const rankSequenceCount = rankCount === 1 ? sequenceCount : Math.ceil(sequenceCount / rankCount);
      const rankPrefillFraction =
        rankCount === 1 || promptCount === 0 ? 1 : Math.ceil(promptCount / rankCount) / promptCount;
      const weightReadMs =
        factors.reads *
        (isMoe ? computeWeightReadMs(Math.min(ALL_EXPERTS_TOKENS, Math.ceil(tokenCount))) : denseWeightReadMs);
      const rankTokenCount = rankSequenceCount * (draftTokens + 1) + prefillTokens * rankPrefillFraction;
      const computeMs = factors.arithmetic * (tokenCount * sharedMsPerToken + rankTokenCount * rankMsPerToken);
      const batchingMs =
        decodeTokens > 1
          ? (rankSequenceCount - 1) * constants.sequence_ms +
            Math.log2(decodeTokens) * layerCount * constants.doubling_layer_ms
          : 0;
      const decodeAttentionMs =
        sequenceCount === 0
          ? 0
          : rankSequenceCount * (countKvValuesRead(deployment, contextTokens) * msPerKvValue + recurrentStateMs);
      const prefillAttentionMs = prefillAttentionFlops * prefillFraction * rankPrefillFraction * msPerAttentionFlop;
      let stepMs =
        factors.fixed * (overheadMs + batchingMs) +
        Math.sqrt(weightReadMs * weightReadMs + computeMs * computeMs) +
        factors.context * (decodeAttentionMs + prefillAttentionMs);
      if (computeHostMs) stepMs += factors.host * computeHostMs(tokenCount, sequenceCount, contextTokens);
      if (draftTokens > 0 && sequenceCount > 0) {
        const layerReadMs = computeWeightReadMs(Math.min(ALL_EXPERTS_TOKENS, Math.ceil(sequenceCount))) / layerCount;
        stepMs += draftTokens * (factors.fixed * constants.draft_step_ms + factors.reads * (layerReadMs + headReadMs));
      }
      return prefillTokens > 0 ? Math.max(stepMs, minPrefillStepMs) : stepMs;
    },
    requestOverheadMs: factors.floor * constants.floor_ms,
    firstTokenLagSteps: deployment.server === "sglang" ? constants.sglang_lag_steps : 0,
    frontEnd: (promptTokens) => factors.floor * (constants.request_ms + (promptTokens * constants.tokenise_us) / 1000),
  };
}

import { formatBitsLabel } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import { addMockChecksum, hasMockChecksum } from "#dataset/serving/mock-checksum.js";
import { resolveDeployment } from "#perf-model/deployment.js";
import { computeRooflineLatency, MOCK_DEFAULTS, MOCK_EFFICIENCIES } from "#perf-model/roofline.js";
import { UsageError } from "#util/errors.js";
import { getNumber, getText } from "#util/fields.js";
import { createSeededRandom, sampleGaussian } from "#util/statistics.js";
import { type BenchmarkClient, type BenchmarkOptions, getHarnessConditions, TRACEBANK_HARNESS } from "./client.js";

const NOISE_LOG_SIGMA = 0.02;

/**
 * Returns a client that adds log-normal noise to roofline timings. No other file in benchmark/ may compute
 * with the performance model.
 */
export function createMockClient(options: BenchmarkOptions, catalog: Catalog, seed: number): BenchmarkClient {
  const { silicon = MOCK_DEFAULTS.silicon, model = MOCK_DEFAULTS.model, weightBytes, kvBytes = 2 } = options;
  const precision = getText(options.conditions, "weights") ?? (weightBytes === undefined ? "bf16" : undefined);
  const devices = getNumber(options.conditions, "devices") ?? 1;
  const deployment = resolveDeployment(
    {
      silicon,
      model,
      devices,
      weights: precision ?? formatBitsLabel(weightBytes!),
      kv_cache: formatBitsLabel(kvBytes),
    },
    catalog,
  );
  if (!deployment || !computeRooflineLatency(deployment, { batch: 1, prompt: 1, output: 2 }, MOCK_EFFICIENCIES)) {
    throw new UsageError(
      `--mock needs the peak and bandwidth of ${silicon} and the shape of ${model} from the catalog. Choose others.`,
    );
  }
  const random = createSeededRandom(seed);
  const addNoise = (value: number): number => value * Math.exp(NOISE_LOG_SIGMA * sampleGaussian(random));
  return {
    labels: {
      source: "mock",
      silicon,
      model_name: model,
      silicon_provenance: "mock",
      w_bytes: deployment.weightBytes,
      kv_bytes: kvBytes,
    },
    conditions: {
      ...options.conditions,
      server: { name: "mock", version: TRACEBANK_HARNESS.version },
      weights: precision,
      devices,
      harness: getHarnessConditions(options.load),
    },
    notices: [],
    findExceededLimit: () => undefined,
    async measureCell(cell) {
      const { ttft_ms, tpot_ms } = computeRooflineLatency(
        deployment,
        cell,
        MOCK_EFFICIENCIES,
        options.load === "burst" ? cell.batch : 1,
      )!;
      const batch = cell.rate
        ? Math.max(1, Math.round((cell.rate * (ttft_ms + cell.output * tpot_ms)) / 1000))
        : cell.batch;
      const [ttft, tpot] = addMockChecksum(addNoise(ttft_ms), addNoise(tpot_ms));
      if (!hasMockChecksum(ttft, tpot)) return { failure: "the timing is too large to carry the mock's checksum" };
      return {
        batch,
        avg_prompt_tokens: cell.prompt,
        avg_output_tokens: cell.output,
        measured_ttft_ms: ttft,
        measured_tpot_ms: tpot,
      };
    },
    isAlive: async () => true,
    close() {},
  };
}

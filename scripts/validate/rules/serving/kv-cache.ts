import { getCellCoordinates } from "#dataset/serving/cells.js";
import { formatCellLabel } from "#dataset/serving/labels.js";
import {
  computeKvCacheBytes,
  computeMaxKvCapacityBytes,
  computeMinWeightBytes,
  fitsInKvCache,
  getTotalMemoryBytes,
} from "#perf-model/memory.js";
import { formatNumber } from "#util/format.js";
import type { ServingRule } from "./context.js";
import { findViolatingRecords } from "./context.js";

export const kvCacheRule: ServingRule = {
  id: "kv-cache",
  severity: "warning",
  *check(run) {
    const context = run.resolved;
    if (!context || context.setup.offload) return;
    const { deployment } = context;
    if (computeMinWeightBytes(deployment) > (getTotalMemoryBytes(deployment) ?? 0)) return;
    const violations = findViolatingRecords(
      context,
      (record) => record.batch > 1 && !fitsInKvCache(deployment, getCellCoordinates(record)),
    );
    if (!violations) return;
    const { first, ...location } = violations;
    const requiredBytes =
      first.batch * computeKvCacheBytes(deployment, first.avg_prompt_tokens + first.avg_output_tokens);
    yield {
      ...location,
      message:
        `The KV cache cannot fit: ${formatCellLabel(getCellCoordinates(first))} needs ${formatNumber(requiredBytes / 1e9)} GB at ${deployment.kvBytes} bytes a value, and about ` +
        `${formatNumber(Math.max(0, computeMaxKvCapacityBytes(deployment)) / 1e9)} GB is left beside the weights. The server probably ran the batch in waves. If the cache was quantised, state "kv_cache".`,
    };
  },
};

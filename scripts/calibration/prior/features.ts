// The serving features whose prediction errors are reported separately.

import type { Setup } from "#dataset/serving/types.js";
import type { Deployment } from "#perf-model/deployment.js";
import { countNodes } from "#perf-model/deployment.js";

type FeatureInputs = Pick<Setup, "offload" | "speculative"> & { deployment: Deployment };

export const FEATURE_PREDICATES: Record<string, (inputs: FeatureInputs) => boolean> = {
  "split by expert": ({ deployment }) => deployment.split === "expert",
  "several machines": ({ deployment }) => countNodes(deployment) > 1,
  "quantised KV cache": ({ deployment }) => deployment.kvBytes < 2,
  speculative: ({ speculative }) => speculative,
  offload: ({ offload }) => offload,
};

export const listFeatures = (inputs: FeatureInputs): string[] =>
  Object.keys(FEATURE_PREDICATES).filter((name) => FEATURE_PREDICATES[name]!(inputs));

// Searches the deployments of one accelerator for the one that meets a latency SLO with the fewest devices.

import { least } from "d3-array";
import { clamp, compact, uniq, uniqBy } from "es-toolkit";
import { resolveLaunchedDeployment } from "#calibration/prior/measured-setup.js";
import { isSameLength } from "#dataset/serving/cells.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getChip } from "#perf-model/deployment.js";
import { computeMaxCachedSequences } from "#perf-model/memory.js";
import type { Silicon } from "#schema/generated-types.js";
import { sortedBy } from "#util/collections.js";
import { listSetupCells } from "./correction/local.js";
import type { PredictionDataset } from "./dataset.js";
import { createDeployment } from "./deployment-options.js";
import { createDeploymentPredictor, getDeploymentKey } from "./deployment-setups.js";
import { listFeasibleDeployments, listOffloadedDeployments } from "./deployments.js";
import { formatLaunchCommand } from "./launch-command.js";
import { listMeasuredPredictions, TAGS } from "./prediction.js";
import type { Predictor } from "./predictor.js";
import { createSetupPredictor } from "./predictor.js";
import type { ResolvedQuery, Workload } from "./query.js";
import { getContextLengthWarnings, hasQueriedSettings, isSetupMatchingQuery } from "./query.js";
import type { LatencySlo, SizingCandidate } from "./sizing.js";
import { evaluateReplica, findMinReplicas, meetsSlo } from "./sizing.js";

/** The token budgets that are tried beside the server's default. */
const TOKEN_BUDGETS = [2048, 8192, 16384];
/** The highest sequence limit that a plan chooses. */
const MAX_SEQUENCES = { engines: 512, "llama.cpp": 256 };
/** An offloaded deployment leaves KV cache for at most this many requests. */
const MAX_OFFLOADED_SEQUENCES = 4;
/** llama.cpp rounds each slot's context up to a multiple of this. */
const CONTEXT_GRANULARITY = 256;

export const countDevices = ({ predictor, replicas }: SizingCandidate): number =>
  predictor.engine.deployment.devices * replicas;

/** Returns the context length to launch with: that of the longest request, rounded up. */
export function getLaunchContextTokens(predictor: Predictor, { traffic, longest }: ResolvedQuery): number {
  const spreadFactor = traffic.workload || traffic.spread !== undefined ? 1 : 1 + predictor.toTraffic(traffic).spread!;
  // A server needs a little more than the request: for a BOS token, or a chat template.
  const tokenCount = CONTEXT_GRANULARITY * Math.ceil((longest * spreadFactor + 16) / CONTEXT_GRANULARITY);
  return Math.min(tokenCount, predictor.engine.deployment.model.context_tokens ?? tokenCount);
}

const canLaunch = (deployment: Deployment): boolean =>
  formatLaunchCommand(deployment, { tokenBudget: 1, maxSequences: 1, contextTokens: 1 }) !== null;

/** Lists the common deployments of `card`, and those that were measured on its chip. */
function listDeployments(
  dataset: PredictionDataset,
  card: Silicon,
  query: ResolvedQuery & { isFleet: boolean },
): Deployment[] {
  const { catalog, setups } = dataset;
  const measuredDeployments = setups.flatMap(({ calibration }) => {
    const silicon = catalog.silicon.get(calibration.silicon);
    if (!silicon || getChip(silicon) !== getChip(card) || calibration.offload) return [];
    const split = resolveLaunchedDeployment(calibration, catalog)?.deployment.split;
    const isMatching = isSetupMatchingQuery(
      calibration,
      { ...query, kvCache: undefined, speculativeTokens: undefined },
      catalog,
    );
    return (isMatching && createDeployment(card, { ...calibration, split }, query, catalog)) || [];
  });
  // In a fleet, the variants of a card have the predictions.
  if (card.variants && query.isFleet) return uniqBy(measuredDeployments, getDeploymentKey);
  const sequenceCount =
    query.traffic.load === "closed_loop"
      ? Math.min(query.traffic.batch, MAX_OFFLOADED_SEQUENCES)
      : MAX_OFFLOADED_SEQUENCES;
  return [
    ...uniqBy([...listFeasibleDeployments(card, query, catalog), ...measuredDeployments], getDeploymentKey),
    ...listOffloadedDeployments(card, query, sequenceCount, catalog),
  ];
}

/** Returns how many requests fit in the KV cache with their whole responses, so that none is preempted. */
export function computeKvSequenceLimit(predictor: Predictor, query: ResolvedQuery): number {
  const { deployment, kvCapacityBytes } = predictor.engine;
  const { prompt, output, sharedPrefix: shared } = query.traffic;
  // llama.cpp allocates the whole context of every slot at startup.
  return deployment.family === "llama.cpp"
    ? computeMaxCachedSequences(deployment, getLaunchContextTokens(predictor, query), { kvCapacityBytes })
    : computeMaxCachedSequences(deployment, prompt + output, { kvCapacityBytes, shared });
}

/** Returns `predictor` with the highest sequence limit that a plan may choose. */
function applyMaxSequenceLimit(predictor: Predictor, query: ResolvedQuery): Predictor {
  const { maxSequences = MAX_SEQUENCES[predictor.engine.deployment.family] } = query;
  return predictor.withSettings({ maxSequences: clamp(computeKvSequenceLimit(predictor, query), 1, maxSequences) });
}

/** Lists each trusted cell of `card` that has the queried lengths, as a replica under that cell's own load and settings. */
function listMeasuredCandidates(
  dataset: PredictionDataset,
  { setupCells, engine }: Predictor,
  query: ResolvedQuery,
  slo: LatencySlo,
): SizingCandidate[] {
  const totalLoad = query.traffic;
  const cardSetups = uniq(setupCells.map(({ setup }) => setup)).filter(
    ({ calibration }) => calibration.silicon === engine.deployment.silicon.key,
  );
  return listSetupCells(cardSetups).flatMap(({ setup, cell: { batch, rate, prompt, output }, isTrusted }) => {
    const { calibration } = setup;
    if (!isTrusted || !rate !== !totalLoad.rate) return [];
    if (!isSameLength(prompt, totalLoad.prompt) || !isSameLength(output, totalLoad.output)) return [];
    const { draftTokens, offload, silicon } = engine.deployment;
    // A cell does not say how much memory its card had, and an offloaded one describes its own host.
    const isOtherMachine =
      offload !== undefined || (silicon !== dataset.catalog.silicon.get(silicon.key) && silicon.type !== "cpu");
    if (
      isOtherMachine ||
      calibration.speculative !== draftTokens > 0 ||
      !isSetupMatchingQuery(calibration, query, dataset.catalog)
    )
      return [];
    const traffic: Workload = { ...totalLoad, batch, rate };
    const measured =
      hasQueriedSettings(calibration, query, dataset.catalog) && listMeasuredPredictions(setup, traffic).at(-1);
    const predictor = measured && createSetupPredictor(dataset, setup, { clock: "client" });
    const replicas = Math.ceil(rate ? totalLoad.rate! / rate - 1e-9 : totalLoad.batch / batch);
    return (predictor && evaluateReplica(predictor, traffic, replicas, slo, measured)) || [];
  });
}

const getWeightBits = ({ weightBytes }: Deployment): number => Math.floor(8 * weightBytes);

/** Prefers a known launch command, then the fewest devices, no offload, the best support, and the widest weights. */
function selectBestCandidate(candidates: readonly SizingCandidate[]): SizingCandidate | undefined {
  return sortedBy(
    candidates,
    (candidate) => (meetsSlo(candidate) ? 0 : candidate.sloRatio),
    ({ predictor }) => Number(!canLaunch(predictor.engine.deployment)),
    countDevices,
    ({ predictor }) => Number(predictor.engine.deployment.offload !== undefined),
    ({ prediction }) => TAGS.indexOf(prediction.tag),
    ({ predictor }) => -getWeightBits(predictor.engine.deployment),
    ({ traffic, prediction }) => (prediction.tag === "MEASURED" ? (traffic.rate ?? traffic.batch) : 0),
    ({ sloRatio }) => sloRatio,
  )[0];
}

export interface CardPlan extends SizingCandidate {
  /** A cell of the same replica and load that missed the SLO, although the prediction meets it. */
  missedCell: SizingCandidate | undefined;
}

/** Returns the best candidate on `card`, which misses `slo` if all do. Returns undefined if no deployment can run. */
export function findCardPlan(
  dataset: PredictionDataset,
  card: Silicon,
  query: ResolvedQuery & { isFleet: boolean },
  slo: LatencySlo,
): CardPlan | undefined {
  const isTooLong = getContextLengthWarnings(query, dataset.catalog).length > 0;
  const predictors = compact(
    listDeployments(dataset, card, query).map((deployment) => createDeploymentPredictor(dataset, deployment, query)),
  );
  const measuredCandidates = predictors.flatMap((predictor) => listMeasuredCandidates(dataset, predictor, query, slo));
  let best = selectBestCandidate(measuredCandidates.filter(meetsSlo));
  // The narrowest weights usually need the fewest devices, which bounds the search of the others.
  for (const predictor of sortedBy(predictors, ({ engine }) => getWeightBits(engine.deployment))) {
    const { deployment } = predictor.engine;
    if (isTooLong || computeMaxCachedSequences(deployment, query.longest, predictor.engine) === 0) continue;
    let maxDevices = Number.POSITIVE_INFINITY;
    if (best && meetsSlo(best) && (canLaunch(best.predictor.engine.deployment) || !canLaunch(deployment))) {
      const canWinTie =
        predictor.setupCells.length > 0 ||
        best.predictor.engine.deployment.offload !== undefined ||
        (best.prediction.tag === "PRIOR" &&
          getWeightBits(deployment) > getWeightBits(best.predictor.engine.deployment));
      maxDevices = countDevices(best) - Number(!canWinTie);
    }
    const maxReplicas = Math.floor(maxDevices / deployment.devices);
    if (maxReplicas === 0) continue;
    const otherBudgets =
      query.tokenBudget || deployment.family === "llama.cpp" || deployment.split === "expert" ? [] : TOKEN_BUDGETS;
    const candidate = findMinReplicas(applyMaxSequenceLimit(predictor, query), query.traffic, slo, {
      maxReplicas,
      otherBudgets,
    });
    best = selectBestCandidate(compact([best, candidate]));
  }
  if (!best) return undefined;
  const describeReplica = ({ predictor, traffic }: SizingCandidate): string =>
    `${getDeploymentKey(predictor.engine.deployment)} ${traffic.rate?.toPrecision(3) ?? traffic.batch}`;
  const bestReplica = describeReplica(best);
  const sameReplicas = measuredCandidates.filter((candidate) => describeReplica(candidate) === bestReplica);
  const isContradicted = best.prediction.tag !== "MEASURED" && meetsSlo(best);
  return { ...best, missedCell: isContradicted ? least(sameReplicas, ({ sloRatio }) => sloRatio) : undefined };
}

import { uniqBy } from "es-toolkit";
import { getMinBytesPerValue } from "#catalog/precision.js";
import type { Catalog } from "#catalog/types.js";
import { findMissingPriorSpec } from "#perf-model/missing-specs.js";
import type { Silicon } from "#schema/generated-types.js";
import type { ProgressCallback } from "#util/collections.js";
import { sortedBy } from "#util/collections.js";
import { assertUsage, UsageError } from "#util/errors.js";
import { formatNumber, quote } from "#util/format.js";
import type { PredictionDataset } from "./dataset.js";
import { resolveQueriedSilicon } from "./deployment-options.js";
import { COMMON_SERVERS, getCheckpointPrecision, isHomeSilicon, isServerSupported } from "./deployments.js";
import type { Plan } from "./plan-row.js";
import { createPlanRow } from "./plan-row.js";
import type { CardPlan } from "./plan-search.js";
import { countDevices, findCardPlan } from "./plan-search.js";
import { getSharedCorrections } from "./predictor.js";
import type { ResolvedQuery, WorkloadQuery } from "./query.js";
import { getContextLengthWarnings, resolvePrices, resolveWorkloadQuery } from "./query.js";
import type { LatencySlo } from "./sizing.js";
import { assertValidSlo, computeSloRatios, meetsSlo } from "./sizing.js";

export interface PlanQuery extends WorkloadQuery, LatencySlo {
  /** Concurrent requests over all replicas. Set exactly one of `users`, `rate` and `workload`. */
  users?: number | undefined;
  /** The accelerators to consider, as an array or a comma-separated string. */
  silicon?: string | readonly string[] | undefined;
  /** Only accelerators for homes and offices, or only those for data centres. */
  class?: "home" | "datacenter" | undefined;
  /** The path of the workload's file, for the `measure` command. */
  workloadFile?: string | undefined;
  /** Prices per device-hour by accelerator name. */
  prices?: Readonly<Record<string, number>> | undefined;
}

export interface Plans {
  /** The best plan of each accelerator that meets the SLO. See `plan` for their order. */
  plans: Plan[];
  /** If `plans` is empty, the plans that miss the SLO by the smallest ratio. */
  closest: Plan[];
  /** Each accelerator that the query names or prices, and that has no row in `plans`. */
  unplanned: { silicon: string; reason: string }[];
}

/** The accelerators that GPU clouds commonly rent singly and by the hour, in the maintainers' opinion. */
const RENTED_ACCELERATORS = new Set(
  "b200 b300 h200-sxm h200-nvl h100-sxm h100-nvl h100-pcie gh200-96g a100-80g a100-80g-pcie a100-40g l40s l4 a10 a10g t4 rtx-pro-6000-server rtx-6000-ada rtx-a6000 rtx-5090 rtx-4090 rtx-3090 mi300x mi325x mi355x".split(
    " ",
  ),
);
const MAX_CLOSEST_PLANS = 3;
const MAX_USERS = 1e7;

/** Validates `query` and resolves its names to catalog keys. `isFleet` is true if it names no accelerator. */
export function resolvePlanQuery(
  query: PlanQuery,
  catalog: Catalog,
): ResolvedQuery & { cards: Silicon[]; isFleet: boolean } {
  const resolvedQuery = resolveWorkloadQuery(
    query,
    { name: "users", count: query.users, maxCount: MAX_USERS },
    catalog,
  );
  assertValidSlo(query);
  const names = [query.silicon ?? []]
    .flat()
    .flatMap((list) => list.split(",").map((name) => name.trim()))
    .filter(Boolean);
  assertUsage(
    [undefined, "home", "datacenter"].includes(query.class),
    `--class must be home or datacenter; got ${quote(query.class)}.`,
  );
  const isInClass = (card: Silicon): boolean => !query.class || isHomeSilicon(card) === (query.class === "home");
  const namedCards = uniqBy(
    names.map((name) => resolveQueriedSilicon(name, query.memoryGb, catalog)),
    ({ key, memory_gb }) => `${key} ${memory_gb}`,
  );
  const misplacedCard = namedCards.find((card) => !isInClass(card));
  assertUsage(!misplacedCard, `${misplacedCard?.key} is not in --class ${query.class}. Leave one of them out.`);
  assertUsage(names.length > 0 || query.memoryGb === undefined, "--memory-gb needs --silicon.");
  return {
    ...resolvedQuery,
    traffic: { load: "closed_loop", ...resolvedQuery.traffic },
    isFleet: names.length === 0,
    cards:
      names.length > 0
        ? namedCards
        : [...catalog.silicon.values()].filter((card) => card.type !== "cpu" && isInClass(card)),
  };
}

/**
 * Finds, for each accelerator, the deployment that meets the SLO of `query` with the fewest devices. Priced
 * accelerators come first, by cost. The others follow by device count: first those that can be rented and have
 * measurements, then those that have one of these, then the rest. With `maxPlans`, only the first plans are computed.
 */
export function plan(
  dataset: PredictionDataset,
  query: PlanQuery,
  {
    progress,
    maxPlans = Number.POSITIVE_INFINITY,
  }: { progress?: ProgressCallback | undefined; maxPlans?: number | undefined } = {},
): Plans {
  const resolvedQuery = resolvePlanQuery(query, dataset.catalog);
  const prices = resolvePrices(query.prices, dataset.catalog);
  const { server, cards, isFleet } = resolvedQuery;
  if (
    server &&
    !COMMON_SERVERS.includes(server) &&
    !dataset.setups.some(({ calibration }) => calibration.server === server)
  )
    throw new UsageError(
      `--server ${quote(server)} has no measurements and no prior. Use one of ${COMMON_SERVERS.join(", ")}.`,
    );
  const { measuredSilicon } = getSharedCorrections(dataset);
  const getTier = ({ key }: Silicon): number => {
    if (prices.has(key)) return 0;
    return isFleet
      ? 3 - Number(query.class !== "home" && RENTED_ACCELERATORS.has(key)) - Number(measuredSilicon.includes(key))
      : 0;
  };
  const results: { card: Silicon; price: number | undefined; cardPlan: CardPlan | undefined }[] = [];
  for (const tierCards of Map.groupBy(sortedBy(cards, getTier), getTier).values()) {
    if (results.filter(({ cardPlan }) => meetsSlo(cardPlan)).length >= maxPlans) break;
    for (const card of tierCards) {
      progress?.("Planning", results.length, cards.length);
      const price = prices.get(card.key);
      const cardQuery = { ...resolvedQuery, isFleet: isFleet && price === undefined };
      results.push({ card, price, cardPlan: findCardPlan(dataset, card, cardQuery, query) });
    }
  }
  const candidates = sortedBy(
    results.flatMap(({ cardPlan, ...result }) => (cardPlan ? [{ ...result, cardPlan }] : [])),
    ({ cardPlan }) => cardPlan.sloRatio,
  );
  const passingCandidates = sortedBy(
    candidates.filter(({ cardPlan }) => meetsSlo(cardPlan)),
    ({ price, cardPlan }) => (price === undefined ? Number.MAX_VALUE : price * countDevices(cardPlan)),
    ({ card }) => getTier(card),
    ({ cardPlan }) => countDevices(cardPlan),
  );
  const createRow = ({ cardPlan, price }: (typeof candidates)[number]): Plan =>
    createPlanRow(cardPlan, { ...resolvedQuery, workloadFile: query.workloadFile }, query, price);
  const excludedKeys = [...prices.keys()].filter((key) => !cards.some((card) => card.key === key));
  return {
    plans: passingCandidates.slice(0, maxPlans).map(createRow),
    closest: passingCandidates.length > 0 ? [] : candidates.slice(0, MAX_CLOSEST_PLANS).map(createRow),
    unplanned: [
      ...results
        .filter(({ price, cardPlan }) => !meetsSlo(cardPlan) && (!isFleet || price !== undefined))
        .map(({ card, cardPlan }) => ({
          silicon: card.key,
          reason: cardPlan
            ? explainMissedSlo(cardPlan, query)
            : explainMissingDeployment(resolvedQuery, [card], dataset),
        })),
      ...excludedKeys.map((silicon) => ({
        silicon,
        reason: "It has a price, but is not among the cards to consider.",
      })),
    ],
  };
}

function explainMissedSlo({ prediction, predictor }: CardPlan, slo: LatencySlo): string {
  const { devices, weights } = predictor.engine.deployment;
  const ratios = computeSloRatios(prediction, slo)!;
  const timings = `TTFT ${formatNumber(ratios.ttft * slo.ttft)} ms and TPOT ${formatNumber(ratios.tpot * slo.tpot)} ms`;
  return `No number of replicas meets the targets. At best, ${weights} on ${devices} gives ${timings}.`;
}

/** Explains why no deployment on any of `cards` can run `query`. */
export function explainMissingDeployment(
  query: ResolvedQuery,
  cards: readonly Silicon[],
  { catalog, setups }: PredictionDataset,
): string {
  const { model, server, weights = getCheckpointPrecision(model, catalog) } = query;
  const [lengthWarning] = getContextLengthWarnings(query, catalog);
  if (lengthWarning) return lengthWarning;
  const missingSpecs = cards.map(({ key }) => findMissingPriorSpec({ silicon: key, model, weights }, catalog));
  if (missingSpecs.every(Boolean)) return `A plan needs ${missingSpecs[0]}.`;
  const cardNames = cards.length === 1 ? cards[0]!.key : "these";
  if (server && !cards.some((card) => isServerSupported(server, card)))
    return `${server} does not run on ${cardNames} cards. Choose another server, or none.`;
  const offloadedSetup = setups.find(
    ({ calibration }) =>
      calibration.offload && calibration.model === model && cards.some(({ key }) => key === calibration.silicon),
  );
  const weightsAdvice =
    query.weights && getMinBytesPerValue(weights) > getMinBytesPerValue("int4")
      ? "narrower weights (--weights int4 or Q4_K_M), "
      : "";
  return (
    `No deployment can exist: the model and one request's KV cache fit no set of ${cardNames} cards at a precision that they support. ` +
    `Try ${weightsAdvice}shorter requests or another card.` +
    (offloadedSetup
      ? ` It was measured on ${offloadedSetup.calibration.silicon} with a part in host memory, which \`estimate\` shows.`
      : "")
  );
}

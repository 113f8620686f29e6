// Properties that every answer should have. Each check samples one case, and returns a description if it fails.
// test/properties/answers.test.ts runs them on a small corpus, and the benchmark on any.

import { pick } from "es-toolkit";
import { fitSetupFactors } from "#calibration/factors.js";
import { hasBothTimings, METRICS } from "#dataset/serving/cells.js";
import type { Cell, Latency, PartialLatency } from "#dataset/serving/types.js";
import { computeLatencyBounds } from "#perf-model/bounds.js";
import { getChip, resolveDeployment } from "#perf-model/deployment.js";
import type { PredictionDataset, SetupSnapshot } from "#predict/dataset.js";
import type { Estimate } from "#predict/estimate.js";
import { estimate } from "#predict/estimate.js";
import type { PlanQuery } from "#predict/plan.js";
import { plan } from "#predict/plan.js";
import type { Plan } from "#predict/plan-row.js";
import { computeRelativeGap } from "#util/statistics.js";

/** A query near a measured cell, where the corrections are strongest. */
interface Sample {
  snapshot: SetupSnapshot;
  cell: Cell & Latency;
  query: PlanQuery & { silicon: string; users: number; prompt: number; output: number };
  random: () => number;
}

type PropertyCheck = (dataset: PredictionDataset, sample: Sample) => string | false | undefined;

const MAX_CHANGE = 0.25;
const FALSE_SETUP_ID = "false";

const chooseRandomItem = <T>(items: readonly T[], random: () => number): T =>
  items[Math.floor(random() * items.length)]!;
const countDevices = (row: Plan | undefined): number => (row ? row.devices * row.replicas : Number.POSITIVE_INFINITY);
const findPlan = (dataset: PredictionDataset, query: PlanQuery): Plan | undefined => plan(dataset, query).plans[0];
const describeChange = (query: object, before: unknown, after: unknown): string =>
  `${JSON.stringify(query)}: ${before} becomes ${after}`;

/** True if the counts differ by over `MAX_CHANGE`, and by more than rounding replicas and their users explains. */
function isLargeChange(a: Plan | undefined, b: Plan | undefined): boolean {
  if (!a || !b) return false;
  const isRounding =
    a.devices === b.devices &&
    (Math.abs(a.replicas - b.replicas) <= 1 || (!a.rate && Math.abs(a.batch - b.batch) <= 1));
  const differsByOneReplica = Math.abs(countDevices(a) - countDevices(b)) <= Math.max(a.devices, b.devices);
  return !isRounding && !differsByOneReplica && computeRelativeGap(countDevices(a), countDevices(b)) > MAX_CHANGE;
}

function estimateReplica(
  dataset: PredictionDataset,
  { snapshot: { calibration }, query, cell }: Sample,
  changes: object = {},
): Estimate | undefined {
  const { model, silicon, prompt, output } = query;
  const { devices, server, weights } = calibration;
  const replica = {
    model,
    silicon,
    devices,
    server,
    prompt,
    output,
    batch: cell.batch,
    ...(!weights.endsWith("-bit") && { weights }),
  };
  const rows = estimate(dataset, { ...replica, load: "closed_loop", spread: 0.3, ...changes }).estimates.filter(
    ({ speculative, offload, basis }) => !speculative && !offload && basis.join() !== FALSE_SETUP_ID,
  );
  return rows.find(({ basis }) => basis.length > 1) ?? rows.find(({ tag }) => tag !== "MEASURED");
}

const namesLimit = (row: Estimate | Plan | undefined): boolean =>
  /must wait|does not fit|token budget|One request alone/.test(row?.notes.join() ?? "");

function computeLargestGap(a: PartialLatency | undefined, b: PartialLatency | undefined): number {
  if (!a || !b || !hasBothTimings(a) || !hasBothTimings(b)) return 0;
  return Math.max(...METRICS.map((metric) => computeRelativeGap(a[`${metric}_ms`], b[`${metric}_ms`])));
}

/** Adds a setup of a new contributor to `dataset`. Its only cell is far slower or faster than the sampled one, and near it. */
function addFalseSetup(dataset: PredictionDataset, { snapshot, cell, random }: Sample): PredictionDataset {
  const factor = chooseRandomItem([10, 1 / 3], random);
  const cells = [
    { ...cell, prompt: cell.prompt * 1.1, ttft_ms: cell.ttft_ms * factor, tpot_ms: cell.tpot_ms * factor },
  ];
  const { calibration } = snapshot;
  const falseSetup = {
    ...calibration,
    ...fitSetupFactors(calibration, cells, dataset.catalog),
    setup: FALSE_SETUP_ID,
    contributors: ["~"],
  };
  return { catalog: dataset.catalog, setups: [...dataset.setups, { calibration: falseSetup, cells }] };
}

export const PROPERTY_CHECKS: Record<string, PropertyCheck> = {
  "3% more of an input changes a timing by little, or the row names a limit"(dataset, sample) {
    const { query, random } = sample;
    const changes = chooseRandomItem(
      [{ prompt: query.prompt * 1.03 }, { output: query.output * 1.03 }, { spread: 0.36 }, { sharedPrefix: 1 }],
      random,
    );
    const [before, after] = [{}, changes].map((change) => estimateReplica(dataset, sample, change));
    return (
      !namesLimit(after) &&
      computeLargestGap(before, after) > MAX_CHANGE &&
      describeChange({ ...query, changes }, before!.ttft_ms, after!.ttft_ms)
    );
  },
  "3% more of an input changes a plan by little, or the row names a limit"(dataset, { query, random }) {
    const input = chooseRandomItem(["prompt", "output", "users", "ttft", "tpot"] as const, random);
    const changedQuery = { ...query, [input]: input === "users" ? Math.ceil(query.users * 1.03) : query[input] * 1.03 };
    const [before, after] = [query, changedQuery].map((planQuery) => findPlan(dataset, planQuery));

    return (
      ![before, after].some(namesLimit) &&
      isLargeChange(before, after) &&
      describeChange({ ...query, input }, countDevices(before), countDevices(after))
    );
  },
  "a card with the same chip and no less memory or bandwidth needs no more devices"(dataset, { query, random }) {
    const cards = [...dataset.catalog.silicon.values()];
    const chipCards = cards.filter((card) => getChip(card) === getChip(dataset.catalog.silicon.get(query.silicon)!));
    const weaker = chooseRandomItem(chipCards.length > 1 ? chipCards : cards.filter(({ chip }) => chip), random);
    const stronger = chooseRandomItem(
      cards.filter(
        (card) =>
          card.chip === weaker.chip &&
          card.memory_gb! >= weaker.memory_gb! &&
          card.bandwidth_gbs! >= weaker.bandwidth_gbs!,
      ),
      random,
    );
    const [weakerCount, strongerCount] = [weaker, stronger].map(({ key }) =>
      countDevices(findPlan(dataset, { ...query, silicon: key })),
    );
    return (
      strongerCount! > weakerCount! &&
      describeChange({ ...query, silicon: [weaker.key, stronger.key] }, weakerCount, strongerCount)
    );
  },
  "a false cell moves a prediction by at most 25%"(dataset, sample) {
    const [before, after] = [dataset, addFalseSetup(dataset, sample)].map((version) =>
      estimateReplica(version, sample, { prompt: sample.cell.prompt * 1.1, output: sample.cell.output }),
    );
    return (
      computeLargestGap(before, after) > MAX_CHANGE &&
      describeChange(sample.query, [before!.ttft_ms, before!.tpot_ms], [after!.ttft_ms, after!.tpot_ms])
    );
  },
  "a false cell moves a plan by at most 25%"(dataset, sample) {
    const [before, after] = [dataset, addFalseSetup(dataset, sample)].map((version) => findPlan(version, sample.query));
    return isLargeChange(before, after) && describeChange(sample.query, countDevices(before), countDevices(after));
  },
  "estimate gives the timings of a plan's replica"(dataset, { query }) {
    const row = findPlan(dataset, query);
    if (!row || row.weights.endsWith("-bit")) return false;
    const { estimates } = estimate(dataset, {
      ...pick(query, ["model", "prompt", "output"]),
      ...pick(row, ["silicon", "devices", "weights", "server", "split", "batch"]),
      tokenBudget: row.token_budget,
      maxSequences: row.max_sequences,
      load: "closed_loop",
    });
    const agrees = estimates.some(({ ttft_ms, tpot_ms }) => ttft_ms === row.ttft_ms && tpot_ms === row.tpot_ms);
    return (
      !agrees &&
      describeChange(
        query,
        row.ttft_ms,
        estimates.map(({ ttft_ms }) => ttft_ms),
      )
    );
  },
  "a closed loop and the same traffic as a rate need about as many devices"(dataset, { query }) {
    const closedLoop = findPlan(dataset, query);
    // With few users per replica, random arrivals really do queue more.
    if (!closedLoop || closedLoop.batch < 16) return false;
    const rate = (closedLoop.max_rate! * query.users) / closedLoop.batch;
    const openLoop = findPlan(dataset, { ...query, users: undefined, rate });
    return (
      isLargeChange(closedLoop, openLoop) &&
      describeChange({ ...query, rate }, countDevices(closedLoop), countDevices(openLoop))
    );
  },
  "a setup's prediction just beside a cell is within 25% of it"(dataset, { snapshot, cell }) {
    const { model, silicon, setup } = snapshot.calibration;
    const query = { model, silicon, batch: cell.batch, prompt: cell.prompt * 1.025, output: cell.output };
    const row = estimate(dataset, query).estimates.find((candidate) => candidate.setup === setup);
    return (
      !namesLimit(row) &&
      computeLargestGap(row, cell) > MAX_CHANGE &&
      describeChange({ ...query, setup }, cell.ttft_ms, row!.ttft_ms)
    );
  },
  "no timing passes a physical bound"(dataset, sample) {
    const { query, snapshot, random } = sample;
    const prompt = query.prompt * chooseRandomItem([0.1, 1, 8], random);
    const row = estimateReplica(dataset, sample, { prompt, batch: 1 });
    const bounds = computeLatencyBounds(resolveDeployment(snapshot.calibration, dataset.catalog)!, {
      speculative: false,
      kv_cache: null,
    });
    const isImpossible =
      row &&
      hasBothTimings(row) &&
      (row.ttft_ms < 0.999 * bounds.prefill(prompt) || row.tpot_ms < 0.999 * bounds.tpot(1, prompt));
    return isImpossible && describeChange(query, "the bound", row.tpot_ms);
  },
};

/** Runs `check` on `sampleCount` queries near the cells of `dataset`, and returns the failures. */
export function listPropertyFailures(
  dataset: PredictionDataset,
  check: PropertyCheck,
  sampleCount: number,
  random: () => number,
): string[] {
  const listUsableCells = ({ calibration, cells }: SetupSnapshot): Sample["cell"][] =>
    calibration.factors &&
    !calibration.speculative &&
    !calibration.offload &&
    dataset.catalog.silicon.get(calibration.silicon)!.bandwidth_gbs
      ? cells.filter(hasBothTimings).filter(({ rate }) => !rate)
      : [];
  const setupsByCard = [
    ...Map.groupBy(
      dataset.setups.filter((setup) => listUsableCells(setup).length > 0),
      ({ calibration }) => calibration.silicon,
    ).values(),
  ];
  return Array.from({ length: sampleCount }).flatMap(() => {
    const snapshot = chooseRandomItem(chooseRandomItem(setupsByCard, random), random);
    const cell = chooseRandomItem(listUsableCells(snapshot), random);
    const { model, silicon } = snapshot.calibration;
    const scale = (value: number, low: number, high: number): number =>
      Math.ceil(value * low * (high / low) ** random());
    const isAtCell = random() < 0.5;
    const query = {
      model,
      silicon,
      users: scale(cell.batch, 4, 64),
      prompt: isAtCell ? Math.round(cell.prompt) : scale(cell.prompt, 0.5, 2),
      output: isAtCell ? Math.round(cell.output) : scale(cell.output, 0.5, 2),
      ttft: scale(cell.ttft_ms, 1, 6),
      tpot: scale(cell.tpot_ms, 1, 3),
    };
    return check(dataset, { snapshot, cell, query, random }) || [];
  });
}

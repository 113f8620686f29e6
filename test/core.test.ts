// Direct tests of pure logic whose bugs would change published numbers without failing a command.

import { describe, expect, it } from "vitest";
import { findReproducedCells } from "#aggregate/agreement.js";
import { resolveConsensus } from "#aggregate/consensus.js";
import { loadCatalog } from "#catalog/load.js";
import { parseBenchServeFields } from "#importers/serving/bench-serve.js";
import { estimate, plan } from "#index.js";
import { createRankingRows } from "#predict/rankings.js";

const createCell = (tpot_ms, batch = 1, ttft_ms = 100) => ({
  batch,
  prompt: 512,
  output: 128,
  ttft_ms,
  tpot_ms,
  repetitions: 1,
  runs: 1,
});

describe("consensus", () => {
  const resolveTpots = (tpots) =>
    resolveConsensus(
      tpots.map((tpot, index) => ({ cell: createCell(tpot), runs: [], contributorId: `user-${index}` })),
      () => false,
    );

  it("lets a majority outvote the rest", () => {
    const { sides, outvoted } = resolveTpots([10, 10.1, 30]);
    expect([sides.map(({ cell }) => cell.tpot_ms), outvoted.map(({ cell }) => cell.tpot_ms)]).toEqual([[10.1], [30]]);
  });

  it("does not count half of the contributors as a majority", () => {
    expect(resolveTpots([5, 10, 10.1, 30])).toMatchObject({ sides: [{}, {}, {}], outvoted: [] });
  });
});

describe("reproduction", () => {
  const createSweep = (contributorId, tpots) => ({
    contributorId,
    setup: { load: "burst", ttft_statistic: "median", clock: "client", kv_cache: null },
    cells: new Map(tpots.map((tpot, index) => [`cell-${index}`, { cell: createCell(tpot, index + 1, 10 * tpot) }])),
  });

  it.each([
    ["another contributor", "second", 3],
    ["the same contributor", "first", 0],
  ])("by %s reproduces the expected number of cells", (_name, contributorId, expectedCount) => {
    expect(
      findReproducedCells(createSweep("first", [10, 11, 12]), [createSweep(contributorId, [10.2, 10.9, 12.4])]).size,
    ).toBe(expectedCount);
  });
});

it.each([
  [0.5, "bursty"],
  [1, undefined],
  [4, "even"],
  ["inf", "even"],
])("reads vLLM's burstiness %s as %s arrivals", (burstiness, arrivals) => {
  expect(parseBenchServeFields({ burstiness }, undefined).arrivals).toBe(arrivals);
});

it("ranks a card by the fastest measured setup of its reference contributor, and gives the slowest as the low end", () => {
  const createSetup = (value, tag = "MEASURED", contributor = "a") => ({
    calibration: { silicon: "l4", contributors: [contributor] },
    cells: [{}],
    speeds: { decode: { value, tag } },
  });
  const setups = [
    createSetup(40),
    createSetup(55),
    createSetup(30),
    createSetup(90, "FITTED"),
    createSetup(500, "MEASURED", "b"),
  ];
  expect(createRankingRows(setups)[0].speeds.decode).toMatchObject({ value: 55, low: 30 });
});

describe("a plan", () => {
  const dataset = { catalog: loadCatalog(undefined), setups: [] };
  const QUERY = { model: "llama3-70b", silicon: "h100-sxm", weights: "bf16", prompt: 2048, output: 64 };

  it("includes every device of every replica in its cost", () => {
    const [row] = plan(dataset, { ...QUERY, users: 400, ttft: 3000, tpot: 60, prices: { "h100-sxm": 2 } }).plans;
    expect(Math.min(row.devices, row.replicas)).toBeGreaterThan(1);
    expect(row.cost_per_hour).toBe(2 * row.devices * row.replicas);
  });

  it("applies a percentile SLO to p95 TPOT, not to the mean", () => {
    const query = { ...QUERY, devices: 4, rate: 3 };
    const [{ tpot_ms, tpot_p95_ms }] = estimate(dataset, query).estimates;
    const countReplicas = (percentile) =>
      plan(dataset, { ...query, ttft: 60_000, tpot: (tpot_ms + tpot_p95_ms) / 2, percentile }).plans[0].replicas;
    expect(countReplicas(undefined)).toBe(1);
    expect(countReplicas(95)).toBeGreaterThan(1);
  });
});

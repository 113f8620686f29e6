// The first stage of the correction: a hierarchical linear model of the log factors of every setup.
//
// A setup's log factors are the sum of one effect each for its product line, chip, model, server, contributor and
// contributor's machine, plus noise. A deployment that nobody measured gets only the first four, so most of what one
// contributor alone reports stays in that contributor's own effects.

import { clamp, mean, sum, uniq } from "es-toolkit";
import { Matrix, solve } from "ml-matrix";
import { selectReferenceContributor } from "#aggregate/reference-contributor.js";
import { expandPrecision } from "#calibration/factors.js";
import type { Catalog } from "#catalog/types.js";
import { formatLimitsLabel } from "#dataset/serving/labels.js";
import { FACTOR_NAMES } from "#perf-model/constants.js";
import type { Deployment } from "#perf-model/deployment.js";
import { getChip, getProductLine, resolveDeployment } from "#perf-model/deployment.js";
import { sampleEvenly, sortedBy } from "#util/collections.js";
import type { ChipEvidence, SetupSnapshot, SharedCorrections } from "../dataset.js";
import { listCellContributors, PRIVATE_CONTRIBUTOR } from "../dataset.js";
import { computeDotProduct, solveConjugateGradient } from "./conjugate-gradient.js";

/** The prior standard deviations of each kind of effect: of a part common to all log factors, and of each one's own. */
const EFFECT_DEVIATIONS = {
  line: [0.04, 0.08],
  chip: [0.06, 0.12],
  model: [0.05, 0.1],
  server: [0.04, 0.08],
  contributor: [0.1, 0.2],
  machine: [0.1, 0.2],
} as const;
/** The standard deviation of a log factor that no effect explains. */
const NOISE_DEVIATION = 0.25;
/** A setup's log factors are clipped to ± this, which bounds what a false one can do. */
const MAX_LOG_FACTOR = 0.7;
const MAX_BASIS_SETUPS = 12;
const FACTOR_COUNT = FACTOR_NAMES.length;

type EffectKind = keyof typeof EFFECT_DEVIATIONS;
type Effect = [kind: EffectKind, name: string];

interface FittedSetup {
  calibration: SetupSnapshot["calibration"];
  deployment: Deployment;
  /** Undefined for an anonymous setup. */
  contributorId: string | undefined;
}

/** A Gaussian likelihood of log factors x, in information form: its logarithm is information · x − xᵀ precision x / 2. */
export interface FactorLikelihood {
  precision: number[][];
  information: number[];
}

/** Returns the mean likelihood of `calibrations`, so that any number of variants of a setup count as one. */
export function computeMeanLikelihood(
  calibrations: readonly SetupSnapshot["calibration"][],
  maxLogFactor = Number.POSITIVE_INFINITY,
): FactorLikelihood {
  const likelihoods = calibrations.map(({ factors, factor_precision }) => {
    const precision = expandPrecision(factor_precision!);
    const logFactors = FACTOR_NAMES.map((name) => clamp(Math.log(factors![name] ?? 1), -maxLogFactor, maxLogFactor));
    return { precision, information: precision.map((row) => computeDotProduct(row, logFactors)) };
  });
  return {
    precision: FACTOR_NAMES.map((_, i) =>
      FACTOR_NAMES.map((_, j) => mean(likelihoods.map(({ precision }) => precision[i]![j]!))),
    ),
    information: FACTOR_NAMES.map((_, i) => mean(likelihoods.map(({ information }) => information[i]!))),
  };
}

/** Returns the likelihood of x, if `likelihood` is that of x plus independent noise of `NOISE_DEVIATION`. */
function addNoise({ precision, information }: FactorLikelihood): FactorLikelihood {
  const damping = new Matrix(precision).mul(NOISE_DEVIATION ** 2).add(Matrix.eye(FACTOR_COUNT));
  const rows = solve(damping, new Matrix(precision.map((row, i) => [...row, information[i]!]))).to2DArray();
  return { precision: rows.map((row) => row.slice(0, FACTOR_COUNT)), information: rows.map((row) => row.at(-1)!) };
}

function listEffects(deployment: Deployment, contributorId?: string): Effect[] {
  const { family, silicon, model, server } = deployment;
  const names: Partial<Record<EffectKind, string>> = {
    line: getProductLine(silicon),
    chip: getChip(silicon),
    model: model.key,
    server,
    ...(contributorId !== undefined && { contributor: contributorId, machine: `${contributorId} ${getChip(silicon)}` }),
  };
  return Object.entries(names).map(([kind, name]) => [kind as EffectKind, `${family} ${kind} ${name}`]);
}

const getChipEffectName = (deployment: Deployment): string => listEffects(deployment)[1]![1];

/**
 * Returns the setups that describe their accelerator. An anonymous one counts only on a chip that no named contributor
 * measured, since it could be a second vote of one of them.
 */
function selectFittedSetups(setups: readonly SetupSnapshot[], catalog: Catalog): FittedSetup[] {
  const candidates = sortedBy(setups, ({ calibration }) => calibration.setup).flatMap((setup) => {
    const { calibration, cells } = setup;
    const deployment = calibration.factor_precision && resolveDeployment(calibration, catalog);
    if (!deployment?.silicon.bandwidth_gbs || calibration.speculative || formatLimitsLabel(calibration)) return [];
    const contributorId = selectReferenceContributor(cells.map((cell) => listCellContributors(setup, cell)));
    return [{ calibration, deployment, contributorId }];
  });
  const namedChips = new Set(
    candidates.flatMap(({ contributorId, deployment }) => (contributorId ? getChipEffectName(deployment) : [])),
  );
  return candidates.filter(
    ({ contributorId, deployment }) => contributorId || !namedChips.has(getChipEffectName(deployment)),
  );
}

/**
 * Returns the posterior mean of every effect. Effect e adds a × z[e][0] + b × z[e][1 + k] to log factor k, where a and
 * b are its `EFFECT_DEVIATIONS` and z is standard normal. With A as that linear map, z solves
 *
 *     (I + Σ Aᵀ precision A) z = Σ Aᵀ information
 */
export function fitSharedCorrections(setups: readonly SetupSnapshot[], catalog: Catalog): SharedCorrections {
  const fittedSetups = selectFittedSetups(setups, catalog);
  const termsByName = new Map<string, { offset: number; commonDeviation: number; ownDeviation: number }>();
  const observations = [
    ...Map.groupBy(fittedSetups, ({ deployment, contributorId = "" }) =>
      listEffects(deployment, contributorId).join(),
    ).values(),
  ].map((group) => ({
    ...addNoise(
      computeMeanLikelihood(
        group.map(({ calibration }) => calibration),
        MAX_LOG_FACTOR,
      ),
    ),
    terms: listEffects(group[0]!.deployment, group[0]!.contributorId ?? "").map(([kind, name]) => {
      const [commonDeviation, ownDeviation] = EFFECT_DEVIATIONS[kind];
      if (!termsByName.has(name))
        termsByName.set(name, { offset: termsByName.size * (FACTOR_COUNT + 1), commonDeviation, ownDeviation });
      return termsByName.get(name)!;
    }),
  }));
  type Terms = (typeof observations)[number]["terms"];
  const applyMap = (terms: Terms, z: Float64Array): number[] =>
    FACTOR_NAMES.map((_, k) => {
      let logFactor = 0;
      for (const { offset, commonDeviation, ownDeviation } of terms)
        logFactor += commonDeviation * z[offset]! + ownDeviation * z[offset + 1 + k]!;
      return logFactor;
    });
  const addTransposed = (terms: Terms, vector: readonly number[], target: Float64Array): void => {
    for (const { offset, commonDeviation, ownDeviation } of terms)
      for (let k = 0; k < FACTOR_COUNT; k++) {
        target[offset]! += commonDeviation * vector[k]!;
        target[offset + 1 + k]! += ownDeviation * vector[k]!;
      }
  };
  const rightHandSide = new Float64Array(termsByName.size * (FACTOR_COUNT + 1));
  for (const { terms, information } of observations) addTransposed(terms, information, rightHandSide);
  const solution = solveConjugateGradient((z) => {
    const product = z.slice();
    for (const { terms, precision } of observations) {
      const logFactors = applyMap(terms, z);
      addTransposed(
        terms,
        precision.map((row) => computeDotProduct(row, logFactors)),
        product,
      );
    }
    return product;
  }, rightHandSide);

  // No prediction uses a public contributor's own effects.
  const usedNames = new Set(
    fittedSetups.flatMap(({ deployment }) => listEffects(deployment, PRIVATE_CONTRIBUTOR).map(([, name]) => name)),
  );
  return {
    effects: Object.fromEntries(
      [...termsByName]
        .filter(([name]) => usedNames.has(name))
        .map(([name, term]) => [name, applyMap([term], solution).map((value) => Number(value.toFixed(3)) || 0)]),
    ),
    chips: Object.fromEntries(
      [...Map.groupBy(fittedSetups, ({ deployment }) => getChipEffectName(deployment))].map(([name, group]) => [
        name,
        summariseChipEvidence(group),
      ]),
    ),
    measuredSilicon: uniq(setups.map(({ calibration }) => calibration.silicon)).sort(),
  };
}

function summariseChipEvidence(setups: readonly FittedSetup[]): ChipEvidence {
  return {
    basis: sampleEvenly(setups, MAX_BASIS_SETUPS).map(({ calibration }) => calibration.setup),
    setupCount: setups.length,
    unconfirmed: uniq(setups.map(({ contributorId }) => contributorId)).length === 1,
    random_weights: setups.every(({ calibration }) => calibration.random_weights),
    private: setups.some(({ calibration }) => calibration.private),
  };
}

/** Returns the log factors of `deployment`. They include the effects of the team's own runs, if there are any. */
export function getSharedCorrection(
  { effects, chips }: SharedCorrections,
  deployment: Deployment,
): { logFactors: number[]; evidence: ChipEvidence | undefined } {
  const vectors = listEffects(deployment, PRIVATE_CONTRIBUTOR).map(([, name]) => effects[name] ?? []);
  return {
    logFactors: FACTOR_NAMES.map((_, k) => sum(vectors.map((vector) => vector[k] ?? 0))),
    evidence: chips[getChipEffectName(deployment)],
  };
}

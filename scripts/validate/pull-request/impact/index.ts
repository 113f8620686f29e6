import type { Catalog } from "#catalog/types.js";
import { type CheckedServingRun, isServingRun } from "#dataset/serving/types.js";
import type { CheckedRun, Run } from "#dataset/types.js";
import type { ValidationResult } from "#validate/gate.js";
import type { DataStore } from "#validate/store.js";
import { toCheckedRun } from "#validate/store.js";
import type { CatalogValueChange } from "./catalog-changes.js";
import { assessServingImpact, getChipModelKey, type ImpactRole, type ServingImpact } from "./serving.js";
import type { SourceChange } from "./source-changes.js";

interface RunSummary {
  id: string;
  kind: string;
  file: string;
  records: number;
}

/** The effect of a pull request on the published tables. It is printed as JSON, so its keys are public. */
export interface PullRequestImpact extends ServingImpact {
  added: RunSummary[];
  retracted: RunSummary[];
  sources: SourceChange[];
  catalog: CatalogValueChange[];
}

export function assessImpact(
  store: DataStore,
  { loadStoredRuns }: ValidationResult,
  changedRuns: Partial<Record<ImpactRole, Run[]>> = {},
  proposedCatalog: Catalog = store.catalog,
  catalogChanges: CatalogValueChange[] = [],
): PullRequestImpact {
  const getChangedRuns = (role: ImpactRole): CheckedRun[] =>
    changedRuns[role]?.map((run) => toCheckedRun(store, run)) ?? [];
  const added = getChangedRuns("added");
  const retracted = getChangedRuns("retracted");
  const evidenced = getChangedRuns("evidenced");
  const changedCatalogKeys = new Set<unknown>(catalogChanges.map(({ key }) => key));
  const filterServing = (runs: CheckedRun[]): CheckedServingRun[] =>
    runs.filter(isServingRun).filter(({ records }) => records.length > 0);
  // Runs affect each other's rows only if they have the same chip and model.
  const affectedChipModels = new Set(
    filterServing([...added, ...retracted, ...evidenced]).map(({ records: [first] }) =>
      getChipModelKey(store.catalog, first!.silicon, first!.model_name),
    ),
  );
  const runsByRole = {
    unchanged: loadStoredRuns(({ silicon, subject }) =>
      affectedChipModels.has(getChipModelKey(store.catalog, String(silicon), String(subject))),
    ),
    recatalogued: loadStoredRuns(
      ({ silicon, subject }) => changedCatalogKeys.has(silicon) || changedCatalogKeys.has(subject),
    ),
    added: filterServing(added),
    retracted: filterServing(retracted),
    evidenced: filterServing(evidenced),
  };
  return {
    added: added.map(toRunSummary),
    retracted: retracted.map(toRunSummary),
    sources: [],
    catalog: catalogChanges,
    ...assessServingImpact(runsByRole, store.catalog, proposedCatalog),
  };
}

function toRunSummary({ id, kind, path, records }: CheckedRun): RunSummary {
  return { id, kind: kind.name, file: path, records: records.length };
}

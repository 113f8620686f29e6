import { least } from "d3-array";

/**
 * Returns the contributor whose cells define a curve that several have measured: the named one with the most cells.
 * `contributorsByCell` has the contributor ids of each cell. Returns undefined if all cells are anonymous.
 */
export function selectReferenceContributor(contributorsByCell: readonly (readonly string[])[]): string | undefined {
  const cellsByContributor = Map.groupBy(contributorsByCell.flat().sort(), (id) => id);
  return least(cellsByContributor, ([, cells]) => -cells.length)?.[0];
}

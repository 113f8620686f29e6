import * as d3 from "d3-array";
import * as toolkit from "es-toolkit";

/** Returns `items` sorted by each of `keys` in turn. Strings compare by code unit, so output is locale-independent. */
export function sortedBy<T>(items: Iterable<T>, ...keys: ((item: T) => string | number)[]): T[] {
  return d3.sort(items, ...keys);
}

/** Reports that `completedCount` of `totalCount` items of the task `label` are done. */
export type ProgressCallback = (label: string, completedCount: number, totalCount: number) => void;

/** Memoizes `compute` by object identity. The cache is a WeakMap, so keys can still be garbage-collected. */
export function memoizeWeak<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  return toolkit.memoize(compute, { cache: new WeakMap() as Map<K, V> });
}

/** Returns at most `maxCount` evenly spaced items, including the first and the last. */
export function sampleEvenly<T>(items: readonly T[], maxCount: number): T[] {
  if (items.length <= maxCount) return [...items];
  return Array.from(
    { length: maxCount },
    (_, index) => items[Math.round((index * (items.length - 1)) / (maxCount - 1))]!,
  );
}

/**
 * Binary search: returns the smallest integer from `low` to `high` that satisfies the monotonic `predicate`, or
 * `high + 1` if none does. The result may exceed the smallest by the fraction `tolerance`.
 */
export function findFirstInteger(
  low: number,
  high: number,
  predicate: (value: number) => boolean,
  tolerance = 0,
): number {
  while (high + 1 - low > tolerance * low) {
    const middle = Math.floor((low + high) / 2);
    if (predicate(middle)) high = middle - 1;
    else low = middle + 1;
  }
  return high + 1;
}

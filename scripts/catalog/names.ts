import { uniq } from "es-toolkit";
import { distance } from "fastest-levenshtein";
import { redact } from "#privacy/redact.js";
import type { Model, Silicon } from "#schema/generated-types.js";
import { memoizeWeak, sortedBy } from "#util/collections.js";
import { UsageError } from "#util/errors.js";
import { quote } from "#util/format.js";
import { findModelKey } from "./model-names.js";
import type { Catalog } from "./types.js";

// Resolves user-typed accelerator and model names to catalog keys, for every command and the explorer.

export type CatalogSection = "silicon" | "model";

const VENDOR_WORDS = /\b(?:nvidia|geforce|tesla|amd|radeon|instinct|intel|apple|gpu)\b|\((?:tm|r)\)/g;
const MEMORY_SIZE = /[\s_-]*\b(\d+)\s*gi?b?\b/i;
/** A typo may change up to this fraction of a word's length, and at most `MAX_TYPO_DISTANCE` characters. */
const MAX_TYPO_FRACTION = 0.4;
const MAX_TYPO_DISTANCE = 2;

/** Normalizes a name for comparison: lower case, with no vendor word or punctuation, and "80gb" as "80g". */
export function normalizeCatalogName(text: string): string {
  return text
    .slice(0, 200)
    .toLowerCase()
    .replace(VENDOR_WORDS, "")
    .replace(/[^\p{L}\p{N}]/gu, "")
    .replace(/(?<=\d)gb/, "g");
}

/** Returns the GB that `name` states, as in "M4 Pro 48GB". */
export const parseMemorySize = (name: string): number | undefined => Number(MEMORY_SIZE.exec(name)?.[1]) || undefined;

export function getCatalogEntries(catalog: Catalog, section: CatalogSection): ReadonlyMap<string, Silicon | Model> {
  return section === "silicon" ? catalog.silicon : catalog.models;
}

export function listCatalogNames(entry: Silicon | Model): string[] {
  const { key, name, aliases = [] } = entry;
  return [key, name, ...aliases, ...("type" in entry ? (entry.reported_names ?? []) : (entry.hf_ids ?? []))];
}

/**
 * Lists the keys that `name` can refer to. Uses the first of these that matches: the exact key, the normalized key, a
 * model id, then any normalized name. With `matchMemorySize`, "A100 80GB" also matches an "A100" that has that size.
 */
export function findCatalogKeys(
  catalog: Catalog,
  section: CatalogSection,
  name: string,
  { matchMemorySize = true } = {},
): string[] {
  const entries = getCatalogEntries(catalog, section);
  if (entries.has(name)) return [name];
  const normalized = normalizeCatalogName(name);
  if (normalized === "") return [];
  const listMatchingKeys = (listNames: (entry: Silicon | Model) => string[]): string[] =>
    [...entries.values()]
      .filter((entry) => listNames(entry).some((entryName) => normalizeCatalogName(entryName) === normalized))
      .map(({ key }) => key);
  const modelKey = section === "model" && findModelKey(catalog, name.trim().replace(/\s+/g, "-"));
  const matchedKeys = [
    listMatchingKeys(({ key }) => [key]),
    modelKey ? [modelKey] : [],
    listMatchingKeys(listCatalogNames),
  ].find((keys) => keys.length > 0);
  if (matchedKeys || section === "model" || !matchMemorySize) return matchedKeys ?? [];
  const memoryGb = parseMemorySize(name);
  return (memoryGb ? findCatalogKeys(catalog, section, name.replace(MEMORY_SIZE, " ")) : []).filter((key) => {
    const { memory_gb, memory_sizes_gb = [memory_gb] } = catalog.silicon.get(key)!;
    return memory_sizes_gb.includes(memoryGb);
  });
}

/** Returns the edit distance between `a` and `b`. A transposition is the most likely typo, so it counts as 0.5. */
function computeTypoDistance(a: string, b: string): number {
  const sortLetters = (word: string): string => [...word].sort().join("");
  const editDistance = distance(a, b);
  return editDistance === 2 && sortLetters(a) === sortLetters(b) ? 0.5 : editDistance;
}

/** Returns every name in the catalog and every word of those names, normalized. */
const getVocabulary = memoizeWeak((catalog: Catalog) =>
  uniq(
    [...catalog.silicon.values(), ...catalog.models.values()]
      .flatMap(listCatalogNames)
      .flatMap((name) => [name, ...name.split(/[\s/_-]+/)].map(normalizeCatalogName)),
  ),
);

/** Normalizes `words` and corrects their typos against the catalog's vocabulary. Drops words with no close match. */
export function correctTypos(catalog: Catalog, words: readonly string[]): string[] {
  const vocabulary = getVocabulary(catalog);
  return words.map(normalizeCatalogName).flatMap((word) => {
    if (word === "") return [];
    if (vocabulary.some((term) => term.startsWith(word))) return word;
    const candidates = vocabulary.filter(
      (term) => computeTypoDistance(word, term) <= Math.min(MAX_TYPO_FRACTION * word.length, MAX_TYPO_DISTANCE),
    );
    // Break ties by the first letter, which is rarely mistyped.
    return sortedBy(
      candidates,
      (term) => computeTypoDistance(word, term),
      (term) => Number(term[0] !== word[0]),
    ).slice(0, 1);
  });
}

/**
 * Suggests keys for `word`, from the first of these that is not empty: keys that start with it (`h100` gives its
 * variants), entries with a name that contains it or its corrected spelling, keys that it contains, and finally the
 * three keys with the smallest edit distance.
 */
export function suggestCatalogKeys(catalog: Catalog, section: CatalogSection, word: string): string[] {
  const entries = [...getCatalogEntries(catalog, section).values()];
  const input = word.slice(0, 100);
  const normalized = normalizeCatalogName(input);
  const listEntriesContaining = (text: string): typeof entries =>
    sortedBy(
      entries.filter(
        (entry) => text.length > 3 && listCatalogNames(entry).some((name) => normalizeCatalogName(name).includes(text)),
      ),
      ({ key }) => distance(text, normalizeCatalogName(key)),
    );
  const matches = [
    entries.filter(({ key }) => normalized.length > 1 && normalizeCatalogName(key).startsWith(normalized)),
    listEntriesContaining(normalized),
    listEntriesContaining(correctTypos(catalog, input.split(/[\s/_-]+/)).join("")),
    entries.filter(({ key }) => normalized.includes(normalizeCatalogName(key))),
  ].find((candidates) => candidates.length > 0);
  const closest =
    matches?.slice(0, 8) ?? sortedBy(entries, ({ key }) => distance(normalized, normalizeCatalogName(key))).slice(0, 3);
  return closest.map(({ key }) => key);
}

/** Returns the error message for a `key` that is not in the catalog, with suggestions. */
export function formatUnknownKeyError(catalog: Catalog, section: CatalogSection, key: string): string {
  const matchedKeys = findCatalogKeys(catalog, section, key);
  const nearest = matchedKeys.length > 0 ? matchedKeys : suggestCatalogKeys(catalog, section, key);
  return (
    `The ${section} ${quote(redact(key.slice(0, 200)))} is not in the catalog. The nearest keys: ${nearest.join(", ") || "none"}. ` +
    `Use the exact one, or add an entry: see \`tracebank catalog ${section} --help\`.`
  );
}

/** Returns the key that `name` refers to, or `name` itself if it is unknown. Throws UsageError if it is ambiguous. */
export function resolveCatalogName(catalog: Catalog, section: CatalogSection, name: string): string {
  const keys = findCatalogKeys(catalog, section, name);
  if (keys.length > 1) throw new UsageError(`${quote(name)} can mean several entries. Say which: ${keys.join(", ")}.`);
  return keys[0] ?? name;
}

/**
 * Returns the key that `name` refers to, or undefined if `name` is undefined. Throws UsageError if it is unknown or
 * ambiguous.
 */
export function requireCatalogKey<Name extends string | undefined>(
  catalog: Catalog,
  section: CatalogSection,
  name: Name,
): Name {
  const key = name && resolveCatalogName(catalog, section, name);
  if (key === undefined || getCatalogEntries(catalog, section).has(key)) return key as Name;
  throw new UsageError(formatUnknownKeyError(catalog, section, key));
}

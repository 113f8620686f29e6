// A disk cache of documents derived from a data directory. An entry is keyed by the size, ctime and inode of every
// input file and of the program. When some files change, the previous entry is offered as a starting point.

import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { crc32 } from "node:zlib";
import { once, uniq } from "es-toolkit";
import { publishDirectory, removePath } from "#util/atomic.js";
import { getErrorCode } from "#util/errors.js";
import { sha256 } from "#util/hash.js";
import { listDirectory } from "#util/listing.js";

/** A corpus with fewer run files is recomputed each time. */
export const MIN_RUN_FILES_TO_CACHE = 50;

/** The document that lists all the others. It distinguishes a document that was never written from a deleted one. */
const INDEX = "index";
const CHECKSUM_LENGTH = 8;

/** The document with the fingerprint of each input file. */
const FINGERPRINTS = "fingerprints";

export type Documents = Map<string, unknown>;

/** The intact entry of an earlier state of the files, and the paths that were added, modified or removed since. */
export interface PreviousEntry {
  documents: Documents;
  changedPaths: string[];
}

/**
 * Returns a function that reads one of the JSON documents from `compute` by name, or undefined if there is no such
 * document. A missing or corrupt cache file causes the whole entry to be recomputed and rewritten.
 */
export function createCachedDocumentReader(
  directory: string | undefined,
  compute: (previous: PreviousEntry | undefined) => Documents,
): (name: string) => unknown {
  const fingerprints = directory === undefined ? undefined : listFingerprints(directory);
  const entryDirectory =
    fingerprints &&
    join(
      process.env.XDG_CACHE_HOME || join(homedir(), ".cache"),
      "tracebank",
      sha256(resolve(directory!)).slice(0, 16),
      sha256(fingerprints.join()).slice(0, 32),
    );
  let computed: Documents | undefined;
  const readIndex = once(() => entryDirectory && readCachedDocument(entryDirectory, INDEX));
  return (name) => {
    const index = readIndex();
    if (!computed && entryDirectory && Array.isArray(index)) {
      if (!index.includes(name)) return undefined;
      const document = readCachedDocument(entryDirectory, name);
      if (document !== undefined) return document;
    }
    if (!computed) {
      computed = compute(entryDirectory ? readPreviousEntry(dirname(entryDirectory), fingerprints) : undefined);
      if (entryDirectory) writeEntry(entryDirectory, new Map([...computed, [FINGERPRINTS, fingerprints]]));
    }
    return computed.get(name);
  };
}

/** Returns "SIZE,CTIME,INODE PATH" for the program and each file of `directory`, or undefined if it is not cached. */
function listFingerprints(directory: string): string[] | undefined {
  const programFile = fileURLToPath(import.meta.url);
  // When run from source, no single file's metadata reflects a code change.
  if (programFile.endsWith(".ts")) return undefined;
  const paths = listDirectory(directory).flatMap(({ type, path }) => (type === "directory" ? [] : path));
  if (paths.filter((path) => path.endsWith(".jsonl")).length < MIN_RUN_FILES_TO_CACHE) return undefined;
  const getFingerprint = (file: string): string => {
    const { size, ctimeMs, ino } = statSync(file, { throwIfNoEntry: false }) ?? {};
    return `${size},${ctimeMs},${ino}`;
  };
  return [
    `${getFingerprint(programFile)} `,
    ...paths.map((path) => `${getFingerprint(`${directory}/${path}`)} ${path}`),
  ];
}

/** Returns undefined unless `parent` has an intact entry that the same program wrote. */
function readPreviousEntry(parent: string, fingerprints: readonly string[]): PreviousEntry | undefined {
  const entryName = existsSync(parent) && readdirSync(parent).find((name) => !name.startsWith("."));
  const index = entryName && readCachedDocument(join(parent, entryName), INDEX);
  if (!Array.isArray(index)) return undefined;
  const documents: Documents = new Map(
    index.map((name) => [name, readCachedDocument(join(parent, entryName as string), name)]),
  );
  const previousFingerprints = documents.get(FINGERPRINTS) as string[] | undefined;
  if (previousFingerprints?.[0] !== fingerprints[0] || [...documents.values()].includes(undefined)) return undefined;
  const changes = new Set(fingerprints).symmetricDifference(new Set(previousFingerprints));
  return {
    documents,
    changedPaths: uniq([...changes].map((fingerprint) => fingerprint.slice(fingerprint.indexOf(" ") + 1))),
  };
}

function computeChecksum(json: string): string {
  return crc32(json).toString(16).padStart(CHECKSUM_LENGTH, "0");
}

/** A cache file is a CRC-32 in hex followed by JSON. Returns undefined if it is unreadable or corrupt. */
function readCachedDocument(entryDirectory: string, name: string): unknown {
  try {
    const text = readFileSync(join(entryDirectory, name), "utf8");
    const json = text.slice(CHECKSUM_LENGTH);
    return text.startsWith(computeChecksum(json)) ? JSON.parse(json) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Replaces every entry for the same directory. A file system error is ignored: it only makes the next call
 * slower.
 */
function writeEntry(entryDirectory: string, documents: Documents): void {
  const parent = dirname(entryDirectory);
  try {
    mkdirSync(parent, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(parent)) if (!name.startsWith(".")) removePath(join(parent, name));
    publishDirectory(entryDirectory, (staging) => {
      for (const [name, document] of [...documents, [INDEX, [...documents.keys()]] as const]) {
        const json = JSON.stringify(document);
        writeFileSync(join(staging, name), computeChecksum(json) + json);
      }
    });
  } catch (error) {
    if (!getErrorCode(error)) throw error;
  }
}

/**
 * The command could not run, for example because of an invalid flag, a missing file or an unreachable server. Exit code
 * 2.
 */
export class UsageError extends Error {}

/** The data failed validation. Exit code 1. */
export class DataError extends Error {}

export function getErrorCode(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

const FILE_SYSTEM_CAUSES: Record<string, string> = {
  ENOENT: "it does not exist",
  EACCES: "permission was denied",
  EPERM: "permission was denied",
  EISDIR: "it is a directory",
  ENOTDIR: "part of the path is not a directory",
  EEXIST: "it already exists",
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EFBIG: "the file size limit was reached",
  EIO: "the disk reported an I/O error",
  EROFS: "the file system is read-only",
};
const SYSTEM_CAUSES: Record<string, string> = {
  ...FILE_SYSTEM_CAUSES,
  ECONNREFUSED: "nothing is listening there",
  ECONNRESET: "the connection was reset",
  ENOTFOUND: "the host name does not resolve",
};

export function isFileSystemError(error: unknown): boolean {
  return Object.hasOwn(FILE_SYSTEM_CAUSES, getErrorCode(error) ?? "");
}

/** Returns a readable cause for `error`: a description of its system error code, or else its message. */
export function describeError(error: unknown): string {
  return SYSTEM_CAUSES[getErrorCode(error) ?? ""] ?? (error instanceof Error ? error.message : String(error));
}

/**
 * Required metadata is missing and only the user can supply it. Each item names the CLI option that supplies it, so
 * that an interactive command can prompt for the values and retry.
 */
export class MissingOptionsError extends UsageError {
  constructor(readonly facts: { option: string; message: string; isOptional?: boolean }[]) {
    super(facts.map(({ message }) => message).join(" "));
  }
}

export function assertUsage(condition: unknown, message: string): asserts condition {
  if (!condition) throw new UsageError(message);
}

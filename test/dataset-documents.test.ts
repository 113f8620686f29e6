import { expect, it } from "vitest";
import { computeDocuments } from "#cli/commands/serving/dataset-documents.js";
import { writeCachedPin } from "./support/sources.js";
import { createSweep } from "./support/synthetic.js";
import { createWorkspace } from "./support/workspace.js";

it("refits only the group of an added run, beside a harvest, and gives the result of a full fit", async () => {
  const workspace = createWorkspace();
  writeCachedPin(workspace, "lab");
  await workspace.run("harvest");
  const documents = computeDocuments(workspace.data, undefined, undefined);
  const [harvestedSetup] = documents.get("model-llama3-8b");
  workspace.writeRun("data/contributed/a.jsonl", createSweep({ seed: 3, silicon: "b200" }));

  const updated = computeDocuments(workspace.data, { documents, changedPaths: ["contributed/a.jsonl"] }, undefined);

  expect(updated.get("model-llama3-8b")).toContain(harvestedSetup);
  const recomputed = computeDocuments(workspace.data, undefined, undefined);
  for (const name of ["model-llama3-8b", "corrections", "setup-index", "harvested"])
    expect(updated.get(name)).toEqual(recomputed.get(name));
});

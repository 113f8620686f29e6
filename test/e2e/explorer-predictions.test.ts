import { execSync } from "node:child_process";
import { expect, it, onTestFinished } from "vitest";
import { setUpExplorer } from "../support/explorer.js";
import { BUNDLE } from "../support/workspace.js";

const site = setUpExplorer((workspace) => workspace.useFrozenCorpus());
const { workspace, openPage } = site;

const createWorkloadCsv = (requestCount) =>
  `sent_ms,prompt_tokens,output_tokens\n${Array.from({ length: requestCount }, (_, index) => `${index * 200},${200 + (index % 3000)},200\n`).join("")}`;

/** Dispatches the drag-and-drop events of a CSV file on `target`. Returns true if the page handled both. */
function dropFile(target, csv) {
  return target.evaluate((element, content) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([content], "log.csv"));
    return ["dragover", "drop"].every(
      (type) => !element.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true })),
    );
  }, csv);
}

it("shows the same estimate as the CLI", async () => {
  const { page, waitForRender } = await openPage("estimate?silicon=h200-sxm");
  await page.getByLabel("Batch").fill("12");
  await page.keyboard.press("Enter");
  await page.waitForURL(/batch=12/);
  await waitForRender();
  const commandLine = await page.locator("pre").last().textContent();
  const [row] = (await workspace.runJson(...commandLine.split(" ").slice(1))).estimates;
  const cellTexts = await page.locator("tbody tr").first().locator("td").allInnerTexts();
  expect(cellTexts.slice(0, 3)).toEqual([row.tag, "h200-sxm", expect.stringMatching(`^${Math.round(row.ttft_ms)}\\s`)]);
});

it("supports typing and tabbing through the estimate form, and a click on a link right afterwards", async () => {
  const { page, waitForRender, getText } = await openPage("estimate");
  await page.getByLabel("Batch").click({ clickCount: 3 });
  for (const value of ["4", "512", "64"]) {
    await page.keyboard.type(value, { delay: 30 });
    if (value !== "64") await page.keyboard.press("Tab");
  }
  await waitForRender();
  expect(await getText()).toContain("--batch 4 --prompt 512 --output 64");
  await page.getByRole("link", { name: "h200-sxm" }).first().click({ delay: 100 });
  await page.waitForURL(/card\/h200-sxm/);
});

it("selects an option by type-ahead without adding history entries", async () => {
  const { page, waitForRender } = await openPage("estimate");
  const historyLength = await page.evaluate(() => history.length);
  await page.getByRole("combobox", { name: "Card" }).focus();
  await page.keyboard.type("RTX 409", { delay: 60 });
  await waitForRender();
  expect(page.url()).toMatch(/silicon=rtx-4090(&|$)/);
  await page.keyboard.press("ArrowDown");
  expect(await page.evaluate(() => history.length)).toBe(historyLength);
});

it("keeps typed prices through Tab, paging, Back and reload, and shows a command that gives the same plan", async () => {
  const { page, waitForRender } = await openPage("plan");
  await page.getByText("Prices, varying lengths").click();
  const prices = page.getByLabel("Prices per card");
  await prices.pressSequentially("L40S 0,25\nH100 SXM 2,50 €/h", { delay: 20 });
  await page.keyboard.press("Tab");
  await waitForRender();
  await page.getByRole("link", { name: "Next" }).click();
  await page.getByText("Page 2 of").waitFor();
  await page.goBack();
  await page.reload();
  await waitForRender();
  expect(await prices.inputValue()).toBe("L40S 0,25\nH100 SXM 2,50 €/h");
  const commandLine = (await page.locator("pre").last().textContent()).replace(
    "tracebank",
    `"${process.execPath}" "${BUNDLE}"`,
  );
  const { plans } = JSON.parse(
    execSync(`${commandLine} --format json --corpus ${workspace.path("www/sub/path")}`, { cwd: workspace.root }),
  );
  const costs = await page.locator('td[data-label="Cost/hour"]').allInnerTexts();
  expect(costs.slice(0, 3)).toEqual([...plans.slice(0, 2).map((row) => row.cost_per_hour.toFixed(2)), "–"]);
  expect(await page.locator("svg text", { hasText: "target" }).count()).toBe(2);
});

it("prompts for an emptied field, and parses a decimal comma", async () => {
  const { page, waitForRender, getText } = await openPage("estimate?silicon=l4");
  await page.getByLabel("Price/device").pressSequentially("2,50");
  await page.getByText("--price 2.5").waitFor();
  await page.getByRole("combobox", { name: "Card" }).selectOption("l40s");
  await page.getByText("--silicon l40s").waitFor();
  expect(await page.getByLabel("Price/device").inputValue()).toBe("");
  expect(await getText()).not.toContain("--price");
  await page.getByLabel("Batch").fill("");
  await page.getByText('Fill in "Batch"').waitFor();
  await page.reload();
  await waitForRender();
  expect(await getText()).toContain('Fill in "Batch"');
});

it("replays a workload without sending it to the server, and keeps it after a reload", async () => {
  const { page, waitForRender, getText, requests } = await openPage("estimate?silicon=l40s&demand=workload");
  const csv = "sent_ms;prompt_tokens;output_tokens\n0;7777;20\n900;100;20\n";
  await page
    .getByLabel("Or choose its file")
    .setInputFiles({ name: "log.csv", mimeType: "text/csv", buffer: Buffer.from(csv) });
  await page.getByText("means of an open loop").waitFor();
  await page.reload();
  await waitForRender();
  const [row] = (
    await workspace.runJson(
      "estimate",
      "--model",
      "llama3-8b",
      "--silicon",
      "l40s",
      "--workload",
      workspace.write("log.csv", csv),
    )
  ).estimates;
  expect(await getText()).toMatch(
    new RegExp(`${Math.round(row.ttft_ms)}\\s.*It saturates at.*--workload workload.csv`, "s"),
  );
  expect([page.url(), ...requests].join()).not.toContain("7777");
});

it("accepts a workload dropped anywhere on the page, and reports the line of an invalid row", async () => {
  const { page, waitForRender, getText } = await openPage("plan?silicon=l40s");
  expect(await dropFile(page.locator("h1"), createWorkloadCsv(3))).toBe(true);
  await page.getByText(/ plan .*--workload workload.csv/).waitFor();
  const field = page.getByLabel("Workload: paste");
  expect([await page.getByLabel("Demand").inputValue(), await field.inputValue()]).toEqual([
    "workload",
    createWorkloadCsv(3),
  ]);
  await dropFile(field, `${createWorkloadCsv(1)}5,many,7\n`);
  await page.getByText("workload:3:").waitFor();
  await field.fill(createWorkloadCsv(2));
  await waitForRender();
  expect(await getText()).toContain("1 card can meet both targets");
});

it("accepts keyboard input while planning, and cancels a long plan when the query changes", async () => {
  const { page, waitForRender, getText } = await openPage("plan?demand=workload");
  await dropFile(page.locator("h1"), createWorkloadCsv(100_000));
  await page.getByText("Your workload of").waitFor();
  await page.getByLabel("Each token").click({ clickCount: 3 });
  await page.keyboard.type("45");
  expect(await page.locator('[aria-busy="true"]').count()).toBe(1);
  await page.getByRole("button", { name: "Remove it" }).click();
  await page.getByLabel("Demand").selectOption("count");
  await waitForRender();
  expect(await getText()).toMatch(/--users 32 --ttft 1000 --tpot 45/);
  // Chromium takes several seconds to terminate a busy worker.
  await expect.poll(() => page.workers().length, { timeout: 30_000 }).toBe(1);
});

it("restores a plan's scroll position on Back", async () => {
  const { page, waitForRender } = await openPage("plan");
  const card = page.locator('td[data-label="Deployment"] a').last();
  await card.scrollIntoViewIfNeeded();
  const scrollPosition = await page.evaluate(() => scrollY);
  await card.click();
  await waitForRender();
  await page.goBack();
  await waitForRender();
  expect(scrollPosition).toBeGreaterThan(0);
  expect(await page.evaluate(() => scrollY)).toBe(scrollPosition);
});

it("lists the same nearby setups as the CLI, and each measured card once in the first table", async () => {
  const { nearby } = await workspace.runJson(
    ..."estimate --model llama3-8b --silicon l4 --batch 8 --prompt 2048 --output 128".split(" "),
  );
  expect(await (await openPage("estimate?silicon=l4")).page.locator(".content li").allInnerTexts()).toEqual(
    nearby.map(({ label }) => label),
  );
  const { page } = await openPage("estimate");
  const cards = await page.locator("table").first().locator('td[data-label="Card"]').allInnerTexts();
  expect(cards.sort()).toEqual(["h100-sxm", "h200-sxm"]);
});

it("offers a retry when the planner's worker script fails to load", async () => {
  const page = await site.browser.newPage();
  onTestFinished(() => page.close());
  await page.route("**/worker.js", (route) => route.abort(), { times: 1 });
  await page.goto(`${site.baseUrl}#/plan?silicon=l40s`);
  await page.getByRole("button", { name: "Try again" }).click();
  expect(await page.getByText("can meet both targets").innerText()).toMatch(/^1 card/);
});

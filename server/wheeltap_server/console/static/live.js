// Keeps a page current, and says so when it cannot. Pages are complete without it, but for charts.

import { morph, morphChildren } from "./morph.js";

const PAUSE_MS = 3000;
const PATIENCE_MS = { page: 10000, chart: 30000 };

let isPressed = false; // what is under a finger is not moved

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchPage(url, patience) {
  const headers = { "X-Refresh": "1" };
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(patience) });
  if (new URL(response.url).pathname === "/sign-in" || response.status === 404) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function keepPageCurrent(parts) {
  for (;;) {
    await sleep(PAUSE_MS);
    const page = await fetchPage(location.href, PATIENCE_MS.page).catch(() => null);
    document.getElementById("stale").hidden = page !== null;
    if (!page) continue;
    document.title = page.title;
    // The first asset, say, turns the guide into the fleet.
    const ids = (all) => [...all].map((part) => part.id).join();
    if (ids(page.querySelectorAll("[data-live]")) !== ids(parts)) return location.reload();
    if (!isPressed) for (const part of parts) morph(part, page.getElementById(part.id));
  }
}

async function keepChartCurrent(chart) {
  for (let drawnFor = null; ; ) {
    const [started, state] = [performance.now(), chart.dataset.state];
    const isDue = drawnFor !== state || "repeat" in chart.dataset || chart.querySelector("[data-retry]");
    if (isDue && !document.hidden) {
      const page = await fetchPage(chart.dataset.source, PATIENCE_MS.chart).catch(() => null);
      if (page && !isPressed) {
        morphChildren(chart, page.body);
        drawnFor = state;
      }
    }
    // A chart that is dear to make is asked for less often.
    await sleep(Math.max(PAUSE_MS, 10 * (performance.now() - started)));
  }
}

// The server writes times in this browser's zone, once it knows it.
function tellZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `wheeltap-zone=${encodeURIComponent(zone)}`;
  const wasKnown = document.cookie.includes(cookie);
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  const isNews = !wasKnown && document.cookie.includes(cookie);
  return isNews && zone !== document.documentElement.dataset.zone;
}

addEventListener("pointerdown", () => (isPressed = true));
for (const ending of ["pointerup", "pointercancel", "contextmenu", "pointermove"]) {
  addEventListener(ending, (event) => (isPressed &&= ending === "pointermove" && event.buttons > 0));
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
    event.preventDefault();
  } else if (form.method === "post") {
    form.ariaBusy = "true"; // a double click must not start two jobs
  }
});

// The second click of a double one may land on the next page, and on another incident's button.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form.act button")) event.preventDefault();
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(document.getElementById(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

const parts = [...document.querySelectorAll("[data-live]")];
const isNewZone = tellZone();
// Only a page that was asked for by its address can be asked for again.
if (parts.length && !document.querySelector("[data-still]")) {
  if (isNewZone) location.reload();
  keepPageCurrent(parts);
  document.querySelectorAll("[data-source]").forEach(keepChartCurrent);
}

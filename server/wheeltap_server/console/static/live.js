// Keeps a page current, and says so when it cannot. Pages are complete without it, but for charts.

const PAUSE_MS = 3000;
const PATIENCE_MS = { page: 10000, chart: 30000 };

const served = new Map(); // each part as it last came, to leave alone what has not changed
let isPressed = false;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchPage(url, patience) {
  const headers = { "X-Refresh": "1" };
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(patience) });
  if (new URL(response.url).pathname === "/sign-in" || response.status === 404) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// What is under a finger is not moved, and what was unfolded or had the focus stays so.
function update(part, fresh) {
  const markup = fresh.innerHTML;
  if (isPressed || served.get(part) === markup) return;
  served.set(part, markup);
  const unfolded = [...part.querySelectorAll("details[open]")].map((each) => each.id);
  const identity = (element) => (element.form ?? element).outerHTML + element.outerHTML;
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  for (const each of part.querySelectorAll("details")) each.open = unfolded.includes(each.id);
  const controls = focused ? [...part.querySelectorAll("a, button, summary")] : [];
  controls.find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

async function keepPageCurrent(parts) {
  for (const part of parts) served.set(part, part.innerHTML);
  for (;;) {
    await sleep(PAUSE_MS);
    const page = await fetchPage(location.href, PATIENCE_MS.page).catch(() => null);
    document.getElementById("stale").hidden = page !== null;
    if (!page) continue;
    document.title = page.title;
    // The first asset, say, turns the guide into the fleet.
    if (page.querySelectorAll("[data-live]").length !== parts.length) return location.reload();
    for (const part of parts) update(part, page.getElementById(part.id));
  }
}

async function keepChartCurrent(chart) {
  for (let isDone = false; !isDone; ) {
    const started = performance.now();
    if (!document.hidden) {
      const page = await fetchPage(chart.dataset.source, PATIENCE_MS.chart).catch(() => null);
      if (page) update(chart, page.body);
      isDone = served.has(chart) && !("repeat" in chart.dataset);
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

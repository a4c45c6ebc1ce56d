// Pointing at a chart reads it out, and dragging across one selects a range of time.

const LEAST_DRAG = 0.01; // of a chart's width

const clock = new Intl.DateTimeFormat("en-GB", {
  timeStyle: "medium",
  timeZone: document.documentElement.dataset.zone,
});

let drag = null;

function shareOf(canvas, event) {
  const { left, width } = canvas.querySelector(".paper").getBoundingClientRect();
  return Math.min(Math.max((event.clientX - left) / width, 0), 1);
}

function timeAt(figure, share) {
  const [start, end] = [figure.dataset.start, figure.dataset.end].map(Date.parse);
  return new Date(start + share * (end - start));
}

function highlight(figure, from, to) {
  for (const pointer of figure.querySelectorAll(".pointer")) {
    pointer.setAttribute("x", `${100 * Math.min(from, to)}%`);
    pointer.setAttribute("width", from === to ? 0.1 : `${100 * Math.abs(to - from)}%`);
  }
}

function readOut(figure, share) {
  const places = JSON.parse(figure.dataset.places ?? "[]");
  const distances = places.map((place) => Math.abs(place - 100 * share));
  const nearest = distances.indexOf(Math.min(...distances));
  for (const plot of figure.querySelectorAll(".plot")) {
    const readings = Object.entries(JSON.parse(plot.dataset.readout))
      .filter(([, values]) => values.length)
      .map(([name, values]) => `${name} ${values[nearest] ?? "none"}`);
    const time = clock.format(timeAt(figure, places[nearest] / 100));
    plot.querySelector("output").textContent = `${readings.join(", ")} at ${time}`;
  }
}

const canvasUnder = (event) => event.target.closest?.("[data-select] .canvas");

addEventListener("pointerdown", (event) => {
  const canvas = canvasUnder(event);
  drag = canvas && event.button === 0 ? { canvas, from: shareOf(canvas, event) } : null;
});

addEventListener("pointermove", (event) => {
  const canvas = drag?.canvas ?? canvasUnder(event);
  if (!canvas?.isConnected) return;
  const [figure, share] = [canvas.closest("figure"), shareOf(canvas, event)];
  highlight(figure, drag?.from ?? share, share);
  readOut(figure, share);
});

addEventListener("pointercancel", () => (drag = null));

addEventListener("pointerup", (event) => {
  if (!drag) return;
  const { canvas, from } = drag;
  const [figure, to] = [canvas.closest("figure"), shareOf(canvas, event)];
  drag = null;
  if (Math.abs(to - from) < LEAST_DRAG) return readOut(figure, to);
  const [start, end] = [Math.min(from, to), Math.max(from, to)].map((at) => timeAt(figure, at));
  const url = new URL(figure.dataset.select, location);
  if (url.pathname === location.pathname) url.search = location.search;
  url.searchParams.set("start", start.toISOString());
  url.searchParams.set("end", new Date(Math.max(end, +start + 1000)).toISOString());
  location.assign(url);
});

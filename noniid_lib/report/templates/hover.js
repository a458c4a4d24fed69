const tip = document.getElementById("tip");
const cursor = document.getElementById("cursor");
const grouped = (number) => number.toLocaleString("en");

// The cell at a point, where x and y run from 0 to 1 across and down the panel.
function cellAt(panel, x, y) {
  const device = Math.floor(x * panel.devices.length);
  const values = panel.values[device];
  const size = values.reduce((sum, value) => sum + value, 0);
  if (!panel.stacked) {
    const column = Math.floor(y * values.length);
    return { device, column, size, top: column / values.length, height: 1 / values.length };
  }
  const full = panel.top ?? size;
  let reached = 0;
  const column = values.findIndex((value) => (reached += value) > (1 - y) * full);
  return column < 0 ? null : { device, column, size, top: 1 - reached / full, height: values[column] / full };
}

function show(panel, box, cell, event) {
  const value = panel.values[cell.device][cell.column];
  const share = (100 * value / Math.max(cell.size, 1)).toFixed(1);
  const amount = panel.unit === "columns" && value < 2
    ? ["not held", "held"][value]
    : `${grouped(value)} of its ${grouped(cell.size)} ${panel.unit} (${share}%)`;
  // Names come from the data, so they are set as text and never as markup.
  tip.textContent = `${panel.names[cell.column]}\ndevice ${panel.devices[cell.device]}\n${amount}`;
  tip.hidden = cursor.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  const width = box.width / panel.devices.length;
  Object.assign(cursor.style, {
    left: `${box.left + cell.device * width}px`,
    top: `${box.top + cell.top * box.height}px`,
    width: `${width}px`,
    height: `${cell.height * box.height}px`,
  });
}

function hide() {
  tip.hidden = cursor.hidden = true;
}

for (const figure of document.querySelectorAll("figure")) {
  const panels = JSON.parse(figure.querySelector("script").textContent);
  figure.addEventListener("pointerleave", hide);
  figure.addEventListener("pointermove", (event) => {
    hide();
    panels.forEach((panel, number) => {
      const box = figure.querySelector(`[id="panel-${number}"]`).getBoundingClientRect();
      const x = (event.clientX - box.left) / box.width;
      const y = (event.clientY - box.top) / box.height;
      const cell = x >= 0 && x < 1 && y >= 0 && y < 1 && cellAt(panel, x, y);
      if (cell) show(panel, box, cell, event);
    });
  });
}
addEventListener("scroll", hide);

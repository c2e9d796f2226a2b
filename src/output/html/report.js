for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement, body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const value = (row) => parseFloat(row.cells[heading.cellIndex].dataset.value);
    const compare = (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b)) || 0;
    body.append(...[...body.rows].sort(compare));
  });
}
for (const drive of document.querySelectorAll(".drive")) {
  const moments = [...drive.querySelectorAll("figure")], [slider, pinned] = drive.querySelectorAll("input");
  const chart = drive.querySelector("svg"), cursor = drive.querySelector(".cursor");
  const show = (chosen) => {
    moments.forEach((moment, at) => (moment.hidden = at !== chosen));
    slider.value = chosen;
    cursor.setAttribute("d", `M${moments[chosen].dataset.x},-110v220`);
  };
  const pin = (chosen) => {
    pinned.checked = true;
    show(chosen);
  };
  const under = (event) => {
    const box = chart.getBoundingClientRect(), x = ((event.clientX - box.left) / box.width) * 1000;
    const distances = moments.map((moment) => Math.abs(moment.dataset.x - x));
    return distances.indexOf(Math.min(...distances));
  };
  slider.addEventListener("input", () => pin(slider.valueAsNumber));
  chart.addEventListener("pointermove", (event) => pinned.checked || show(under(event)));
  chart.addEventListener("click", (event) => pin(under(event)));
  for (const button of drive.querySelectorAll("li button")) button.addEventListener("click", () => pin(Number(button.value)));
}
// A table that is wider than its room becomes a card for each row.
const fitTables = () => {
  const tables = [...document.querySelectorAll("table")];
  for (const table of tables) table.classList.remove("cards");
  for (const table of tables.filter((table) => table.offsetWidth > table.parentElement.clientWidth)) table.classList.add("cards");
};
fitTables();
addEventListener("resize", fitTables);
for (const changer of ["toggle", "click"]) addEventListener(changer, fitTables, changer === "toggle");
if ("live" in document.body.dataset) {
  // The history entry outlives a reload, also for a local file, and no other page can read it.
  const headings = [...document.querySelectorAll(".sortable th")], place = history.state;
  history.scrollRestoration = "manual";
  for (let clicks = place?.clicks ?? 0; clicks > 0; clicks--) headings[place.column]?.querySelector("button").click();
  addEventListener("load", () => scrollTo(0, place?.top ?? 0));
  setInterval(() => {
    if (!getSelection().isCollapsed || document.querySelector(".playing, details[open]")) return;
    const column = headings.findIndex((heading) => heading.ariaSort);
    const clicks = column < 0 ? 0 : headings[column].ariaSort === "ascending" ? 1 : 2;
    history.replaceState({ top: scrollY, column, clicks }, "");
    location.reload();
  }, 10000);
}

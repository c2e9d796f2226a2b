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
  const moments = [...drive.querySelectorAll("figure")], slider = drive.querySelector("input");
  const chart = drive.querySelector("svg"), cursor = drive.querySelector(".cursor");
  const show = (chosen) => {
    moments.forEach((moment, at) => (moment.hidden = at !== chosen));
    slider.value = chosen;
    cursor.setAttribute("d", `M${moments[chosen].dataset.x},-110v220`);
  };
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  chart.addEventListener("pointermove", (event) => {
    const box = chart.getBoundingClientRect(), x = ((event.clientX - box.left) / box.width) * 1000;
    const distances = moments.map((moment) => Math.abs(moment.dataset.x - x));
    show(distances.indexOf(Math.min(...distances)));
  });
  for (const button of drive.querySelectorAll("li button")) button.addEventListener("click", () => show(Number(button.value)));
}

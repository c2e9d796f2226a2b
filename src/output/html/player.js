for (const player of document.querySelectorAll(".player")) {
  const COLUMNS = 10, WIDTH = 160, HEIGHT = 120, GETTING_GOING_S = 1;
  const replays = JSON.parse(player.dataset.replays), scale = Number(player.dataset.scale);
  const [button, choice, clock, slider, layer, cameras] =
    ["button", "select", "output", "input", "svg g", ".cameras"].map((selector) => player.querySelector(selector));
  let cars = [], time = 0, lastFrame = null;
  const shape = (kind) => {
    const path = layer.appendChild(document.createElementNS(layer.namespaceURI, "path"));
    path.setAttribute("class", kind);
    return path;
  };
  const outline = (x, y, yaw, corners) => {
    const [cos, sin] = [Math.cos, Math.sin].map((turn) => scale * turn((yaw * Math.PI) / 180));
    return `M${corners.map(([ahead, left]) => [x + ahead * cos - left * sin, y - ahead * sin - left * cos]).join(" ")}z`;
  };
  const steering = (degrees) => (Math.abs(degrees) < 0.5 ? "straight" : `${Math.abs(degrees).toFixed(0)}° ${degrees > 0 ? "left" : "right"}`);

  function show() {
    slider.value = time;
    clock.value = `${time.toFixed(1)} s of ${Number(slider.max).toFixed(1)} s`;
    for (const car of cars) {
      const at = Math.max(car.points.findLastIndex((point) => point[0] <= time), 0), view = Math.floor(at / car.every);
      const [, x, y, yaw, degrees, commanded, speed] = car.points[at];
      const served = car.penalties.filter((penalty) => penalty.from <= time), last = served.at(-1);
      const lost = served.reduce((sum, penalty) => sum + Math.min(time, penalty.to) - penalty.from, 0);
      const inPenalty = last !== undefined && time < last.to, fromRest = last ? time - last.to : car.is_flying ? Infinity : time;
      // A reset moves the car, which leaves a gap in its path.
      const isPut = (point, before) => !before || point[0] - before[0] > 0.1 || Math.hypot(point[1] - before[1], point[2] - before[2]) > 0.4 * scale;
      car.trail.setAttribute("d", car.points.slice(0, at + 1).map((point, n) => `${isPut(point, car.points[n - 1]) ? "M" : "L"}${point[1]},${point[2]}`).join(""));
      const size = Math.max(1, 110 / scale);
      car.body.setAttribute("d", outline(x, y, yaw, [[0.2, 0], [-0.16, 0.12], [-0.16, -0.12]].map((corner) => corner.map((length) => length * size))));
      car.botShapes?.setAttribute("d", car.bots[view].map(([place, heading]) => outline(...place, heading, [[0.16, 0.1], [-0.16, 0.1], [-0.16, -0.1], [0.16, -0.1]])).join(""));
      const sheet = car.sheets[Math.floor(view / COLUMNS)];
      if (sheet?.complete) car.canvas.getContext("2d").drawImage(sheet, (view % COLUMNS) * WIDTH, 0, WIDTH, HEIGHT, 0, 0, WIDTH, HEIGHT);
      car.caption.classList.toggle("in-penalty", inPenalty);
      const penalties = lost > 0 ? `\n${lost.toFixed(1)} s of penalties` : "";
      car.words.textContent =
        (time >= car.seconds ? `${car.ending}: ${car.seconds.toFixed(1)} s`
        : inPenalty ? `Penalty for ${last.cause}: ${(last.to - time).toFixed(1)} s left`
        : `Steering ${steering(degrees)}\n${speed.toFixed(1)} m/s, told ${commanded.toFixed(1)}${fromRest < GETTING_GOING_S ? "\nStarting from rest" : ""}`) + penalties;
    }
  }

  function play(isOn) {
    button.textContent = isOn ? "Pause" : "Play";
    player.classList.toggle("playing", isOn);
    lastFrame = null;
    if (isOn && time >= Number(slider.max)) time = 0;
    if (isOn) requestAnimationFrame(advance);
  }

  function advance(now) {
    if (!player.classList.contains("playing")) return;
    // A tab that was hidden goes on from where it was.
    time = Math.min(time + Math.min(now - (lastFrame ?? now), 250) / 1000, Number(slider.max));
    lastFrame = now;
    show();
    if (time < Number(slider.max)) requestAnimationFrame(advance);
    else play(false);
  }

  function choose() {
    layer.replaceChildren();
    cameras.replaceChildren();
    const chosen = replays[choice.selectedIndex].cars;
    shape("box").setAttribute("d", chosen[0].boxes);
    cars = chosen.map((car, number) => {
      const figure = cameras.appendChild(document.createElement("figure")), make = (tag, parent) => parent.appendChild(document.createElement(tag));
      const canvas = Object.assign(make("canvas", figure), { width: WIDTH, height: HEIGHT, hidden: !car.views }), caption = make("figcaption", figure);
      figure.className = `car${number}`;
      make("b", caption).textContent = `${car.name}\n`;
      const sheets = (car.views ?? []).map((src) => Object.assign(new Image(), { onload: show, src }));
      // Each car has bots of its own, since they wait on its penalties. The pick's are drawn.
      const botShapes = car.bots && number === 0 ? shape("bot") : null;
      return { ...car, canvas, caption, words: make("span", caption), sheets, botShapes, trail: shape(`car${number}`) };
    });
    for (const [number, car] of [...cars.entries()].reverse()) car.body = shape(`body car${number}`);
    slider.max = Math.max(...cars.map((car) => car.seconds));
    time = 0;
    show();
  }

  for (const { title, cars: [pick] } of replays) choice.add(new Option(`${title}: ${pick.ending === "Finished" ? `${pick.seconds.toFixed(1)} s` : "not finished"}`));
  choice.addEventListener("change", choose);
  button.addEventListener("click", () => play(!player.classList.contains("playing")));
  slider.addEventListener("input", () => {
    time = slider.valueAsNumber;
    play(false);
    show();
  });
  choose();
}

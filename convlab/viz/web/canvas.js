// Shows the SVG that Python drew, and lights what Python listed for the selected cell.
// It knows nothing about convolution or memory.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SVG = "http://www.w3.org/2000/svg";
const [SMALL, ZOOM] = [720, 1.2]; // a narrow picture is enlarged

function add(parent, tag, className, attributes = {}) {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Touch only the elements that change: the browser restyles each one that is touched.
function moveFlag(name, from, to) {
  for (const element of from) if (!to.has(element)) element.removeAttribute(name);
  for (const element of to) if (!from.has(element)) element.setAttribute(name, "true");
  return to;
}

function centre(cell) {
  const { x, y, width, height } = cell.firstChild.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}

// Setting an attribute to the value that it has can still lay out all the text again.
function update(element, before, after) {
  for (const name in before) if (!(name in after)) element.removeAttribute(name);
  for (const name in after) if (after[name] !== before[name]) element.setAttribute(name, after[name]);
}

// A transform on each group would be simpler, but Chromium then paints each group apart.
function place(group, template, x, y) {
  [...template.children].forEach((part, i) => {
    group.children[i].setAttribute("x", x + Number(part.getAttribute("x")));
    group.children[i].setAttribute("y", y + Number(part.getAttribute("y")));
  });
}

// Make the SVG hold the scene's groups, reusing each old one that has the same key and shape.
// Takes and returns the groups drawn, by name.
function patch(svg, scene, old) {
  const drawn = new Map();
  const templates = [];
  const template = (shape) =>
    (templates[shape] ??= Object.assign(document.createElementNS(SVG, "g"), {
      innerHTML: scene.shapes[shape], // Python has escaped all its text
    }));
  let lastKey = "";
  for (const [attributes, x, y, shape] of scene.groups) {
    lastKey = attributes["data-key"] ?? lastKey; // a label is known by the cell before it
    let name = `${lastKey} ${scene.shapes[shape]}`;
    while (drawn.has(name)) name += "+";
    const before = old.get(name);
    old.delete(name);
    const element = before?.element ?? template(shape).cloneNode(true);
    update(element, before?.attributes ?? {}, attributes);
    if (before?.x !== x || before?.y !== y) place(element, template(shape), x, y);
    drawn.set(name, { element, attributes, x, y });
  }
  for (const { element } of old.values()) element.remove();
  let next = svg.firstChild;
  for (const { element } of drawn.values()) {
    if (element === next) next = next.nextSibling;
    else svg.insertBefore(element, next);
  }
  return drawn;
}

// After a click in the explorer or its controls, plain keys are its own until the user goes
// elsewhere: in Jupyter, x would cut the cell. The focus alone cannot tell this, because after a
// click Jupyter moves it to a cell: this one, or the one that was being edited.
// `onKey` returns false to hand the keyboard back. Ctrl+S and the like always pass.
function takeKeys(root, onKey, signal) {
  const box = () => root.closest(".convlab-box") ?? root;
  const listen = (type, action) => window.addEventListener(type, action, { capture: true, signal });
  let engaged = false;
  let byKey = true; // whether the focus last moved by a key, and not by a click
  listen("pointerdown", ({ target }) => ([engaged, byKey] = [box().contains(target), false]));
  listen("focusin", ({ target }) => {
    const byJupyter = target.contains(root) || (!byKey && target.matches(".jp-Cell"));
    if (!byJupyter) engaged = box().contains(target);
  });
  listen("keydown", (event) => {
    const { key, target } = event;
    const pressesButton = target.localName === "button" && [" ", "Enter"].includes(key);
    const forControl = box().contains(target) && (pressesButton || !root.contains(target));
    const runsCell = event.shiftKey && key === "Enter";
    const plain = !(event.ctrlKey || event.metaKey || event.altKey || runsCell);
    byKey = true;
    if (forControl) {
      target.toggleAttribute("data-lm-suppress-shortcuts", plain && key !== "Escape");
    } else if (plain && engaged && root.isConnected && key !== "Tab") {
      engaged = onKey(event);
      if (engaged) event.stopPropagation();
    }
  });
}

function render({ model, el }) {
  const root = add(el, "div", "convlab-explorer");
  root.classList.toggle("convlab-steered", Boolean(model.get("steered")));
  const error = add(root, "div", "convlab-error", { role: "alert" });
  const bar = add(root, "div", "convlab-bar");
  const picture = add(root, "div", "convlab-picture", {
    tabindex: 0,
    role: "application",
    "aria-label": "Explorer. The arrow keys move the selection.",
  });
  const svg = picture.appendChild(document.createElementNS(SVG, "svg"));
  const button = (label, action) => {
    const element = add(bar, "button", "", { type: "button" });
    element.textContent = label;
    element.addEventListener("click", action);
    return element;
  };
  button("Back", () => step(-1));
  const playButton = button("Play", togglePlay);
  button("Step", () => step(1));
  const hint = add(bar, "span", "convlab-hint");

  let scene, marks, notes; // marks: the elements of each key
  let selected = model.get("selected");
  let drawn = new Map();
  let [lit, current] = [new Set(), new Set()];
  let pinned = false;
  let timer = null;

  function draw() {
    const before = scene?.root ?? {};
    scene = JSON.parse(new TextDecoder().decode(model.get("scene")));
    update(svg, before, scene.root);
    svg.style.width = `${scene.root.width * (scene.root.width < SMALL ? ZOOM : 1)}px`;
    svg.style.setProperty("--convlab-lit", scene.litOpacity);
    drawn = patch(svg, scene, drawn);
    marks = new Map();
    for (const mark of svg.querySelectorAll("[data-key]")) {
      const key = mark.getAttribute("data-key");
      if (!marks.has(key)) marks.set(key, []);
      marks.get(key).push(mark);
    }
    notes = svg.querySelectorAll("[data-note]");
    bar.hidden = !scene.walk[0];
    if (selected in scene.lit) select(steered() ? chosen() : selected, pinned);
    else select(chosen(), false);
  }

  // The selection that Python knows of. If Python steers, the rest of the picture names it, so
  // hovering shows a different one only while the pointer is there.
  const steered = () => model.get("steered");
  const chosen = () => (model.get("selected") in scene.lit ? model.get("selected") : scene.walk[0]);

  function select(key, pin) {
    [selected, pinned] = [key, pin];
    const elementsOf = (keys) => new Set(keys.flatMap((one) => marks.get(one) ?? []));
    lit = moveFlag("aria-selected", lit, elementsOf([key, ...scene.lit[key].split("|")]));
    current = moveFlag("aria-current", current, elementsOf([key]));
    for (const note of notes) {
      note.textContent = scene.notes[key][note.dataset.note]?.[note.dataset.line] ?? "";
    }
    const advice = pinned
      ? "Pinned: click it again or press Esc to let go. Arrow keys move."
      : "Point at a cell. Click to pin it, then use the arrow keys.";
    if (hint.textContent !== advice) hint.textContent = advice;
  }

  // Python hears of a pinned cell, so that save() draws it. Hovering stays in the browser.
  function pin(key) {
    select(key, true);
    picture.setAttribute("aria-label", notes[0]?.textContent ?? key); // for screen readers
    model.set("selected", key);
    model.save_changes();
  }

  function step(by) {
    const { walk } = scene;
    const at = walk.indexOf(selected);
    pin(walk[at < 0 ? 0 : (at + by + walk.length) % walk.length]);
  }

  function stop() {
    clearInterval(timer);
    timer = null;
    playButton.textContent = "Play";
  }

  function togglePlay() {
    if (timer) return stop();
    step(1);
    timer = setInterval(() => (root.isConnected ? step(1) : stop()), scene.pace);
    playButton.textContent = "Pause";
  }

  // The first cell drawn for each selection of one tensor, whose letter starts its keys.
  function cellsOf(tensor) {
    const cells = new Map();
    for (const cell of picture.querySelectorAll("g[data-key]")) {
      const key = pickedBy(cell);
      if (key?.[0] === tensor && !cells.has(key)) cells.set(key, cell);
    }
    return cells;
  }

  function move([dx, dy]) {
    if (steered() && !/^[xw]/.test(selected)) return model.send({ step: [dy, dx] });
    const cells = cellsOf(selected[0]);
    if (!cells.has(selected)) return;
    const [x0, y0] = centre(cells.get(selected));
    let [best, least] = [selected, Infinity];
    for (const [key, cell] of cells) {
      const [x, y] = centre(cell);
      const ahead = (x - x0) * dx + (y - y0) * dy;
      const aside = Math.abs((x - x0) * dy + (y - y0) * dx);
      if (ahead > 1 && aside < 8 && ahead + aside < least) [best, least] = [key, ahead + aside];
    }
    pin(best);
  }

  function pickedBy(element) {
    const cell = element.closest("g[data-key]");
    const key = cell && (cell.getAttribute("data-picks") ?? cell.getAttribute("data-key"));
    return key in scene.lit ? key : null;
  }

  picture.addEventListener("pointerover", (event) => {
    const key = pickedBy(event.target);
    if (key && key !== selected && !pinned) select(key, false);
  });

  picture.addEventListener("pointerleave", () => steered() && select(chosen(), pinned));

  picture.addEventListener("click", (event) => {
    const key = pickedBy(event.target);
    const box = event.target.closest("g[data-key]");
    if (!box) return;
    stop();
    if (key && pinned && key === selected) select(key, false);
    else if (key) pin(key);
    else if (steered()) {
      const { x, y, width, height } = box.getBoundingClientRect();
      const [down, across] = [(event.clientY - y) / height, (event.clientX - x) / width];
      model.send({ key: box.dataset.key, down, across });
    }
  });

  function onKey(event) {
    if (event.key === "Escape" && !pinned) return false;
    if (event.key === " ") togglePlay();
    else if (event.key === "Escape") (stop(), select(selected, false));
    else if (event.key in ARROWS) (stop(), move(ARROWS[event.key]));
    else if (["x", "w", "y"].includes(event.key)) {
      const [first] = cellsOf(event.key).keys();
      if (first) (stop(), pin(first));
    } else return true;
    event.preventDefault();
    return true;
  }

  const listening = new AbortController();
  takeKeys(root, onKey, listening.signal);

  const showError = () => (error.textContent = model.get("error"));
  model.on("change:scene", draw);
  model.on("change:selected", () => {
    const key = model.get("selected");
    if (key !== selected && key in scene.lit) select(key, true);
  });
  model.on("change:error", showError);
  draw();
  showError();
  return () => (stop(), listening.abort());
}

export default { render };

"use strict";
// Draws the flame graphs. Names reach the page only through textContent and title.

/** @typedef {{name: string, ns: number, parent: ?Frame, children: Map<string, Frame>}} Frame */

const ROW_PIXELS = 18;
const HUES = { causes: 28, waiters: 0, holders: 95, elsewhere: 250 };
/** @type {{names: string[], graphs: Object<string, number[][]>}} */
const data = JSON.parse(document.getElementById("data").textContent);
const find = document.getElementById("find");

/** @param {string} name @param {?Frame} parent @returns {Frame} */
function newFrame(name, parent) {
	return { name, ns: 0, parent, children: new Map() };
}

/** @param {number[][]} lines @returns {Frame} */
function buildTree(lines) {
	const root = newFrame("all", null);

	for (const [ns, ...indexes] of lines) {
		let frame = root;

		root.ns += ns;
		for (const name of indexes.map(index => data.names[index])) {
			if (!frame.children.has(name))
				frame.children.set(name, newFrame(name, frame));
			frame = frame.children.get(name);
			frame.ns += ns;
		}
	}
	return root;
}

/** @param {number} ns @returns {string} */
function formatTime(ns) {
	const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([least]) => ns >= least) ??
		[1, "ns"];

	return `${(ns / size).toFixed(1)} ${unit}`;
}

/** @param {Frame} frame @param {number} depth @param {number} hue @returns {string} */
function colourOf(frame, depth, hue) {
	let hash = 0;

	if (!depth || frame.name === "unknown")
		return "#d4d9df";
	if (depth === 1)
		return "#9cc7ef";
	for (const letter of frame.name)
		hash = (hash * 31 + letter.codePointAt(0)) % 9973;
	return `hsl(${hue + hash % 36} 72% ${68 + hash % 11}%)`;
}

/** @param {HTMLElement} box @param {Frame} root @param {number} hue @returns {void} */
function showFlame(box, root, hue) {
	let focus = root;

	/** @param {Frame} frame @param {number} depth @param {number} left @param {number} width
	 *  @returns {HTMLElement} */
	function place(frame, depth, left, width) {
		const cell = box.appendChild(document.createElement("div"));
		const share = (100 * frame.ns / (root.ns || 1)).toFixed(1);

		cell.className = "frame";
		cell.classList.toggle("found", find.value !== "" && frame.name.includes(find.value));
		cell.textContent = frame.name;
		cell.title = `${frame.name}\n${formatTime(frame.ns)}, ${share}%`;
		Object.assign(cell.style, { left: `${left}%`, width: `${width}%`,
			top: `${depth * ROW_PIXELS}px`, background: colourOf(frame, depth, hue) });
		cell.onclick = () => {
			focus = frame;
			draw();
		};
		return cell;
	}

	/** @param {Frame} frame @param {number} depth @param {number} left
	 *  @returns {number} the rows that it takes */
	function descend(frame, depth, left) {
		let rows = depth + 1;

		place(frame, depth, left, 100 * frame.ns / (focus.ns || 1));
		for (const child of [...frame.children.values()].sort((a, b) => b.ns - a.ns)) {
			if (child.ns < focus.ns / 500)
				break;
			rows = Math.max(rows, descend(child, depth + 1, left));
			left += 100 * child.ns / focus.ns;
		}
		return rows;
	}

	/** @returns {void} */
	function draw() {
		const above = [];

		for (let frame = focus.parent; frame; frame = frame.parent)
			above.unshift(frame);
		box.replaceChildren();
		above.forEach((frame, depth) => place(frame, depth, 0, 100).classList.add("above"));
		box.style.height = `${descend(focus, above.length, 0) * ROW_PIXELS}px`;
	}

	find.addEventListener("input", draw);
	draw();
}

for (const [id, lines] of Object.entries(data.graphs))
	showFlame(document.getElementById(id), buildTree(lines), HUES[id]);

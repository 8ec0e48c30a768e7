// A layered drawing of a graph without cycles. "Along" is the direction of flow, and "across" the other one.

/**
 * Places `boxes`, each {along, across} in size and in flow order, which `links` ({from, to}) join at the distance
 * `anchor` from their centres. Each box gets its `start` along and its `centre` across, and each link the `bends` that
 * it passes through. Returns the whole size.
 */
function arrange(boxes, links, gaps) {
  for (const box of boxes) Object.assign(box, { layer: 0, before: [], after: [] });
  for (const box of boxes) {
    for (const link of links) if (link.to === box) box.layer = Math.max(box.layer, link.from.layer + 1);
  }
  // A lookup table, and what prepares it, stand just before the node that reads them.
  for (const box of boxes.toReversed()) {
    const readers = links.filter((link) => link.from === box).map((link) => link.to.layer);
    if (readers.length > 0 && links.filter((link) => link.to === box).length <= 1) {
      box.layer = Math.min(...readers) - 1;
    }
  }
  const layers = boxes.map(() => []);
  const place = (box) => layers[box.layer].push(box);
  boxes.forEach(place);
  for (const link of links) {
    link.bends = [];
    for (let layer = link.from.layer + 1; layer < link.to.layer; layer++) {
      link.bends.push({ layer, along: 0, across: 0, anchor: 0, before: [], after: [] });
    }
    link.bends.forEach(place);
    [link.from, ...link.bends, link.to].reduce((one, next) => {
      one.after.push(next);
      next.before.push(one);
      return next;
    });
  }
  const filled = layers.filter((layer) => layer.length > 0);
  untangle(filled);
  return spread(filled, gaps);
}

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/** Orders each layer by where its neighbours are, and keeps the order in which the fewest links cross. */
function untangle(layers) {
  const number = (layer) => {
    for (const [index, box] of layer.entries()) box.order = index;
  };
  const crossings = (layer) => {
    const pairs = layer.flatMap((box) => box.after.map((next) => [box.order, next.order]));
    return pairs.reduce((count, [a, b]) => count + pairs.filter(([c, d]) => a < c && b > d).length, 0);
  };
  layers.forEach(number);
  let best = { count: Number.POSITIVE_INFINITY };
  for (let round = 0; round < 12 && best.count > 0; round++) {
    const side = round % 2 === 0 ? "before" : "after";
    for (const layer of side === "before" ? layers : layers.toReversed()) {
      for (const box of layer) box.pull = box[side].length > 0 ? mean(box[side].map((other) => other.order)) : box.order;
      layer.sort((a, b) => a.pull - b.pull);
      number(layer);
    }
    const count = layers.reduce((sum, layer) => sum + crossings(layer), 0);
    if (count < best.count) best = { count, orders: layers.map((layer) => [...layer]) };
  }
  for (const [index, layer] of layers.entries()) layer.splice(0, layer.length, ...best.orders[index]);
}

/** Gives each box its place, as nearly in line with its neighbours as the others of its layer allow. */
function spread(layers, gaps) {
  for (const layer of layers) settle(layer, () => 0, gaps.across);
  const align = (layer, sides) => {
    const wanted = (box) => {
      const others = sides.flatMap((side) => box[side]);
      return others.length > 0 ? mean(others.map((other) => other.centre + other.anchor)) - box.anchor : box.centre;
    };
    settle(layer, wanted, gaps.across);
  };
  for (let round = 0; round < 40; round++) {
    for (const layer of round % 2 === 0 ? layers : layers.toReversed()) align(layer, ["before", "after"]);
  }
  // The widest layer stays, and each of the others follows it, which makes chains straight.
  const widths = layers.map((layer) => layer.reduce((sum, box) => sum + box.across + gaps.across, 0));
  const widest = widths.indexOf(Math.max(...widths));
  for (const layer of layers.slice(0, widest).reverse()) align(layer, ["after"]);
  for (const layer of layers.slice(widest + 1)) align(layer, ["before"]);
  const all = layers.flat();
  const least = Math.min(...all.map((box) => box.centre - box.across / 2));
  let start = 0;
  for (const layer of layers) {
    const depth = Math.max(...layer.map((box) => box.along));
    for (const box of layer) {
      Object.assign(box, { centre: box.centre - least, start: start + (depth - box.along) / 2 });
      Object.assign(box, { layerStart: start, layerEnd: start + depth });
    }
    start += depth + gaps.along;
  }
  return { along: start - gaps.along, across: Math.max(...all.map((box) => box.centre + box.across / 2)) };
}

/** Puts the boxes of a layer, in their order, as near to where they are `wanted` as they can be without touching. */
function settle(layer, wanted, gap) {
  const runs = [];
  let offset = 0;
  for (const [index, box] of layer.entries()) {
    const previous = layer[index - 1];
    if (previous) offset += (previous.across + box.across) / 2 + (previous.across && box.across ? gap : gap * 0.7);
    box.offset = offset;
    const run = { boxes: [box], shift: wanted(box) - offset };
    while (runs.length > 0 && runs.at(-1).shift > run.shift) {
      const { boxes, shift } = runs.pop();
      run.shift = (shift * boxes.length + run.shift * run.boxes.length) / (boxes.length + run.boxes.length);
      run.boxes.unshift(...boxes);
    }
    runs.push(run);
  }
  for (const { boxes, shift } of runs) for (const box of boxes) box.centre = box.offset + shift;
}

// The frames of the graph. They are made when they are first drawn, so the cost of a
// view follows the width of the screen and not the size of the profile.
//
// A frame has a weight for each side: the one selection, or the old and the new.
// Its start and width are in periods of the side that is drawn.
class Tree {
  constructor(profile, sides, drawn, inverted) {
    Object.assign(this, {profile, sides, drawn, inverted});
    this.depth = sides[drawn].depth;
    this.root = {fn: NO_FUNCTION, parent: null, depth: 0, start: 0, width: sides[drawn].all.period, weights: sides.map(side => side.all), step: 0};
    // An inverted frame has pairs of steps: where a stack ends, and how far back it has been followed.
    if (inverted) this.root.walks = [...new Set(sides.flatMap(side => side.ends))].flatMap(end => [end, end]);
  }

  // In the order of their names.
  children(frame) {
    if (frame.children) return frame.children;
    const {names} = this.profile;
    const children = (this.inverted ? this.callers(frame) : this.callees(frame)).filter(child => child.weights[this.drawn].period > 0);
    children.sort((a, b) => names[a.fn] < names[b.fn] ? -1 : names[a.fn] > names[b.fn] ? 1 : a.fn - b.fn);
    let start = frame.start;
    for (const child of children) {
      child.start = start;
      child.width = child.weights[this.drawn].period;
      start += child.width;
    }
    return frame.children = children;
  }

  frame(parent, fn, weights, step, walks) {
    return {fn, parent, depth: parent.depth + 1, start: 0, width: 0, weights, step, walks, children: null};
  }

  callees(parent) {
    const {firstCallee, sibling, function: functions} = this.profile;
    const found = [];
    for (let step = firstCallee[parent.step]; step; step = sibling[step]) {
      found.push(this.frame(parent, functions[step], this.sides.map(side => weightAt(side.total, step)), step, null));
    }
    return found;
  }

  callers(parent) {
    const {caller, function: functions} = this.profile;
    const found = new Map();
    for (let i = 0; i < parent.walks.length; i += 2) {
      const end = parent.walks[i], step = parent.walks[i + 1];
      if (!step) continue;
      let child = found.get(functions[step]);
      if (!child) {
        child = this.frame(parent, functions[step], this.sides.map(() => ({samples: 0, period: 0})), 0, []);
        found.set(child.fn, child);
      }
      child.walks.push(end, caller[step]);
      for (let side = 0; side < this.sides.length; side++) {
        child.weights[side].samples += this.sides[side].own.samples[end];
        child.weights[side].period += this.sides[side].own.period[end];
      }
    }
    return [...found.values()];
  }

  at(depth, position) {
    let frame = depth >= 0 && this.root.width ? this.root : undefined;
    while (frame && frame.depth < depth) frame = this.children(frame).find(child => position >= child.start && position < child.start + child.width);
    return frame;
  }

  // The frame that is nearest to one of another tree.
  counterpart(other) {
    const path = [];
    for (; other?.parent; other = other.parent) path.push(other.fn);
    let frame = this.root;
    for (const fn of path.reverse()) {
      const child = this.children(frame).find(child => child.fn === fn);
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  change(frame) {
    return change(frame.weights[0], this.sides[0].all, frame.weights[1], this.sides[1].all);
  }
}


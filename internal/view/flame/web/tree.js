// The frames of the graph. They are made when they are first drawn, so the cost of a
// view follows the width of the screen and not the size of the profile.
//
// A frame's start and width are in periods of the side that is drawn. An upright one is a
// step. An inverted one has sums of its own, and walks: pairs of the step where a stack
// ends and the step to which it has been followed back.
class Tree {
  constructor(profile, sides, drawn, inverted) {
    Object.assign(this, {profile, sides, drawn, inverted, paths: sides[0].paths});
    this.depth = sides[drawn].depth;
    this.root = {fn: NO_FUNCTION, parent: null, depth: 0, start: 0, width: sides[drawn].total.period[0], step: 0, sums: null, walks: null, children: null};
    if (inverted) this.root.walks = [...new Set(sides.flatMap(side => side.ends))].flatMap(end => [end, end]);
  }

  // One for each side: the one selection, or the old and the new.
  weights(frame) {
    return frame.sums ?? this.sides.map(side => weightAt(side.total, frame.step));
  }

  // In the order of their names.
  children(frame) {
    if (frame.children) return frame.children;
    const {names} = this.profile;
    const children = this.inverted ? this.callers(frame) : this.callees(frame);
    if (children.length > 1) children.sort((a, b) => names[a.fn] < names[b.fn] ? -1 : names[a.fn] > names[b.fn] ? 1 : a.fn - b.fn);
    let start = frame.start;
    for (const child of children) {
      child.start = start;
      start += child.width;
    }
    return frame.children = children;
  }

  frame(parent, fn, width, step, sums, walks) {
    return {fn, parent, depth: parent.depth + 1, start: 0, width, step, sums, walks, children: null};
  }

  callees(parent) {
    const {firstCallee, sibling, function: functions} = this.paths;
    const found = [], {period} = this.sides[this.drawn].total;
    for (let step = firstCallee[parent.step]; step; step = sibling[step]) {
      if (period[step] > 0) found.push(this.frame(parent, functions[step], period[step], step, null, null));
    }
    return found;
  }

  callers(parent) {
    const {caller, function: functions} = this.paths;
    const found = new Map();
    for (let i = 0; i < parent.walks.length; i += 2) {
      const end = parent.walks[i], step = parent.walks[i + 1];
      if (!step) continue;
      let child = found.get(functions[step]);
      if (!child) {
        child = this.frame(parent, functions[step], 0, 0, this.sides.map(() => ({samples: 0, period: 0})), []);
        found.set(child.fn, child);
      }
      child.walks.push(end, caller[step]);
      for (let side = 0; side < this.sides.length; side++) {
        child.sums[side].samples += this.sides[side].own.samples[end];
        child.sums[side].period += this.sides[side].own.period[end];
      }
      child.width = child.sums[this.drawn].period;
    }
    return [...found.values()].filter(child => child.width > 0);
  }

  at(depth, position) {
    let frame = depth >= 0 && this.root.width ? this.root : undefined;
    while (frame && frame.depth < depth) frame = this.children(frame).find(child => position >= child.start && position < child.start + child.width);
    return frame;
  }

  // The frame at the end of a path of functions, or as far along it as there are samples.
  find(path) {
    let frame = this.root;
    for (const fn of path) {
      const child = this.children(frame).find(child => child.fn === fn);
      if (!child) break;
      frame = child;
    }
    return frame;
  }
}

function pathTo(frame) {
  const path = [];
  for (; frame.parent; frame = frame.parent) path.push(frame.fn);
  return path.reverse();
}

// The call tree, and the edits that a reader can make to it.

const DROPPED = -1;

// A step is a function at the end of one path of calls. Callers come before their callees, and step 0 is the root.
class Paths {
  // For an edited tree, moved has the step that each of the profile's became, or DROPPED.
  constructor(caller, functions, moved) {
    const steps = caller.length, depth = new Int32Array(steps), firstCallee = new Int32Array(steps), sibling = new Int32Array(steps);
    functions[0] = NO_FUNCTION;
    for (let step = 1; step < steps; step++) {
      const above = caller[step];
      depth[step] = depth[above] + 1;
      sibling[step] = firstCallee[above];
      firstCallee[above] = step;
    }
    Object.assign(this, {caller, function: functions, moved, steps, depth, firstCallee, sibling});
  }

  static read(input) {
    const steps = input.next(), caller = new Int32Array(steps), functions = new Int32Array(steps);
    for (let step = 1; step < steps; step++) {
      const word = input.next();
      caller[step] = step - (word & 1 ? input.next() : 1);
      functions[step] = word >>> 1;
    }
    return new Paths(caller, functions, null);
  }

  // Returns a new tree. place(fn, at, add, functions) says what becomes of a step, given what became of
  // its caller. add(at, fn) finds or makes a step of the new tree, whose functions so far are given too.
  rebuilt(place, root = 0) {
    const {steps} = this, caller = new Int32Array(steps), functions = new Int32Array(steps), moved = new Int32Array(steps);
    const bits = 33 - Math.clz32(steps), slots = new Int32Array(2 ** bits);
    let count = 1;
    const add = (at, fn) => {
      let slot = Math.imul(Math.imul(at, 0x85ebca6b) + fn, 0x9e3779b1) >>> 32 - bits;
      for (; slots[slot]; slot = slot + 1 & slots.length - 1) {
        if (caller[slots[slot]] === at && functions[slots[slot]] === fn) return slots[slot];
      }
      caller[count] = at;
      functions[count] = fn;
      return slots[slot] = count++;
    };
    functions[0] = NO_FUNCTION;
    moved[0] = root;
    for (let step = 1; step < steps; step++) moved[step] = place(this.function[step], moved[this.caller[step]], add, functions);
    const fromProfile = this.moved?.map(step => step === DROPPED ? DROPPED : moved[step]) ?? moved;
    return new Paths(caller.subarray(0, count), functions.subarray(0, count), fromProfile);
  }

  // Gives the samples and callees of some functions to their callers.
  without(unwanted) {
    return this.rebuilt((fn, at, add) => unwanted(fn) ? at : add(at, fn));
  }

  edited({kind, fn: target}) {
    switch (kind) {
      case 'focus':
        return this.rebuilt((fn, at, add) => at !== DROPPED ? add(at, fn) : fn === target ? add(0, fn) : DROPPED, DROPPED);
      case 'collapse':
        return this.rebuilt((fn, at, add, functions) => functions[at] === target ? at : add(at, fn));
      case 'drop':
        return this.rebuilt((fn, at, add) => at === DROPPED || fn === target ? DROPPED : add(at, fn));
      default:
        return this.without(fn => fn === target);
    }
  }

  // Whether the stack that ends at a step begins with these functions.
  beginsWith(step, path) {
    while (this.depth[step] > path.length) step = this.caller[step];
    return this.depth[step] === path.length && this.endsWith(step, path, true);
  }

  // Whether it ends with them. They are given from the innermost outwards, unless reversed.
  endsWith(step, path, reversed) {
    for (let i = 0; i < path.length; i++, step = this.caller[step]) {
      if (this.function[step] !== path[reversed ? path.length - 1 - i : i]) return false;
    }
    return true;
  }
}

const EDITS = {
  focus: {key: 'o', verb: 'Focus', done: 'Focused on', help: 'Keep only its stacks, and join all its calls into one root'},
  hide: {key: 'h', verb: 'Hide', done: 'Hidden:', help: 'Give its samples and callees to its callers'},
  collapse: {key: 'c', verb: 'Collapse', done: 'Collapsed:', help: 'Count all that it calls as its own'},
  drop: {key: 'd', verb: 'Drop', done: 'Dropped:', help: 'Leave out the stacks that have it'},
};

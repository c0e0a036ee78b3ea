// The profile that data.go wrote, and the sums over a selection of its samples.

const CLASSES = ['user', 'kernel', 'jit', 'bpf', 'inlined', 'command'];
const CLASS_NAMES = ['User', 'Kernel', 'JIT', 'BPF', 'Inlined', 'Command'];
const INLINED = 4, COMMAND = 5;
const NO_FUNCTION = -1; // that of the root

class Varints {
  constructor(base64) {
    this.bytes = atob(base64 ?? '');
    this.at = 0;
  }

  next() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes.charCodeAt(this.at++);
      value += (byte & 127) * scale;
      if (!(byte >= 128)) return value;
    }
  }
}

function varints(base64) {
  const input = new Varints(base64), numbers = new Float64Array(input.bytes.length);
  let count = 0;
  while (input.at < input.bytes.length) numbers[count++] = input.next();
  return numbers.subarray(0, count);
}

// Columns of samples and periods.
const weights = length => ({samples: new Float64Array(length), period: new Float64Array(length)});

// A step is a function at the end of one path of calls. Callers come before their callees.
class Profile {
  constructor(data) {
    Object.assign(this, data, {classes: varints(data.classes), cells: varints(data.cells), hits: varints(data.hits)});
    this.readSteps(new Varints(data.steps));
    this.sliceStarts = [];
    for (let at = 0; at < this.hits.length; at += 1 + 3 * this.hits[at]) this.sliceStarts.push(at);
  }

  readSteps(input) {
    const steps = input.next(), column = () => new Int32Array(steps);
    const callers = column(), functions = column(), firstCallee = column(), sibling = column(), depth = column();
    functions[0] = NO_FUNCTION;
    for (let step = 1; step < steps; step++) {
      const word = input.next(), caller = step - (word & 1 ? input.next() : 1);
      callers[step] = caller;
      functions[step] = word >>> 1;
      depth[step] = depth[caller] + 1;
      sibling[step] = firstCallee[caller];
      firstCallee[caller] = step;
    }
    Object.assign(this, {steps, caller: callers, function: functions, firstCallee, sibling, depth});
  }

  name(fn) {
    return fn === NO_FUNCTION ? 'all' : this.names[fn];
  }

  // Visits the samples of an event and a thread (-1 for all), in slices from up to to.
  visit({event, thread, from, to}, use) {
    const {hits, cells} = this;
    for (let slice = from; slice < to; slice++) {
      const start = this.sliceStarts[slice], end = start + 1 + 3 * hits[start];
      for (let at = start + 1; at < end; at += 3) {
        const cell = 3 * hits[at];
        if (cells[cell + 1] === event && (thread < 0 || cells[cell + 2] === thread)) {
          use(cells[cell], hits[at + 1], hits[at + 2], slice, cells[cell + 2]);
        }
      }
    }
  }

  // The selection of the old recording, which follows the new one's slices.
  baseline(selection) {
    return {...selection, from: this.slices, to: this.slices + 1};
  }
}

function withCallees(own, caller) {
  const total = own.slice();
  for (let step = total.length - 1; step > 0; step--) total[caller[step]] += total[step];
  return total;
}

// The weights of one selection, by step and by function.
class Sums {
  constructor(profile, selection) {
    this.profile = profile;
    const own = this.own = weights(profile.steps);
    const ends = this.ends = []; // the steps that have samples of their own
    profile.visit(selection, (step, samples, period) => {
      if (own.samples[step] === 0) ends.push(step);
      own.samples[step] += samples;
      own.period[step] += period;
    });
    this.total = {samples: withCallees(own.samples, profile.caller), period: withCallees(own.period, profile.caller)};
    this.all = weightAt(this.total, 0);
    this.depth = ends.reduce((deepest, step) => Math.max(deepest, profile.depth[step]), 0);
    this.sumFunctions();
  }

  // As in report, recursion counts once, and an inlined function has no samples of its own.
  sumFunctions() {
    const {caller, classes, function: functions} = this.profile;
    const self = this.self = weights(classes.length), inclusive = this.inclusive = weights(classes.length);
    const visited = new Int32Array(classes.length);
    for (const end of this.ends) {
      const samples = this.own.samples[end], period = this.own.period[end];
      for (let step = end, owned = false; step; step = caller[step]) {
        const fn = functions[step];
        if (!owned && classes[fn] !== INLINED) {
          owned = true;
          self.samples[fn] += samples;
          self.period[fn] += period;
        }
        if (visited[fn] !== end) {
          visited[fn] = end;
          inclusive.samples[fn] += samples;
          inclusive.period[fn] += period;
        }
      }
    }
  }

  // The weight of the stacks that have one of the functions.
  matched(matches) {
    const {caller, function: functions} = this.profile;
    const sum = {samples: 0, period: 0};
    for (const end of this.ends) {
      let step = end;
      while (step && !matches[functions[step]]) step = caller[step];
      if (step) {
        sum.samples += this.own.samples[end];
        sum.period += this.own.period[end];
      }
    }
    return sum;
  }
}

const weightAt = (columns, index) => ({samples: columns.samples[index], period: columns.period[index]});

// How a share changed, and whether chance could explain that: the test of aggregate.Comparison.Noise.
function change(was, before, is, after) {
  const delta = is.period / (after.period || 1) - was.period / (before.period || 1);
  const pooled = (was.samples + is.samples) / (before.samples + after.samples);
  const spread = 1 / before.samples + 1 / after.samples;
  const limit = 3 * Math.sqrt(pooled * (1 - pooled) * spread) + spread / 2;
  const bySamples = is.samples / after.samples - was.samples / before.samples;
  return {delta, noise: !(Math.min(delta, bySamples) > limit || Math.max(delta, bySamples) < -limit)};
}


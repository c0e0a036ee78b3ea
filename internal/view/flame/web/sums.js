// The weights of a selection of samples. Every figure on the page comes from here.

// Columns of samples and periods.
const weights = length => ({samples: new Float64Array(length), period: new Float64Array(length)});
const weightAt = (columns, index) => ({samples: columns.samples[index], period: columns.period[index]});

class Sums {
  // own is by step, and ends lists the steps that count. Every share is of all, the weight
  // of the selection before any edit or zoom, of which cut is the period of the stacks that are cut short.
  constructor(profile, paths, own, ends, all, cut) {
    Object.assign(this, {profile, paths, own, ends, all, cut});
  }

  static of(profile, paths, selection) {
    const own = weights(paths.steps), ends = [], all = {samples: 0, period: 0}, {moved} = paths;
    const {caller, depth, function: functions} = profile.paths;
    let cut = 0;
    profile.visit(selection, (original, samples, period) => {
      all.samples += samples;
      all.period += period;
      if (profile.cut !== null) {
        let outer = original;
        while (depth[outer] > (profile.compared ? 1 : 2)) outer = caller[outer];
        if (functions[outer] === profile.cut) cut += period;
      }
      const step = moved ? moved[original] : original;
      if (step === DROPPED) return;
      if (own.samples[step] === 0) ends.push(step);
      own.samples[step] += samples;
      own.period[step] += period;
    });
    return new Sums(profile, paths, own, ends, all, cut);
  }

  // The stacks that begin with one path of functions, and end with another.
  within(outer, inner) {
    if (!outer.length && !inner.length) return this;
    const {paths} = this, ends = this.ends.filter(end => paths.endsWith(end, inner) && paths.beginsWith(end, outer));
    return new Sums(this.profile, paths, this.own, ends, this.all, this.cut);
  }

  get depth() {
    return this.ends.reduce((deepest, step) => Math.max(deepest, this.paths.depth[step]), 0);
  }

  // By step, with its callees. Drawing takes only the periods, so the samples wait until they are read.
  get total() {
    let samples;
    const sums = this;
    return this.totals ??= {period: this.withCallees(this.own.period), get samples() { return samples ??= sums.withCallees(sums.own.samples); }};
  }

  withCallees(own) {
    const {caller, steps} = this.paths, {ends} = this, total = new Float64Array(steps);
    for (let i = 0; i < ends.length; i++) total[ends[i]] = own[ends[i]];
    for (let step = steps - 1; step > 0; step--) total[caller[step]] += total[step];
    return total;
  }

  // By function: self is where a stack ends, and inclusive counts recursion once, as report does.
  get functions() {
    if (this.byFunction) return this.byFunction;
    const {caller, function: functions} = this.paths, count = this.profile.names.length;
    const self = weights(count), inclusive = weights(count), visited = new Int32Array(count);
    for (const end of this.ends) {
      if (!end) continue;
      const samples = this.own.samples[end], period = this.own.period[end];
      self.samples[functions[end]] += samples;
      self.period[functions[end]] += period;
      for (let step = end; step; step = caller[step]) {
        const fn = functions[step];
        if (visited[fn] === end) continue;
        visited[fn] = end;
        inclusive.samples[fn] += samples;
        inclusive.period[fn] += period;
      }
    }
    self.atLeast = Boolean(self.samples[this.profile.merged]) && !this.exact;
    inclusive.atLeast = Boolean(inclusive.samples[this.profile.merged]) && !this.exact;
    for (let fn = 0; this.exact && fn < count; fn++) {
      if (fn === this.profile.merged || this.folded && this.profile.classes[fn] === INLINED) continue;
      const anywhere = 6 * fn, own = anywhere + (this.folded ? 2 : 4);
      inclusive.samples[fn] = this.exact[anywhere];
      inclusive.period[fn] = this.exact[anywhere + 1];
      self.samples[fn] = this.exact[own];
      self.period[fn] = this.exact[own + 1];
    }
    this.byFunction = {self, inclusive};
    return this.byFunction;
  }

  // Merged frames are missing from the stacks, so the page has each function's total in the whole recording.
  useTotals(exact, folded) {
    Object.assign(this, {exact, folded});
  }

  // The weight of the stacks that have one of the functions.
  matched(matches) {
    const {caller, function: functions} = this.paths;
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

  // The weights of a function's direct callers and callees, by function. A stack counts once for each.
  neighbours(fn) {
    const {caller, function: functions} = this.paths, callers = new Map(), callees = new Map();
    const add = (found, other, end) => {
      const sum = found.get(other) ?? found.set(other, {samples: 0, period: 0, end: 0}).get(other);
      if (sum.end === end) return;
      sum.end = end;
      sum.samples += this.own.samples[end];
      sum.period += this.own.period[end];
    };
    for (const end of this.ends) {
      for (let step = end, callee = 0; step; callee = step, step = caller[step]) {
        if (functions[step] !== fn) continue;
        if (caller[step]) add(callers, functions[caller[step]], end);
        if (callee) add(callees, functions[callee], end);
      }
    }
    return {callers, callees};
  }
}

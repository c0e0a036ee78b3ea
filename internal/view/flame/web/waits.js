// What a page of wall-clock time adds: the switch between its parts, the menu of waits, and a lane for each thread.

const STATES = ['running', 'waiting', 'queued', 'lost']; // as state in waits.go
const STATE_NAMES = ['Running', 'Waiting', 'Waiting for a CPU', 'Unknown: records lost'];
const RUNNING = 0;
// Which states each part has, by state.
const PARTS = {'': null, cpu: [true, false, false, false], waiting: [false, true, true, true]};
const LANE = 15, MOST_LANES = 400, MOST_WAITS = 12;
const IDLE_SHARE = 0.001; // A thread that ran for less than this of its time is idle.

class Waits {
  // The page has view, go(changes) and edit(kind, fn).
  constructor(profile, page) {
    Object.assign(this, {profile, canvas: byId('lanes'), lanes: []});
    byId('parts').hidden = byId('leave-out').hidden = byId('busy').hidden = false;
    byId('lane-box').hidden = !profile.sliceWidth || Boolean(profile.compared);
    byId('event').hidden = true;
    for (const control of byId('parts').children) control.addEventListener('click', () => page.go({part: control.value}));
    byId('busy').addEventListener('click', () => page.go({busy: !page.view.busy}));
    byId('leave-out').addEventListener('change', ({target}) => page.edit('drop', Number(target.value)));
    this.canvas.addEventListener('click', event => {
      const name = profile.threads[this.lanes[Math.floor(event.offsetY / LANE)]];
      if (name) page.go({thread: name === page.view.thread ? '' : name});
    });
    new ResizeObserver(() => this.draw()).observe(byId('lane-box'));

    this.totals = profile.threads.map(() => STATES.map(() => 0));
    this.everything((thread, state, period) => { this.totals[thread][state] += period; }, profile.slices + (profile.compared ? 1 : 0));
    this.idle = this.totals.map(times => times[RUNNING] < IDLE_SHARE * times.reduce((a, b) => a + b));
    const count = this.idle.filter(Boolean).length;
    Object.assign(byId('busy'), {textContent: `Hide idle threads (${count})`, disabled: !count});
  }

  everything(use, to = this.profile.slices) {
    this.profile.visit({event: 0, from: 0, to}, (step, samples, period, slice, thread, state) => use(thread, state, period, slice));
  }

  // Narrows the threads that the menus have chosen, which are null for all.
  threads(view, chosen) {
    if (!view.busy || view.thread) return chosen;
    return this.idle.map((idle, thread) => !idle && (!chosen || chosen[thread]));
  }

  // The sums of the selection in each state.
  byState(paths, selection) {
    const only = state => STATES.map((_, other) => other === state && (!selection.states || selection.states[state]));
    return STATES.map((_, state) => Sums.of(this.profile, paths, {...selection, states: only(state)}));
  }

  // The lanes are of the threads that the view would have if none were chosen.
  show(view, threads, waiting) {
    const {profile, totals} = this;
    for (const control of byId('parts').children) control.setAttribute('aria-pressed', control.value === view.part);
    press('busy', view.busy);
    const {period} = waiting.functions.self;
    const largest = [...period.keys()].filter(fn => period[fn]).sort((a, b) => period[b] - period[a]).slice(0, MOST_WAITS);
    byId('leave-out').replaceChildren(new Option('Leave out a wait…', ''),
      ...largest.map(fn => new Option(`${profile.labels.short(fn)} (${duration(period[fn])})`, fn)));

    this.view = view;
    this.lanes = [...totals.keys()].filter(thread => !threads || threads[thread])
      .sort((a, b) => totals[b][RUNNING] - totals[a][RUNNING]).slice(0, MOST_LANES);
    const laneOf = new Map(this.lanes.map((thread, lane) => [thread, lane]));
    this.times = new Float64Array(this.lanes.length * profile.slices * STATES.length);
    this.everything((thread, state, period, slice) => {
      if (laneOf.has(thread)) this.times[(laneOf.get(thread) * profile.slices + slice) * STATES.length + state] += period;
    });
    this.draw();
  }

  // Each slice of a lane is filled from the bottom with the shares of its states.
  draw() {
    const {canvas, lanes, view} = this, {slices, sliceWidth, threads} = this.profile, width = canvas.clientWidth;
    if (!width || !view) return;
    canvas.style.height = `${Math.max(1, lanes.length) * LANE}px`;
    const context = freshContext(canvas), x = slice => Math.round(slice * width / slices);
    const colours = STATES.map(state => `hsl(${themed(state).replace(/ \d+/g, '$&%')})`), page = themed('page'), text = themed('text');
    Object.assign(context, {font: '11px system-ui, sans-serif', textBaseline: 'middle'});
    lanes.forEach((thread, lane) => {
      const dimmed = view.thread && view.thread !== threads[thread];
      for (let slice = 0; slice < slices; slice++) {
        const at = (lane * slices + slice) * STATES.length, times = this.times.subarray(at, at + STATES.length);
        const whole = Math.max(sliceWidth, times.reduce((a, b) => a + b));
        let bottom = (lane + 1) * LANE - 1;
        context.globalAlpha = dimmed || slice < view.from || slice >= view.to ? 0.3 : 1;
        times.forEach((time, state) => {
          if (!time) return;
          const tall = (LANE - 1) * time / whole;
          context.fillStyle = colours[state];
          context.fillRect(x(slice), bottom -= tall, x(slice + 1) - x(slice), tall);
        });
      }
      Object.assign(context, {globalAlpha: 0.6, fillStyle: page});
      context.fillRect(0, lane * LANE, context.measureText(threads[thread]).width + 8, LANE - 1);
      Object.assign(context, {globalAlpha: 1, fillStyle: text});
      context.fillText(threads[thread], 4, (lane + 0.5) * LANE);
    });
  }
}

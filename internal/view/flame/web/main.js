// The controls, and what each one changes.

class Page {
  constructor(profile) {
    Object.assign(this, {profile, inverted: false, old: false, matches: null});
    this.graph = new Graph(profile, this);
    this.timeline = new Timeline(profile, () => this.select());
    this.table = new Table(profile, fn => this.choose(fn));
    this.code = new Code(profile);
    this.describe();
    this.listen();
    this.listenToDivider();
    this.followTheme();
    this.listThreads();
    this.select();
    this.code.show(this.table.functions.find(fn => profile.code[fn]?.rows), 0);
  }

  describe() {
    const {title, facts, account, events, compared, classes, sliceWidth} = this.profile;
    document.title = `${title} · flame graph`;
    Object.assign(byId('title'), {textContent: title, title});
    byId('facts').textContent = [compared?.join(' → '), ...facts ?? []].filter(Boolean).join(' · ');
    Object.assign(byId('account'), {textContent: account.summary, className: account.worry ? 'worry' : ''});
    byId('account-details').textContent = account.details;
    events.forEach((event, i) => byId('event').add(new Option(event.name, i)));
    byId('old').hidden = !compared;
    byId('time').hidden = !sliceWidth;
    const colours = compared ? [['grew', 'Share grew'], ['shrank', 'Share shrank'], ['noise', 'Within noise']] :
      CLASSES.map((colour, i) => [colour, CLASS_NAMES[i]]).filter((_, i) => i !== COMMAND && classes.includes(i));
    byId('legend').append(...colours.map(([colour, label]) => element('li', '', swatch(colour), label)));
  }

  listen() {
    const on = (id, type, handler) => byId(id).addEventListener(type, handler);
    const toggle = (id, field) => on(id, 'click', () => {
      byId(id).setAttribute('aria-pressed', this[field] = !this[field]);
      this.grow();
    });
    toggle('invert', 'inverted');
    toggle('old', 'old');
    on('event', 'change', () => {
      this.listThreads();
      this.select();
      this.code.show(this.code.fn, this.event);
    });
    on('thread', 'change', () => this.select());
    on('search', 'input', () => this.search());
    on('reset', 'click', () => this.graph.zoomTo(this.graph.tree.root));
    on('whole', 'click', () => this.timeline.clear());
    onKeys(byId('search'), {Enter: () => byId('graph').focus(), Escape: () => this.clearSearch()});
    const shortcut = action => event => !event.target.matches('input, select') && action();
    onKeys(document, {
      '/': shortcut(() => this.startSearch()),
      '?': shortcut(() => byId('help').togglePopover()),
      i: shortcut(() => byId('invert').click()),
      g: shortcut(() => byId('graph').focus()),
      t: shortcut(() => byId('timeline').focus()),
      f: shortcut(() => byId('rows').firstChild?.focus()),
      n: shortcut(() => this.code.nextHot()),
      Escape: shortcut(() => this.undo()),
    });
  }

  undo() {
    if (document.querySelector(':popover-open')) return false;
    if (this.graph.zoom.parent) return byId('reset').click();
    return this.matches ? this.clearSearch() : this.timeline.clear();
  }

  listenToDivider() {
    const divider = byId('divider'), panels = byId('panels');
    const resize = height => { panels.style.height = `${clamp(height, 34, innerHeight - 260)}px`; };
    divider.addEventListener('pointerdown', event => divider.setPointerCapture(event.pointerId));
    divider.addEventListener('pointermove', event => divider.hasPointerCapture(event.pointerId) && resize(innerHeight - event.clientY));
    onKeys(divider, {ArrowUp: () => resize(panels.clientHeight + 40), ArrowDown: () => resize(panels.clientHeight - 40)});
  }

  followTheme() {
    const system = matchMedia('(prefers-color-scheme: dark)');
    const apply = dark => {
      document.documentElement.classList.toggle('dark', dark);
      this.graph.retheme();
      this.timeline.draw();
    };
    system.addEventListener('change', () => apply(system.matches));
    byId('theme').addEventListener('click', () => apply(!document.documentElement.classList.contains('dark')));
    apply(system.matches);
  }

  get event() {
    return Number(byId('event').value);
  }

  // The threads that have samples of the event, the busiest first.
  listThreads() {
    const {threads, slices, compared} = this.profile, menu = byId('thread'), previous = menu.value;
    const periods = new Map();
    let whole = 0;
    this.profile.visit({event: this.event, thread: -1, from: 0, to: slices}, (_, samples, period, slice, thread) => {
      periods.set(thread, (periods.get(thread) ?? 0) + period);
      whole += period;
    });
    menu.replaceChildren(new Option(`All ${compared ? 'commands' : 'threads'} (${periods.size})`, -1));
    for (const [thread, period] of [...periods].sort((a, b) => b[1] - a[1])) {
      menu.add(new Option(`${threads[thread]} (${percent(period, whole)})`, thread, false, String(thread) === previous));
    }
  }

  select() {
    const {profile, timeline} = this;
    const selection = {event: this.event, thread: Number(byId('thread').value), from: timeline.from, to: timeline.to};
    this.sides = (profile.compared ? [profile.baseline(selection), selection] : [selection]).map(each => new Sums(profile, each));
    const amounts = this.sides.map(side => this.amount(side.all));
    const range = timeline.narrowed ? ` from ${duration(timeline.from * profile.sliceWidth)} to ${duration(timeline.to * profile.sliceWidth)}` : '';
    byId('selection').textContent = (profile.compared ? `Old: ${amounts[0]}. New: ${amounts[1]}` : amounts[0]) + range;
    byId('whole').hidden = !timeline.narrowed;
    timeline.show(selection);
    this.grow();
    this.search();
  }

  amount({samples, period}) {
    return `${counted(samples, 'sample')} (${this.profile.events[this.event].clock ? duration(period) : counted(period, 'event')})`;
  }

  grow() {
    this.graph.show(new Tree(this.profile, this.sides, this.old ? 0 : this.sides.length - 1, this.inverted));
  }

  startSearch() {
    byId('search').focus();
    byId('search').select();
  }

  clearSearch() {
    byId('search').value = '';
    byId('search').blur();
    this.search();
  }

  // Names are full of brackets and stars, so plain text is never taken for a pattern.
  search() {
    const query = byId('search').value.trim();
    let problem = '';
    try {
      const source = /^\/(.+)\/$/.exec(query)?.[1] ?? query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), pattern = new RegExp(source, 'i');
      this.matches = query ? this.profile.names.map(name => pattern.test(name)) : null;
    } catch {
      this.matches = null;
      problem = 'Not a regular expression';
    }
    byId('search').setCustomValidity(problem);
    const shares = this.matches && this.sides.map(side => percent(side.matched(this.matches).period, side.all.period));
    byId('matched').textContent = shares ? `Matched ${shares.join(' → ')}` : problem;
    this.graph.mark(this.matches, this.table.chosen);
    this.table.show(this.sides, this.matches);
  }

  choose(fn) {
    this.table.mark(fn);
    this.graph.mark(this.matches, fn);
    this.code.show(fn, this.event);
  }

  // An inlined function's code is in the function that holds it.
  open(frame) {
    const {classes} = this.profile;
    while (!this.inverted && classes[frame.fn] === INLINED) frame = frame.parent;
    if (frame.fn !== NO_FUNCTION && classes[frame.fn] !== COMMAND) this.choose(frame.fn);
  }

  // Lines of text about a frame's weight.
  figures(frame) {
    const {tree} = this.graph, weights = tree.weights(frame);
    const line = (weight, side) => `${percent(weight.period, tree.sides[side].all.period)}, ${this.amount(weight)}`;
    if (this.profile.compared) {
      const {delta, noise} = tree.change(frame);
      return [signedPercent(delta) + (noise ? ', within sampling noise' : ''), `Old: ${line(weights[0], 0)}`, `New: ${line(weights[1], 1)}`];
    }
    const lines = [line(weights[0], 0)], {zoom} = this.graph;
    if (zoom?.parent && frame.depth > zoom.depth) lines.push(`${percent(frame.width, zoom.width)} of the zoomed frame`);
    if (frame.step && tree.sides[0].own.samples[frame.step]) lines.push(`Ending here: ${line(weightAt(tree.sides[0].own, frame.step), 0)}`);
    return lines;
  }

  zoomed(frame) {
    byId('reset').disabled = !frame.parent;
    this.resting = frame.parent ? `Zoomed to ${brief(this.profile.name(frame.fn))}: ${this.figures(frame)[0]}` : '';
    byId('status').textContent = this.resting;
  }

  point(frame, x, y) {
    const tooltip = byId('tooltip'), {objects, classes} = this.profile;
    tooltip.hidden = !frame;
    if (!frame) {
      byId('status').textContent = this.resting ?? '';
      return;
    }
    const name = this.profile.name(frame.fn), figures = this.figures(frame);
    const origin = [CLASS_NAMES[classes[frame.fn]], objects[frame.fn]].filter(Boolean).join(' · ');
    byId('status').textContent = `${brief(name)}: ${figures[0]}`;
    tooltip.replaceChildren(element('b', '', name), element('div', 'faint', origin), ...figures.map(text => element('div', '', text)));
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
    tooltip.style.top = `${y + 16 + tooltip.offsetHeight > innerHeight ? y - 16 - tooltip.offsetHeight : y + 16}px`;
  }
}

new Page(new Profile(JSON.parse(byId('data').textContent)));

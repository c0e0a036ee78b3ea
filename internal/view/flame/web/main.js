// Turns the reader's actions into changes of the view, and the view into what the page shows.

class Page {
  constructor(profile) {
    Object.assign(this, {profile, results: new Map()});
    this.address = new Address(profile, () => this.render());
    this.graph = new Graph(profile, this);
    this.timeline = new Timeline(profile, (from, to, byKey) => this.go({from, to}, byKey && 'range'));
    this.menus = new Menus(profile, changes => this.go(changes));
    this.table = new Table(profile, fn => this.choose(fn), sort => this.go({sort}, 'sort'));
    this.calls = new Calls(profile, fn => this.choose(fn));
    this.code = new Code(profile);
    this.header = new Header(profile);
    this.waits = profile.wall && new Waits(profile, this);
    this.listen();
    this.listenToKeys();
    listenToDivider();
    followTheme(() => {
      this.graph.retheme();
      this.timeline.draw();
      if (this.waits) this.waits.draw();
    });
    this.render();
  }

  get view() {
    return this.address.view;
  }

  go(changes, gesture) {
    this.address.go(changes, gesture);
  }

  listen() {
    const on = (id, type, handler) => byId(id).addEventListener(type, handler);
    on('invert', 'click', () => this.go({inverted: !this.view.inverted}));
    on('old', 'click', () => this.go({old: !this.view.old}));
    on('fold', 'click', () => this.reshape({inlined: !this.view.inlined}));
    on('event', 'change', ({target}) => this.go({event: Number(target.value), chosen: undefined, holder: undefined}));
    on('measure', 'change', ({target}) => this.go({shares: target.selectedIndex === 1}));
    on('search', 'input', ({target}) => this.go({search: target.value}, 'search'));
    on('search', 'blur', () => { this.address.gesture = null; });
    on('reset', 'click', () => this.go({zoom: [], leaf: []}));
    on('whole', 'click', () => this.go(this.address.usual('from', 'to')));
    on('show-calls', 'click', () => this.go({code: false}));
    on('show-code', 'click', () => this.go({code: true}));
    on('instructions', 'click', () => this.go({lines: !this.view.lines}));
    on('copy', 'click', () => {
      getSelection().selectAllChildren(byId(byId('whole-name').textContent ? 'whole-name' : 'name'));
      navigator.clipboard?.writeText(this.profile.names[this.chosen]).catch(() => {}); // If refused, the name is selected.
    });
    for (const [kind, {verb, help, key}] of Object.entries(EDITS)) {
      byId('edits').append(Object.assign(button(verb, `${help} (${key})`, () => this.edit(kind, this.chosen)), {id: kind}));
    }
  }

  listenToKeys() {
    const search = byId('search'), shortcut = action => event => event.target !== search && action();
    const edit = kind => shortcut(() => this.edit(kind, this.graph.pointed?.fn ?? this.chosen));
    onKeys(search, {Enter: () => byId('graph').focus()});
    onKeys(document, {
      '/': shortcut(() => {
        search.focus();
        search.select();
      }),
      '?': shortcut(() => void byId('help').togglePopover()),
      i: shortcut(() => byId('invert').click()),
      l: shortcut(() => byId('fold').hidden || byId('fold').click()),
      g: shortcut(() => byId('graph').focus()),
      t: shortcut(() => byId('timeline').focus()),
      f: shortcut(() => byId('rows').firstChild?.focus()),
      a: shortcut(() => this.graph.pointed ? this.openCode(this.graph.pointed) : this.go({code: true})),
      n: shortcut(() => this.code.nextHot()),
      ...Object.fromEntries(Object.entries(EDITS).map(([kind, {key}]) => [key, edit(kind)])),
      Escape: () => {
        if (document.querySelector(':popover-open')) return false;
        search.blur();
        this.address.undo();
      },
    });
  }

  choose(fn) {
    this.go({chosen: fn, holder: undefined});
  }

  // The changes that choose a frame's function. An inlined one's code is in the function that holds it.
  choice(frame) {
    const {classes} = this.profile;
    if (frame.fn === NO_FUNCTION) return {};
    let holder = frame;
    while (!this.view.inverted && classes[holder.fn] === INLINED) holder = holder.parent;
    return {chosen: frame.fn, holder: holder !== frame && this.profile.isCode(holder.fn) ? holder.fn : undefined};
  }

  zoom(frame) {
    this.go({[this.view.inverted ? 'leaf' : 'zoom']: pathTo(frame), ...this.choice(frame)});
  }

  openCode(frame) {
    this.go({...this.choice(frame), code: true});
  }

  edit(kind, fn) {
    const {edits} = this.view;
    if (fn >= 0 && !edits.some(edit => edit.kind === kind && edit.fn === fn)) {
      this.reshape({edits: [...edits, {kind, fn}], chosen: kind === 'hide' || kind === 'drop' ? undefined : fn});
    }
  }

  // Changes the shape of the stacks. The zoom goes to where its frame has moved.
  reshape(changes) {
    const view = {...this.view, ...changes}, old = this.graph.tree.paths, {step} = this.graph.zoom;
    const original = old.moved ? old.moved.indexOf(step) : step, paths = this.pathsOf(view), zoom = [];
    for (let at = paths.moved ? paths.moved[original] : original; step && at > 0; at = paths.caller[at]) zoom.unshift(paths.function[at]);
    const folded = !view.inlined && this.profile.classes[view.chosen] === INLINED;
    this.go({...changes, zoom, leaf: [], ...folded && {chosen: view.holder, holder: undefined}});
  }

  // Runs make only if its inputs differ from those of the last time.
  cached(name, inputs, make) {
    const last = this.results.get(name);
    if (last && inputs.every((input, i) => input === last.inputs[i])) return last.result;
    const result = make();
    this.results.set(name, {inputs, result});
    return result;
  }

  pathsOf({inlined, edits}) {
    const {paths, classes, hasInlined} = this.profile;
    const folded = () => this.cached('folded', [], () => paths.without(fn => classes[fn] === INLINED));
    return this.cached('paths', [inlined, JSON.stringify(edits)], () =>
      edits.reduce((paths, edit) => paths.edited(edit), inlined || !hasInlined ? paths : folded()));
  }

  threadsOf(view) {
    const chosen = this.menus.threads(view);
    return this.waits ? this.waits.threads(view, chosen) : chosen;
  }

  // The sums of the one selection, or of the old and the new.
  select() {
    const {profile, view} = this, paths = this.pathsOf(view), {event, from, to} = view;
    const threads = this.cached('menus', [event, view.command, view.process, view.thread, view.busy], () => {
      this.menus.show(view);
      return this.threadsOf(view);
    });
    return this.cached('sides', [paths, event, threads, from, to, view.part], () => {
      const selection = {event, threads, states: PARTS[view.part], from, to};
      // All threads together are always as tall, so the timeline of wall-clock time shows the CPU's.
      this.timeline.show(this.waits && !view.part ? {...selection, states: PARTS.cpu} : selection);
      if (this.waits) {
        this.states = profile.compared ? [] : this.waits.byState(paths, selection);
        const waiting = Sums.of(profile, paths, {...selection, states: PARTS.waiting});
        this.waits.show(view, this.threadsOf({...view, thread: ''}), waiting);
      }
      const selections = profile.compared ? [profile.baseline(selection), selection] : [selection];
      return selections.map(each => {
        const sums = Sums.of(profile, paths, each), old = each !== selection;
        if (profile.totals && !threads && !view.part && !view.edits.length && (old || !this.timeline.narrowed)) {
          sums.useTotals(profile.totals[(old ? profile.events.length : 0) + event], !view.inlined);
        }
        return sums;
      });
    });
  }

  render() {
    const {profile, view} = this, sides = this.select(), {event, inverted} = view;
    const comparison = this.cached('comparison', [sides, view.shares], () =>
      profile.compared && new Comparison(profile, event, sides, view.shares));
    // Each graph shows the stacks that the other's zoom leaves, and the table those that both do.
    const within = (own, other, all = sides) => all.map(side => inverted ? side.within(other, own) : side.within(own, other));
    const other = inverted ? view.zoom : view.leaf;
    const tree = this.cached('tree', [sides, inverted, view.old, other.join()], () =>
      new Tree(profile, within([], other, [...sides, ...this.states ?? []]), view.old ? 0 : sides.length - 1, inverted));
    const zoom = tree.find(inverted ? view.leaf : view.zoom);
    const scope = this.cached('scope', [zoom], () => within(pathTo(zoom), other));
    const {matches, problem} = this.cached('search', [view.search], () => this.search(view.search.trim()));
    this.comparison = comparison;
    this.cached('table', [scope, matches, comparison, view.sort], () => this.table.show(scope, matches, event, comparison, view.sort));
    this.cached('matched', [scope, matches, problem], () => this.header.showMatched(scope, matches, problem, view));
    this.cached('header', [sides, comparison, view.inlined], () => this.header.show(view, sides, comparison));
    this.showControls();
    this.showFunction(scope);
    this.graph.show(tree, zoom);
    this.graph.mark(matches, view.chosen, comparison);
    this.cached('revealed', [matches], () => matches && this.graph.revealMatch());
    this.resting = zoom.parent ? `Zoomed to ${profile.labels.short(zoom.fn)}: ${this.figures(zoom)[0]}` : '';
    if (!this.graph.pointed) this.point();
  }

  search(query) {
    try {
      return {matches: query ? this.profile.labels.search(query) : null, problem: ''};
    } catch {
      return {matches: null, problem: 'Not a regular expression'};
    }
  }

  showControls() {
    const {view} = this, {labels} = this.profile;
    byId('event').value = view.event;
    if (byId('search').value !== view.search) byId('search').value = view.search;
    press('invert', view.inverted);
    press('old', view.old);
    press('fold', !view.inlined);
    byId('reset').disabled = !view.zoom.length && !view.leaf.length;
    byId('whole').hidden = !this.timeline.narrowed;
    const step = (label, fn, undo) => button(`${label} ${labels.short(fn)}`, `${labels.full(fn)}\nClick to undo`, undo);
    const steps = view.edits.map(edit =>
      step(EDITS[edit.kind].done, edit.fn, () => this.reshape({edits: view.edits.filter(other => other !== edit)})));
    if (view.inverted && view.zoom.length) steps.push(step('Under', view.zoom.at(-1), () => this.go({zoom: []})));
    if (!view.inverted && view.leaf.length) steps.push(step('Ending in', view.leaf[0], () => this.go({leaf: []})));
    byId('steps').replaceChildren(...steps);
  }

  // Until the reader chooses a function, it is the table's first.
  showFunction(scope) {
    const {view, comparison} = this, fn = this.chosen = view.chosen ?? this.table.functions[0];
    this.table.mark(fn);
    const {names, objects, labels} = this.profile, short = fn === undefined ? 'No function' : labels.short(fn);
    byId('name').textContent = short;
    byId('origin').textContent = objects[fn] === names[fn] ? '' : objects[fn];
    byId('whole-name').textContent = names[fn] === short ? '' : names[fn] ?? '';
    for (const control of byId('function-bar').querySelectorAll('button')) control.disabled = fn === undefined;
    press('show-calls', !view.code);
    press('show-code', view.code);
    byId('calls').hidden = view.code;
    byId('code').hidden = !view.code;
    this.cached('function', [fn, scope, comparison, view.code, view.holder, view.lines], () => {
      if (view.code) this.code.show(fn, view.holder, view.event, !view.lines);
      else this.calls.show(fn, scope, view.event, comparison);
    });
  }

  // Lines of text about a frame's weight.
  figures(frame) {
    const {tree, zoom} = this.graph, weights = tree.weights(frame), {comparison} = this;
    const line = (weight, side) => `${percent(weight.period, tree.sides[side].all.period)}, ${this.profile.amount(this.view.event, weight)}`;
    if (comparison) {
      return [comparison.describe(comparison.ofFrame(tree, frame)), `Old: ${line(weights[0], 0)}`, `New: ${line(weights[1], 1)}`];
    }
    const lines = [line(weights[0], 0)], {own, ends} = tree.sides[0];
    weights.slice(1).forEach(({period}, state) => period && lines.push(`${STATE_NAMES[state]}: ${duration(period)}`));
    if (zoom.parent && frame.depth > zoom.depth) lines.push(`${percent(frame.width, zoom.width)} of the zoomed frame`);
    if (frame.step && ends.includes(frame.step)) lines.push(`Self here: ${line(weightAt(own, frame.step), 0)}`);
    return lines;
  }

  point(frame, x, y) {
    const tooltip = byId('tooltip'), {objects, classes, labels} = this.profile;
    tooltip.hidden = !frame;
    if (!frame) {
      byId('status').textContent = this.resting ?? '';
      return;
    }
    const figures = this.figures(frame), isMark = classes[frame.fn] === COMMAND && objects[frame.fn];
    const origin = [!isMark && CLASS_NAMES[classes[frame.fn]], objects[frame.fn]].filter(Boolean).join(' · ');
    byId('status').textContent = `${labels.short(frame.fn)}: ${figures[0]}`;
    tooltip.replaceChildren(element('b', '', labels.full(frame.fn)), element('div', 'faint', origin), ...figures.map(text => element('div', '', text)));
    const below = y + 16 + tooltip.offsetHeight <= innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
    tooltip.style.top = `${below ? y + 16 : Math.max(0, y - 16 - tooltip.offsetHeight)}px`;
  }
}

new Page(new Profile(JSON.parse(byId('data').textContent)));

// The whole view, which lives in the page's address. Each step of the reader's is an entry of the history.

// A field is written only if it differs from its usual value. One that makes no sense is read as that.
function viewFields({events, labels, slices, sliceWidth, threads, processes, commands, wall}) {
  const text = {usual: '', write: String, read: String};
  const flag = {usual: false, write: () => '1', read: value => value === '1'};
  const oneOf = names => ({...text, read: name => names?.includes(name) ? name : ''});
  const fn = {usual: undefined, write: fn => labels.id(fn), read: id => labels.find(id)};
  const path = {
    usual: [],
    write: path => path.map(fn.write).join('.'),
    read: ids => ids.split('.').map(fn.read).filter(fn => fn !== undefined),
  };
  const time = usual => ({
    usual,
    write: slice => slice * sliceWidth,
    read: time => time && Number.isFinite(time / sliceWidth) ? clamp(Math.round(time / sliceWidth), 0, slices) : usual,
  });
  const edits = {
    usual: [],
    write: edits => edits.map(edit => `${edit.kind}-${fn.write(edit.fn)}`).join('.'),
    read: list => list.split('.').map(edit => edit.split('-')).map(([kind, id]) => ({kind, fn: fn.read(id)}))
      .filter(edit => Object.hasOwn(EDITS, edit.kind) && edit.fn !== undefined),
  };
  const event = {usual: 0, write: index => index, read: index => events[Number(index)] ? Number(index) : 0};
  return {
    event, command: oneOf(commands), process: oneOf(processes), thread: oneOf(threads), from: time(0), to: time(slices),
    part: oneOf(wall ? Object.keys(PARTS) : []), busy: flag,
    inlined: flag, edits, inverted: flag, old: flag, shares: flag,
    zoom: path, // of the upright graph, from the root
    leaf: path, // the zoom of the inverted graph, from the sampled function
    search: text, sort: text, chosen: fn, holder: fn, code: flag, lines: flag,
  };
}

class Address {
  constructor(profile, onChange) {
    Object.assign(this, {fields: Object.entries(viewFields(profile)), onChange});
    this.read();
    const follow = () => {
      this.read();
      onChange();
    };
    addEventListener('popstate', follow);
    addEventListener('pageshow', event => event.persisted && follow());
  }

  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const value = (name, field) => given.has(name) ? field.read(given.get(name)) : field.usual;
    this.view = Object.fromEntries(this.fields.map(([name, field]) => [name, value(name, field)]));
    if (this.view.from >= this.view.to) Object.assign(this.view, this.usual('from', 'to'));
    this.gesture = null;
  }

  usual(...names) {
    return Object.fromEntries(this.fields.filter(([name]) => names.includes(name)).map(([name, field]) => [name, field.usual]));
  }

  text(view) {
    const unusual = this.fields.filter(([name, field]) => JSON.stringify(view[name]) !== JSON.stringify(field.usual));
    return new URLSearchParams(unusual.map(([name, field]) => [name, field.write(view[name])])).toString();
  }

  // Changes in a row that name the same gesture, such as the letters of a search, are one step.
  go(changes, gesture) {
    const before = this.text(this.view), continued = gesture && gesture === this.gesture;
    this.view = {...this.view, ...changes};
    if (this.text(this.view) !== before) {
      this.gesture = gesture;
      this.write(!continued);
    }
    this.onChange();
  }

  write(isStep) {
    const steps = history.state?.steps ?? 0, address = `#${this.text(this.view)}`;
    try {
      if (isStep) history.pushState({steps: steps + 1}, '', address);
      else history.replaceState({steps}, '', address);
    } catch {
      // Browsers limit how often the history may change. The next step writes the whole view.
    }
  }

  // An address that was opened as it is has no steps behind it, so its parts are undone one by one.
  undo() {
    if (history.state?.steps) return history.back();
    for (const names of [['zoom', 'leaf'], ['search'], ['edits'], ['from', 'to'], ['command', 'process', 'thread'], ['part', 'busy']]) {
      const view = {...this.view, ...this.usual(...names)};
      if (this.text(view) === this.text(this.view)) continue;
      this.view = view;
      this.write(false);
      return this.onChange();
    }
  }
}

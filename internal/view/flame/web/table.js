// The table of functions.

const ROWS_AT_ONCE = 100;

// A function's name, with what tells it from others.
function nameParts({labels, classes}, fn) {
  const notes = [classes[fn] === INLINED && '(inlined)', labels.distinction(fn)].filter(Boolean);
  const pieces = labels.short(fn).split(/(?<=::|\.|[^_:]_)/).flatMap(piece => [piece, element('wbr', '')]);
  return [...pieces, element('span', 'faint', notes.map(note => ` ${note}`).join(''))];
}

class Table {
  // An order is a column's id, after a minus for the smallest first. Without one, the first column's sizes give the order.
  constructor(profile, onChoose, onSort) {
    Object.assign(this, {profile, onChoose, onSort, body: byId('rows')});
    byId('more').addEventListener('click', () => this.fill(this.body.rows.length + 10 * ROWS_AT_ONCE));
    onKeys(this.body, {
      ArrowUp: event => event.target.previousSibling?.focus(),
      ArrowDown: event => event.target.nextSibling?.focus(),
      Enter: event => event.target.click(),
    });
  }

  shareColumn(id, title, field, help) {
    const [{functions, all}] = this.sides, period = fn => functions[field].period[fn];
    const mark = functions[field].atLeast ? '≥' : '';
    const cell = fn => shareCell('td', 'figure', mark + percent(period(fn), all.period), period(fn) / (all.period || 1));
    return {id, title, help, className: 'figure', key: period, cell};
  }

  plainColumn(id, title, help, className, key, format) {
    return {id, title, help, className, key, cell: fn => element('td', className, format(key(fn)))};
  }

  shareColumns(event) {
    const {self} = this.sides[0].functions, help = 'In the function itself', mark = self.atLeast ? '≥' : '';
    const {clock, weight} = this.profile.events[event], title = clock ? 'Time' : weight || 'Events';
    return [
      this.shareColumn('self', 'Self', 'self', help),
      this.shareColumn('total', 'Total', 'inclusive', 'In the function and all that it calls'),
      ...this.profile.events[event].waits ? [] :
        [this.plainColumn('samples', 'Samples', help, 'figure wide', fn => self.samples[fn], n => mark + grouped(n))],
      this.plainColumn('count', title, help, `figure ${title === 'Time' ? 'wide' : 'widest'}`, fn => self.period[fn], period => mark + this.profile.count(event, period)),
    ];
  }

  changeColumns(comparison) {
    const help = 'The change. ~ marks one within sampling noise, and ? one that cut stacks or merged frames could explain';
    const width = comparison.byShare || this.profile.events[comparison.event].clock ? 'wide' : 'widest';
    const changed = (id, title, field) => {
      const of = fn => comparison.change(...this.sides.map(side => weightAt(side.functions[field], fn)), field === 'inclusive');
      const merged = this.sides.some(side => side.functions[field].atLeast);
      const cell = fn => comparison.cell('td', merged ? {...of(fn), doubt: true, verdict: 'noise'} : of(fn));
      return {id, title, help, className: `figure ${width}`, key: fn => of(fn).delta, cell};
    };
    const own = (id, title, side) => this.plainColumn(id, title, 'In the function itself', `figure spare ${width}`,
      fn => comparison.measure(this.sides[side].functions.self.period[fn], side), value => comparison.format(value));
    return [changed('self', 'Δ Self', 'self'), changed('total', 'Δ Total', 'inclusive'), own('old', 'Old self', 0), own('new', 'New self', 1)];
  }

  // In a comparison, colours stand only for changes, and in wall-clock time for states.
  nameColumns() {
    const {labels, objects, classes, compared, wall} = this.profile;
    const named = fn => element('td', 'name', compared || wall ? '' : swatch(CLASSES[classes[fn]]), ...nameParts(this.profile, fn));
    return [
      {id: 'name', title: 'Function', className: '', key: fn => labels.short(fn).toLowerCase(), cell: named},
      {id: 'object', title: 'Object', className: 'object', key: fn => objects[fn].toLowerCase(), cell: fn => element('td', 'object', objects[fn])},
    ];
  }

  show(sides, matches, event, comparison, order) {
    const {profile} = this, totals = sides.map(side => side.functions.inclusive);
    this.sides = sides;
    this.functions = [...profile.classes.keys()].filter(fn =>
      profile.isCode(fn) && (!matches || matches[fn]) && totals.some(total => total.samples[fn]));
    this.columns = [...comparison ? this.changeColumns(comparison) : this.shareColumns(event), ...this.nameColumns()];
    const named = this.columns.find(column => column.id === order.replace(/^-/, ''));
    const sorted = named ?? this.columns[0], sign = named && order.startsWith('-') ? 1 : -1;
    const keys = new Array(profile.names.length), {period} = totals.at(-1);
    for (const fn of this.functions) keys[fn] = named ? sorted.key(fn) : Math.abs(sorted.key(fn));
    this.functions.sort((a, b) => keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : period[b] - period[a] || a - b);
    this.showHeadings(sorted, comparison && !named ? 'other' : sign < 0 ? 'descending' : 'ascending');
    this.body.replaceChildren();
    byId('functions').scrollTop = 0;
    this.fill(ROWS_AT_ONCE);
  }

  // A change is sorted by its size, then from the worst, then from the best.
  showHeadings(sorted, direction) {
    const row = byId('columns'), focused = [...row.children].findIndex(heading => heading.contains(document.activeElement));
    row.replaceChildren(...this.columns.map((column, i) => {
      let next = column.className.includes('figure') ? column.id : `-${column.id}`;
      if (column === sorted) next = direction === 'descending' ? `-${column.id}` : direction === 'ascending' && i === 0 ? '' : column.id;
      const heading = element('th', column.className, button(column.title, column.help ?? '', () => this.onSort(next)));
      if (column === sorted) heading.setAttribute('aria-sort', direction);
      return heading;
    }));
    row.children[focused]?.firstChild.focus();
  }

  fill(count) {
    for (const fn of this.functions.slice(this.body.rows.length, count)) {
      const row = element('tr', '', ...this.columns.map(column => column.cell(fn)));
      row.tabIndex = this.body.firstChild ? -1 : 0;
      row.title = `${this.profile.names[fn]}\n${this.profile.objects[fn]}`;
      row.addEventListener('click', () => this.onChoose(fn));
      this.body.append(row);
    }
    const left = this.functions.length - this.body.rows.length;
    Object.assign(byId('more'), {hidden: !left, textContent: `Show more (${grouped(left)} left)`});
    this.mark(this.chosen);
  }

  mark(chosen) {
    this.chosen = chosen;
    [...this.body.rows].forEach((row, i) => row.setAttribute('aria-current', this.functions[i] === chosen));
  }
}

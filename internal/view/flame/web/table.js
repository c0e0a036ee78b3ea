// The table of functions.

const ROWS_AT_ONCE = 100;

class Table {
  constructor(profile, onChoose) {
    Object.assign(this, {profile, onChoose, body: byId('rows')});
    this.columns = [...(profile.compared ? this.changeColumns() : this.shareColumns()), ...this.nameColumns()];
    for (const column of this.columns) {
      column.heading = element('th', column.className, element('button', '', column.title));
      column.heading.title = column.help ?? '';
      column.heading.addEventListener('click', () => this.sortBy(column));
      byId('columns').append(column.heading);
    }
    this.sorted = this.columns[0];
    this.descending = true;
    byId('more').addEventListener('click', () => this.fill(this.body.rows.length + 10 * ROWS_AT_ONCE));
    onKeys(this.body, {
      ArrowUp: event => event.target.previousSibling?.focus(),
      ArrowDown: event => event.target.nextSibling?.focus(),
      Enter: event => event.target.click(),
    });
  }

  shareColumn(title, side, field, help) {
    const share = fn => this.sides[side][field].period[fn] / (this.sides[side].all.period || 1);
    return {title, help, className: 'figure', key: share, cell: fn => shareCell('td', 'figure', percent(share(fn), 1), share(fn))};
  }

  shareColumns() {
    const samples = fn => this.sides[0].self.samples[fn];
    return [
      this.shareColumn('Self', 0, 'self', 'In the function itself'),
      this.shareColumn('Total', 0, 'inclusive', 'In the function and all that it calls'),
      {title: 'Samples', help: 'In the function itself', className: 'figure', key: samples, cell: fn => element('td', 'figure', grouped(samples(fn)))},
    ];
  }

  changeColumn(title, field) {
    const of = fn => change(weightAt(this.sides[0][field], fn), this.sides[0].all, weightAt(this.sides[1][field], fn), this.sides[1].all);
    const cell = fn => {
      const {delta, noise} = of(fn);
      return element('td', noise ? 'figure faint' : 'figure', (noise ? '~' : '') + signedPercent(delta));
    };
    return {title, help: 'The change of share. ~ marks one within sampling noise', className: 'figure', key: fn => Math.abs(of(fn).delta), cell};
  }

  changeColumns() {
    return [
      this.changeColumn('Δ Self', 'self'), this.changeColumn('Δ Total', 'inclusive'),
      this.shareColumn('Old self', 0, 'self'), this.shareColumn('New self', 1, 'self'),
    ];
  }

  nameColumns() {
    const {names, objects, classes} = this.profile;
    const named = fn => element('td', '', swatch(CLASSES[classes[fn]]), brief(names[fn]), classes[fn] === INLINED ? element('span', 'faint', ' (inlined)') : '');
    return [
      {title: 'Function', className: '', key: fn => brief(names[fn]).toLowerCase(), cell: named},
      {title: 'Object', className: 'object', key: fn => objects[fn].toLowerCase(), cell: fn => element('td', 'object', objects[fn])},
    ];
  }

  show(sides, matches) {
    const {classes} = this.profile;
    this.sides = sides;
    this.functions = [...classes.keys()].filter(fn =>
      classes[fn] !== COMMAND && (!matches || matches[fn]) && sides.some(side => side.inclusive.samples[fn]));
    this.sort();
  }

  sortBy(column) {
    this.descending = column === this.sorted ? !this.descending : column.className === 'figure';
    this.sorted = column;
    this.sort();
  }

  sort() {
    const keys = new Array(this.profile.names.length), sign = this.descending ? -1 : 1, totals = this.sides.at(-1).inclusive.period;
    for (const fn of this.functions) keys[fn] = this.sorted.key(fn);
    this.functions.sort((a, b) => keys[a] < keys[b] ? -sign : keys[a] > keys[b] ? sign : totals[b] - totals[a] || a - b);
    for (const column of this.columns) column.heading.removeAttribute('aria-sort');
    this.sorted.heading.setAttribute('aria-sort', this.descending ? 'descending' : 'ascending');
    this.body.replaceChildren();
    byId('functions').scrollTop = 0;
    this.fill(ROWS_AT_ONCE);
  }

  fill(count) {
    for (const fn of this.functions.slice(this.body.rows.length, count)) {
      const row = element('tr', '', ...this.columns.map(column => column.cell(fn)));
      row.tabIndex = this.body.firstChild ? -1 : 0;
      row.title = this.profile.names[fn];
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


// The annotated source and instructions of one function.

class Code {
  constructor(profile) {
    Object.assign(this, {profile, box: byId('listing'), instructions: true, hot: []});
    byId('next').addEventListener('click', () => this.nextHot());
    byId('instructions').addEventListener('click', () => {
      byId('instructions').setAttribute('aria-pressed', this.instructions = !this.instructions);
      this.show(this.fn, this.event);
    });
  }

  whyNone(fn) {
    const {code, classes, names} = this.profile;
    if (code[fn]) return `Cannot annotate it: ${code[fn].problem}`;
    if (classes[fn] === INLINED) return 'Its code is part of the function that it was inlined into.';
    if (names[fn].startsWith('[')) return 'This code has no symbols.';
    return 'The page has the code only of the functions with the most samples of their own. For any other that has some: sideband annotate NAME';
  }

  show(fn, event) {
    Object.assign(this, {fn, event, hot: [], current: -1});
    const listing = this.profile.code[fn], rows = listing?.rows, hasSource = rows?.some(row => row.s);
    const name = this.profile.names[fn] ?? 'Code';
    Object.assign(byId('code-title'), {textContent: brief(name), title: name});
    const lack = !hasSource ? ', no line information' : rows.some(row => row.s && row.t) ? '' : ', source not found';
    const note = rows ? `${counted(listing.samples[event], 'sample')} in all${lack}` : '';
    Object.assign(byId('code-note'), {textContent: note, title: 'Shares are of the function, over all threads and the whole recording'});
    byId('instructions').hidden = !hasSource;
    byId('next').hidden = !rows;
    this.box.replaceChildren();
    if (!rows) {
      this.box.append(element('p', '', fn === undefined ? 'Choose a function to see its code.' : this.whyNone(fn)));
      return;
    }
    const weighed = this.weigh(rows);
    this.fill(this.instructions || !hasSource ? weighed : this.sourceLines(weighed));
  }

  weigh(rows) {
    const whole = rows.reduce((sum, row) => sum + (row.w?.[this.event] ?? 0), 0);
    return rows.map(row => ({place: row.p, text: row.t, source: row.s, share: (row.w?.[this.event] ?? 0) / (whole || 1)}));
  }

  // Each line once, with the shares of all its instructions, in the order of its file.
  sourceLines(rows) {
    const lines = new Map();
    let line = {place: '', text: '(no line)', share: 0};
    lines.set('', line);
    for (const row of rows) {
      if (!row.source) line.share += row.share;
      else line = lines.get(row.place) ?? lines.set(row.place, {...row, source: false}).get(row.place);
    }
    const order = new Intl.Collator('en', {numeric: true});
    return [...lines.values()].filter(line => line.place || line.share).sort((a, b) => order.compare(a.place, b.place));
  }

  fill(rows) {
    const largest = rows.reduce((most, row) => Math.max(most, row.share), 0);
    this.box.style.setProperty('--places', `${rows.reduce((most, row) => Math.max(most, row.place.length), 0)}ch`);
    for (const {place, text, source, share} of rows) {
      const figure = share ? shareCell('span', '', percent(share, 1), share / largest) : element('span', 'share');
      const line = element('div', source ? 'source' : '', figure, element('span', 'place', place), text);
      this.box.append(line);
      if (share) this.hot.push({line, share});
    }
    this.hot.sort((a, b) => b.share - a.share);
    this.nextHot();
  }

  nextHot() {
    if (!this.hot.length) return;
    this.hot[this.current]?.line.classList.remove('current');
    this.current = (this.current + 1) % this.hot.length;
    const {line} = this.hot[this.current];
    line.classList.add('current');
    this.box.scrollTo(0, line.offsetTop - this.box.clientHeight / 2);
  }
}


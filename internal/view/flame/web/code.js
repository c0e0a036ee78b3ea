// The annotated source and instructions of one function.

class Code {
  constructor(profile) {
    Object.assign(this, {profile, box: byId('listing'), hot: []});
    byId('next').addEventListener('click', () => this.nextHot());
  }

  whyNone(fn, listing) {
    if (listing) return `Cannot annotate it: ${listing.problem}`;
    if (this.profile.classes[fn] === INLINED) return 'Its code is part of a function whose code the page does not have.';
    if (this.profile.names[fn].startsWith('[')) return 'This code has no symbols.';
    return 'The page has the code only of the functions with the most samples of their own. For any other that has some: sideband annotate NAME';
  }

  // The rows that an inlined function gave to its holder.
  inlinedRows(fn, holder) {
    const listing = this.profile.code[holder], number = 1 + (listing?.inlined ?? []).indexOf(this.profile.names[fn]);
    return number ? listing.rows.filter(row => row.i === number) : undefined;
  }

  // Of the functions that an inlined one is part of, the one where it weighs most.
  heaviestHolder(fn) {
    const holders = Object.keys(this.profile.code).map(Number).filter(holder => this.inlinedRows(fn, holder));
    return holders.sort((a, b) => this.period(this.inlinedRows(fn, b)) - this.period(this.inlinedRows(fn, a)))[0];
  }

  period(rows) {
    return rows.reduce((sum, row) => sum + (row.w?.[this.event] ?? 0), 0);
  }

  // An inlined function may come with the function that holds it.
  show(fn, holder, event, instructions) {
    Object.assign(this, {event, hot: [], current: -1});
    const {code, classes, labels} = this.profile, inlined = classes[fn] === INLINED;
    holder = inlined ? holder ?? this.heaviestHolder(fn) : fn;
    const listing = code[holder], rows = inlined ? this.inlinedRows(fn, holder) : listing?.rows;
    const hasSource = rows?.some(row => row.s);
    // A function of a language such as Python has only lines, which stand in for instructions.
    const lines = rows?.filter(row => row.s || row.p.includes(':')) ?? [];
    const lack = !lines.length ? ', no line information' : lines.some(row => row.t) ? '' : ', source not found';
    byId('code-note').textContent = !rows ? '' : inlined ? `Its own lines in ${labels.short(holder)}${lack}` :
      `${counted(listing.samples[event], 'sample')} in the whole recording${lack}`;
    byId('code-note').title = 'Shares are of these lines, over all threads and the whole recording';
    byId('instructions').hidden = !hasSource;
    press('instructions', instructions);
    byId('code-bar').hidden = !rows;
    this.box.replaceChildren();
    if (!rows) {
      const why = fn === undefined ? 'Choose a function to see its code.' : this.whyNone(fn, listing?.problem && listing);
      this.box.append(element('p', '', why));
      return;
    }
    const weighed = this.weigh(rows);
    this.fill(instructions || !hasSource ? weighed : this.sourceLines(weighed));
  }

  weigh(rows) {
    const whole = this.period(rows);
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


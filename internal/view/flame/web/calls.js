// All the callers and callees of one function, wherever it is in the graph.

class Calls {
  constructor(profile, onChoose) {
    Object.assign(this, {profile, onChoose});
  }

  show(fn, sides, event, comparison) {
    const found = sides.map(side => side.neighbours(fn));
    for (const [id, title] of [['callers', 'Called by'], ['callees', 'Calls']]) {
      const weightsOf = other => found.map(side => side[id].get(other) ?? {samples: 0, period: 0});
      const size = other => Math.max(...found.map(side => side[id].get(other)?.period ?? 0));
      const others = [...new Set(found.flatMap(side => [...side[id].keys()]))].map(other => [other, size(other)]);
      others.sort((a, b) => b[1] - a[1] || a[0] - b[0]);
      const rows = others.map(([other]) => () => this.row(other, weightsOf(other), sides[0].all, event, comparison));
      byId(id).replaceChildren(element('h3', '', title), rows.length ? '' : element('p', '', this.profile.note ? 'None, or only in merged frames' : 'None'));
      this.fill(byId(id), rows, ROWS_AT_ONCE);
    }
  }

  fill(list, rows, count) {
    list.append(...rows.slice(0, count).map(row => row()));
    if (rows.length <= count) return;
    list.append(button(`Show more (${grouped(rows.length - count)} left)`, '', ({target}) => {
      target.remove();
      this.fill(list, rows.slice(count), 10 * ROWS_AT_ONCE);
    }));
  }

  row(fn, weights, all, event, comparison) {
    const share = weights[0].period / (all.period || 1);
    const figure = comparison ? comparison.cell('span', comparison.change(...weights, true)) : shareCell('span', 'figure', percent(weights[0].period, all.period), share);
    const amounts = weights.map(weight => this.profile.amount(event, weight)).join(' → ');
    const row = button(figure, `${this.profile.names[fn]}\n${amounts}`, () => this.onChoose(fn));
    row.append(element('span', 'name', ...nameParts(this.profile, fn)));
    return row;
  }
}

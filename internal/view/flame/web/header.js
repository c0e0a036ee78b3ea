// What stands around the graph: the facts, the warnings, the legend, the theme and the divider.

class Header {
  constructor(profile) {
    this.profile = profile;
    const {title, facts, account, events, compared, sliceWidth, hasInlined} = profile;
    document.title = `${title} · flame graph`;
    Object.assign(byId('title'), {textContent: title, title});
    byId('facts').textContent = [compared?.join(' → '), ...facts ?? []].filter(Boolean).join(' · ');
    Object.assign(byId('account'), {textContent: account.summary, className: account.worry ? 'worry' : ''});
    byId('account-details').textContent = account.details;
    events.forEach((event, i) => byId('event').add(new Option(event.name, i)));
    byId('old').hidden = byId('measure').hidden = !compared;
    byId('fold').hidden = !hasInlined;
    byId('time').hidden = !sliceWidth;
  }

  show(view, sides, comparison) {
    const {profile} = this, {sliceWidth} = profile, amounts = sides.map(side => profile.amount(view.event, side.all));
    const range = view.to - view.from < profile.slices ? ` from ${duration(view.from * sliceWidth)} to ${duration(view.to * sliceWidth)}` : '';
    byId('selection').textContent = (comparison ? `Old: ${amounts[0]}. New: ${amounts[1]}` : amounts[0]) + range;
    const counts = profile.events[view.event].clock ? 'Compare times' : 'Compare counts';
    byId('measure').replaceChildren(new Option(counts), new Option('Compare shares', '', false, view.shares));

    const cut = sides.map(side => percent(side.cut, side.all.period));
    byId('cut').hidden = !sides.some(side => side.cut);
    byId('cut').className = sides.some(side => side.cut >= side.all.period / 100) ? 'worry' : '';
    byId('cut').textContent = `Cut stacks: ${cut.join(' → ')}`;
    const warnings = [
      comparison?.manyCut && `Stacks are cut short in ${cut[0]} of the old recording and ${cut[1]} of the new one. ` +
        'Their callers are missing, so totals cannot be compared: ? marks a change that this could explain. Self still holds.',
      comparison && range && !view.shares && 'The range narrows only the new recording, so compare shares.',
      profile.caveat,
      profile.note,
    ];
    byId('warnings').replaceChildren(...warnings.filter(Boolean).map(text => element('p', '', text)));

    const shown = i => i !== COMMAND && (i !== INLINED || view.inlined) && profile.classes.includes(i);
    const kinds = profile.wall
      ? STATES.map((colour, i) => [colour, STATE_NAMES[i]]).filter((_, i) => profile.states.includes(i))
      : CLASSES.map((colour, i) => [colour, CLASS_NAMES[i]]).filter((_, i) => shown(i));
    const colours = comparison ? Object.entries(comparison.words) : kinds;
    byId('legend').replaceChildren(...colours.map(([colour, label]) => element('li', '', swatch(colour), label)));
    if (comparison) byId('legend').append(element('li', '', 'Noise is that of sampling. Runs can differ by more'));
  }

  showMatched(sides, matches, problem, view) {
    byId('search').setCustomValidity(problem);
    byId('matched').textContent = matches ? this.matched(sides, matches, view) : problem;
  }

  matched(sides, matches, view) {
    const {classes, merged} = this.profile, found = sides.map(side => side.matched(matches));
    const atLeast = sides.some(side => side.functions.inclusive.samples[merged]) ? 'at least ' : '';
    const shares = `Matched ${atLeast}${found.map((weight, i) => percent(weight.period, sides[i].all.period)).join(' → ')}`;
    const folded = !view.inlined && matches.some((match, fn) => match && classes[fn] === INLINED);
    if (folded) return `${shares}. Unfold to see inlined matches`;
    if (found.some(weight => weight.samples) || atLeast) return shares;
    return matches.includes(true) ? `${shares}. The matches are outside this view` : `${shares}. No function has such a name`;
  }
}

function followTheme(onChange) {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const apply = dark => {
    document.documentElement.classList.toggle('dark', dark);
    onChange();
  };
  system.addEventListener('change', () => apply(system.matches));
  byId('theme').addEventListener('click', () => apply(!document.documentElement.classList.contains('dark')));
  apply(system.matches);
}

function listenToDivider() {
  const divider = byId('divider'), panels = byId('panels');
  const resize = height => { panels.style.height = `${clamp(height, 34, innerHeight - 260)}px`; };
  divider.addEventListener('pointerdown', event => divider.setPointerCapture(event.pointerId));
  divider.addEventListener('pointermove', event => divider.hasPointerCapture(event.pointerId) && resize(innerHeight - event.clientY));
  onKeys(divider, {ArrowUp: () => resize(panels.clientHeight + 40), ArrowDown: () => resize(panels.clientHeight - 40)});
}

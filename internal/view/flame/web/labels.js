// The forms of a function's name: shortened to be read, and hashed for the address.

// Drops a Go package's folders and type arguments, which would crowd out the function.
const brief = name => name.replace(/^[\w.~/-]*\//, '').replace(/\[go\.shape.*\]/, '[…]');

// Also drops what is between the outermost angle brackets of a template, and C++ parameters.
function shortened(name) {
  name = brief(name);
  if (!/[<(]/.test(name)) return name;
  let out = '', depth = 0;
  for (const [part] of name.matchAll(/operator ?(?:<=>|<<=?|>>=?|<=|>=|->|<|>)|->|[<>]|[^<>o-]+|./gs)) {
    if (part === '<' && (depth || /\w$/.test(out))) out += depth++ ? '' : '<…';
    else if (part === '>' && depth) out += --depth ? '' : '>';
    else if (!depth) out += part;
  }
  return depth ? name : out.replace(/([\w>])\((?!anonymous)[^()]{12,}\)/g, '$1(…)');
}

function hashOf(text) {
  let high = 0x811c9dc5, low = 0;
  for (let i = 0; i < text.length; i++) {
    high = Math.imul(high ^ text.charCodeAt(i), 0x01000193);
    low = Math.imul(low, 31) + text.charCodeAt(i) | 0;
  }
  return ((high >>> 0) * 256 + (low & 255)).toString(36);
}

// The place where two texts begin to differ.
function firstDifference(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at;
}

class Labels {
  constructor(names, objects, classes) {
    Object.assign(this, {names, objects, classes, shorts: new Array(names.length)});
  }

  full(fn) {
    return fn === NO_FUNCTION ? 'all' : this.names[fn];
  }

  short(fn) {
    return fn === NO_FUNCTION ? 'all' : this.shorts[fn] ??= shortened(this.names[fn]);
  }

  // The longest form that has room. A method matters more than its namespaces.
  fitted(fn, room) {
    const name = brief(this.full(fn));
    if (name.length <= room) return name;
    let short = this.short(fn);
    while (short.length > room && /^[^(]*::./.test(short)) short = short.slice(short.indexOf('::') + 2);
    return short.length > room ? short.slice(0, room - 1) + '…' : short;
  }

  // What tells a function from the others whose short name it shares: the part where their names differ,
  // its object, or else a number.
  distinction(fn) {
    const {names, objects, classes} = this, key = fn => `${classes[fn] === INLINED} ${this.short(fn)}`;
    this.namesakes ??= Map.groupBy(names.keys(), key);
    const others = this.namesakes.get(key(fn)).filter(other => other !== fn), name = names[fn];
    const places = others.filter(other => names[other] !== name).map(other => firstDifference(name, names[other]));
    const parts = [];
    let shown = -1;
    for (const place of [...new Set(places)].sort((a, b) => a - b)) {
      if (place <= shown) continue;
      const start = place - /\w*$/.exec(name.slice(Math.max(0, place - 40), place))[0].length;
      shown = place + /^.?\w*/.exec(name.slice(place))[0].length;
      parts.push(name.slice(start, shown));
    }
    const same = others.filter(other => names[other] === name), copies = same.filter(other => objects[other] === objects[fn]);
    if (same.length > copies.length) parts.push(objects[fn]);
    if (copies.length) parts.push(`#${1 + copies.filter(other => other < fn).length}`);
    return parts.join(' … ');
  }

  // An address names functions by hashes, so that it still holds when the page has been made anew.
  index() {
    if (this.ids) return this;
    this.byId = new Map();
    this.ids = this.names.map((name, fn) => {
      let id = hashOf(`${name} ${this.objects[fn]} ${this.classes[fn]}`);
      while (this.byId.has(id)) id = hashOf(id);
      this.byId.set(id, fn);
      return id;
    });
    return this;
  }

  id(fn) {
    return this.index().ids[fn];
  }

  find(id) {
    return id ? this.index().byId.get(id) : undefined;
  }

  // Returns whether each function matches, and throws for a bad /expression/. Names are full of
  // brackets and stars, so other text is taken for a pattern only if no name contains it.
  search(query) {
    const matching = source => {
      const pattern = new RegExp(source, 'i');
      return this.names.map((name, fn) => pattern.test(name) || pattern.test(brief(name)) || pattern.test(this.short(fn)));
    };
    const expression = /^\/(.+)\/$/.exec(query)?.[1], literal = text => text.trim().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    if (expression) return matching(expression);
    const alternatives = query.split('|').filter(part => part.trim());
    for (const source of new Set([literal(query), alternatives.map(literal).join('|'), alternatives.join('|')])) {
      try {
        const matches = source ? matching(source) : [];
        if (matches.includes(true)) return matches;
      } catch {
        // It was not meant as a pattern.
      }
    }
    return this.names.map(() => false);
  }
}

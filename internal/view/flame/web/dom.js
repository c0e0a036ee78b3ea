// Helpers for the document, for figures and for colours.
// The page's scripts are joined into one module, in the order that page.go gives.

const byId = id => document.getElementById(id);

// Strings among the children become text, never markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const grouped = n => String(Math.round(n)).replace(/\B(?=(\d{3})+$)/g, ',');
const counted = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? '' : 's'}`;
// report rounds a tie, which at two places is an odd number of eighths, to the even digit.
const twoPlaces = x => (Math.abs(8 * x % 2) === 1 ? Math.round(50 * x) / 50 : x).toFixed(2);
const percent = (part, whole) => twoPlaces(whole ? 100 * part / whole : 0) + '%';
const signedPercent = share => (share < 0 ? '' : '+') + percent(share, 1);

function duration(nanoseconds, digits = 4) {
  const [scale, unit] = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([scale]) => nanoseconds >= scale) ?? [1, 'ns'];
  return nanoseconds ? `${Number((nanoseconds / scale).toPrecision(digits))} ${unit}` : '0';
}

function button(label, title, onClick) {
  const made = element('button', '', label);
  made.title = title;
  made.addEventListener('click', onClick);
  return made;
}

const press = (id, pressed) => byId(id).setAttribute('aria-pressed', Boolean(pressed));

// A figure with a bar behind it.
function shareCell(tag, className, text, share) {
  const cell = element(tag, `share ${className}`, text);
  cell.style.setProperty('--share', percent(share, 1));
  return cell;
}

function swatch(colour) {
  const made = element('span', 'swatch');
  made.style.background = `hsl(var(--${colour}))`;
  return made;
}

const themed = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Sizes a canvas to its box, clears it, and returns a context that measures in CSS pixels.
function freshContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
  const context = canvas.getContext('2d');
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

// Runs the handler that a key has, if it has one.
function onKeys(target, handlers) {
  target.addEventListener('keydown', event => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (!Object.hasOwn(handlers, event.key) || handlers[event.key](event) === false) return;
    event.preventDefault();
  });
}


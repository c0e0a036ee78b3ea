// The profile that data.go wrote.

const CLASSES = ['user', 'kernel', 'jit', 'bpf', 'inlined', 'command', 'interpreted'];
const CLASS_NAMES = ['User', 'Kernel', 'JIT', 'BPF', 'Inlined', 'Command', 'Interpreted'];
const INLINED = 4, COMMAND = 5;
const NO_FUNCTION = -1; // that of the root

class Varints {
  constructor(base64) {
    this.bytes = atob(base64 ?? '');
    this.at = 0;
  }

  next() {
    // Most numbers have one or two bytes, and need no floats.
    const first = this.bytes.charCodeAt(this.at++) | 0;
    if (first < 128) return first;
    const second = this.bytes.charCodeAt(this.at++) | 0, low = first & 127 | (second & 127) << 7;
    if (second < 128) return low;
    for (let value = low, scale = 128 * 128; ; scale *= 128) {
      const byte = this.bytes.charCodeAt(this.at++);
      value += (byte & 127) * scale;
      if (!(byte >= 128)) return value;
    }
  }
}

function varints(base64) {
  const input = new Varints(base64), numbers = new Float64Array(input.bytes.length);
  let count = 0;
  while (input.at < input.bytes.length) numbers[count++] = input.next();
  return numbers.subarray(0, count);
}

class Profile {
  constructor(data) {
    Object.assign(this, data, {classes: varints(data.classes), cells: varints(data.cells), hits: varints(data.hits)});
    this.states = varints(data.states);
    this.paths = Paths.read(new Varints(data.steps));
    this.labels = new Labels(this.names, this.objects, this.classes);
    this.hasInlined = this.classes.includes(INLINED);
    this.totals = data.totals?.map(varints);
    this.sliceStarts = [];
    for (let at = 0; at < this.hits.length; at += 1 + 3 * this.hits[at]) this.sliceStarts.push(at);
  }

  // Whether a frame is a function of the program, and not the root, a command or a mark.
  isCode(fn) {
    return fn >= 0 && this.classes[fn] !== COMMAND;
  }

  // Visits the samples of an event, in slices from up to to. Threads, if given, says of each whether it is wanted,
  // and so do states.
  visit({event, threads, states, from, to}, use) {
    const {hits, cells} = this;
    for (let slice = from; slice < to; slice++) {
      const start = this.sliceStarts[slice], end = start + 1 + 3 * hits[start];
      for (let at = start + 1; at < end; at += 3) {
        const cell = 3 * hits[at], state = this.wall ? this.states[hits[at]] : 0;
        if (cells[cell + 1] === event && (!threads || threads[cells[cell + 2]]) && (!states || states[state])) {
          use(cells[cell], hits[at + 1], hits[at + 2], slice, cells[cell + 2], state);
        }
      }
    }
  }

  // The selection of the old recording, which follows the new one's slices.
  baseline(selection) {
    return {...selection, from: this.slices, to: this.slices + 1};
  }

  // A period of an event, with its unit if it is a time.
  count(event, period) {
    return this.events[event].clock ? duration(period) : grouped(period);
  }

  amount(event, {samples, period}) {
    const {waits, weight, clock} = this.events[event];
    if (waits) return duration(period);
    if (weight) return `${counted(samples, 'sample')} (${weight}: ${grouped(period)})`;
    return `${counted(samples, 'sample')} (${clock ? duration(period) : counted(period, 'event')})`;
  }
}

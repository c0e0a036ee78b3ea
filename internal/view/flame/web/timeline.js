// The timeline: the weight of each slice of time, and the range of slices that is selected.

const AXIS = 15; // pixels for the labels

class Timeline {
  // onRange takes the first slice, the one after the last, and whether a key moved them.
  constructor(profile, onRange) {
    Object.assign(this, {profile, onRange, canvas: byId('timeline'), from: 0, to: profile.slices});
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.listenToPointer();
    const key = direction => event => this.nudge(direction, event.shiftKey);
    onKeys(this.canvas, {ArrowLeft: key(-1), ArrowRight: key(1)});
  }

  get narrowed() {
    return this.to - this.from < this.profile.slices;
  }

  listenToPointer() {
    const {canvas} = this, {slices} = this.profile;
    const sliceAt = event => clamp(Math.floor(slices * (event.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth), 0, slices - 1);
    let press;
    canvas.addEventListener('pointerdown', event => {
      if (event.button) return;
      press = {x: event.clientX, slice: sliceAt(event), dragged: false};
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener('pointermove', event => {
      if (!press || !(press.dragged ||= Math.abs(event.clientX - press.x) > 2)) return;
      this.from = Math.min(press.slice, sliceAt(event));
      this.to = Math.max(press.slice, sliceAt(event)) + 1;
      this.draw();
    });
    canvas.addEventListener('lostpointercapture', () => {
      if (press?.dragged) this.onRange(this.from, this.to);
      else this.onRange(0, slices);
      press = null;
    });
  }

  // From the whole recording, an arrow selects the first or the last tenth.
  nudge(direction, resize) {
    const {slices} = this.profile, stride = direction * Math.ceil(slices / 50);
    const length = this.narrowed ? this.to - this.from : Math.ceil(slices / 10);
    if (resize) {
      this.to = clamp(this.to + stride, this.from + 1, slices);
    } else {
      this.from = clamp(this.narrowed ? this.from + stride : -direction * slices, 0, slices - length);
      this.to = this.from + length;
    }
    this.onRange(this.from, this.to, true);
  }

  show(selection) {
    this.from = selection.from;
    this.to = selection.to;
    this.periods = new Float64Array(this.profile.slices);
    this.samples = 0;
    this.profile.visit({...selection, from: 0, to: this.profile.slices}, (_, samples, period, slice) => {
      this.periods[slice] += period;
      this.samples += samples;
    });
    this.draw();
  }

  // A bar joins enough slices to be some pixels wide, and to hold some samples.
  bars(width) {
    const {slices} = this.profile;
    const joined = Math.ceil(slices / clamp(this.samples / 10, 40, width / 4)), bars = [];
    for (let from = 0; from < slices; from += joined) {
      const part = this.periods.subarray(from, from + joined);
      bars.push({from, length: part.length, height: part.reduce((a, b) => a + b) / joined});
    }
    return bars;
  }

  draw() {
    const {canvas} = this, width = canvas.clientWidth, height = canvas.clientHeight - AXIS;
    if (!width || !this.periods) return;
    const context = freshContext(canvas), x = slice => Math.round(slice * width / this.profile.slices);
    const bars = this.bars(width), tallest = Math.max(...bars.map(bar => bar.height));
    context.fillStyle = themed('panel');
    context.fillRect(0, 0, width, height);
    context.fillStyle = themed('bar');
    for (const bar of bars.filter(bar => bar.height)) {
      const tall = Math.max(1, (height - 3) * bar.height / tallest);
      context.fillRect(x(bar.from), height - tall, Math.max(1, x(bar.from + bar.length) - x(bar.from) - 1), tall);
    }
    if (this.narrowed) {
      Object.assign(context, {fillStyle: themed('page'), globalAlpha: 0.7});
      context.fillRect(0, 0, x(this.from), height);
      context.fillRect(x(this.to), 0, width, height);
      Object.assign(context, {strokeStyle: themed('accent'), lineWidth: 2, globalAlpha: 1});
      context.strokeRect(x(this.from) + 1, 1, x(this.to) - x(this.from) - 2, height - 2);
    }
    this.drawAxis(context, width, height);
  }

  drawAxis(context, width, top) {
    const whole = this.profile.slices * this.profile.sliceWidth, least = whole * 90 / width;
    const gap = [1, 2, 5, 10].map(digit => digit * 10 ** Math.floor(Math.log10(least))).find(gap => gap >= least);
    Object.assign(context, {fillStyle: themed('faint'), font: '11px system-ui, sans-serif', textBaseline: 'top'});
    for (let time = 0; time < whole - least / 2; time += gap) {
      const x = Math.round(time * width / whole);
      context.fillRect(x, top, 1, 5);
      context.fillText(duration(time), x + 4, top + 3);
    }
  }
}


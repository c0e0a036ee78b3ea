// The flame graph: a canvas the size of its window, which stays put while a spacer scrolls.

const ROW = 18, ZOOM_MILLISECONDS = 180, SHADES = 5;

function shadeOf(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
  return hash % SHADES;
}

// A colour as one pixel of an ImageData. It is not read back from a canvas, which some browsers scramble.
function pixelOf(colour, context) {
  context.fillStyle = colour;
  const bytes = context.fillStyle.match(/\w\w/g).map(hex => parseInt(hex, 16));
  return new Uint32Array(Uint8Array.of(...bytes, 255).buffer)[0];
}

class Graph {
  // The listener has point(frame, x, y), zoom(frame) and openCode(frame).
  constructor(profile, listener) {
    Object.assign(this, {profile, listener, scrolled: 0, canvas: byId('graph'), scroller: byId('scroller'), strips: new OffscreenCanvas(1, 1)});
    this.shades = profile.names.map(shadeOf);
    this.listen();
  }

  listen() {
    const {canvas, scroller} = this;
    canvas.addEventListener('pointermove', event => {
      this.pointer = event;
      this.followPointer();
    });
    canvas.addEventListener('pointerleave', () => {
      this.pointer = null;
      this.point();
    });
    canvas.addEventListener('blur', () => this.point());
    canvas.addEventListener('focus', () => canvas.matches(':focus-visible') && this.move(this.cursor));
    canvas.addEventListener('click', event => this.choose(this.frameAt(event)));
    scroller.addEventListener('scroll', () => {
      this.scrolled = this.tree.inverted ? 0 : this.height - scroller.scrollTop - scroller.clientHeight;
      if (this.pointer) this.followPointer();
      this.redraw();
    });
    new ResizeObserver(() => {
      if (this.size === `${scroller.clientWidth} ${scroller.clientHeight}`) return;
      this.resize();
      this.draw(); // Otherwise the old picture is shown stretched for a moment.
    }).observe(scroller);
    const inwards = () => this.move(this.cursor.parent);
    const outwards = () => this.move(this.neighbours(this.cursor).reduce((a, b) => a?.width >= b.width ? a : b, undefined));
    onKeys(canvas, {
      ArrowUp: () => this.tree.inverted ? inwards() : outwards(),
      ArrowDown: () => this.tree.inverted ? outwards() : inwards(),
      ArrowLeft: () => this.move(this.beside(-1)),
      ArrowRight: () => this.move(this.beside(1)),
      Enter: () => this.choose(this.cursor),
      a: () => this.listener.openCode(this.cursor),
    });
  }

  followPointer() {
    this.point(this.frameAt(this.pointer), this.pointer.clientX, this.pointer.clientY);
  }

  // Within one tree, the view glides to the zoomed frame.
  show(tree, zoom) {
    const sameTree = tree === this.tree;
    if (sameTree && zoom === this.zoom) return;
    this.tree = tree;
    this.cursor = this.zoom = zoom;
    if (sameTree && !matchMedia('(prefers-reduced-motion: reduce)').matches) {
      this.motion = {from: this.view, end: performance.now() + ZOOM_MILLISECONDS};
    } else {
      this.view = {start: zoom.start, width: zoom.width};
      this.motion = null;
      this.resize();
    }
    this.reveal(zoom, true);
    this.point();
    this.redraw();
  }

  mark(matches, chosen, comparison) {
    Object.assign(this, {matches, chosen, comparison});
    this.redraw();
  }

  retheme() {
    const context = this.strips.getContext('2d');
    const ramp = (name, vary) => {
      const [hue, saturation, lightness] = themed(name).split(' ').map(Number);
      return Array.from({length: SHADES}, (_, shade) => vary(hue, saturation, lightness, shade)).map(([h, s, l]) => pixelOf(`hsl(${h} ${s}% ${l}%)`, context));
    };
    const byName = (h, s, l, shade) => [h + 2 * (shade - 2), s, l + 1.5 * (shade - 2)];
    const pale = Number(themed('noise').split(' ')[2]);
    const bySize = (h, s, l, shade) => [h, s, pale + (l - pale) * (shade + 2) / (SHADES + 1)];
    this.colours = {
      classes: CLASSES.map(name => ramp(name, byName)),
      states: STATES.map(name => ramp(name, byName)),
      match: ramp('match', byName), unmatched: ramp('unmatched', byName), noise: ramp('noise', byName),
      cut: ramp('cut', byName), grew: ramp('grew', bySize), shrank: ramp('shrank', bySize),
      text: themed('text'), faint: themed('faint'), font: `11.5px ${themed('mono')}`,
    };
    this.redraw();
  }

  colour(frame) {
    const {colours} = this, shade = this.shades[frame.fn] ?? 2;
    if (this.matches) return (this.matches[frame.fn] ? colours.match : colours.unmatched)[shade];
    if (frame.fn === this.profile.cut) return colours.cut[2];
    if (!this.comparison) return colours.classes[this.profile.classes[frame.fn] ?? COMMAND][shade];
    const {verdict, size} = this.comparison.ofFrame(this.tree, frame);
    if (verdict === 'noise') return colours.noise[shade];
    return colours[verdict][[0.01, 0.03, 0.1, 0.2].filter(least => size >= least).length];
  }

  // A frame of wall-clock time is divided among its states, whose sums follow the tree's own.
  paintStates(frame, pixels) {
    let sum = 0;
    this.tree.weights(frame).slice(1).forEach(({period}, state) => {
      const from = Math.round(pixels.length * sum / frame.width);
      sum += period;
      pixels.fill(this.colours.states[state][this.shades[frame.fn] ?? 2], from, Math.round(pixels.length * sum / frame.width));
    });
  }

  // An upright graph stays as far from its root as it was scrolled.
  resize() {
    const {scroller} = this;
    this.height = Math.max(scroller.clientHeight, (this.tree.depth + 1) * ROW);
    this.canvas.style.height = `${scroller.clientHeight}px`;
    byId('spacer').style.height = `${this.height}px`;
    if (!this.tree.inverted) scroller.scrollTop = this.height - scroller.clientHeight - this.scrolled;
    this.size = `${scroller.clientWidth} ${scroller.clientHeight}`;
    this.redraw();
  }

  // The top of a row, on the spacer.
  top(depth) {
    return this.tree.inverted ? depth * ROW : this.height - (depth + 1) * ROW;
  }

  depthAt(y) {
    y += this.scroller.scrollTop;
    return Math.floor((this.tree.inverted ? y : this.height - y) / ROW);
  }

  frameAt(event) {
    const box = this.canvas.getBoundingClientRect();
    return this.tree.at(this.depthAt(event.clientY - box.top), this.view.start + this.view.width * (event.clientX - box.left) / box.width);
  }

  // Scrolls a frame into view. With room, it leaves most of the window for what lies beyond it.
  reveal(frame, room) {
    const {scroller} = this, top = this.top(frame.depth), height = scroller.clientHeight;
    const beyond = room ? Math.min(height / 2, height - ROW) : 0;
    const [above, below] = this.tree.inverted ? [0, beyond] : [beyond, 0];
    scroller.scrollTop = clamp(scroller.scrollTop, top + ROW + below - height, top - above);
  }

  // Scrolls to the widest match, of those that can be seen.
  revealMatch() {
    const least = this.zoom.width / this.canvas.clientWidth, waiting = [this.zoom];
    let widest;
    while (waiting.length) {
      const frame = waiting.pop();
      if (frame.width < least || frame.width <= widest?.width) continue;
      if (this.matches[frame.fn]) widest = frame;
      else for (const child of this.tree.children(frame)) waiting.push(child);
    }
    if (!widest) return;
    const {scroller} = this, top = this.top(widest.depth);
    if (top < scroller.scrollTop || top + ROW > scroller.scrollTop + scroller.clientHeight) this.reveal(widest, true);
  }

  // The children that the zoom leaves in view.
  neighbours(parent) {
    const {start, width} = this.zoom;
    return this.tree.children(parent).filter(child => child.start < start + width && child.start + child.width > start);
  }

  // The next frame of the cursor's row.
  beside(direction) {
    let row = [this.tree.root];
    while (row[0].depth < this.cursor.depth) row = row.flatMap(frame => this.neighbours(frame));
    return row[row.indexOf(this.cursor) + direction];
  }

  move(frame) {
    if (!frame) return;
    this.cursor = frame;
    this.pointer = null;
    this.reveal(frame);
    const box = this.canvas.getBoundingClientRect();
    const x = box.width * clamp((frame.start - this.zoom.start) / this.zoom.width, 0, 1);
    this.point(frame, box.left + x, box.top + this.top(frame.depth) - this.scroller.scrollTop + ROW / 2);
  }

  point(frame, x, y) {
    if (frame !== this.pointed) this.redraw();
    this.pointed = frame;
    this.canvas.style.cursor = frame ? 'pointer' : '';
    this.listener.point(frame, x, y);
  }

  choose(frame) {
    if (frame) this.listener.zoom(frame);
  }

  redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      if (this.motion) this.advance();
      this.draw();
    });
  }

  // The width changes by a constant factor, so that a deep zoom looks as even as a shallow one.
  advance() {
    const {from, end} = this.motion, to = this.zoom;
    const left = clamp((end - performance.now()) / ZOOM_MILLISECONDS, 0, 1) ** 2;
    const width = to.width * (from.width / to.width) ** left;
    const share = from.width === to.width ? left : (width - to.width) / (from.width - to.width);
    this.view = {start: to.start + (from.start - to.start) * share, width};
    if (left > 0) this.redraw();
    else this.motion = null;
  }

  // Paints the frames in view, and returns the boxes of those that have more to show than a colour.
  // A row is a strip one pixel high, which is stretched: a rectangle for each frame takes far longer.
  // Edges fall on whole pixels. So frames thinner than one are not all lost: each pixel shows one of them.
  paint(context, cursor) {
    const {tree, view, strips} = this, width = this.canvas.clientWidth, scroll = this.scroller.scrollTop;
    const depths = [this.depthAt(0), this.depthAt(this.canvas.clientHeight)];
    const shallowest = Math.max(0, Math.min(...depths)), deepest = Math.max(shallowest, ...depths), rows = deepest - shallowest + 1;
    if (!width) return [];
    const image = new ImageData(width, rows), pixels = new Uint32Array(image.data.buffer);
    const edge = position => clamp(Math.round((position - view.start) * width / view.width), 0, width);
    const boxes = [], waiting = [tree.root];
    while (waiting.length) {
      const frame = waiting.pop(), x = edge(frame.start), span = edge(frame.start + frame.width) - x;
      if (!(span > 0)) continue;
      if (frame.depth >= shallowest) {
        const w = span > 3 ? span - 1 : span, from = (frame.depth - shallowest) * width + x, colour = this.colour(frame);
        for (let i = 0; i < w; i++) pixels[from + i] = colour;
        if (this.profile.wall && !this.comparison && !this.matches) this.paintStates(frame, pixels.subarray(from, from + w));
        if (w > 3 || frame === this.pointed || frame === cursor || frame.fn === this.chosen) {
          boxes.push({frame, x, y: this.top(frame.depth) - scroll, w});
        }
      }
      if (frame.depth < deepest) for (const child of tree.children(frame)) waiting.push(child);
    }
    Object.assign(strips, {width, height: rows}).getContext('2d').putImageData(image, 0, 0);
    context.imageSmoothingEnabled = false;
    for (let depth = shallowest; depth <= deepest; depth++) {
      context.globalAlpha = depth < this.zoom.depth ? 0.45 : 1;
      context.drawImage(strips, 0, depth - shallowest, width, 1, 0, this.top(depth) - scroll, width, ROW - 1);
    }
    return boxes;
  }

  // Many systems hide scroll bars.
  hintAtMore(boxes) {
    const {inverted} = this.tree, edge = this.depthAt(inverted ? this.canvas.clientHeight : 0);
    const more = boxes.some(({frame, w}) => frame.depth === edge && w > 3 && this.tree.children(frame).length);
    byId('deeper').textContent = more ? `Scroll ${inverted ? 'down' : 'up'} for deeper frames` : '';
  }

  draw() {
    const cursor = this.canvas.matches(':focus-visible') && this.cursor;
    const context = freshContext(this.canvas), boxes = this.paint(context, cursor), {colours} = this;
    Object.assign(context, {globalAlpha: 1, font: colours.font, textBaseline: 'middle', fillStyle: colours.text, strokeStyle: colours.text});
    const letter = context.measureText('m').width;
    for (const {frame, x, y, w} of boxes) {
      const room = Math.floor((w - 6) / letter);
      if (room >= 3) context.fillText(this.profile.labels.fitted(frame.fn, room), x + 3, y + ROW / 2, w - 4);
      if (frame === this.pointed || frame === cursor) {
        context.lineWidth = 2;
        context.strokeRect(x + 1, y + 1, w - 2, ROW - 3);
      } else if (frame.fn === this.chosen) {
        context.fillRect(x, y + ROW - 3, w, 2);
      }
    }
    this.hintAtMore(boxes);
    if (!this.tree.root.width) {
      Object.assign(context, {fillStyle: colours.faint, textAlign: 'center'});
      context.fillText('No samples in this selection', this.canvas.clientWidth / 2, this.canvas.clientHeight / 2);
      context.textAlign = 'start';
    }
  }
}


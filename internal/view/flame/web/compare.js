// How weights changed from an old recording to a new one, and whether chance could explain that.

const NOISE_LIMIT = 3; // standard errors, as aggregate.NoiseLimit
const MANY_CUT = 0.05; // the share of cut stacks from which callers' totals are in doubt

// A change must show in the samples as well as in the periods, since one sample can carry a huge period.
const bothBeyond = (a, b, limit) => Math.min(a, b) > limit || Math.max(a, b) < -limit;

// Its tests are those of aggregate.Comparison.
class Comparison {
  constructor(profile, event, [before, after], byShare) {
    Object.assign(this, {profile, event, before, after, byShare});
    this.cutShares = [before, after].map(side => side.cut / (side.all.period || 1));
    this.manyCut = Math.max(...this.cutShares) >= MANY_CUT;
  }

  // The words for growth, for shrinking and for neither.
  get words() {
    const clock = this.profile.events[this.event].clock;
    const [grew, shrank] = this.byShare ? ['Share grew', 'Share shrank'] : clock ? ['Slower', 'Faster'] : ['More', 'Fewer'];
    return {grew, shrank, noise: this.manyCut ? 'Noise, or cut stacks' : 'Within noise'};
  }

  // What a period of the old (0) or the new (1) side comes to, in the measure that is compared.
  measure(period, side) {
    return this.byShare ? period / ((side ? this.after : this.before).all.period || 1) : period;
  }

  format(value) {
    return this.byShare ? percent(value, 1) : this.profile.count(this.event, value);
  }

  // A two-proportion test.
  shareIsNoise(was, is, delta) {
    const before = this.before.all.samples, after = this.after.all.samples;
    const pooled = (was.samples + is.samples) / (before + after), spread = 1 / before + 1 / after;
    const limit = NOISE_LIMIT * Math.sqrt(pooled * (1 - pooled) * spread) + spread / 2;
    return !bothBeyond(delta, is.samples / after - was.samples / before, limit);
  }

  // Samples are taken to be Poisson counts, each of which weighs its side's mean period.
  countIsNoise(was, is, delta) {
    const usual = ({all}) => all.period / all.samples;
    const mean = (weight, side) => Math.max(weight.period / (weight.samples || 1), usual(side));
    const means = mean(was, this.before) + mean(is, this.after);
    const limit = NOISE_LIMIT * Math.sqrt((was.period + is.period) / 2 * means) + means / 2;
    return !bothBeyond(delta, is.samples * usual(this.after) - was.samples * usual(this.before), limit);
  }

  // A weight that includes callees may be wrong by as much as the stacks that are cut short.
  change(was, is, withCallees) {
    const delta = this.measure(is.period, 1) - this.measure(was.period, 0);
    const noise = this.byShare ? this.shareIsNoise(was, is, delta) : this.countIsNoise(was, is, delta);
    const cut = Math.max(this.measure(this.before.cut, 0), this.measure(this.after.cut, 1));
    const doubt = !noise && withCallees && this.manyCut && Math.abs(delta) <= cut * (1 + 1e-9);
    const size = Math.abs(delta) / (this.byShare ? 1 : Math.max(this.before.all.period, this.after.all.period));
    return {delta, size, doubt, verdict: noise || doubt ? 'noise' : delta > 0 ? 'grew' : 'shrank'};
  }

  ofFrame(tree, frame) {
    return this.change(...tree.weights(frame), frame.depth > (tree.inverted ? 1 : 0));
  }

  signed(delta) {
    return (delta < 0 ? '-' : '+') + this.format(Math.abs(delta));
  }

  cell(tag, {delta, doubt, verdict}) {
    const mark = doubt ? '?' : verdict === 'noise' ? '~' : '';
    return element(tag, `figure ${verdict}`, mark + this.signed(delta));
  }

  describe({delta, doubt, verdict}) {
    const why = doubt ? 'which cut stacks could explain' : 'within sampling noise';
    return `${this.signed(delta)}, ${verdict === 'noise' ? why : this.words[verdict].toLowerCase()}`;
  }
}

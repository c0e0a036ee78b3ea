package aggregate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/record"
)

// LastingName returns a symbol or object without the parts that a rebuild or a new
// run changes: a BPF function's tag, a JIT's process, and a compiler's clone suffixes.
func LastingName(name string) string {
	const jit = "[JIT]"
	if symbol, ok := bpfname.Parse(name); ok {
		return symbol.Untagged()
	}
	if strings.HasPrefix(name, jit) {
		return jit
	}
	for _, suffix := range []string{".llvm.", ".lto_priv.", ".isra.", ".constprop."} {
		if i := strings.Index(name, suffix); i > 0 {
			if number := name[i+len(suffix):]; number != "" && '0' <= number[0] && number[0] <= '9' {
				name = name[:i]
			}
		}
	}
	return name
}

// Align renames the frames of two profiles, so that a function is the same in both
// whatever its address. If each has a hottest binary that the other lacks, those are
// taken for two builds of one program, and their names are returned.
func Align(before, after *Profile) (was, is string) {
	for _, p := range []*Profile{before, after} {
		for i := range p.Frames {
			f := &p.Frames[i]
			f.Object, f.Symbol = LastingName(f.Object), LastingName(f.Symbol)
			f.Start, f.Address = 0, f.Address-f.Start
			if f.Symbol == "" {
				f.Address = 0
			}
		}
	}
	if was, is = before.hottestOwn(after), after.hottestOwn(before); was == "" || is == "" {
		return "", ""
	}
	for i := range before.Frames {
		if f := &before.Frames[i]; f.Object == was {
			f.Object = is
		}
	}
	return was, is
}

// hottestOwn returns the user-space file with the most samples, unless other has it too.
func (p *Profile) hottestOwn(other *Profile) (hottest string) {
	samples := map[string]uint64{}
	for _, cell := range p.Cells {
		f := &p.Frames[p.Stacks(cell.Stack)[0]]
		if f.ObjectKind == machine.File && f.Mode == record.ModeUser && !strings.HasPrefix(f.Object, "[") {
			samples[f.Object] += cell.Samples
			if samples[f.Object] > samples[hottest] {
				hottest = f.Object
			}
		}
	}
	for i := range other.Frames {
		if other.Frames[i].Object == hottest {
			return ""
		}
	}
	return hottest
}

// Comparison is two histograms of one event, with their rows matched by label.
type Comparison struct {
	Keys    []Key
	Totals  [2]Weight // before and after
	Changes []Change
	Waits   bool // the periods are time off the CPU
}

// Change is a row's own weight, before and after.
type Change struct {
	Labels  []string
	Weights [2]Weight
}

// Compare matches the rows of histograms of aligned profiles.
func Compare(before, after *Histogram) *Comparison {
	c := &Comparison{Keys: after.Keys, Totals: [2]Weight{before.Totals[0], after.Totals[0]}}
	c.Waits = after.Waits()
	index := map[string]int{}
	for side, h := range []*Histogram{before, after} {
		for _, row := range h.Rows {
			labels := slices.Clone(row.Labels)
			if i := slices.Index(h.Keys, Symbol); i >= 0 && row.Frame.Symbol == "" {
				labels[i] = "[" + string(row.Frame.Level()) + "] " + stack.Unknown
			}
			key := strings.Join(labels, "\x00")
			if _, ok := index[key]; !ok {
				index[key], c.Changes = len(c.Changes), append(c.Changes, Change{Labels: labels})
			}
			c.Changes[index[key]].Weights[side].add(row.Self[0])
		}
	}
	slices.SortFunc(c.Changes, func(a, b Change) int {
		return cmp.Or(HeavierFirst(a.Weights[0], b.Weights[0]), HeavierFirst(a.Weights[1], b.Weights[1]), slices.Compare(a.Labels, b.Labels))
	})
	return c
}

// Share returns a row's fraction of the period, before (0) or after (1).
func (c *Comparison) Share(change *Change, side int) float64 {
	return float64(change.Weights[side].Period) / float64(max(1, c.Totals[side].Period))
}

// Delta returns by how much a row's share grew.
func (c *Comparison) Delta(change *Change) float64 { return c.Share(change, 1) - c.Share(change, 0) }

// NoiseLimit is the number of standard errors from which a change is more than noise.
// The usual 2 would flag dozens of a profile's thousand rows by chance.
const NoiseLimit = 3

// Noise reports whether chance alone could explain a change, by a two-proportion z-test
// with continuity correction. The change must show in the counts of samples as well as
// in the periods, since one sample can carry a huge period.
func (c *Comparison) Noise(change *Change) bool {
	before, after := float64(c.Totals[0].Samples), float64(c.Totals[1].Samples)
	if before == 0 || after == 0 {
		return true
	}
	was, is := float64(change.Weights[0].Samples), float64(change.Weights[1].Samples)
	pooled, spread := (was+is)/(before+after), 1/before+1/after
	limit := NoiseLimit*math.Sqrt(pooled*(1-pooled)*spread) + spread/2
	counted, weighed := is/after-was/before, c.Delta(change)
	return min(counted, weighed) <= limit && max(counted, weighed) >= -limit
}

package aggregate

import (
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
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

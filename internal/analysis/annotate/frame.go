package annotate

import (
	"errors"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// OfFrame returns the listing of the function that holds a frame of p, with the samples
// of the contexts that keep accepts, and the total of those. A frame without an object
// stands for the hottest function of its name.
func OfFrame(n *names.Namer, p *aggregate.Profile, frame *stack.Frame, keep func(*aggregate.Context) bool, sources *Sources) (*Listing, Weights, error) {
	if frame.Symbol == "" {
		return nil, nil, errors.New("it lies in no known function")
	}
	kept := *p
	kept.Cells = nil
	for _, cell := range p.Cells {
		if keep(&p.Contexts[cell.Context]) {
			kept.Cells = append(kept.Cells, cell)
		}
	}
	profile := NewProfile(n, &kept, func(name, path string) bool { return frame.Object == "" || name == frame.Object && path == frame.Path })
	events := make([]int, len(profile.Total))
	for i := range events {
		events[i] = i
	}
	for _, f := range profile.Hottest(events) {
		// A BPF program has one name, wherever it is loaded, and so has each tier of a JIT's function.
		byName := frame.Object == "" || frame.ObjectKind == machine.Generated || frame.Tiered
		if byName && f.Name == frame.Symbol || !byName && f.Start == frame.Start {
			l, err := profile.Listing(f, ListingOptions{Lines: true, Sources: sources})
			return l, profile.Total, err
		}
	}
	return nil, nil, errors.New("no sample fell in its own code")
}

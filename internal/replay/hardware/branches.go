package hardware

import (
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/record"
)

// BranchFlags holds the bit fields of a perf_branch_entry.
type BranchFlags uint64

// Mispredicted reports whether the branch is known to have been mispredicted.
func (b BranchFlags) Mispredicted() bool { return b&1 != 0 }

// Predicted reports whether the branch is known to have been predicted.
func (b BranchFlags) Predicted() bool { return b&2 != 0 }

// Cycles returns the cycles since the branch before, or 0 if they are unknown.
func (b BranchFlags) Cycles() uint64 { return uint64(uint16(b >> 4)) }

// isEmpty reports whether an entry is a slot that the CPU had not filled yet.
func isEmpty(b record.Branch) bool { return b.From == 0 && b.To == 0 }

// SplitBranches is a parallel stage that replaces each sample by one event for each of its branches.
// That weighs 1, has the branch's target as its address, and has those of the labels that describe a branch.
func SplitBranches(labels []string, name NameFunc) func() replay.Stage {
	return func() replay.Stage {
		s := &splitter{labels: labels, name: name, places: map[stack.Location]place{}}
		return s.process
	}
}

type splitter struct {
	labels []string
	name   NameFunc
	places map[stack.Location]place
	spare  []replay.Event
}

type place struct{ object, symbol string }

func (s *splitter) process(b *replay.Batch) {
	out := s.spare[:0]
	for _, sample := range b.Events {
		if sample.Other != nil {
			out = append(out, sample)
			continue
		}
		for _, branch := range sample.Fields.Branches {
			if !isEmpty(branch) {
				out = append(out, s.event(sample, branch))
			}
		}
	}
	clear(b.Events)
	s.spare = b.Events
	b.Events = out
}

func (s *splitter) event(e replay.Event, b record.Branch) replay.Event {
	for _, label := range s.labels {
		if value := s.label(label, &e, b); value != "" {
			e.Labels = e.Labels.With(label, value)
		}
	}
	e.Mode = modeOf(&e, b.To)
	e.IP = b.To
	e.Callchain = nil
	e.Weight = 1
	e.Unit = unit.Events
	return e
}

func (s *splitter) label(label string, e *replay.Event, b record.Branch) string {
	flags := BranchFlags(b.Flags)
	switch label {
	case FromObject:
		return s.place(e, b.From).object
	case FromSymbol:
		return s.place(e, b.From).symbol
	case ToObject:
		return s.place(e, b.To).object
	case ToSymbol:
		return s.place(e, b.To).symbol
	case Cycles:
		return measured(flags.Cycles())
	case Mispredicted:
		switch {
		case flags.Mispredicted():
			return "Y"
		case flags.Predicted():
			return "N"
		}
		return notAvailable
	}
	return ""
}

func (s *splitter) place(e *replay.Event, addr uint64) place {
	if addr == 0 { // The kernel hides an end that lies in a mode that was not recorded.
		return place{stack.Unknown, notAvailable}
	}
	l := locate(e, addr)
	p, known := s.places[l]
	if !known {
		f := s.name(l)
		p = place{f.Object, f.Marked()}
		s.places[l] = p
	}
	return p
}

// FollowBranches is a parallel stage that replaces each sample's call chain by the path that led to it:
// the sampled address, and then the target and the source of each branch, the newest first.
func FollowBranches() replay.Stage {
	var chain []uint64
	return func(b *replay.Batch) {
		for i := range b.Events {
			e := &b.Events[i]
			if e.Other != nil {
				continue
			}
			// A marker before every address keeps it from being taken for a return address.
			chain = append(chain[:0], marker(e.Mode), e.IP)
			for _, branch := range e.Fields.Branches {
				if !isEmpty(branch) {
					chain = append(chain, marker(modeOf(e, branch.To)), branch.To)
					chain = append(chain, marker(modeOf(e, branch.From)), branch.From)
				}
			}
			e.Callchain = b.KeepChain(chain)
		}
	}
}

func marker(mode record.Mode) uint64 {
	switch mode {
	case record.ModeKernel:
		return record.ContextKernel
	case record.ModeUser:
		return record.ContextUser
	case record.ModeGuestKernel:
		return record.ContextGuestKernel
	case record.ModeGuestUser:
		return record.ContextGuestUser
	}
	return record.ContextHypervisor
}

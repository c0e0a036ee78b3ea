package capture

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/capture/rolling"
	"github.com/sideband-perf/sideband/record"
)

// shares divides a recording's account among its files.
type shares struct {
	given       []record.Loss   // by event: the account when the last file ended
	missed      map[uint32]bool // the ids of the missed BPF programs that a file has listed
	overwritten []uint64        // by event, in all files
}

// take returns the part of an account that no file has had yet.
func (s *shares) take(a recorder.Account, share rolling.Share) recorder.Account {
	whole := a.Losses
	a.First, a.Last = share.First, share.Last
	a.Losses = slices.Clone(whole)
	if s.given == nil {
		s.missed = map[uint32]bool{}
		s.overwritten = make([]uint64, len(whole))
	}
	for i := range a.Losses {
		l := &a.Losses[i]
		if s.given != nil {
			*l = lossSince(*l, s.given[i])
		}
		l.Samples = share.Kept[i]
		l.Overwritten = share.Overwritten[i]
		l.Lost.N += l.Overwritten
		s.overwritten[i] += l.Overwritten
	}
	s.given = whole
	if a.BPF != nil {
		own := *a.BPF
		own.Missed = nil
		for _, m := range a.BPF.Missed {
			if !s.missed[m.ID] {
				s.missed[m.ID] = true
				own.Missed = append(own.Missed, m)
			}
		}
		own.Captured = share.Programs
		own.Loaded = share.Programs + len(own.Missed)
		a.BPF = &own
	}
	return a
}

func lossSince(now, before record.Loss) record.Loss {
	since := func(now, before record.Figure) record.Figure {
		return record.Figure{N: now.N - min(now.N, before.N), Exact: now.Exact && before.Exact}
	}
	return record.Loss{
		Lost:            since(now.Lost, before.Lost),
		Dropped:         since(now.Dropped, before.Dropped),
		Throttled:       since(now.Throttled, before.Throttled),
		ProbeMissed:     since(now.ProbeMissed, before.ProbeMissed),
		RecursionMissed: since(now.RecursionMissed, before.RecursionMissed),
		Uncounted:       now.Uncounted,
	}
}

// whole returns the account of all files together, in which overwritten samples count as lost.
func (s *shares) whole(a recorder.Account) recorder.Account {
	a.Losses = slices.Clone(a.Losses)
	for i, n := range s.overwritten {
		l := &a.Losses[i]
		a.Samples -= n
		l.Samples -= n
		l.Lost.N += n
		l.Overwritten = n
	}
	return a
}

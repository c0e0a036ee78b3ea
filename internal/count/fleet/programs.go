package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/count/bpfstat"
	"github.com/sideband-perf/sideband/internal/count/result"
)

// programs sums what each loaded BPF program has done since it was first seen.
type programs struct {
	monitor *bpfstat.Monitor
	limit   int
	loaded  map[uint32]*program

	unseen     uint64 // those that went without ever having had a series
	incomplete bool   // some loads were missed, so unseen may be too low
}

type program struct {
	result.ProgramTotal
	shown bool // a scrape has had it
}

func followPrograms(limit int) (*programs, error) {
	monitor, err := bpfstat.Start()
	if err != nil {
		return nil, err
	}
	return &programs{monitor: monitor, limit: limit, loaded: map[uint32]*program{}}, nil
}

func (p *programs) refresh() error {
	interval, err := p.monitor.Refresh()
	p.incomplete = p.incomplete || !interval.Complete
	for _, usage := range interval.Programs {
		sum := p.loaded[usage.ID]
		if sum == nil {
			sum = &program{ProgramTotal: result.ProgramTotal{ID: usage.ID}}
			p.loaded[usage.ID] = sum
		}
		if usage.Gone {
			delete(p.loaded, usage.ID)
			if !sum.shown {
				p.unseen++
			}
			continue
		}
		sum.Name = valueOf(usage.Name)
		sum.Type = valueOf(usage.Type)
		sum.Runs += valueOf(usage.Runs)
		sum.RunTime += time.Duration(valueOf(usage.RunTime))
		sum.Misses += valueOf(usage.Misses)
		sum.MissesKnown = usage.Misses != nil
		sum.Uncounted = usage.Uncounted != ""
	}
	return err
}

func valueOf[T string | uint64](known *T) (value T) {
	if known != nil {
		value = *known
	}
	return value
}

// collect returns the oldest programs, so that a new one never takes another's series.
func (p *programs) collect() *result.ProgramTotals {
	ids := slices.Sorted(maps.Keys(p.loaded))
	shown := ids[:min(len(ids), p.limit)]
	totals := &result.ProgramTotals{OverLimit: len(ids) - len(shown)}
	for _, id := range shown {
		sum := p.loaded[id]
		sum.shown = true
		totals.Programs = append(totals.Programs, sum.ProgramTotal)
	}
	if !p.incomplete {
		totals.Unseen = new(p.unseen)
	}
	return totals
}

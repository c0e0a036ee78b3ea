package fleet

import (
	"maps"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/bpfstat"
	"github.com/sideband-perf/sideband/internal/view/exposition"
)

// programs sums what each loaded BPF program has done since it was first seen.
type programs struct {
	monitor *bpfstat.Monitor
	limit   int
	loaded  map[uint32]*program

	unseen     uint64 // those that went without ever having had a series
	incomplete bool   // more may have
}

type program struct {
	name, kind            string
	runs, runTime, misses uint64
	missesKnown, shown    bool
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
			sum = new(program)
			p.loaded[usage.ID] = sum
		}
		if usage.Gone {
			if delete(p.loaded, usage.ID); !sum.shown {
				p.unseen++
			}
			continue
		}
		sum.name, sum.kind = valueOf(usage.Name), valueOf(usage.Type)
		sum.runs, sum.runTime = sum.runs+valueOf(usage.Runs), sum.runTime+valueOf(usage.RunTime)
		sum.misses, sum.missesKnown = sum.misses+valueOf(usage.Misses), usage.Misses != nil
	}
	return err
}

func valueOf[T string | uint64](known *T) (value T) {
	if known != nil {
		value = *known
	}
	return value
}

// collect adds the oldest programs, so that a new one never takes another's series.
func (p *programs) collect(page *exposition.Page) {
	runs := page.Family("sideband_bpf_program_runs_total", "Runs of a BPF program.")
	runTime := page.Family("sideband_bpf_program_run_seconds_total", "Time that the runs of a BPF program took.")
	misses := page.Family("sideband_bpf_program_recursion_misses_total", "Runs that the kernel skipped because the BPF program was running already.")
	ids := slices.Sorted(maps.Keys(p.loaded))
	shown := ids[:min(len(ids), p.limit)]
	for _, id := range shown {
		sum := p.loaded[id]
		sum.shown = true
		labels := []string{"id", strconv.FormatUint(uint64(id), 10), "name", sum.name, "type", sum.kind}
		runs.Add(float64(sum.runs), labels...)
		runTime.Add(float64(sum.runTime)/nanosecondsPerSecond, labels...)
		if sum.missesKnown {
			misses.Add(float64(sum.misses), labels...)
		}
	}
	page.Family("sideband_bpf_programs_left_out", "Loaded BPF programs that have no series, because of --max-programs.").Add(float64(len(ids) - len(shown)))
	if !p.incomplete {
		page.Family("sideband_bpf_programs_unseen_total", "BPF programs that were unloaded before any scrape had shown them.").Add(float64(p.unseen))
	}
}

package counting

import "github.com/sideband-perf/sideband/record"

// misses gathers the hits that an event did not see, over repeated runs.
type misses struct {
	runs             uint64
	probe, recursion record.Figure
}

func (m *misses) add(run record.Loss) {
	m.runs++
	if m.runs == 1 {
		m.probe.Exact, m.recursion.Exact = true, true
	}
	m.probe = m.probe.Add(run.ProbeMissed)
	m.recursion = m.recursion.Add(run.RecursionMissed)
}

// means returns the figures that are worth showing, rounded up so that no miss is hidden.
// A probe's misses are shown even if there were none.
func (m *misses) means(isProbe bool) (probe, recursion *record.Figure) {
	mean := func(sum record.Figure) *record.Figure {
		return &record.Figure{N: (sum.N + m.runs - 1) / m.runs, Exact: sum.Exact}
	}
	if isProbe || m.probe.N > 0 {
		probe = mean(m.probe)
	}
	if m.recursion.N > 0 {
		recursion = mean(m.recursion)
	}
	return probe, recursion
}

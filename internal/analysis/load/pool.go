package load

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Pool returns the samples of several recordings of the same events as one profile, without times or code.
// It shares their frames, so to [Align] it aligns them too. It needs no Close.
func Pool(name string, runs []*Profile) *Profile {
	pool := &Profile{Profile: new(aggregate.Profile), Name: name, Source: runs[0].Source, Filter: runs[0].Filter}
	pool.kinds = runs[0].kinds
	pool.pooled = runs
	pool.Timeline = new(aggregate.Timeline)
	var stacks [][]stack.LocationID // one for each cell
	for i, run := range runs {
		for _, cell := range run.Cells {
			frames := slices.Clone(run.Stacks(cell.Stack))
			for j := range frames {
				frames[j] += stack.LocationID(len(pool.Frames))
			}
			pool.CutStacks = append(pool.CutStacks, int(cell.Stack) < len(run.CutStacks) && run.CutStacks[cell.Stack])
			pool.Timeline.Add(int32(len(pool.Cells)), 0, cell.Weight)
			cell.Context += int32(len(pool.Contexts))
			cell.Stack = stack.ID(len(stacks))
			stacks = append(stacks, frames)
			pool.Cells = append(pool.Cells, cell)
		}
		pool.Contexts = append(pool.Contexts, run.Contexts...)
		pool.Frames = append(pool.Frames, run.Frames...)
		if pool.Cut == "" && run.Cut != "" {
			pool.Cut = "in one of the runs, " + run.Cut
		}
		if i == 0 {
			pool.Loss = run.Loss
		} else {
			pool.Loss = loss.Together(pool.Loss, run.Loss)
		}
	}
	pool.Stacks = func(id stack.ID) []stack.LocationID { return stacks[id] }
	rest := pool.Frames
	for _, run := range runs {
		run.Frames, rest = rest[:len(run.Frames)], rest[len(run.Frames):]
	}
	return pool
}

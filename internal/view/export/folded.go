// Package export writes profiles as folded stacks and for the Firefox Profiler.
package export

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

func label(f aggregate.Function) string {
	if f.Kind == stack.Inlined {
		return safe.Text(f.Name) + " (inlined)"
	}
	return safe.Text(f.Name)
}

// Folded writes a line for each distinct stack: the command and the functions from the
// outermost on, joined by semicolons, then a space and the number of samples.
func Folded(w io.Writer, p *aggregate.Profile) error {
	var paths aggregate.Paths
	ends := paths.Add(p, true)
	names := make([]string, len(paths.Functions))
	for i, f := range paths.Functions {
		names[i] = strings.ReplaceAll(label(f), ";", ":")
	}
	byStep := map[int32]uint64{}
	for i, end := range ends {
		byStep[end] += p.Cells[i].Samples
	}
	byText := make(map[string]uint64, len(byStep)) // namesakes share a line
	var frames []string
	for end, samples := range byStep {
		frames = frames[:0]
		for at := end; at >= 0; at = paths.Steps[at].Caller {
			frames = append(frames, names[paths.Steps[at].Function])
		}
		slices.Reverse(frames)
		byText[strings.Join(frames, ";")] += samples
	}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		if _, err := io.WriteString(w, text+" "+strconv.FormatUint(byText[text], 10)+"\n"); err != nil {
			return err
		}
	}
	return nil
}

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
// Labels follow the functions, as name=value.
func Folded(w io.Writer, p *aggregate.Profile) error {
	return fold(w, p, func(w aggregate.Weight) uint64 { return w.Samples })
}

// FoldedWeights is Folded with the sum of the periods in place of the number of samples.
func FoldedWeights(w io.Writer, p *aggregate.Profile) error {
	return fold(w, p, func(w aggregate.Weight) uint64 { return w.Period })
}

// A leaf is a stack with its labels, as text.
type leaf struct {
	step   int32
	labels string
}

func foldLabels(c *aggregate.Context) (text string) {
	for name, value := range c.Labels.All() {
		text += ";" + strings.ReplaceAll(safe.Text(name+"="+value), ";", ":")
	}
	return text
}

func fold(w io.Writer, p *aggregate.Profile, amount func(aggregate.Weight) uint64) error {
	var paths aggregate.Paths
	ends := paths.Add(p, true)
	names := make([]string, len(paths.Functions))
	for i, f := range paths.Functions {
		names[i] = strings.ReplaceAll(label(f), ";", ":")
	}
	byStep := map[leaf]uint64{}
	for i, end := range ends {
		cell := &p.Cells[i]
		byStep[leaf{end, foldLabels(&p.Contexts[cell.Context])}] += amount(cell.Weight)
	}
	byText := make(map[string]uint64, len(byStep)) // namesakes share a line
	var frames []string
	for end, samples := range byStep {
		frames = frames[:0]
		for at := end.step; at >= 0; at = paths.Steps[at].Caller {
			frames = append(frames, names[paths.Steps[at].Function])
		}
		slices.Reverse(frames)
		byText[strings.Join(frames, ";")+end.labels] += samples
	}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		if _, err := io.WriteString(w, text+" "+strconv.FormatUint(byText[text], 10)+"\n"); err != nil {
			return err
		}
	}
	return nil
}

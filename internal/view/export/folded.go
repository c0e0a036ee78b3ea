// Package export writes profiles as folded stacks and for the Firefox Profiler.
package export

import (
	"bufio"
	"cmp"
	"io"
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

func fold(w io.Writer, p *aggregate.Profile, amount func(aggregate.Weight) uint64) error {
	f := newFolder(p)
	order := make([]int32, len(p.Cells))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, f.compare)
	out := bufio.NewWriterSize(w, 64<<10)
	var sum uint64
	for i, cell := range order {
		sum += amount(p.Cells[cell].Weight)
		if i+1 < len(order) && f.compare(cell, order[i+1]) == 0 { // Namesakes share a line.
			continue
		}
		if _, err := out.Write(f.appendLine(out.AvailableBuffer(), cell, sum)); err != nil {
			return err
		}
		sum = 0
	}
	return out.Flush()
}

// A folder puts stacks in the order of their lines, without making all the lines first.
type folder struct {
	*aggregate.Profile
	frames   []word // by frame
	commands []word // by context
	labels   []word // by context: all of its labels as one word, which may be empty
	texts    []string
}

// A word is a name, as its ranks among all names: where it ends a line, and where a semicolon follows it.
type word struct{ last, inner int32 }

func withoutSemicolons(text string) string { return strings.ReplaceAll(text, ";", ":") }

func foldLabels(c *aggregate.Context) string {
	var labels []string
	for name, value := range c.Labels.All() {
		labels = append(labels, withoutSemicolons(safe.Text(name+"="+value)))
	}
	return strings.Join(labels, ";")
}

func newFolder(p *aggregate.Profile) *folder {
	functions, byFrame := p.Functions()
	var names []string
	for _, function := range functions {
		names = append(names, withoutSemicolons(label(function)))
	}
	for i := range p.Contexts {
		names = append(names, withoutSemicolons(safe.Text(p.Contexts[i].Comm)))
	}
	for i := range p.Contexts {
		names = append(names, foldLabels(&p.Contexts[i]))
	}
	f := &folder{Profile: p, frames: make([]word, len(byFrame))}
	words := f.rankAll(names)
	for i, function := range byFrame {
		f.frames[i] = words[function]
	}
	f.commands = words[len(functions):]
	f.labels = f.commands[len(p.Contexts):]
	return f
}

func (f *folder) rankAll(names []string) []word {
	for _, name := range names {
		f.texts = append(f.texts, name, name+";")
	}
	slices.Sort(f.texts)
	f.texts = slices.Compact(f.texts)
	words := make([]word, len(names))
	for i, name := range names {
		last, _ := slices.BinarySearch(f.texts, name)
		inner, _ := slices.BinarySearch(f.texts, name+";")
		words[i] = word{int32(last), int32(inner)}
	}
	return words
}

// A line is the words of a cell that follow its command. They count down to end.
type line struct {
	frames []stack.LocationID
	labels word
	end    int // -1 if the labels follow the frames, and otherwise 0
}

func (f *folder) line(cell *aggregate.Cell) line {
	l := line{frames: f.Stacks(cell.Stack), labels: f.labels[cell.Context]}
	if f.texts[l.labels.last] != "" {
		l.end = -1
	}
	return l
}

// rank returns that of one of a line's words.
func (f *folder) rank(l *line, i int) int32 {
	switch {
	case i < 0:
		return l.labels.last
	case i == l.end:
		return f.frames[l.frames[i]].last
	}
	return f.frames[l.frames[i]].inner
}

func (f *folder) compare(a, b int32) int {
	x, y := &f.Cells[a], &f.Cells[b]
	if order := cmp.Compare(f.commands[x.Context].inner, f.commands[y.Context].inner); order != 0 {
		return order
	}
	xs, ys := f.line(x), f.line(y)
	for i, j := len(xs.frames)-1, len(ys.frames)-1; i >= xs.end && j >= ys.end; i, j = i-1, j-1 {
		if order := cmp.Compare(f.rank(&xs, i), f.rank(&ys, j)); order != 0 {
			return order
		}
	}
	return 0
}

func (f *folder) appendLine(text []byte, index int32, amount uint64) []byte {
	cell := &f.Cells[index]
	text = append(text, f.texts[f.commands[cell.Context].inner]...)
	l := f.line(cell)
	for i := len(l.frames) - 1; i >= l.end; i-- {
		text = append(text, f.texts[f.rank(&l, i)]...)
	}
	return append(strconv.AppendUint(append(text, ' '), amount, 10), '\n')
}

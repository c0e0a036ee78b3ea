package browser

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gdamore/tcell/v2"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/record"
)

// A figure is a column of numbers, repeated for each event.
type figure struct {
	title string
	width int
	value func(row *aggregate.Row, event int) uint64
	share bool
	time  bool
}

func (p *profilePage) figures() []figure {
	self := func(r *aggregate.Row, e int) uint64 { return r.Self[e].Period }
	children := func(r *aggregate.Row, e int) uint64 { return r.Children[e].Period }
	samples := func(r *aggregate.Row, e int) uint64 { return r.Self[e].Samples }
	figures := []figure{{title: "Overhead", width: 9, value: self, share: true}}
	if p.histogram.Children {
		figures = []figure{
			{title: "Children", width: 9, value: children, share: true},
			{title: "Self", width: 8, value: self, share: true},
		}
	}
	if p.histogram.Waits() && (p.Live == nil || p.Live.Zero) {
		shown := func(r *aggregate.Row, e int) uint64 { return r.Weights()[e].Period }
		figures = append(figures, figure{title: "Time", width: 12, value: shown, time: true})
	}
	if p.Layout.Samples {
		figures = append(figures, figure{title: "Samples", width: 10, value: samples})
	}
	if p.Layout.Periods {
		figures = append(figures, figure{title: "Period", width: 15, value: self})
	}
	return figures
}

// labelWidths shares out the room, taking from whichever column is widest. A symbol may be thrice as wide as
// the others, and those give way even later if they are of an ordinary width.
func (p *profilePage) labelWidths(room int) []int {
	const ordinary = len("ld-linux-x86-64.so.2")
	keys := p.Shape.Keys
	widths := make([]int, len(keys))
	total := 0
	last := 0 // the last column that is shown, which gets any spare room
	for i, key := range keys {
		if !slices.Contains(p.Layout.Hidden, key) {
			widths[i] = min(max(p.widths[i], len(key.Title())), max(room, 1))
			total += widths[i] + 2
			last = i
		}
	}
	weight := func(i int) int {
		if keys[i].NamesFunction() {
			return widths[i]
		}
		if widths[i] <= ordinary {
			return 3 * widths[i] / 2
		}
		return 3 * widths[i]
	}
	for ; total > room; total-- {
		widest := last
		for i := range widths {
			if weight(i) > weight(widest) {
				widest = i
			}
		}
		widths[widest] = max(0, widths[widest]-1)
	}
	widths[last] += room - total
	return widths
}

func (p *profilePage) draw(c *canvas) {
	p.drawTitle(c)
	figures := p.figures()
	c.Put(" ", c.plain)
	for _, f := range figures {
		c.Put(fmt.Sprintf("%*s", f.width*len(p.histogram.Events), f.title), c.strong)
	}
	widths := p.labelWidths(max(0, c.Width-c.X))
	for i, key := range p.Shape.Keys {
		c.column(shorten.Clip(key.Title(), widths[i]), widths[i], c.strong)
	}
	c.NewLine()
	from, to := p.cursor.show(len(p.lines), c.Height-c.Y)
	if from == to {
		c.Put("  "+p.whyEmpty(), c.faint)
	}
	shown := p.lines[from:to]
	labels := p.fitLabels(shown, widths)
	branches := p.fitBranches(shown, c.Width)
	for i, l := range shown {
		c.Selected = from+i == p.cursor.at
		if l.depth > 0 {
			p.drawBranch(c, l, branches[i])
		} else {
			c.Put(l.mark(), c.faint)
			p.drawFigures(c, l.row, figures)
			for k, key := range p.Shape.Keys {
				style := c.plain
				if key == aggregate.Symbol {
					style = c.frameStyle(l.frame)
				}
				c.column(labels[k][i], widths[k], style)
			}
		}
		c.NewLine()
	}
}

func (c *canvas) column(text string, width int, style tcell.Style) {
	if width > 0 {
		end := c.X + 2 + width
		c.Put("  "+text, style)
		c.PadTo(end, style)
	}
}

func (c *canvas) frameStyle(f *stack.Frame) tcell.Style {
	if f.Mode == record.ModeKernel {
		return c.kernel
	}
	return c.plain
}

func (l line) mark() string {
	switch {
	case l.isOpen:
		return "-"
	case l.opens:
		return "+"
	}
	return " "
}

func (p *profilePage) whyEmpty() string {
	switch {
	case p.search != "" || len(p.zooms) > 0:
		return "Nothing matches. Press Esc to widen the view."
	case p.Live != nil:
		return "Waiting for samples."
	}
	return "There are no samples to show."
}

func (p *profilePage) drawTitle(c *canvas) {
	title := p.Tables[p.table].Title
	if len(p.Tables) > 1 {
		title += fmt.Sprintf(" (%d of %d)", p.table+1, len(p.Tables))
	}
	if p.Live == nil {
		total := aggregate.Weight{}
		for _, w := range p.histogram.Totals {
			total.Samples += w.Samples
			total.Period += w.Period
		}
		title += fmt.Sprintf(": %d samples, event count %d", total.Samples, total.Period)
	}
	c.title(title, p.Name)
	if p.Live != nil {
		style := c.plain
		if p.snapshot.Lossy {
			style = c.warning
		}
		for _, part := range wrap(safe.Text(p.snapshot.Status), max(2, c.Width-2)) {
			c.Put(" "+part, style)
			c.NewLine()
		}
	}
	if states := p.states(); len(states) > 0 {
		c.Put(" Showing: "+strings.Join(states, ", "), c.source)
		c.NewLine()
	}
}

// states names each way in which the user has changed what is shown.
func (p *profilePage) states() []string {
	var states []string
	if p.frozen {
		states = append(states, "frozen")
	}
	if p.Live != nil && p.Live.Zero {
		states = append(states, "no decay")
	}
	if p.Live != nil && !p.Live.Zero && p.Layout.Samples {
		states = append(states, "sample counts that decay")
	}
	if p.bySelf {
		states = append(states, "sorted by Self")
	}
	if p.Shape.Relative {
		states = append(states, "relative shares")
	}
	if p.search != "" {
		states = append(states, fmt.Sprintf("matching %q", p.search))
	}
	for _, z := range p.zooms {
		states = append(states, z.label)
	}
	return states
}

func (p *profilePage) drawFigures(c *canvas, row *aggregate.Row, figures []figure) {
	for _, f := range figures {
		for event, total := range p.histogram.Totals {
			value := f.value(row, event)
			if f.share {
				share := percent(value, total.Period)
				c.Put(fmt.Sprintf("%*.2f%%", f.width-1, share), c.heat(share))
			} else if f.time {
				c.Put(fmt.Sprintf("%*s", f.width, unit.Time(value)), c.plain)
			} else {
				c.Put(fmt.Sprintf("%*d", f.width, value), c.plain)
			}
		}
	}
}

// fitLabels returns the text of each key's column, by line.
func (p *profilePage) fitLabels(lines []line, widths []int) [][]string {
	labels := make([][]string, len(widths))
	for k, width := range widths {
		names := make([]string, len(lines))
		for i, l := range lines {
			if !p.Layout.Hierarchy || k == l.level {
				names[i] = safe.Text(l.row.Labels[k])
			}
		}
		labels[k] = shorten.Names(names, slices.Repeat([]int{width}, len(lines)))
	}
	return labels
}

func (p *profilePage) fitBranches(lines []line, width int) []string {
	names := make([]string, len(lines))
	widths := make([]int, len(lines))
	for i, l := range lines {
		if l.depth > 0 {
			names[i] = safe.Text(p.frameName(l.frame))
			widths[i] = max(0, width-indent(l, width)-p.valueWidth()-3)
		}
	}
	return shorten.Names(names, widths)
}

// indent leaves half of the screen to the name, however deep the tree.
func indent(l line, width int) int { return min(2+2*l.depth, width/2) }

func (p *profilePage) valueWidth() int {
	if p.Layout.CallGraph.Value == text.Period {
		return 13
	}
	return 7
}

func (p *profilePage) drawBranch(c *canvas, l line, name string) {
	c.PadTo(indent(l, c.Width), c.plain)
	c.Put(l.mark()+" ", c.faint)
	value := ""
	style := c.plain
	if l.node != nil {
		share := percent(l.node.Total.Period, l.whole)
		style = c.heat(share)
		value = [...]string{
			text.Percent: fmt.Sprintf("%.2f%%", share),
			text.Period:  strconv.FormatUint(l.node.Total.Period, 10),
			text.Count:   strconv.FormatUint(l.node.Total.Samples, 10),
		}[p.Layout.CallGraph.Value]
	}
	c.Put(fmt.Sprintf("%*s ", p.valueWidth(), value), style)
	c.Put(name, c.frameStyle(l.frame))
}

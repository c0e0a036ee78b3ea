package browser

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gdamore/tcell/v2"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/record"
)

// A figure is a column of numbers, repeated for each event.
type figure struct {
	title string
	width int
	value func(row *aggregate.Row, event int) uint64
	share bool
}

func (p *profilePage) figures() []figure {
	self := func(r *aggregate.Row, e int) uint64 { return r.Self[e].Period }
	figures := []figure{{"Overhead", 9, self, true}}
	if p.histogram.Children {
		figures = []figure{{"Children", 9, func(r *aggregate.Row, e int) uint64 { return r.Children[e].Period }, true}, {"Self", 8, self, true}}
	}
	if p.Layout.Samples {
		figures = append(figures, figure{"Samples", 10, func(r *aggregate.Row, e int) uint64 { return r.Self[e].Samples }, false})
	}
	if p.Layout.Periods {
		figures = append(figures, figure{"Period", 15, self, false})
	}
	return figures
}

// labelWidths shares out the room, taking from whichever column is widest. A symbol may be thrice as wide as
// the others, and those give way even later if they are of an ordinary width.
func (p *profilePage) labelWidths(room int) []int {
	const ordinary = len("ld-linux-x86-64.so.2")
	keys := p.Shape.Keys
	widths, total, last := make([]int, len(keys)), 0, 0
	for i, key := range keys {
		if !slices.Contains(p.Layout.Hidden, key) {
			widths[i] = min(max(p.widths[i], len(key.Title())), max(room, 1))
			total, last = total+widths[i]+2, i
		}
	}
	weight := func(i int) int {
		if keys[i] == aggregate.Symbol {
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
	c.put(" ", c.plain)
	for _, f := range figures {
		c.put(fmt.Sprintf("%*s", f.width*len(p.histogram.Events), f.title), c.strong)
	}
	widths := p.labelWidths(max(0, c.width-c.x))
	for i, key := range p.Shape.Keys {
		c.column(clip(key.Title(), widths[i]), widths[i], c.strong)
	}
	c.newLine()
	from, to := p.cursor.show(len(p.lines), c.height-c.y)
	if from == to {
		c.put("  "+p.whyEmpty(), c.faint)
	}
	shown := p.lines[from:to]
	labels, branches := p.fitLabels(shown, widths), p.fitBranches(shown, c.width)
	for i, l := range shown {
		if c.selected = from+i == p.cursor.at; l.depth > 0 {
			p.drawBranch(c, l, branches[i])
		} else {
			c.put(l.mark(), c.faint)
			p.drawFigures(c, l.row, figures)
			for k, key := range p.Shape.Keys {
				style := c.plain
				if key == aggregate.Symbol {
					style = c.frameStyle(l.frame)
				}
				c.column(labels[k][i], widths[k], style)
			}
		}
		c.newLine()
	}
}

func (c *canvas) column(text string, width int, style tcell.Style) {
	if end := c.x + 2 + width; width > 0 {
		c.put("  "+text, style)
		c.padTo(end, style)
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
	var states []string
	if p.Live == nil {
		total := aggregate.Weight{}
		for _, w := range p.histogram.Totals {
			total.Samples, total.Period = total.Samples+w.Samples, total.Period+w.Period
		}
		title += fmt.Sprintf(": %d samples, event count %d", total.Samples, total.Period)
	}
	for _, state := range []struct {
		holds bool
		text  string
	}{{p.frozen, "frozen"}, {p.Live != nil && p.Live.Zero, "no decay"}, {p.Shape.Relative, "relative shares"}, {p.search != "", fmt.Sprintf("matching %q", p.search)}} {
		if state.holds {
			states = append(states, state.text)
		}
	}
	for _, z := range p.zooms {
		states = append(states, z.label)
	}
	c.title(title, p.Name)
	if p.Live != nil {
		style := c.plain
		if p.snapshot.Lossy {
			style = c.warning
		}
		for _, part := range wrap(safe.Text(p.snapshot.Status), max(2, c.width-2)) {
			c.put(" "+part, style)
			c.newLine()
		}
	}
	if len(states) > 0 {
		c.put(" Showing: "+strings.Join(states, ", "), c.source)
		c.newLine()
	}
}

func (p *profilePage) drawFigures(c *canvas, row *aggregate.Row, figures []figure) {
	for _, f := range figures {
		for event, total := range p.histogram.Totals {
			if value := f.value(row, event); f.share {
				share := percent(value, total.Period)
				c.put(fmt.Sprintf("%*.2f%%", f.width-1, share), c.heat(share))
			} else {
				c.put(fmt.Sprintf("%*d", f.width, value), c.plain)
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
			names[i] = safe.Text(l.row.Labels[k])
		}
		labels[k] = distinguish(names, slices.Repeat([]int{width}, len(lines)))
	}
	return labels
}

func (p *profilePage) fitBranches(lines []line, width int) []string {
	names, widths := make([]string, len(lines)), make([]int, len(lines))
	for i, l := range lines {
		if l.depth > 0 {
			names[i], widths[i] = safe.Text(p.frameName(l.frame)), max(0, width-indent(l, width)-p.valueWidth()-3)
		}
	}
	return distinguish(names, widths)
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
	c.padTo(indent(l, c.width), c.plain)
	c.put(l.mark()+" ", c.faint)
	value, style := "", c.plain
	if l.node != nil {
		share := percent(l.node.Total.Period, l.whole)
		style = c.heat(share)
		value = [...]string{
			text.Percent: fmt.Sprintf("%.2f%%", share),
			text.Period:  strconv.FormatUint(l.node.Total.Period, 10),
			text.Count:   strconv.FormatUint(l.node.Total.Samples, 10),
		}[p.Layout.CallGraph.Value]
	}
	c.put(fmt.Sprintf("%*s ", p.valueWidth(), value), style)
	c.put(name, c.frameStyle(l.frame))
}

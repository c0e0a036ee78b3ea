package programs

import (
	"fmt"

	"github.com/gdamore/tcell/v2"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

// headingLine is the place of the headings among a table's lines. They follow the summary.
const headingLine = 1

// Live is a table that fills a terminal, and that keys sort. It is a [terminal.View].
type Live struct {
	Order     Order
	Remaining int // the intervals to show before the view ends

	latest *result.ProgramInterval
	quit   bool
}

// Show replaces the table with that of the next interval.
func (l *Live) Show(next result.ProgramInterval) {
	l.latest = &next
	l.Remaining--
}

// Lines returns the table as it stands.
func (l *Live) Lines() []string {
	if l.latest == nil {
		return []string{"Measuring..."}
	}
	return Lines(*l.latest, l.Order)
}

// Draw shows as many lines as fit above the footer.
func (l *Live) Draw(c *terminal.Canvas) {
	lines := l.Lines()
	footer := fmt.Sprintf("by %s; sort by (c)pu, (r)uns, (t)ime, (m)isses; (q)uit", l.Order)
	room := max(0, c.Height-1)
	if len(lines) > room {
		footer = fmt.Sprintf("%d more; %s", len(lines)-room, footer)
		lines = lines[:room]
	}
	for i, line := range lines {
		c.Selected = i == headingLine
		c.Put(line, tcell.StyleDefault)
		c.NewLine()
	}
	c.MoveTo(room)
	c.Put(footer, tcell.StyleDefault)
}

// Press quits, or sorts by the order whose name starts with the key.
func (l *Live) Press(key string) {
	if key == "q" || key == "Ctrl-C" || key == `Ctrl-\` {
		l.quit = true
	}
	for _, order := range Orders() {
		if key == string(order[:1]) {
			l.Order = order
		}
	}
}

// Done reports whether the user has quit, or no interval remains.
func (l *Live) Done() bool { return l.quit || l.Remaining == 0 }

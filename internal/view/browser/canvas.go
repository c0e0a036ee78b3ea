package browser

import (
	"strings"

	"github.com/gdamore/tcell/v2"

	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

// A palette uses only the terminal's own colours, which suit its background.
type palette struct {
	plain, strong, faint, bar          tcell.Style
	hot, warm, warning, kernel, source tcell.Style
}

func newPalette(colours bool) palette {
	plain := tcell.StyleDefault
	in := func(colour tcell.Color) tcell.Style {
		if colours {
			return plain.Foreground(colour)
		}
		return plain
	}
	return palette{
		plain:   plain,
		strong:  plain.Bold(true),
		faint:   plain.Dim(true),
		bar:     in(tcell.ColorTeal).Reverse(true),
		hot:     in(tcell.ColorMaroon).Bold(true),
		warm:    in(tcell.ColorGreen),
		warning: in(tcell.ColorOlive),
		kernel:  in(tcell.ColorPurple),
		source:  in(tcell.ColorTeal),
	}
}

// heat returns the style of a share, at perf's thresholds.
func (p *palette) heat(percent float64) tcell.Style {
	switch {
	case percent >= 5:
		return p.hot
	case percent >= 0.5:
		return p.warm
	}
	return p.plain
}

// A canvas is the screen with the browser's styles.
type canvas struct {
	*terminal.Canvas
	palette
}

// title draws a bar, whose right part goes first when space is short.
func (c *canvas) title(left, right string) {
	c.Put(" "+shorten.Name(safe.Text(left), c.Width-2), c.bar)
	if start := c.Width - terminal.Cells(right) - 1; start > c.X+1 {
		c.PadTo(start, c.bar)
		c.Put(right, c.bar)
	}
	c.PadTo(c.Width, c.bar)
	c.NewLine()
}

// hints draws as many as fit of "key meaning" pairs, which are separated by commas.
func (c *canvas) hints(list string) {
	for hint := range strings.SplitSeq(list, ", ") {
		key, meaning, _ := strings.Cut(hint, " ")
		if c.X+terminal.Cells(hint) < c.Width {
			c.Put(" "+key, c.strong)
			c.Put(" "+meaning+" ", c.faint)
		}
	}
}

// A cursor is a place in a list that scrolls.
type cursor struct {
	at     int // the selected line
	first  int // the first line in sight
	height int // how many lines are in sight
}

// move acts on a key that moves, in a list of n lines.
func (c *cursor) move(key string, n int) bool {
	switch key {
	case "Up":
		c.at--
	case "Down":
		c.at++
	case "PgUp":
		c.at -= c.height
		c.first -= c.height
	case "PgDn", " ":
		c.at += c.height
		c.first += c.height
	case "Home":
		c.at = 0
	case "End":
		c.at = n
	default:
		return false
	}
	c.at = max(0, min(c.at, n-1))
	return true
}

// show returns the lines to draw, out of n. A cursor that has jumped out of sight is centred.
func (c *cursor) show(n, height int) (from, to int) {
	c.height = max(1, height)
	c.at = max(0, min(c.at, n-1))
	if c.at < c.first-1 || c.at > c.first+c.height {
		c.first = c.at - c.height/2
	}
	c.first = max(0, min(max(c.first, c.at-c.height+1), c.at, n-c.height))
	return c.first, min(n, c.first+c.height)
}

package browser

import (
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"github.com/sideband-perf/sideband/internal/safe"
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
		plain: plain, strong: plain.Bold(true), faint: plain.Dim(true), bar: in(tcell.ColorTeal).Reverse(true),
		hot: in(tcell.ColorMaroon).Bold(true), warm: in(tcell.ColorGreen), warning: in(tcell.ColorOlive),
		kernel: in(tcell.ColorPurple), source: in(tcell.ColorTeal),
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

// A canvas writes text from left to right, and drops what lies outside it.
type canvas struct {
	palette
	screen        tcell.Screen
	width, height int
	x, y          int
	selected      bool // the line is under the cursor
}

func (c *canvas) moveTo(y int) { c.x, c.y, c.selected = 0, y, false }

// newLine ends a line. The selected one is marked to its end.
func (c *canvas) newLine() {
	if c.selected {
		c.padTo(c.width, c.plain)
	}
	c.moveTo(c.y + 1)
}

// put is the only way onto the screen, so no text can act on the terminal.
func (c *canvas) put(text string, style tcell.Style) {
	if c.selected {
		style = c.plain.Reverse(true)
	}
	for text = safe.Text(text); text != "" && c.y < c.height && c.x < c.width; {
		var cluster string
		var cells int
		if cluster, text, cells, _ = uniseg.FirstGraphemeClusterInString(text, -1); cells > 0 && c.x+cells <= c.width {
			c.screen.Put(c.x, c.y, cluster, style)
		}
		c.x += cells
	}
}

func (c *canvas) padTo(x int, style tcell.Style) { c.put(strings.Repeat(" ", max(0, x-c.x)), style) }

// title draws a bar, whose right part goes first when space is short.
func (c *canvas) title(left, right string) {
	c.put(" "+shorten(safe.Text(left), c.width-2), c.bar)
	if start := c.width - cells(right) - 1; start > c.x+1 {
		c.padTo(start, c.bar)
		c.put(right, c.bar)
	}
	c.padTo(c.width, c.bar)
	c.newLine()
}

// hints draws as many as fit of "key meaning" pairs, which are separated by commas.
func (c *canvas) hints(list string) {
	for hint := range strings.SplitSeq(list, ", ") {
		if key, meaning, _ := strings.Cut(hint, " "); c.x+cells(hint) < c.width {
			c.put(" "+key, c.strong)
			c.put(" "+meaning+" ", c.faint)
		}
	}
}

// cells returns the width of a text as put draws it.
func cells(text string) int {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return len(text)
	}
	return uniseg.StringWidth(safe.Text(text))
}

// A cursor is a place in a list that scrolls.
type cursor struct {
	at, first, height int
}

// move acts on a key that moves, in a list of n lines.
func (c *cursor) move(key string, n int) bool {
	switch key {
	case "Up":
		c.at--
	case "Down":
		c.at++
	case "PgUp":
		c.at, c.first = c.at-c.height, c.first-c.height
	case "PgDn", " ":
		c.at, c.first = c.at+c.height, c.first+c.height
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
	c.height, c.at = max(1, height), max(0, min(c.at, n-1))
	if c.at < c.first-1 || c.at > c.first+c.height {
		c.first = c.at - c.height/2
	}
	c.first = max(0, min(max(c.first, c.at-c.height+1), c.at, n-c.height))
	return c.first, min(n, c.first+c.height)
}

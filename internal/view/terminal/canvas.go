package terminal

import (
	"os"
	"strings"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"

	"github.com/sideband-perf/sideband/internal/text/safe"
)

// A Canvas writes text from left to right, and drops what lies outside it.
type Canvas struct {
	Width, Height int  // a view may lower Height to keep the last lines for itself
	X, Y          int  // where the next text goes
	Selected      bool // the rest of this line is drawn in reverse video

	screen tcell.Screen
}

// HasColours reports whether the terminal has colours and the user wants them.
func (c *Canvas) HasColours() bool { return os.Getenv("NO_COLOR") == "" && c.screen.Colors() >= 8 }

// MoveTo goes to the start of a line.
func (c *Canvas) MoveTo(y int) {
	c.X, c.Y = 0, y
	c.Selected = false
}

// NewLine ends a line. A selected one is marked to its end.
func (c *Canvas) NewLine() {
	if c.Selected {
		c.PadTo(c.Width, tcell.StyleDefault)
	}
	c.MoveTo(c.Y + 1)
}

// Put writes text, with its control characters escaped. It is the only way onto the screen, so no text can act on
// the terminal.
func (c *Canvas) Put(text string, style tcell.Style) {
	if c.Selected {
		style = tcell.StyleDefault.Reverse(true)
	}
	text = safe.Text(text)
	for text != "" && c.Y < c.Height && c.X < c.Width {
		cluster, rest, cells, _ := uniseg.FirstGraphemeClusterInString(text, -1)
		if cells > 0 && c.X+cells <= c.Width {
			c.screen.Put(c.X, c.Y, cluster, style)
		}
		c.X += cells
		text = rest
	}
}

// PadTo writes spaces up to a column.
func (c *Canvas) PadTo(x int, style tcell.Style) { c.Put(strings.Repeat(" ", max(0, x-c.X)), style) }

// ShowCursor puts the terminal's cursor where the next text would go.
func (c *Canvas) ShowCursor() { c.screen.ShowCursor(c.X, c.Y) }

// Cells returns the width of a text as Put draws it.
func Cells(text string) int {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return len(text)
	}
	return uniseg.StringWidth(safe.Text(text))
}

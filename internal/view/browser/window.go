// Package browser shows profiles and annotated code on a terminal, with perf's keys.
package browser

import (
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

// A page fills the screen, but for the last line.
type page interface {
	draw(c *canvas)
	// press acts on a key, named as for [terminal.View], and reports whether it knows it.
	press(key string) bool
	hints() string
	help() string
}

// window is a stack of pages, of which the last is shown.
type window struct {
	notices func() []string
	seen    int // how many of the notices the user has read
	pages   []page
	message string // in place of the hints, until the next key
	prompt  *prompt
}

// A prompt is a line that is being typed.
type prompt struct {
	label  string
	text   []rune
	change func(text string) // after each key, and with "" if the user gives up
}

func (w *window) push(p page) { w.pages = append(w.pages, p) }
func (w *window) pop()        { w.pages = w.pages[:len(w.pages)-1] }
func (w *window) top() page   { return w.pages[len(w.pages)-1] }

// Done reports whether the user has left the last page.
func (w *window) Done() bool { return len(w.pages) == 0 }

// Press gives a key to the prompt or the page, and acts on those that all pages share.
func (w *window) Press(key string) {
	w.message = ""
	_, reading := w.top().(*pager)
	switch {
	case key == "Ctrl-C":
		w.pages = nil
	case w.prompt != nil:
		w.edit(key)
	case w.top().press(key):
	case key == "q":
		w.pop()
	case key == "Esc" || key == "Left":
		if len(w.pages) > 1 {
			w.pop()
		}
	case reading:
	case key == "?" || key == "h" || key == "F1":
		w.read("Keys", w.top().help()+commonHelp)
	case key == "l":
		w.readNotices()
	default:
		w.message = "That key does nothing here. Press ? for those that do."
	}
}

const commonHelp = `
Up Down PgUp PgDn Space Home End   move
l            show the warnings
? h F1       show this help
Ctrl-Z       suspend
q            leave this view; Ctrl-C leaves them all`

func (w *window) edit(key string) {
	p := w.prompt
	switch typed := []rune(key); {
	case key == "Enter":
		w.prompt = nil
	case key == "Esc":
		w.prompt = nil
		p.text = nil
	case key == "Ctrl-U":
		p.text = nil
	case key == "Backspace":
		p.text = p.text[:max(0, len(p.text)-1)]
	case len(typed) == 1:
		p.text = append(p.text, typed[0])
	}
	p.change(string(p.text))
}

// Draw shows the top page, and under it the prompt, the message or the hints.
func (w *window) Draw(screen *terminal.Canvas) {
	c := &canvas{Canvas: screen, palette: newPalette(screen.HasColours())}
	fullHeight := c.Height
	// The end of a message is what to do about it, so it gets the lines that it needs.
	message := wrap(safe.Text(w.message), c.Width)
	message = message[:min(len(message), max(1, c.Height/2))]
	c.Height -= len(message)
	if _, reading := w.top().(*pager); !reading {
		w.drawNotice(c)
	}
	w.top().draw(c)
	c.Height = fullHeight
	c.MoveTo(c.Height - len(message))
	switch {
	case w.prompt != nil:
		c.Put(w.prompt.label, c.strong)
		c.Put(string(w.prompt.text), c.plain)
		c.ShowCursor()
	case w.message != "":
		for _, line := range message {
			c.Put(line, c.warning)
			c.NewLine()
		}
	default:
		c.hints(w.top().hints())
	}
}

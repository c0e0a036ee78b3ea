package browser

import (
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
)

// pager is a page of plain text.
type pager struct {
	title, text string
	lines       []string // wrapped, as last drawn
	cursor      cursor
}

func (w *window) read(title, text string) { w.push(&pager{title: title, text: text}) }

func (w *window) readNotices() {
	if notices := w.notices(); len(notices) > 0 {
		w.seen = len(notices)
		w.read("Warnings", strings.Join(notices, "\n\n"))
	} else {
		w.message = "There are no warnings."
	}
}

// drawNotice takes the canvas's last line for the first warning that is unread.
func (w *window) drawNotice(c *canvas) {
	notices := w.notices()[w.seen:]
	if len(notices) == 0 {
		return
	}
	label := " 1 warning (l): "
	if len(notices) > 1 {
		label = fmt.Sprintf(" %d warnings (l): ", len(notices))
	}
	c.MoveTo(c.Height - 1)
	c.Put(label, c.warning.Bold(true))
	c.Put(shorten.Clip(safe.Text(strings.Join(strings.Fields(notices[0]), " ")), c.Width-c.X), c.warning)
	c.Height--
	c.MoveTo(0)
}

func (p *pager) draw(c *canvas) {
	c.title(p.title, "")
	p.lines = nil
	for line := range strings.SplitSeq(safe.Lines(strings.ReplaceAll(p.text, "\t", "  ")), "\n") {
		p.lines = append(p.lines, wrap(line, max(2, c.Width-2))...)
	}
	p.cursor.height = max(1, c.Height-c.Y)
	p.cursor.at = max(0, min(p.cursor.at, len(p.lines)-p.cursor.height))
	for _, line := range p.lines[p.cursor.at:min(len(p.lines), p.cursor.at+p.cursor.height)] {
		c.Put(" "+line, c.plain)
		c.NewLine()
	}
}

// wrap breaks a line at spaces, or inside a word that has to be.
func wrap(line string, width int) (lines []string) {
	for {
		part := shorten.Head(line, width)
		if part == line || part == "" {
			return append(lines, line)
		}
		if space := strings.LastIndexByte(part, ' '); space > len(part)/2 {
			part = part[:space+1]
		}
		lines = append(lines, part)
		line = line[len(part):]
	}
}

func (p *pager) press(key string) bool { return p.cursor.move(key, len(p.lines)) }
func (p *pager) help() string          { return "" }

func (p *pager) hints() string {
	if p.cursor.at+p.cursor.height < len(p.lines) {
		return "q back, Space more"
	}
	return "q back"
}

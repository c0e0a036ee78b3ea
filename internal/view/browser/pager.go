package browser

import (
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/safe"
)

// pager is a page of plain text.
type pager struct {
	title, text string
	lines       []string // wrapped, as last drawn
	cursor      cursor
}

func (t *terminal) read(title, text string) { t.push(&pager{title: title, text: text}) }

func (t *terminal) readNotices() {
	if notices := t.notices(); len(notices) > 0 {
		t.seen = len(notices)
		t.read("Warnings", strings.Join(notices, "\n\n"))
	} else {
		t.message = "There are no warnings."
	}
}

// drawNotice takes the canvas's last line for the first warning that is unread.
func (t *terminal) drawNotice(c *canvas) {
	notices := t.notices()[t.seen:]
	if len(notices) == 0 {
		return
	}
	label := " 1 warning (l): "
	if len(notices) > 1 {
		label = fmt.Sprintf(" %d warnings (l): ", len(notices))
	}
	c.moveTo(c.height - 1)
	c.put(label, c.warning.Bold(true))
	c.put(clip(safe.Text(strings.Join(strings.Fields(notices[0]), " ")), c.width-c.x), c.warning)
	c.height--
	c.moveTo(0)
}

func (p *pager) draw(c *canvas) {
	c.title(p.title, "")
	p.lines = nil
	for line := range strings.SplitSeq(safe.Lines(strings.ReplaceAll(p.text, "\t", "  ")), "\n") {
		p.lines = append(p.lines, wrap(line, max(2, c.width-2))...)
	}
	p.cursor.height = max(1, c.height-c.y)
	p.cursor.at = max(0, min(p.cursor.at, len(p.lines)-p.cursor.height))
	for _, line := range p.lines[p.cursor.at:min(len(p.lines), p.cursor.at+p.cursor.height)] {
		c.put(" "+line, c.plain)
		c.newLine()
	}
}

// wrap breaks a line at spaces, or inside a word that has to be.
func wrap(line string, width int) (lines []string) {
	for {
		part := head(line, width)
		if part == line || part == "" {
			return append(lines, line)
		}
		if space := strings.LastIndexByte(part, ' '); space > len(part)/2 {
			part = part[:space+1]
		}
		lines, line = append(lines, part), line[len(part):]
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

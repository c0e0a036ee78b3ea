package changes

import (
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/sideband-perf/sideband/internal/analysis/change"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// A style is a way to write paragraphs and tables.
type style struct {
	line    func(text string) string
	command func(label, command string) string
	table   func(table) string
}

// Text prints a report for a terminal.
func Text(w io.Writer, r *change.Report) error {
	return style{
		line:    func(text string) string { return safe.Text(text) + "\n" },
		command: func(label, command string) string { return label + safe.Text(command) + "\n" },
		table:   aligned,
	}.write(w, r)
}

// Markdown prints a report for a pull request.
func Markdown(w io.Writer, r *change.Report) error {
	return style{
		line:    func(text string) string { return "- " + escape(text) + "\n" },
		command: func(label, command string) string { return "- " + label + code(command) + "\n" },
		table:   piped,
	}.write(w, r)
}

func (s style) write(w io.Writer, r *change.Report) error {
	blocks := []string{
		s.command("Old: ", r.Commands[change.Old]) + s.command("New: ", r.Commands[change.New]) + s.line(summary(r)),
		s.table(measures(r)),
	}
	if lines := notes(r); len(lines) > 0 {
		blocks = append(blocks, s.lines(lines...))
	}
	if r.Profile != nil {
		blocks = append(blocks, s.lines(profileSummary(r.Profile)))
		if t := functions(r.Profile); len(t) > 1 {
			blocks = append(blocks, s.table(t))
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func (s style) lines(texts ...string) string {
	var b strings.Builder
	for _, text := range texts {
		b.WriteString(s.line(text))
	}
	return b.String()
}

func aligned(t table) string {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		row[0] = safe.Text(row[0])
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var b strings.Builder
	for _, row := range t {
		b.WriteString(row[0] + strings.Repeat(" ", widths[0]-uniseg.StringWidth(row[0])))
		last := len(row) - 1
		for i := 1; i < last; i++ {
			fmt.Fprintf(&b, "  %*s", widths[i], row[i])
		}
		b.WriteString("  " + row[last] + "\n")
	}
	return b.String()
}

func piped(t table) string {
	var b strings.Builder
	for i, row := range t {
		if strings.ContainsAny(row[0], markup+":") {
			row[0] = strings.ReplaceAll(code(row[0]), "|", `\|`)
		} else {
			row[0] = safe.Text(row[0])
		}
		if verdict := &row[len(row)-1]; i > 0 && *verdict != string(change.CannotTell) {
			*verdict = "**" + *verdict + "**"
		}
		b.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			b.WriteString("|---|" + strings.Repeat("--:|", len(row)-2) + "---|\n")
		}
	}
	return b.String()
}

// markup holds the characters that Markdown or a forge may act on.
const markup = "\\`*_[]<>|&~$#@!"

// code makes a code span. Only there does a forge leave alone an address, an @name, a #number and a :word:.
func code(text string) string {
	text = safe.Text(text)
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// escape keeps text from being read as Markdown or HTML.
func escape(text string) string {
	var b strings.Builder
	for _, r := range safe.Text(text) {
		if strings.ContainsRune(markup, r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}

// Package exposition writes metrics in Prometheus's text format.
package exposition

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ContentType names the format in HTTP.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Page gathers metrics in any order. The zero value is empty.
type Page struct {
	families []*Family
}

// Family is the series of one name. Without any it is not written.
type Family struct {
	name, help string
	lines      []byte
}

// Family starts a metric: a counter if the name ends in _total, and otherwise a gauge.
func (p *Page) Family(name, help string) *Family {
	f := &Family{name: name, help: help}
	p.families = append(p.families, f)
	return f
}

// Add adds a series. Labels are names and values in turn; an empty value is no label.
func (f *Family) Add(value float64, labels ...string) {
	line, separator := append(f.lines, f.name...), byte('{')
	for i := 0; i+1 < len(labels); i += 2 {
		if labels[i+1] != "" {
			line = append(append(append(line, separator), labels[i]...), '=', '"')
			line, separator = append(appendEscaped(line, Text(labels[i+1])), '"'), ','
		}
	}
	if separator == ',' {
		line = append(line, '}')
	}
	f.lines = append(strconv.AppendFloat(append(line, ' '), value, 'f', -1, 64), '\n')
}

func appendEscaped(line []byte, text string) []byte {
	for i := range len(text) {
		switch c := text[i]; c {
		case '\n':
			line = append(line, '\\', 'n')
		case '\\', '"':
			line = append(line, '\\', c)
		default:
			line = append(line, c)
		}
	}
	return line
}

// Text returns a label's value as Prometheus will have it. That must be UTF-8, so any
// other byte becomes U+FFFD and two hexadecimal digits, which keeps names apart.
func Text(value string) string {
	if utf8.ValidString(value) {
		return value
	}
	var text strings.Builder
	for len(value) > 0 {
		r, size := utf8.DecodeRuneInString(value)
		if text.WriteRune(r); r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, "%02x", value[0])
		}
		value = value[size:]
	}
	return text.String()
}

// Write writes the families in the order in which they were started.
func (p *Page) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, f := range p.families {
		kind := "gauge"
		if strings.HasSuffix(f.name, "_total") {
			kind = "counter"
		}
		if len(f.lines) > 0 {
			fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n%s", f.name, f.help, kind, f.lines)
		}
	}
	return out.Flush()
}

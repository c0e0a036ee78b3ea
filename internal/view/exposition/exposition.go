// Package exposition writes metrics in Prometheus's text format.
//
// It is written by hand because the format takes a hundred lines, while Prometheus's client library would make the
// binary larger, and would register its collectors at the start of every command.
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
	line := append(f.lines, f.name...)
	separator := byte('{')
	for i := 0; i+1 < len(labels); i += 2 {
		name, text := labels[i], labels[i+1]
		if text == "" {
			continue
		}
		line = append(line, separator)
		line = append(line, name...)
		line = append(line, '=', '"')
		line = appendEscaped(line, validText(text))
		line = append(line, '"')
		separator = ','
	}
	if separator == ',' {
		line = append(line, '}')
	}
	line = append(line, ' ')
	line = strconv.AppendFloat(line, value, 'f', -1, 64)
	f.lines = append(line, '\n')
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

// validText returns a label's value as Prometheus will have it. That must be UTF-8, so any
// other byte becomes U+FFFD and two hexadecimal digits, which keeps names apart.
func validText(value string) string {
	if utf8.ValidString(value) {
		return value
	}
	var text strings.Builder
	for len(value) > 0 {
		r, size := utf8.DecodeRuneInString(value)
		text.WriteRune(r)
		if r == utf8.RuneError && size == 1 {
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

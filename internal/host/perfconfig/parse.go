package perfconfig

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxFaults = 5   // a file with more is not configuration at all
	maxName   = 256 // of a section, which every key below it repeats
)

// document is a parsed file, with the places that an edit needs.
type document struct {
	entries []entry
	ends    map[string]int // where a section's last header or setting ends its line
	faults  []error
}

type entry struct {
	Setting
	start, end int  // of the value in the text
	bare       bool // it has no equals sign
}

type parser struct {
	text     string
	at, line int
	section  string
	skipping bool // the last header was bad, so the keys below it belong nowhere
}

// parse reads git's syntax. A line that it cannot read is skipped, and is a fault.
func parse(file, text string) document {
	doc := document{ends: map[string]int{}}
	if strings.Contains(text, "\x00") {
		doc.faults = []error{fmt.Errorf("ignoring %s: it holds NUL bytes, as UTF-16 does. Save it as UTF-8", file)}
		return doc
	}
	p := parser{text: text, at: len(text) - len(strings.TrimPrefix(text, "\ufeff")), line: 1}
	for ; p.at < len(text); p.nextLine() {
		line, start := p.line, p.at
		e, used, err := p.statement()
		p.skipToLineEnd()
		if err != nil {
			bad := strings.TrimSpace(text[start:p.at])
			doc.faults = append(doc.faults, fmt.Errorf("%s:%d: ignoring %.80q: %w", file, line, bad, err))
			if len(doc.faults) == maxFaults {
				doc.faults = append(doc.faults, fmt.Errorf("%s:%d: too many bad lines: ignoring the rest", file, line))
				break
			}
		} else if used && !p.skipping {
			doc.ends[p.section] = p.at
			if e.Key != "" {
				e.File, e.Line = file, line
				doc.entries = append(doc.entries, e)
			}
		}
	}
	return doc
}

// statement reads a header, a setting or both, and reports whether the line had any.
func (p *parser) statement() (e entry, used bool, err error) {
	p.skipSpace()
	if p.take('[') {
		p.section, err = p.header()
		p.skipping = err != nil
		if p.skipping {
			return e, false, fmt.Errorf("%w; the keys below it are ignored too", err)
		}
		used = true
	}
	p.skipSpace()
	if p.done() {
		return e, used, nil
	}
	name := p.name("")
	e.start, e.end = p.at, p.at
	e.Value = "true" // as for a key with no equals sign
	p.skipSpace()
	e.bare = !p.take('=')
	switch {
	case strings.HasPrefix(p.text[p.at:], ".") && e.bare && name != "":
		return e, false, fmt.Errorf("write [%s] on a line of its own, and name = value below it", name)
	case !isName(name) || e.bare && !p.done():
		return e, false, errors.New("expected [section] or name = value")
	case p.section == "" && !p.skipping:
		return e, false, errors.New("a key needs a [section] above it")
	}
	e.Key = p.section + "." + name
	if !e.bare {
		err = p.value(&e)
	}
	return e, true, err
}

// header reads what follows the [ of [section] or [section "subsection"].
func (p *parser) header() (string, error) {
	p.skipSpace()
	section := p.name(".")
	ok := section != ""
	p.skipSpace()
	if p.take('"') {
		sub := []byte{'.'}
		for ; !p.atLineEnd() && p.text[p.at] != '"'; p.at++ {
			if p.take('\\') && p.atLineEnd() {
				break
			}
			sub = append(sub, p.text[p.at])
		}
		section += string(sub)
		ok = ok && p.take('"')
		p.skipSpace()
	}
	if !ok || !p.take(']') || len(section) > maxName {
		return "", errors.New("expected a header such as [report]")
	}
	return section, nil
}

// value reads to the end of the line or a comment. Outside quotes, each run of
// spaces is one space, and those at either end are dropped.
func (p *parser) value(e *entry) error {
	p.skipSpace()
	e.start, e.end = p.at, p.at
	var value []byte
	quoted := false
	space := false // spaces have been skipped since the last byte of the value
	for !p.atLineEnd() && (quoted || !p.done()) {
		if !quoted && p.skipSpace() {
			space = len(value) > 0
			continue
		}
		c := p.text[p.at]
		p.at++
		if c == '\\' && p.at < len(p.text) && p.atLineEnd() {
			p.nextLine()
			e.end = p.at
			continue
		}
		if space {
			value = append(value, ' ')
			space = false
		}
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			i := strings.IndexAny(escapeLetters, p.text[p.at:min(p.at+1, len(p.text))])
			if i < 0 {
				return errors.New(`a backslash must be followed by n, t, b, " or another backslash`)
			}
			value = append(value, escaped[i])
			p.at++
		default:
			value = append(value, c)
		}
		e.end = p.at
	}
	if quoted {
		return errors.New("its quote is never closed")
	}
	e.Value = string(value)
	return nil
}

// After a backslash, each of escapeLetters stands for the same place in escaped.
const (
	escapeLetters = `ntb"\`
	escaped       = "\n\t\b\"\\"
)

func (p *parser) name(extra string) string {
	start := p.at
	for p.at < len(p.text) && (isNameByte(p.text[p.at]) || strings.IndexByte(extra, p.text[p.at]) >= 0) {
		p.at++
	}
	return strings.ToLower(p.text[start:p.at])
}

func isNameByte(c byte) bool { return isLetter(c) || c >= '0' && c <= '9' || c == '-' || c == '_' }
func isLetter(c byte) bool   { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }

// isName reports whether a run of name bytes may be a key's name.
func isName(name string) bool { return name != "" && isLetter(name[0]) }

func (p *parser) take(c byte) bool {
	if p.at == len(p.text) || p.text[p.at] != c {
		return false
	}
	p.at++
	return true
}

// skipSpace takes any space, since text pasted from a web page has no-break spaces.
func (p *parser) skipSpace() bool {
	start := p.at
	for !p.atLineEnd() {
		r, size := utf8.DecodeRuneInString(p.text[p.at:])
		if !unicode.IsSpace(r) {
			break
		}
		p.at += size
	}
	return p.at > start
}

func (p *parser) atLineEnd() bool {
	return p.at == len(p.text) || p.text[p.at] == '\n' || p.text[p.at] == '\r'
}

// done reports whether the line has nothing left but a comment.
func (p *parser) done() bool { return p.atLineEnd() || p.text[p.at] == '#' || p.text[p.at] == ';' }

func (p *parser) skipToLineEnd() {
	for !p.atLineEnd() {
		p.at++
	}
}

func (p *parser) nextLine() {
	p.take('\r')
	p.take('\n')
	p.line++
}

func sectionOf(key string) string { return key[:max(strings.LastIndexByte(key, '.'), 0)] }

// ParseKey checks section.name or section.subsection.name, and returns it as a
// [Setting] has it.
func ParseKey(key string) (string, error) {
	p := parser{text: strings.TrimSpace(key)}
	section := p.name("")
	last := strings.LastIndexByte(p.text, '.')
	if section != "" && p.take('.') && last <= maxName {
		sub := p.text[p.at-1 : last]
		p.at = last + 1
		name := p.name("")
		if isName(name) && p.at == len(p.text) && !strings.ContainsFunc(sub, unicode.IsControl) {
			return section + sub + "." + name, nil
		}
	}
	return "", fmt.Errorf("%q is not a key: write section.name, as in report.children", key)
}

package pmu

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/record"
)

const (
	probeKinds = "uprobe uretprobe kprobe kretprobe"
	maxActive  = 4096 // the kernel's limit
	maxProbes  = 1024 // each may mean reading a binary
)

// probe reads what follows a probe's kind: [path:]symbol[+offset] [argument...][/terms/][:modifiers].
func (p *parser) probe(ph *phrase) ([]event, error) {
	if err := p.countProbe(ph); err != nil {
		return nil, err
	}
	kind := strings.ToLower(ph.head.text)
	e := newEvent("", record.PMUTracepoint, 0)
	e.Probe = &record.Probe{Return: strings.Contains(kind, "ret")}
	start := p.rest().offset
	path, symbol, err := p.probePlace(kind, e.Probe)
	if err != nil {
		return nil, err
	}
	place := strings.TrimSpace(p.input[start:p.offset])
	arguments := p.arguments()
	if err := p.tail(ph); err != nil {
		return nil, err
	}
	e.Name = ph.spell(kind + ":" + place)
	terms, err := takeMaxActive(ph.terms, kind, e.Probe)
	if err != nil {
		return nil, err
	}
	if e.Probe.Return && e.Probe.Offset != 0 {
		return nil, symbol.errorf("a return probe takes no offset: it is set at the function's entry")
	}
	if path.text != "" {
		if e.Probe.Path, err = p.findFile(path); err != nil {
			return nil, err
		}
	}
	if *e.Probe, err = (probe.Request{Probe: *e.Probe, Arguments: texts(arguments)}).Resolve(); err != nil {
		return nil, probeError(err, symbol, arguments)
	}
	return single(e, terms)
}

func (p *parser) countProbe(ph *phrase) error {
	if p.probes++; p.probes > maxProbes {
		return ph.head.errorf("a list may have at most %d probes", maxProbes)
	}
	return nil
}

func pathLength(text string) int { return strings.IndexAny(text+":", ":,") }

// probePlace reads where a probe goes, and sets its Symbol and its Offset from there.
func (p *parser) probePlace(kind string, into *record.Probe) (path, symbol token, err error) {
	if kind[0] == 'u' {
		if path, err = p.quotedOr(pathLength); err != nil {
			return path, symbol, err
		}
		if path.text == "" || !p.take(":") {
			return path, symbol, p.expected("a program and a function, as in " + kind + ":PATH:SYMBOL")
		}
	}
	if symbol, err = p.quotedOr(symbolLength); err != nil {
		return path, symbol, err
	}
	if symbol.text == "" {
		return path, symbol, p.expected("the name of a function")
	}
	before := p.scanner
	if kind[0] == 'k' && p.take(":") {
		if inModule := p.until(",:/{}+"); len(inModule.text) > 1 && strings.Trim(inModule.text, modifierLetters) != "" {
			symbol.text += ":" + inModule.text
		} else {
			p.scanner = before
		}
	}
	into.Symbol = symbol.text
	before = p.scanner
	if p.take("+") {
		if offset := p.word(); strings.Contains(offset.text, "(") { // an argument, such as +8(%di)
			p.scanner = before
		} else {
			into.Offset, err = offset.number()
		}
	}
	return path, symbol, err
}

// quotedOr takes a text in single quotes, or else as many bytes as length says.
func (s *scanner) quotedOr(length func(text string) int) (token, error) {
	if s.at("'") {
		quoted := term{name: token{text: "a quote"}}
		err := s.value(&quoted)
		return quoted.value, err
	}
	t := s.rest()
	t.text = strings.TrimSpace(t.text[:length(t.text)])
	s.offset += len(t.text)
	return t, nil
}

// symbolLength finds the end of a function's name, which may hold most of the grammar's
// punctuation: net/http.(*Server).Serve, ns::map<int, int>::operator+=.
func symbolLength(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		rest := text[i+1:]
		switch {
		case strings.HasSuffix(text[:i], "operator") && strings.IndexByte("<>+-=", c) >= 0:
			i += len(rest) - len(strings.TrimLeft(rest, "<>+-="))
			if text[i] == '+' && startsWithDigit(text[i+1:]) {
				return i
			}
		case strings.IndexByte("([{<", c) >= 0:
			depth++
		case depth > 0:
			if strings.IndexByte(")]}>", c) >= 0 {
				depth--
			}
		case c == ':' && strings.HasPrefix(rest, ":"):
			i++
		case strings.IndexByte(",:}+", c) >= 0, c == '/' && startsTerms(rest):
			return i
		case unicode.IsSpace(rune(c)) && c < unicode.MaxASCII && startsArguments(text[:i], rest):
			return i
		}
	}
	return len(text)
}

// startsArguments tells the space before a probe's arguments from one in a C++ name, such as
// operator new, f(int) const or char* f<int>(int).
func startsArguments(name, rest string) bool {
	rest = strings.TrimSpace(rest[:strings.IndexAny(rest+",", ",/")])
	first, _, _ := strings.Cut(rest, " ")
	if _, operator, ok := strings.Cut(name, "operator"); ok && !strings.Contains(operator, ")") &&
		(operator == "" || operator[0] == ' ') {
		return false
	}
	isOffset := strings.HasPrefix(first, "+") && !strings.Contains(first, "(")
	return first != "" && !isOffset && !strings.ContainsAny(first[:1], "(<[&*:") && !strings.HasSuffix(name, ":") &&
		!hasWord("const volatile", strings.TrimRight(first, "&")) && !strings.Contains(rest, "::") && !strings.Contains(rest, "<")
}

func startsWithDigit(text string) bool { return text != "" && unicode.IsDigit(rune(text[0])) }

// startsTerms tells what follows the slash of /period=9/ from the rest of a Go package's path.
func startsTerms(text string) bool {
	end := strings.IndexAny(text, "=/,:.(")
	return end < 0 || text[end] == '=' || text[end] == '/' && strings.TrimSpace(text[:end]) == ""
}

// takeMaxActive applies that term, and returns the others.
func takeMaxActive(terms []term, kind string, into *record.Probe) ([]term, error) {
	isMaxActive := func(t term) bool { return strings.EqualFold(t.name.text, "maxactive") }
	for _, t := range terms {
		if !isMaxActive(t) {
			if !isCommonTerm(t.name.text) {
				return nil, unknownTerm(t.name, "a probe", []string{"maxactive"}, nil)
			}
			continue
		}
		if kind != "kretprobe" {
			return nil, t.name.errorf("only a kretprobe takes maxactive, " +
				"the number of calls that it can follow at once")
		}
		n, err := t.value.number()
		if err != nil || n < 1 || n > maxActive {
			return nil, t.name.errorf("maxactive must be from 1 to %d", maxActive)
		}
		into.MaxActive = int(n)
	}
	return slices.DeleteFunc(slices.Clone(terms), isMaxActive), nil
}

// findFile returns the absolute path of a probe's program.
func (m *machine) findFile(path token) (string, error) {
	if !m.findTracefs {
		return "", path.errorf("only the system's catalog can look into a program")
	}
	file, err := probe.FindFile(path.text)
	if err != nil {
		return "", &Error{Offset: path.offset, Err: err}
	}
	return file, nil
}

package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/record"
)

// These are the kernel's limits.
const (
	maxArguments  = 128
	maxNameLength = 32
)

// Request is a probe as a user wrote it.
type Request struct {
	// Probe has a path that exists, or none for the kernel, and an offset from the function.
	record.Probe
	// Arguments are words such as len, size=%si:u32 and file->f_flags.
	Arguments []string
	// Positional names a field argN, by its position, if it is no parameter and has no name. So do perf's probes.
	Positional bool
}

// ArgumentError reports an argument that cannot be fetched.
type ArgumentError struct {
	Index int
	Word  string
	Err   error
}

func (e *ArgumentError) Error() string { return fmt.Sprintf("cannot fetch %s: %v", e.Word, e.Err) }

func (e *ArgumentError) Unwrap() error { return e.Err }

// A scope knows where a function's arguments are, at one place in it.
type scope interface {
	// nth returns the nth argument, from 1, and the type to show it as; "" for the kernel's default.
	nth(n int) (p place, as string, err error)
	named(name string) (value, error)
}

// Resolve returns the probe as the kernel takes it.
func (r Request) Resolve() (record.Probe, error) {
	p := r.Probe
	var err error
	if p.Path == "" {
		p.Args, err = r.translate(&kernelScope{probe: r.Probe})
		return p, err
	}
	binary, err := openProgram(p.Path)
	if err != nil {
		return p, err
	}
	defer binary.Close()
	at, err := locate(binary, r.Probe)
	if err != nil {
		return p, err
	}
	p.Offset = at.offset
	p.Args, err = r.translate(&functionScope{binary: binary, stop: stop{site: at}})
	return p, err
}

// translate returns the arguments in the kernel's syntax.
func (r Request) translate(s scope) (string, error) {
	if len(r.Arguments) > maxArguments {
		return "", fmt.Errorf("a probe may have at most %d arguments", maxArguments)
	}
	var names, fields []string
	for i, word := range r.Arguments {
		name, expression, hasName := strings.Cut(word, "=")
		if !hasName {
			expression = word
		}
		expression, as, _ := strings.Cut(expression, ":")
		if !hasName {
			name = r.defaultName(expression, i)
		}
		fetch, err := elffile.Guarded(func() (string, error) { return r.fetch(s, expression, strings.ToLower(as)) })
		switch {
		case err != nil:
		case !isIdentifier(name) || len(name) > maxNameLength:
			err = fmt.Errorf("a field's name is up to %d ASCII letters, digits and underscores. Put NAME= first", maxNameLength)
		case slices.Contains(names, name):
			err = fmt.Errorf("there is a field %s already. Put another NAME= first", name)
		}
		if err != nil {
			return "", &ArgumentError{i, word, err}
		}
		names = append(names, name)
		fields = append(fields, name+"="+fetch)
	}
	return strings.Join(fields, " "), nil
}

func (r Request) defaultName(expression string, index int) string {
	if path := members(expression); path != nil {
		return path[len(path)-1]
	}
	if name := strings.TrimLeft(expression, "$%"); !r.Positional && isIdentifier(name) && name != "ip" && name != "comm" {
		return strings.ToLower(name)
	}
	return "arg" + strconv.Itoa(index+1)
}

func isIdentifier(text string) bool {
	isOther := func(r rune) bool {
		return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	return text != "" && !unicode.IsDigit(rune(text[0])) && !strings.ContainsFunc(text, isOther)
}

// members splits a parameter and its members, as in a->b.c. It returns nil for any other expression.
func members(expression string) []string {
	path := strings.Split(strings.ReplaceAll(expression, "->", "."), ".")
	if slices.ContainsFunc(path, func(name string) bool { return !isIdentifier(name) }) {
		return nil
	}
	return path
}

// fetch returns an expression, with its type, in the kernel's syntax.
func (r Request) fetch(s scope, expression, as string) (string, error) {
	if path := members(expression); path != nil {
		v, err := r.named(s, path)
		if err != nil {
			return "", err
		}
		return v.typed(as)
	}
	fetch, usual, err := r.raw(s, expression)
	// The kernel takes a string from an address, which +8(%di) is as it stands, and %di is only as +0(%di).
	if isString(as) && strings.ContainsAny(expression[:min(1, len(expression))], "%$") && expression != "$comm" {
		fetch = "+0(" + fetch + ")"
	}
	if as == "s" || as == "u" || as == "x" {
		as += cmp.Or(strings.TrimLeft(usual, "sux"), "64")
	}
	if as = cmp.Or(as, usual); as != "" {
		fetch += ":" + as
	}
	return fetch, err
}

var errGoneAtReturn = errors.New("it is gone when the function returns. Fetch it with a probe at the entry")

func (r Request) named(s scope, path []string) (value, error) {
	if r.Return {
		return value{}, errGoneAtReturn
	}
	v, err := s.named(path[0])
	if err != nil {
		return v, err
	}
	return v.follow(path[1:])
}

// raw replaces what the kernel does not know in one of its own expressions, and leaves the rest for it to check.
func (r Request) raw(s scope, expression string) (fetch, usual string, err error) {
	lower := strings.ToLower(expression)
	open := strings.IndexByte(expression, '(')
	number, isNth := strings.CutPrefix(lower, "$arg")
	switch path := members(expression); {
	case path != nil:
		v, err := r.named(s, path)
		if err != nil {
			return "", "", err
		}
		fetch, err = v.scalar()
		return fetch, "", err
	case strings.ContainsAny(expression[:min(1, len(expression))], "+-") && open > 0 && strings.HasSuffix(expression, ")"):
		if strings.Count(expression, "(") > 16 {
			return "", "", errors.New("it is nested too deeply")
		}
		fetch, _, err = r.raw(s, expression[open+1:len(expression)-1])
		return expression[:open+1] + fetch + ")", "", err
	case isNth:
		return r.nth(s, number)
	case lower == "$retval" && !r.Return:
		return "", "", errors.New("only a return probe has it")
	case lower == "$vars" || lower == "$params":
		return "", "", errors.New("sideband does not have that. Name each parameter")
	case strings.HasPrefix(lower, "$") || strings.HasPrefix(lower, "%"):
		return lower, "", nil
	case strings.HasPrefix(lower, "@") || strings.HasPrefix(lower, `\`):
		return expression, "", nil
	}
	return "", "", errors.New("expected a parameter, $argN, $retval, %REGISTER or +OFFSET(...)")
}

func (r Request) nth(s scope, number string) (fetch, usual string, err error) {
	n, err := strconv.Atoi(number)
	if err != nil || n < 1 || n > maxArguments {
		return "", "", errors.New("the arguments are $arg1, $arg2 and so on")
	}
	if r.Return {
		return "", "", errGoneAtReturn
	}
	p, usual, err := s.nth(n)
	if err != nil {
		return "", "", err
	}
	fetch, err = p.fetch()
	return fetch, usual, err
}

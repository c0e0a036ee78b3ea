package pmu

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/text/spelling"
)

// Error says where, and why, a list of events was refused.
type Error struct {
	Input      string
	Offset     int    // of the fault in Input, in bytes
	Suggestion string // the nearest name, if one is near
	Err        error
}

// Error returns the reason, the input with a caret under the fault, and the suggestion.
func (e *Error) Error() string {
	const context = 50 // characters shown on either side
	offset := min(max(e.Offset, 0), len(e.Input))
	before, after := printable(e.Input[:offset]), printable(e.Input[offset:])
	if len(before) > context {
		before = append([]rune("..."), before[len(before)-context:]...)
	}
	if len(after) > context {
		after = append(after[:context], []rune("...")...)
	}
	reason, advice, _ := strings.Cut(fmt.Sprint(e.Err), "\n")
	text := fmt.Sprintf("%.400s\n    %s%s\n    %*s^", reason, string(before), string(after), len(before), "")
	if e.Suggestion != "" {
		text += fmt.Sprintf("\nDid you mean %s?", string(printable(e.Suggestion)))
	}
	if advice != "" {
		text += "\n" + advice
	}
	return text
}

// Unwrap returns the reason.
func (e *Error) Unwrap() error { return e.Err }

// printable replaces what would move the caret, or act on a terminal.
func printable(s string) []rune {
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s))
}

// errorf reports a fault at t.
func (t token) errorf(format string, args ...any) *Error {
	return &Error{Offset: t.offset, Err: fmt.Errorf(format, args...)}
}

// unknownf is errorf for a word that is not one of known.
func (t token) unknownf(known []string, format string, args ...any) *Error {
	err := t.errorf(format, args...)
	err.Suggestion = spelling.Nearest(t.text, known)
	return err
}

package pmu

import (
	"fmt"
	"strings"
	"unicode"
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
	err.Suggestion = nearest(t.text, known)
	return err
}

// nearest returns the name that word is most likely a slip for, or "".
func nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(len(word)/3, 6)
	for _, name := range names {
		if max(len(name)-len(word), len(word)-len(name)) > limit {
			continue
		}
		if d := distance(word, strings.ToLower(name)); d <= limit {
			best, limit = name, d-1
		}
	}
	if best != "" || len(word) < 3 {
		return best
	}
	for _, name := range names { // perhaps it was cut short
		if strings.HasPrefix(strings.ToLower(name), word) {
			return name
		}
	}
	return ""
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// Package bpfname reads and writes the symbols that the kernel gives BPF functions:
// bpf_prog_TAG_NAME, or bpf_prog_TAG for one without a name.
package bpfname

import (
	"encoding/hex"
	"strings"
)

const prefix = "bpf_prog_"

// Symbol is the parts of a BPF function's symbol.
type Symbol struct {
	Tag  string // a hash of the code, in hexadecimal
	Name string // as in the source; may be empty
}

// New returns the symbol of a function.
func New(tag [8]byte, name string) Symbol { return Symbol{hex.EncodeToString(tag[:]), name} }

// Parse splits a symbol, and reports whether it has the form of a BPF function's. The
// kernel's own functions, such as bpf_prog_test_run, do not.
func Parse(symbol string) (Symbol, bool) {
	const tagDigits = 16
	rest, ok := strings.CutPrefix(symbol, prefix)
	if !ok {
		return Symbol{}, false
	}
	tag, name, _ := strings.Cut(rest, "_")
	if len(tag) != tagDigits {
		return Symbol{}, false
	}
	return Symbol{tag, name}, true
}

// String returns the symbol as the kernel spells it.
func (s Symbol) String() string {
	if s.Name == "" {
		return prefix + s.Tag
	}
	return prefix + s.Tag + "_" + s.Name
}

// Untagged returns the symbol without its tag, which a change to the code changes.
func (s Symbol) Untagged() string {
	if s.Name == "" {
		return s.String() // Only the tag tells it from others.
	}
	return prefix + s.Name
}

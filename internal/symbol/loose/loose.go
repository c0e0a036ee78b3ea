// Package loose matches the names of functions as people write them, with parts left out.
package loose

import "strings"

// Names is some names that a user wrote. The zero value matches nothing.
type Names struct {
	tight     map[string]bool // each without its spaces
	qualified map[string]bool // by the simplified names: whether it has a scope
}

// New prepares to match names.
func New(names ...string) Names {
	n := Names{map[string]bool{}, map[string]bool{}}
	for _, name := range names {
		n.tight[WithoutSpaces(name)] = true
		// Brackets that the user wrote are not to be ignored, unless a view has shortened what they hold.
		if !strings.ContainsAny(name, "<[") || strings.Contains(name, "<…>") {
			simple := simplified(name)
			n.qualified[simple] = n.qualified[simple] || strings.ContainsAny(name, ".:")
		}
	}
	return n
}

// Match reports whether one of the names means a function, given its name in the source without parameters.
// A name may lack spaces, and what simplified drops. If it has a scope it may lack the outer ones.
func (n Names) Match(function string) bool {
	if len(n.tight) == 0 || function == "" {
		return false
	}
	if n.tight[WithoutSpaces(function)] {
		return true
	}
	if len(n.qualified) == 0 {
		return false
	}
	simple := simplified(function)
	if _, ok := n.qualified[simple]; ok {
		return true
	}
	for i := range len(simple) {
		if EndsScope(simple[:i+1]) && n.qualified[simple[i+1:]] {
			return true
		}
	}
	return false
}

// WithoutSpaces returns a name in a form in which its spacing does not matter.
func WithoutSpaces(name string) string { return strings.ReplaceAll(name, " ", "") }

// EndsScope reports whether the start of a name ends with a package, a namespace or a type.
func EndsScope(text string) bool { return strings.ContainsAny(text[len(text)-1:], "/.:") }

// simplified drops what people leave out: type arguments, the trait in Rust's
// <Type as Trait>::method, Go's (*T), and the suffixes of a compiler's copies.
func simplified(name string) string {
	for _, suffix := range []string{".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".abi0"} {
		name, _, _ = strings.Cut(name, suffix)
	}
	changes := [][2]string{{"(*", ""}, {").", "."}, {"%2e", "."}, {"(anonymous namespace)::", ""}, {"(…)::", ""}, {"::<", "<"}}
	for _, change := range changes {
		name = strings.ReplaceAll(name, change[0], change[1])
	}
	name, operator, isOperator := strings.Cut(name, "::operator")
	if isOperator {
		operator = "::operator" + operator
	}
	var kept []byte
	depth := 0
	inSelf := false
	if strings.HasPrefix(name, "<") {
		name = name[1:]
		inSelf = true
	}
	for i := range len(name) {
		switch c := name[i]; {
		case c == '<' || c == '[':
			depth++
		case depth == 0 && inSelf && strings.HasPrefix(name[i:], " as "):
			depth = 1
			inSelf = false
		case c == '>' || c == ']':
			depth = max(0, depth-1)
		case depth == 0:
			kept = append(kept, c)
		}
	}
	return WithoutSpaces(string(kept) + operator)
}

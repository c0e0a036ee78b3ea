package elffile

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Substitutions let a short mangled name stand for an enormous one.
const (
	maxMangled       = 1 << 14
	maxDemangledBits = 16
)

// Demangled returns a C++ or Rust name without its parameters, and any other unchanged.
func Demangled(name string) string {
	if len(name) > maxMangled || !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	bare, _, _ := strings.Cut(name, "@") // a version, or @plt
	plain, err := Guarded(func() (string, error) {
		return demangle.ToString(bare, demangle.NoParams, demangle.MaxLength(maxDemangledBits))
	})
	if err != nil {
		return name
	}
	return plain + name[len(bare):]
}

// SourceNames returns a C++ or Rust name without and with its parameters, and any other unchanged.
func SourceNames(name string) (plain, full string) {
	if plain = Demangled(name); plain == name {
		return name, name
	}
	full, err := Guarded(func() (string, error) {
		return demangle.ToString(name, demangle.MaxLength(maxDemangledBits))
	})
	if err != nil {
		return plain, plain
	}
	return plain, full
}

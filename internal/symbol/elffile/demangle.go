package elffile

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Substitutions let a short mangled name stand for an enormous one.
const (
	maxMangled       = 1 << 14
	maxDemangledBits = 16
)

// Demangled returns a C++, Rust or OCaml name without its parameters, and any other unchanged.
func Demangled(name string) string {
	if isOCaml(name) {
		return demangledOCaml(name)
	}
	if len(name) > maxMangled || !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	bare, _, _ := strings.Cut(name, "@") // a version, or @plt
	plain, err := Guarded(func() (string, error) {
		return demangle.ToString(keepUnderscores(bare), demangle.NoParams, demangle.MaxLength(maxDemangledBits))
	})
	if err != nil {
		return name
	}
	return plain + name[len(bare):]
}

// keepUnderscores doubles the leading underscore of each part of a name in Rust's older scheme.
// The demangler takes one for a separator, which only the newer scheme has.
func keepUnderscores(name string) string {
	rest, ok := strings.CutPrefix(name, "_ZN")
	if !ok || !strings.Contains(rest, "17h") {
		return name
	}
	doubled, part := "_ZN", ""
	for !strings.HasPrefix(rest, "E") {
		digits := len(rest) - len(strings.TrimLeft(rest, "0123456789"))
		size, err := strconv.Atoi(rest[:digits])
		if err != nil || size > len(rest)-digits {
			return name
		}
		part, rest = rest[digits:digits+size], rest[digits+size:]
		if strings.HasPrefix(part, "_") {
			part = "_" + part
		}
		doubled += strconv.Itoa(len(part)) + part
	}
	if !isRustHash(part) || rest != "E" && !strings.HasPrefix(rest, "E.") {
		return name
	}
	return doubled + rest
}

// isRustHash is the demangler's own test of a name's last part: h, and 16 digits of five kinds or more.
func isRustHash(part string) bool {
	const hexDigits = "0123456789abcdef"
	digits, ok := strings.CutPrefix(part, "h")
	kinds := 0
	for _, digit := range hexDigits {
		if strings.ContainsRune(digits, digit) {
			kinds++
		}
	}
	return ok && len(digits) == 16 && strings.Trim(digits, hexDigits) == "" && kinds >= 5
}

// isOCaml tells a module's function from those of the runtime, such as caml_alloc.
func isOCaml(name string) bool {
	rest, ok := strings.CutPrefix(name, "caml")
	return ok && rest != "" && 'A' <= rest[0] && rest[0] <= 'Z'
}

// demangledOCaml turns camlShapes__$2b$21_81 into Shapes.+!_81.
func demangledOCaml(name string) string {
	var plain []byte
	for rest := name[len("caml"):]; rest != ""; {
		escaped, err := hex.DecodeString(rest[1:min(3, len(rest))])
		switch {
		case strings.HasPrefix(rest, "__"):
			plain = append(plain, '.')
			rest = rest[2:]
		case rest[0] == '$' && err == nil && len(escaped) == 1 && ' ' < escaped[0] && escaped[0] <= '~':
			plain = append(plain, escaped[0])
			rest = rest[3:]
		default:
			plain = append(plain, rest[0])
			rest = rest[1:]
		}
	}
	return string(plain)
}

// SourceNames returns a mangled name without and with its parameters, and any other unchanged.
func SourceNames(name string) (plain, full string) {
	if plain = Demangled(name); plain == name {
		return name, name
	}
	full, err := Guarded(func() (string, error) {
		return demangle.ToString(keepUnderscores(name), demangle.MaxLength(maxDemangledBits))
	})
	if err != nil {
		return plain, plain
	}
	return plain, full
}

package tracefmt

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// pointer returns the printer of %p with an extension, or nil.
func (t *target) pointer(extension string, n node) func(*state, []byte) []byte {
	if n.number != nil {
		switch {
		case extension == "", extension == "x", extension == "K":
			return func(s *state, dst []byte) []byte { return appendPointer(dst, n.number(s)) }
		case isCode(extension):
			return func(s *state, dst []byte) []byte { return s.appendSymbol(dst, n.number(s), extension[0] < 'a') }
		}
	}
	size, write := t.pointee(extension)
	if n.memory == nil || write == nil {
		return nil
	}
	return func(s *state, dst []byte) []byte {
		b := n.memory(s)
		if len(b) >= size {
			if out := write(dst, b); out != nil {
				return out
			}
		}
		s.fail()
		return dst
	}
}

func isCode(extension string) bool {
	return strings.EqualFold(extension, "s") || strings.EqualFold(extension, "f")
}

func appendPointer(dst []byte, addr uint64) []byte {
	if addr == 0 {
		return append(dst, "(nil)"...)
	}
	return appendHex(append(dst, "0x"...), addr)
}

func (s *state) appendSymbol(dst []byte, addr uint64, withOffset bool) []byte {
	name, offset := s.symbols(addr)
	switch {
	case name == "":
		return appendPointer(dst, addr)
	case withOffset:
		return appendHex(append(append(dst, name...), "+0x"...), offset)
	}
	return append(dst, name...)
}

// pointee returns how many bytes an extension needs, and its printer, which returns
// nil for bytes that make no sense.
func (t *target) pointee(extension string) (int, func(dst, b []byte) []byte) {
	switch extension {
	case "I4", "I4n", "I4b":
		return 4, func(dst, b []byte) []byte { return netip.AddrFrom4([4]byte(b)).AppendTo(dst) }
	case "I6c":
		return 16, func(dst, b []byte) []byte { return netip.AddrFrom16([16]byte(b)).AppendTo(dst) }
	case "I6":
		return 16, func(dst, b []byte) []byte { return append(dst, netip.AddrFrom16([16]byte(b)).StringExpanded()...) }
	case "i6":
		return 16, func(dst, b []byte) []byte { return hex.AppendEncode(dst, b[:16]) }
	case "IS", "ISc", "ISp", "ISpc", "IScp":
		return 8, func(dst, b []byte) []byte { return t.appendSocket(dst, b, extension) }
	case "M", "MF", "m":
		separator := map[string]string{"M": ":", "MF": "-"}[extension]
		return 6, func(dst, b []byte) []byte { return appendBytes(dst, b[:6], separator) }
	case "U", "Ub", "UB", "Ul", "UL":
		return 16, func(dst, b []byte) []byte { return appendUUID(dst, [16]byte(b), extension) }
	case "a", "ap", "ad":
		return 8, func(dst, b []byte) []byte {
			digits := strconv.FormatUint(t.load(b, integer{8, false}), 16)
			return append(dst, "0x"+strings.Repeat("0", 16-len(digits))+digits...)
		}
	}
	return 0, nil
}

func (t *target) appendSocket(dst, b []byte, extension string) []byte {
	const inet, inet6 = 2, 10
	var host string
	port := strings.Contains(extension, "p")
	switch family := t.load(b, integer{2, false}); {
	case family == inet:
		host = netip.AddrFrom4([4]byte(b[4:])).String()
	case family != inet6 || len(b) < 24:
		return nil
	default:
		addr := netip.AddrFrom16([16]byte(b[8:]))
		host = addr.StringExpanded()
		if strings.Contains(extension, "c") {
			host = addr.String()
		}
		if port {
			host = "[" + host + "]"
		}
	}
	dst = append(dst, host...)
	if port {
		dst = strconv.AppendUint(append(dst, ':'), uint64(b[2])<<8|uint64(b[3]), 10)
	}
	return dst
}

func appendUUID(dst []byte, id [16]byte, extension string) []byte {
	start := len(dst)
	rest := id[:]
	for i, size := range [...]int{4, 2, 2, 2, 6} {
		if i < 3 && strings.EqualFold(extension, "Ul") {
			slices.Reverse(rest[:size])
		}
		dst = append(hex.AppendEncode(dst, rest[:size]), '-')
		rest = rest[size:]
	}
	if extension == "UB" || extension == "UL" {
		copy(dst[start:], bytes.ToUpper(dst[start:]))
	}
	return dst[:len(dst)-1]
}

// sized returns the printer of %*ph or %*pb, whose width is a length, or nil.
func (t *target) sized(v conversion, n node) func(*state, []byte) []byte {
	if separator, ok := map[string]string{"h": " ", "hC": ":", "hD": "-", "hN": ""}[v.extension]; ok {
		return func(s *state, dst []byte) []byte {
			return appendBytes(dst, s.prefix(n.memory(s), uint64(s.amount(v.width, 1))), separator)
		}
	}
	write := map[string]func(dst, b []byte, bits int) []byte{"b": t.appendMask, "bl": t.appendRanges}[v.extension]
	if write == nil {
		return nil
	}
	return func(s *state, dst []byte) []byte {
		b := n.memory(s)
		bits := s.amount(v.width, 0)
		if bits < 0 || bits > 8*len(b) {
			s.fail()
			return dst
		}
		return write(dst, b, bits)
	}
}

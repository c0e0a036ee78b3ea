package tracefmt

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// call compiles a call to one of the kernel's helpers, from its opening bracket on.
func (p *parser) call(name string) node {
	switch strings.Replace(name, "__get_rel_", "__get_", 1) {
	case "__get_str", "__get_dynamic_array":
		return p.closed(p.field())
	case "__get_dynamic_array_len":
		return p.length(p.closed(p.field()))
	case "__get_bitmask", "__get_cpumask":
		return p.bitmask(p.closed(p.field()))
	case "__print_flags", "__print_flags_u64":
		value := p.argument()
		separator := p.strings()
		return p.flags(value, separator, p.names())
	case "__print_symbolic", "__print_symbolic_u64":
		value := p.expression()
		return p.symbolic(value, p.names())
	case "__print_hex":
		return hexBytes(p.argument(), p.closed(p.expression()), " ")
	case "__print_hex_str":
		return hexBytes(p.argument(), p.closed(p.expression()), "")
	case "__print_array":
		return p.array(p.argument(), p.argument(), p.closed(p.expression()))
	case "__print_dynamic_array":
		array := p.field()
		p.expect(",")
		size := p.closed(p.expression())
		return p.array(array, binary("/", p.length(array), size), size)
	case "__builtin_expect":
		value := p.argument()
		p.closed(p.expression())
		return value
	}
	return p.skip()
}

func (p *parser) argument() node {
	n := p.expression()
	p.expect(",")
	return n
}

func (p *parser) closed(n node) node {
	p.expect(")")
	return n
}

func (p *parser) length(array node) node {
	if array.memory == nil {
		return node{}
	}
	return computed(integer{4, false}, false, func(s *state) uint64 { return uint64(len(array.memory(s))) })
}

type name struct {
	value uint64
	text  string
}

// names reads the pairs that end a call. It leaves out those whose value the kernel
// did not resolve, so that such a value is printed as a number.
func (p *parser) names() (names []name) {
	doubtful := p.doubtful
	for p.accept(",", "{") {
		if p.accept("}") {
			continue
		}
		value := p.argument()
		named := strings.HasPrefix(p.peek(0), `"`)
		text := p.strings()
		if value.constant && named {
			names = append(names, name{value.number(nil), text})
		}
		p.skip()
	}
	p.accept(",")
	p.expect(")")
	p.doubtful = doubtful
	return names
}

func (p *parser) flags(value node, separator string, names []name) node {
	if value.number == nil {
		return node{}
	}
	bits := integer{value.kind.size, false}
	return node{text: func(s *state, dst []byte) []byte {
		rest := bits.wrap(value.number(s))
		before := ""
		for _, n := range names {
			mask := n.value
			if mask>>31 == 1<<33-1 { // an int with its top bit set
				mask = bits.wrap(mask)
			}
			if mask != 0 && rest&mask == mask {
				dst = append(append(dst, before...), n.text...)
				rest &^= mask
				before = separator
			}
		}
		if rest != 0 {
			dst = appendHex(append(dst, before+"0x"...), rest)
		}
		return dst
	}}
}

func (p *parser) symbolic(value node, names []name) node {
	if value.number == nil {
		return node{}
	}
	return node{text: func(s *state, dst []byte) []byte {
		v := value.number(s)
		for _, n := range names {
			if n.value == v {
				return append(dst, n.text...)
			}
		}
		return appendHex(append(dst, "0x"...), integer{value.kind.promoted().size, false}.wrap(v))
	}}
}

func appendHex(dst []byte, n uint64) []byte { return strconv.AppendUint(dst, n, 16) }

func appendBytes(dst, b []byte, separator string) []byte {
	for i := range b {
		if i > 0 {
			dst = append(dst, separator...)
		}
		dst = hex.AppendEncode(dst, b[i:i+1])
	}
	return dst
}

// prefix returns the first n bytes of b, or fails.
func (s *state) prefix(b []byte, n uint64) []byte {
	if n > uint64(len(b)) {
		s.fail()
		return nil
	}
	return b[:n]
}

func hexBytes(array, length node, separator string) node {
	if array.memory == nil || length.number == nil {
		return node{}
	}
	return node{text: func(s *state, dst []byte) []byte {
		return appendBytes(dst, s.prefix(array.memory(s), length.number(s)), separator)
	}}
}

// array prints as perf does, in decimal with spaces. The kernel has {0x1,0x2}.
func (p *parser) array(array, count, size node) node {
	if array.memory == nil || count.number == nil || !size.constant || !isWordSize(int(size.number(nil))) {
		return node{}
	}
	kind := integer{uint8(size.number(nil)), false}
	return node{text: func(s *state, dst []byte) []byte {
		b := s.prefix(array.memory(s), min(count.number(s), maxText)*uint64(kind.size))
		for i := 0; i < len(b); i += int(kind.size) {
			if i > 0 {
				dst = append(dst, ' ')
			}
			dst = strconv.AppendUint(dst, p.load(b[i:], kind), 10)
		}
		return dst
	}}
}

// bit reads one bit of an array of longs.
func (t *target) bit(b []byte, i int) bool {
	at := i / 8
	if t.big {
		at ^= int(t.long - 1)
	}
	return at < len(b) && b[at]>>(i%8)&1 != 0
}

func (p *parser) bitmask(array node) node {
	if array.memory == nil {
		return node{}
	}
	return node{text: func(s *state, dst []byte) []byte {
		b := array.memory(s)
		return p.appendMask(dst, b, 8*len(b))
	}}
}

// appendMask prints bits in hexadecimal, the highest first, with a comma after every 32.
func (t *target) appendMask(dst, b []byte, bits int) []byte {
	for digit := (bits+3)/4 - 1; digit >= 0; digit-- {
		var n uint64
		for i := 4 * digit; i < min(4*digit+4, bits); i++ {
			n |= truth(t.bit(b, i)) << (i % 4)
		}
		dst = appendHex(dst, n)
		if digit%8 == 0 && digit > 0 {
			dst = append(dst, ',')
		}
	}
	return dst
}

// appendRanges prints bits as a list, such as 0-3,8.
func (t *target) appendRanges(dst, b []byte, bits int) []byte {
	before := ""
	for i := 0; i < bits; i++ {
		if !t.bit(b, i) {
			continue
		}
		first := i
		for i+1 < bits && t.bit(b, i+1) {
			i++
		}
		dst = strconv.AppendInt(append(dst, before...), int64(first), 10)
		before = ","
		if i > first {
			dst = strconv.AppendInt(append(dst, '-'), int64(i), 10)
		}
	}
	return dst
}

package tracefmt

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const unknownText = "unknown"

// Symbols names a kernel address. The name is empty if there is none.
type Symbols func(addr uint64) (name string, offset uint64)

// Printer prints samples. It is not safe for concurrent use.
type Printer struct {
	state state
}

// NewPrinter returns a printer that names kernel addresses with symbols.
func NewPrinter(symbols Symbols) *Printer { return &Printer{state{symbols: symbols}} }

// Append appends a sample's data as its format prints it. If that cannot be evaluated
// it appends the raw fields and returns false. The text may hold any byte.
func (p *Printer) Append(dst []byte, f *Format, data []byte) ([]byte, bool) {
	s := &p.state
	start := len(dst)
	s.data = data
	s.failed = f.err != nil
	for i := 0; i < len(f.pieces) && !s.failed; i++ {
		piece := &f.pieces[i]
		dst = append(dst, piece.before...)
		if piece.write == nil {
			continue
		}
		mark := len(dst)
		dst = piece.write(s, dst)
		if s.failed && piece.redundant {
			dst = append(dst[:mark], unknownText...)
			s.failed = false
		}
		s.failed = s.failed || len(dst)-start > maxText
	}
	if s.failed {
		return f.appendRaw(dst[:start], data), false
	}
	if len(dst) > start && dst[len(dst)-1] == '\n' {
		dst = dst[:len(dst)-1]
	}
	return dst, true
}

// Code appends the addresses that Append will ask to have named.
func (p *Printer) Code(dst []uint64, f *Format, data []byte) []uint64 {
	for _, address := range f.code {
		p.state.data = data
		p.state.failed = false
		addr := address(&p.state)
		if !p.state.failed {
			dst = append(dst, addr)
		}
	}
	return dst
}

// A piece is some text, and the conversion that follows it.
type piece struct {
	before string
	write  func(*state, []byte) []byte

	// It needs what only the kernel knows, as the address of a page does, but
	// other pieces show the fields that it is made from.
	redundant bool
}

// conversion is one % directive.
type conversion struct {
	left, zero, alternate bool
	sign                  string
	width, precision      func(*state) uint64 // nil if absent
	size                  uint8
	verb                  byte
	extension             string // of %p
}

// compiler pairs the conversions of a print format with its arguments.
type compiler struct {
	*Format
	rest      string
	arguments [][]string
	err       error
}

func (f *Format) compile(statement string) error {
	tokens, err := scan(statement)
	if err != nil {
		return err
	}
	arguments := splitArguments(tokens)
	p := parser{Format: f, tokens: arguments[0]}
	c := compiler{Format: f, rest: p.strings(), arguments: arguments[1:]}
	if len(arguments[0]) == 0 || len(p.tokens) > 0 {
		return errors.New("its print format does not start with a string")
	}
	shown := map[*field]bool{}
	needs := map[int][]*field{}
	hexadecimal := []*field(nil)
	for c.rest != "" && c.err == nil {
		before, rest, found := strings.Cut(c.rest, "%")
		c.rest = rest
		if !found || c.take("%") {
			f.pieces = append(f.pieces, piece{before: before + "%"[:truth(found)]})
			continue
		}
		v := c.conversion()
		n, fields, certain := c.argument()
		write := f.printer(v, n)
		if write == nil {
			write = func(s *state, dst []byte) []byte { s.fail(); return dst }
			certain = false
		}
		if !certain {
			needs[len(f.pieces)] = fields
		}
		for _, field := range fields {
			shown[field] = shown[field] || certain
		}
		if isCode(v.extension) && n.number != nil {
			f.code = append(f.code, n.number)
		}
		if len(fields) == 1 && strings.IndexByte("pxX", v.verb) >= 0 {
			hexadecimal = append(hexadecimal, fields[0])
		}
		f.pieces = append(f.pieces, piece{before: before, write: write})
	}
	for i, fields := range needs {
		hidesField := slices.ContainsFunc(fields, func(f *field) bool { return !shown[f] })
		f.pieces[i].redundant = len(fields) > 0 && !hidesField
	}
	for _, field := range hexadecimal {
		field.address = field.address || field.kind == integer{8, false}
	}
	return c.err
}

// argument compiles the next argument, and lists the fields that it mentions.
func (c *compiler) argument() (n node, fields []*field, certain bool) {
	if len(c.arguments) == 0 {
		c.err = errors.New("its print format has too few arguments")
		return node{}, nil, false
	}
	tokens := c.arguments[0]
	c.arguments = c.arguments[1:]
	for _, token := range tokens {
		if f := c.byName[token]; f != nil && !slices.Contains(fields, f) {
			fields = append(fields, f)
		}
	}
	n, certain = c.parseArgument(tokens)
	return n, fields, certain
}

func (c *compiler) take(prefix string) (ok bool) {
	c.rest, ok = strings.CutPrefix(c.rest, prefix)
	return ok
}

func (c *compiler) span(in func(byte) bool) string {
	n := 0
	for n < len(c.rest) && in(c.rest[n]) {
		n++
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *compiler) conversion() conversion {
	flags := c.span(func(b byte) bool { return strings.IndexByte("-0#+ ", b) >= 0 })
	v := conversion{
		left:      strings.Contains(flags, "-"),
		zero:      strings.Contains(flags, "0"),
		alternate: strings.Contains(flags, "#"),
		size:      4,
	}
	for _, sign := range []string{" ", "+"} {
		if strings.Contains(flags, sign) {
			v.sign = sign
		}
	}
	v.width = c.amount()
	if c.take(".") {
		if v.precision = c.amount(); v.precision == nil {
			v.precision = constant(0, cInt()).number
		}
	}
	switch {
	case c.take("hh"):
		v.size = 1
	case c.take("h"):
		v.size = 2
	case c.take("ll"), c.take("L"), c.take("j"):
		v.size = 8
	case c.take("l"), c.take("z"), c.take("Z"), c.take("t"):
		v.size = c.long
	}
	if c.rest == "" || strings.IndexByte("diuxXocsp", c.rest[0]) < 0 {
		c.err = fmt.Errorf("its print format has the unknown conversion %%%.1s", c.rest)
		return v
	}
	if v.verb, c.rest = c.rest[0], c.rest[1:]; v.verb == 'p' {
		v.extension = c.span(func(b byte) bool { return isDigit(b) || isLetter(b) && b != '_' })
	}
	return v
}

// amount reads a width or a precision.
func (c *compiler) amount() func(*state) uint64 {
	if c.take("*") {
		n, _, _ := c.argument()
		return n.asNumber()
	}
	digits := c.span(isDigit)
	if digits == "" {
		return nil
	}
	n, _ := strconv.ParseUint(digits, 10, 31) // one too large becomes the largest
	return constant(n, cInt()).number
}

func (s *state) amount(of func(*state) uint64, absent int) int {
	if of == nil {
		return absent
	}
	return int(int32(of(s)))
}

// printer returns the function that prints n, or nil if it cannot be printed that way.
func (t *target) printer(v conversion, n node) func(*state, []byte) []byte {
	var write func(*state, []byte) []byte
	switch {
	case !n.known():
	case v.verb == 's':
		write = v.cut(t.asText(n))
	case v.verb == 'p' && n.memory != nil &&
		(strings.HasPrefix(v.extension, "h") || strings.HasPrefix(v.extension, "b")):
		return t.sized(v, n)
	case v.verb == 'p':
		write = t.pointer(v.extension, n)
	case n.number == nil:
	case v.verb == 'c':
		write = func(s *state, dst []byte) []byte {
			if c := byte(n.number(s)); c != 0 {
				dst = append(dst, c)
			}
			return dst
		}
	default:
		write = func(s *state, dst []byte) []byte { return v.appendInteger(s, dst, n.number(s)) }
	}
	if write == nil || v.width == nil {
		return write
	}
	return func(s *state, dst []byte) []byte {
		start := len(dst)
		width := s.amount(v.width, 0)
		dst = write(s, dst)
		if v.left || width < 0 {
			return s.fill(dst, len(dst), max(width, -width)-(len(dst)-start), ' ')
		}
		return s.fill(dst, start, width-(len(dst)-start), ' ')
	}
}

// cut applies a string's precision.
func (v *conversion) cut(text func(*state, []byte) []byte) func(*state, []byte) []byte {
	if v.precision == nil {
		return text
	}
	return func(s *state, dst []byte) []byte {
		start := len(dst)
		limit := s.amount(v.precision, -1)
		if dst = text(s, dst); limit >= 0 && len(dst)-start > limit {
			dst = dst[:start+limit]
		}
		return dst
	}
}

// fill inserts n copies of c.
func (s *state) fill(dst []byte, at, n int, c byte) []byte {
	if n > maxWidth {
		s.fail()
	}
	if n <= 0 || s.failed {
		return dst
	}
	dst = append(dst, make([]byte, n)...)
	copy(dst[at+n:], dst[at:])
	for i := range n {
		dst[at+i] = c
	}
	return dst
}

func (v *conversion) appendInteger(s *state, dst []byte, n uint64) []byte {
	signed := v.verb == 'd' || v.verb == 'i'
	start := len(dst)
	base := 10
	switch n = (integer{v.size, signed}).wrap(n); {
	case signed && int64(n) < 0:
		dst = append(dst, '-')
		n = -n
	case signed:
		dst = append(dst, v.sign...)
	case v.verb == 'o':
		base = 8
		if v.alternate && n != 0 {
			dst = append(dst, '0')
		}
	case v.verb != 'u':
		base = 16
		if v.alternate && n != 0 {
			dst = append(dst, '0', v.verb)
		}
	}
	digits := len(dst)
	dst = strconv.AppendUint(dst, n, base)
	for i := digits; v.verb == 'X' && i < len(dst); i++ {
		if dst[i] >= 'a' {
			dst[i] -= 'a' - 'A'
		}
	}
	if precision := s.amount(v.precision, -1); precision >= 0 {
		return s.fill(dst, digits, precision-(len(dst)-digits), '0')
	} else if v.zero && !v.left {
		return s.fill(dst, digits, s.amount(v.width, 0)-(len(dst)-start), '0')
	}
	return dst
}

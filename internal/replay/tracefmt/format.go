package tracefmt

import (
	"bytes"
	endian "encoding/binary"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Format describes one tracepoint's data. It is safe for concurrent use.
type Format struct {
	*target
	fields []*field
	byName map[string]*field
	pieces []piece
	code   []func(*state) uint64 // the arguments that are printed as symbols
	err    error                 // why the print format can never be used
}

type storage uint8

const (
	scalar   storage = iota
	fixed            // an array in place; with no size, it runs to the end
	absolute         // __data_loc: the field holds an array's length and offset
	relative         // __rel_loc: likewise, counting from the field's end
)

type field struct {
	name, declared string
	offset, size   int
	storage        storage
	kind           integer // its own, or its elements'
	text           bool    // an array of char
	address        bool    // a pointer, or 64 bits that are printed in hexadecimal
	shownAt        int     // the piece that prints it as name=value, or -1
}

func parseFormat(text string, t *target) (*Format, error) {
	if len(text) > maxFormat {
		return nil, fmt.Errorf("its format is over the limit of %d KiB", maxFormat>>10)
	}
	f := &Format{target: t, byName: map[string]*field{}}
	head, statement, _ := strings.Cut(text, "\nprint fmt:")
	for line := range strings.Lines(head) {
		line, ok := strings.CutPrefix(strings.TrimSpace(line), "field:")
		if !ok {
			continue
		}
		if len(f.fields) == maxFields {
			return nil, fmt.Errorf("its format is over the limit of %d fields", maxFields)
		}
		field, err := t.parseField(line)
		if err != nil {
			return nil, err
		}
		f.fields = append(f.fields, field)
		f.byName[field.name] = field
	}
	f.err = f.compile(statement)
	f.findShown()
	return f, nil
}

// parseField reads a line such as: char comm[16]; offset:8; size:16; signed:0;
func (t *target) parseField(line string) (*field, error) {
	declaration, rest, _ := strings.Cut(line, ";")
	numbers := map[string]int{"offset": -1, "size": -1}
	for part := range strings.SplitSeq(rest, ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(part), ":")
		if n, err := strconv.ParseUint(value, 10, 16); err == nil {
			numbers[key] = int(n)
		}
	}
	f := &field{offset: numbers["offset"], size: numbers["size"]}
	count := 0
	if open := strings.IndexByte(declaration, '['); open >= 0 && strings.HasSuffix(declaration, "]") {
		count, _ = strconv.Atoi(declaration[open+1 : len(declaration)-1]) // it may be an expression
		declaration = declaration[:open]
		f.storage = fixed
	}
	split := strings.LastIndexAny(declaration, " *") + 1
	f.name = declaration[split:]
	f.declared = strings.TrimSpace(declaration[:split])
	if f.name == "" || f.offset < 0 || f.size < 0 {
		return nil, fmt.Errorf("its format has a damaged field: %.80s", line)
	}
	for prefix, storage := range map[string]storage{"__data_loc ": absolute, "__rel_loc ": relative} {
		if element, ok := strings.CutPrefix(f.declared, prefix); ok && f.size == 4 {
			f.declared = strings.TrimSuffix(element, "[]")
			f.storage = storage
		}
	}
	t.settleKind(f, count, numbers["signed"] == 1)
	return f, nil
}

func (t *target) settleKind(f *field, count int, signed bool) {
	words := strings.Fields(strings.ReplaceAll(f.declared, "*", " * "))
	named, known := t.namedType(words)
	f.address = strings.Contains(f.declared, "*")
	f.kind = integer{1, false}
	switch {
	case f.storage == scalar && isWordSize(f.size):
		f.kind = integer{uint8(f.size), signed && !f.address}
	case f.storage == scalar: // a structure, or the text that ends the record
		f.storage = fixed
	case f.storage == fixed && count > 0 && f.size%count == 0 && isWordSize(f.size/count):
		f.kind = integer{uint8(f.size / count), signed}
	case known:
		f.kind = named
	}
	f.text = f.storage != scalar && strings.TrimPrefix(f.declared, "const ") == "char"
}

func isWordSize(n int) bool { return n == 1 || n == 2 || n == 4 || n == 8 }

// bytes returns the field's part of a sample's data.
func (f *field) bytes(data []byte, t *target) ([]byte, bool) {
	start := f.offset
	end := f.offset + f.size
	switch {
	case end > len(data):
		return nil, false
	case f.size == 0:
		end = len(data)
	case f.storage >= absolute:
		place := t.load(data[start:end], integer{4, false})
		start = int(place & 0xffff)
		if f.storage == relative {
			start += end
		}
		if end = start + int(place>>16); end > len(data) {
			return nil, false
		}
	}
	return data[start:end], true
}

// load reads an integer from the start of b, which is long enough.
func (t *target) load(b []byte, kind integer) uint64 {
	switch {
	case t.big:
	case kind.size == 4:
		return kind.wrap(uint64(endian.LittleEndian.Uint32(b)))
	case kind.size == 8:
		return kind.wrap(endian.LittleEndian.Uint64(b))
	}
	var n uint64
	for i, c := range b[:kind.size] {
		if t.big {
			n = n<<8 | uint64(c)
		} else {
			n |= uint64(c) << (8 * i)
		}
	}
	return kind.wrap(n)
}

func cString(b []byte) []byte {
	if end := bytes.IndexByte(b, 0); end >= 0 {
		return b[:end]
	}
	return b
}

// Kind says what a Value holds.
type Kind uint8

// The kinds of Value.
const (
	Missing Kind = iota // the sample is too short for it
	Signed
	Unsigned
	Address
	Text
)

// Value is one field of a sample. It is borrowed until the loop advances.
type Value struct {
	Kind    Kind
	Array   bool
	Numbers []uint64 // one, unless Array is set
	Text    []byte
}

// Values yields the fields of a sample's data, but for those common to all tracepoints.
func (f *Format) Values(data []byte) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		var numbers []uint64
		budget := 2 * len(data) // only the fields of a damaged format overlap
		for _, field := range f.fields {
			if field.isCommon() {
				continue
			}
			var v Value
			if b, ok := field.bytes(data, f.target); ok && len(b) <= budget {
				budget -= len(b)
				v = f.value(field, b, numbers[:0])
				numbers = v.Numbers
			}
			if !yield(field.name, v) {
				return
			}
		}
	}
}

func (f *Format) value(field *field, b []byte, numbers []uint64) Value {
	if field.text {
		return Value{Kind: Text, Text: cString(b), Numbers: numbers}
	}
	v := Value{Kind: field.valueKind(), Array: field.storage != scalar, Numbers: numbers}
	for size := int(field.kind.size); len(b) >= size; b = b[size:] {
		v.Numbers = append(v.Numbers, f.load(b, field.kind))
	}
	return v
}

// AppendNumber appends one of the value's numbers: an address in hexadecimal, others in decimal.
func (v Value) AppendNumber(dst []byte, n uint64) []byte {
	switch v.Kind {
	case Address:
		return strconv.AppendUint(append(dst, "0x"...), n, 16)
	case Signed:
		return strconv.AppendInt(dst, int64(n), 10)
	}
	return strconv.AppendUint(dst, n, 10)
}

// appendRaw appends every field as name=value.
func (f *Format) appendRaw(dst, data []byte) []byte {
	start := len(dst)
	for name, v := range f.Values(data) {
		if len(dst) > start {
			dst = append(dst, ' ')
		}
		dst = v.appendTo(append(append(dst, name...), '='))
	}
	return dst
}

func (v Value) appendTo(dst []byte) []byte {
	dst = append(dst, v.Text...)
	if v.Kind == Missing {
		dst = append(dst, unknownText...)
	}
	if v.Array {
		dst = append(dst, '{')
	}
	for i, n := range v.Numbers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = v.AppendNumber(dst, n)
	}
	if v.Array {
		dst = append(dst, '}')
	}
	return dst
}

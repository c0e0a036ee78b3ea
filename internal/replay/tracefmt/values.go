package tracefmt

import (
	"iter"
	"math"
	"strings"
)

// Field reads one field from the data of a tracepoint's samples. Look it up once, and use it
// for many samples. It is safe for concurrent use.
//
// Each reader reports false if the field is of another type, or if the data is too short for it.
// The zero Field, which an unknown name gives, always reports false.
type Field struct {
	field  *field
	target *target
}

// Field returns the field that has a name. It also finds those common to all tracepoints, such as common_pid.
func (f *Format) Field(name string) (Field, bool) {
	found, ok := f.byName[name]
	if !ok {
		return Field{}, false
	}
	return Field{found, f.target}, true
}

// Fields yields the fields in the order of the format, but for those common to all tracepoints.
func (f *Format) Fields() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for _, field := range f.fields {
			if !field.isCommon() && !yield(Field{field, f.target}) {
				return
			}
		}
	}
}

func (f *field) isCommon() bool { return strings.HasPrefix(f.name, "common_") }

func (f *field) valueKind() Kind {
	switch {
	case f.text:
		return Text
	case f.address:
		return Address
	case f.kind.signed:
		return Signed
	}
	return Unsigned
}

// Name returns the field's name.
func (f Field) Name() string {
	if f.field == nil {
		return ""
	}
	return f.field.name
}

// Kind returns what the field holds, or what its elements do if it is an array.
func (f Field) Kind() Kind {
	if f.field == nil {
		return Missing
	}
	return f.field.valueKind()
}

// IsArray reports whether the field is an array other than a string, or a structure. Read it with [Field.Bytes].
func (f Field) IsArray() bool {
	return f.field != nil && f.field.storage != scalar && !f.field.text
}

// Int returns an integer of any size and sign. It reports false for one that an int64 cannot hold.
func (f Field) Int(data []byte) (int64, bool) {
	n, ok := f.number(data)
	if !ok || !f.field.kind.signed && n > math.MaxInt64 {
		return 0, false
	}
	return int64(n), true
}

// Uint returns an address, or an integer of any size and sign. It reports false for a negative one.
func (f Field) Uint(data []byte) (uint64, bool) {
	n, ok := f.number(data)
	if !ok || f.field.kind.signed && int64(n) < 0 {
		return 0, false
	}
	return n, true
}

// number returns an integer, extended to 64 bits.
func (f Field) number(data []byte) (uint64, bool) {
	b, ok := f.Bytes(data)
	if !ok || f.field.storage != scalar {
		return 0, false
	}
	return f.target.load(b, f.field.kind), true
}

// Text returns a copy of a string, which may lie in place or behind __data_loc or __rel_loc.
// It is as the traced program wrote it: it may hold control characters, and need not be UTF-8.
func (f Field) Text(data []byte) (string, bool) {
	b, ok := f.Bytes(data)
	if !ok || !f.field.text {
		return "", false
	}
	return string(cString(b)), true
}

// Bytes returns the part of data that holds a field of any type, in the recorded machine's byte order.
// For __data_loc and __rel_loc, that is the array that they point to.
func (f Field) Bytes(data []byte) ([]byte, bool) {
	if f.field == nil {
		return nil, false
	}
	b, ok := f.field.bytes(data, f.target)
	return b[:len(b):len(b)], ok
}

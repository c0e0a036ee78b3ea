// Package language says how a call chain holds the frames of a language such as Python or Java.
//
// Each function gets a range of addresses that no CPU can run, and a KSYMBOL record describes it.
// A frame is an address in that range. Tools that know none of this see an unknown address among
// the native frames.
package language

import (
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// The fields of an address, from its lowest bit: line, kind, function, hidden entries, and the tag.
const (
	lineBits, kindBits, functionBits, hideBits = 20, 2, 30, 10

	functionShift = lineBits + kindBits
	hideShift     = functionShift + functionBits
	tagShift      = hideShift + hideBits
	tag           = 1

	// MaxHidden is the most entries of a chain that one frame can hide.
	MaxHidden = 1<<hideBits - 1
)

// Is reports whether an entry of a call chain is a [Frame].
func Is(addr uint64) bool { return addr>>tagShift == tag }

// Kind says how a frame's code ran.
type Kind uint8

// The kinds. Recordings store their numbers.
const (
	Interpreted Kind = iota
	Compiled
	Inlined // its code is part of the next frame's
)

// ID numbers a recording's functions, from 1.
type ID uint32

// Frame is an entry of a call chain.
type Frame uint64

// Nothing is no frame. It only serves to hide others.
const Nothing Frame = tag << tagShift

// At returns the frame of a function at a line, which is 0 if it is unknown.
func (id ID) At(line int, kind Kind) Frame {
	if line < 0 || line >= 1<<lineBits {
		line = 0
	}
	return Nothing | Frame(id)<<functionShift | Frame(kind)<<lineBits | Frame(line)
}

// Hiding returns a frame that stands for the n entries before it in its chain. Views leave those out by default.
func (f Frame) Hiding(n int) Frame {
	return f&^(MaxHidden<<hideShift) | Frame(min(n, MaxHidden))<<hideShift
}

// Hidden returns the n of Hiding.
func (f Frame) Hidden() int { return int(f >> hideShift & MaxHidden) }

// IsInlined reports whether a frame is of the kind Inlined.
func (f Frame) IsInlined() bool {
	_, kind := Place(uint64(f))
	return kind == Inlined
}

// Place decodes a frame's position in the range of its function.
func Place(position uint64) (line int, kind Kind) {
	return int(position & (1<<lineBits - 1)), Kind(position >> lineBits & (1<<kindBits - 1))
}

// Function is a function of a language.
type Function struct {
	Language  string // in lower case, such as "python"
	Name      string // as views show it
	Module    string // what views show in place of a binary's name
	File      string // empty if unknown
	FirstLine int32  // 0 if unknown
}

// Start returns an address for views to show, which is the same in every recording.
func (f *Function) Start() uint64 {
	sum := fnv.New32a()
	sum.Write([]byte(f.File + separator + f.Name + separator + strconv.Itoa(int(f.FirstLine))))
	return uint64(sum.Sum32()) << lineBits
}

const (
	separator = "\t"
	maxText   = 1024 // bytes of each field
)

// Record returns the record that describes a function.
func (f *Function) Record(id ID) *record.Ksymbol {
	fields := []string{f.Language, f.Name, f.Module, f.File, strconv.Itoa(int(f.FirstLine))}
	for i, text := range fields {
		text = text[:min(len(text), maxText)]
		fields[i] = strings.ReplaceAll(strings.ReplaceAll(text, separator, " "), "\x00", " ")
	}
	return &record.Ksymbol{
		Addr: uint64(id.At(0, Interpreted)), Len: 1 << functionShift, Name: strings.Join(fields, separator),
	}
}

// Parse returns the function that a record describes, or nil if it is about other code.
func Parse(r *record.Ksymbol) *Function {
	if !Is(r.Addr) {
		return nil
	}
	fields := strings.Split(r.Name, separator) // Later releases may add more.
	if len(fields) < 5 {
		return nil
	}
	first, _ := strconv.ParseInt(fields[4], 10, 32) // 0 is unknown.
	return &Function{fields[0], fields[1], fields[2], fields[3], int32(first)}
}

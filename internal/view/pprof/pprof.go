// Package pprof writes profiles in pprof's format, profile.proto. It encodes that
// itself, because pprof's own package compiles regular expressions at start-up.
package pprof

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// Profile is the samples of one event.
type Profile struct {
	// Of its contexts, a command becomes the label comm, and a thread pid and tid.
	*aggregate.Profile

	Event    string
	Unit     unit.Unit // of the periods; nanoseconds are CPU time
	Weight   string    // if set, the field or latency that the periods are
	CPUs     bool      // the contexts have their CPUs, for the label cpu
	Start    time.Time
	Duration time.Duration
	Comments []string
}

// A message is an encoded protocol buffer.
type message []byte

func (m message) number(field int, value uint64) message {
	return binary.AppendUvarint(append(m, byte(field<<3)), value)
}

func (m message) nested(field int, content []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|2)), uint64(len(content))), content...)
}

// numbers returns a message with the fields 1, 2, 3 and so on.
func numbers(values ...uint64) (m message) {
	for i, value := range values {
		if value != 0 {
			m = m.number(i+1, value)
		}
	}
	return m
}

// The fields of a profile, of a sample and of a location.
const (
	sampleTypeField = 1 + iota
	sampleField
	mappingField
	locationField
	functionField
	stringField
	_
	_
	timeField
	durationField
	periodTypeField
	periodField
	commentField

	locationsField, valuesField, labelField = 1, 2, 3
	lineField                               = 4
)

type writer struct {
	*Profile
	out       message
	strings   map[string]uint64
	functions map[[2]string]uint64 // by name and file
	mappings  map[*machine.Object]*mapping
	written   []bool // by location
	frames    []stack.Frame
}

type mapping struct {
	id, start, limit, samples uint64
	object                    *machine.Object
	lines                     uint64 // 1 if it has any
}

// Write writes p, compressed.
func Write(w io.Writer, p *Profile) error {
	e := &writer{
		Profile: p, strings: map[string]uint64{}, functions: map[[2]string]uint64{},
		mappings: map[*machine.Object]*mapping{}, written: make([]bool, len(p.Sites.Locations)),
	}
	e.text("")
	var total aggregate.Weight
	for _, cell := range p.Cells {
		e.sample(cell)
		total.Samples += cell.Samples
		total.Period += cell.Period
	}
	e.writeMappings()
	e.describe(total)
	z := gzip.NewWriter(w)
	_, err := z.Write(e.out)
	return errors.Join(err, z.Close())
}

func (e *writer) add(field int, m message) { e.out = e.out.nested(field, m) }

func (e *writer) text(s string) uint64 {
	id, ok := e.strings[s]
	if !ok {
		id = uint64(len(e.strings))
		e.strings[s] = id
		e.add(stringField, message(strings.ToValidUTF8(s, "\uFFFD")))
	}
	return id
}

// waits returns how many of the cells are time off the CPU.
func (e *writer) waits() (n int) {
	for _, c := range e.Cells {
		if e.Contexts[c.Context].Wait {
			n++
		}
	}
	return n
}

func (e *writer) describe(total aggregate.Weight) {
	kind := e.Event
	if e.Unit == unit.Nanoseconds {
		kind = "cpu"
	}
	if waits := e.waits(); waits > 0 && waits == len(e.Cells) {
		kind = "off-cpu"
	} else if waits > 0 {
		kind = "wall"
	}
	if e.Weight != "" {
		kind = e.Weight
	}
	periods := numbers(e.text(kind), e.text(e.Unit.String()))
	e.add(sampleTypeField, numbers(e.text("samples"), e.text("count")))
	e.add(sampleTypeField, periods) // the last is pprof's default
	e.add(periodTypeField, periods)
	e.out = e.out.number(periodField, total.Period/max(1, total.Samples)).number(durationField, uint64(e.Duration))
	if !e.Start.IsZero() {
		e.out = e.out.number(timeField, uint64(e.Start.UnixNano()))
	}
	for _, comment := range e.Comments {
		id := e.text(comment)
		e.out = e.out.number(commentField, id)
	}
}

func (e *writer) sample(cell aggregate.Cell) {
	var ids []byte
	locations := e.Addresses(cell.Stack)
	for _, id := range locations {
		if !e.written[id] {
			e.location(id)
		}
		ids = binary.AppendUvarint(ids, uint64(id)+1)
	}
	if m := e.mappings[e.Sites.Locations[locations[0]].Object]; m != nil {
		m.samples += cell.Samples
	}
	m := message{}.nested(locationsField, ids).number(valuesField, cell.Samples).number(valuesField, cell.Period)
	count := func(key string, n int32) { // pprof drops a 0 that has no unit
		m = m.nested(labelField, numbers(e.text(key), 0, uint64(n), e.text(key)))
	}
	c := &e.Contexts[cell.Context]
	if c.Comm != "" {
		m = m.nested(labelField, numbers(e.text("comm"), e.text(c.Comm)))
	}
	if c.Thread != nil {
		count("pid", c.Thread.PID)
		count("tid", c.Thread.TID)
	}
	if e.CPUs && c.CPU >= 0 {
		count("cpu", c.CPU)
	}
	for name, value := range c.Labels.All() {
		m = m.nested(labelField, numbers(e.text(name), e.text(value)))
	}
	e.add(sampleField, m)
}

func (e *writer) location(id stack.LocationID) {
	e.written[id] = true
	l := e.Sites.Locations[id]
	m := &mapping{}
	if l.Object != nil {
		m = e.mapping(l.Object)
	}
	address := m.start + l.Position
	m.limit = max(m.limit, address+1)
	if l.Return && address > m.start {
		address-- // pprof wants an address in the call
	}
	out := numbers(uint64(id)+1, m.id, address)
	e.frames = e.Sites.AppendFrames(e.frames[:0], id)
	for i := range e.frames {
		f := &e.frames[i]
		if f.Symbol != "" {
			out = out.nested(lineField, numbers(e.function(f), uint64(f.Line)))
		}
		if f.Line != 0 {
			m.lines = 1
		}
	}
	e.add(locationField, out)
}

func (e *writer) function(f *stack.Frame) uint64 {
	key := [2]string{f.Symbol, f.File}
	id, ok := e.functions[key]
	if !ok {
		id = uint64(len(e.functions)) + 1
		e.functions[key] = id
		// Go's linker marks assembly functions, and Go's own profiles leave the mark out.
		name := strings.TrimSuffix(f.Symbol, ".abi0")
		// Go's compiler finds a call by its distance from the function's first line.
		e.add(functionField, numbers(id, e.text(name), 0, e.text(f.File), uint64(f.FirstLine)))
	}
	return id
}

// mapping gives an object one mapping for all its processes. A file is placed, from
// its offset 0, at an address of its own.
func (e *writer) mapping(o *machine.Object) *mapping {
	const spacing = 1 << 36
	m := e.mappings[o]
	if m == nil {
		m = &mapping{id: uint64(len(e.mappings)) + 1, start: o.Base, object: o}
		if o.Kind == machine.File {
			m.start = m.id * spacing
		}
		e.mappings[o] = m
	}
	return m
}

// writeMappings starts with the hottest file, which pprof takes for the main binary.
func (e *writer) writeMappings() {
	all := make([]*mapping, len(e.mappings))
	for _, m := range e.mappings {
		all[m.id-1] = m
	}
	rank := func(m *mapping) int {
		if m.object.Kind != machine.File {
			return -1
		}
		return int(m.samples)
	}
	slices.SortStableFunc(all, func(a, b *mapping) int { return rank(b) - rank(a) })
	for _, m := range all {
		path := m.object.Path
		if m.object.Kind == machine.Kernel {
			path = m.object.Name
		}
		buildID := hex.EncodeToString([]byte(e.Sites.BuildIDs[m.object]))
		e.add(mappingField, numbers(m.id, m.start, m.limit, 0, e.text(path), e.text(buildID), 1, m.lines, m.lines, m.lines))
	}
}

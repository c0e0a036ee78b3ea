package hotspot

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"unicode/utf16"
)

// A method is what is kept of one of the JVM's.
type method struct {
	lifetime
	name, file     string
	code, codeSize uint64 // its bytecode
	lines          []line
	header         block   // of its constant part
	previous       *method // what was at its address before
}

// A line begins at an index in a method's bytecode.
type line struct{ index, number int32 }

// frame describes the method at a bytecode index, which is negative if it is unknown.
func (m *method) frame(index int32) Frame {
	best := line{index: -1}
	for _, l := range m.lines { // They need not be in order.
		if l.index <= index && l.index > best.index {
			best = l
		}
	}
	return Frame{Function: m.name, File: m.file, Line: int(max(best.number, 0))}
}

// method returns the method that was at an address in a period. If that is not certain,
// it returns the one that is there now, or nil.
func (vm *VM) method(addr uint64, p Period) (m *method, certain bool) {
	m = vm.methods[addr]
	if m == nil || vm.classes.isStale(&m.lifetime, p, usualTrust) {
		m = vm.refreshMethod(addr, m)
	}
	switch {
	case m == nil:
		return nil, false
	case vm.classes.covers(&m.lifetime, p, usualTrust):
		return m, true
	case m.previous != nil && vm.classes.covers(&m.previous.lifetime, p, usualTrust):
		return m.previous, true
	case m.gone:
		if m = vm.refreshMethod(addr, m); !m.gone {
			return m, vm.classes.covers(&m.lifetime, p, usualTrust)
		}
	}
	return m, false
}

func (vm *VM) refreshMethod(addr uint64, old *method) *method {
	if addr%8 != 0 || addr < pageSize || vm.classes.ended {
		return old
	}
	began := vm.classes.now()
	r := &reader{memory: vm.memory}
	if old != nil && !old.gone && vm.classes.isQuiet(old.used, began) {
		// No class has gone, so its names need not be read again.
		if _, header := vm.readConstant(r, addr); r.err == nil && bytes.Equal(header, old.header) {
			old.checked = began
			return old
		}
	}
	m := vm.readMethod(r, addr)
	switch {
	case r.err != nil:
		if old != nil && !r.isGone() {
			old.gone = true
		}
		return old
	case old == nil:
	case !old.gone && old.name == m.name && old.code == m.code && slices.Equal(old.lines, m.lines):
		old.checked, old.header = began, m.header
		return old
	default:
		old.gone = true
		old.previous = nil
		m.previous = old
	}
	m.seen, m.checked = vm.classes.now(), began
	vm.methods[addr] = m
	vm.held += 320 + len(m.name) + len(m.file) + 8*len(m.lines)
	return m
}

// readConstant returns the address and the header of the part of a method that does not change.
func (vm *VM) readConstant(r *reader, addr uint64) (constant uint64, header block) {
	constant = r.u64(addr + vm.layout.method.constant)
	return constant, r.block(constant, vm.layout.method.size)
}

func (vm *VM) readMethod(r *reader, addr uint64) *method {
	const (
		hasLines = 1
		maxTable = 64 << 10
	)
	l := vm.layout
	constant, header := vm.readConstant(r, addr)
	poolAddr := header.u64(l.method.pool)
	pool := r.block(poolAddr, l.pool.size)
	entry := func(index uint64) string {
		r.require(index > 0 && index < pool.u32(l.pool.length))
		return vm.readSymbol(r, r.u64(poolAddr+l.pool.size+8*index))
	}
	m := &method{header: header, code: constant + l.method.size, codeSize: header.u16(l.method.codeSize)}
	end := constant + 8*header.u32(l.method.words)
	r.require(m.code+m.codeSize <= end)

	class := vm.readSymbol(r, r.u64(pool.u64(l.pool.class)+l.pool.className))
	m.name = className(class) + "." + entry(header.u16(l.method.name))
	// The methods that the JVM makes up for method handles have an index that belongs to another pool.
	if source := pool.u16(l.pool.source); source != 0 && source < pool.u32(l.pool.length) {
		m.file = path.Join(path.Dir(class), path.Base(entry(source)))
	}
	if header.u16(l.method.flags)&hasLines != 0 {
		table := m.code + m.codeSize
		m.lines = decodeLines(l.stream(r.bytes(table, min(end, table+maxTable), maxTable)))
	}
	return m
}

// decodeLines reads pairs of steps in the bytecode and in the source. A small pair takes one byte.
func decodeLines(s stream) (lines []line) {
	var at line
	for {
		switch pair := int32(s.byte()); pair {
		case 0:
			return lines
		case 0xff:
			at.index += s.signed()
			at.number += s.signed()
		default:
			at.index += pair >> 3
			at.number += pair & 7
		}
		if s.failed {
			return lines
		}
		lines = append(lines, at)
	}
}

func (vm *VM) readSymbol(r *reader, addr uint64) string {
	const maxName = 1024
	length := r.block(addr+vm.layout.symbol.length, 2).u16(0)
	r.require(length > 0)
	text, ok := decodeName(r.block(addr+vm.layout.symbol.body, min(length, maxName)))
	r.require(ok || length > maxName)
	return text
}

// decodeName reads Java's modified UTF-8, which encodes each UTF-16 unit by itself.
func decodeName(b block) (name string, ok bool) {
	units := make([]uint16, 0, len(b))
	follows := func(i int) bool { return i < len(b) && b[i]&0xc0 == 0x80 }
	for len(b) > 0 {
		size, unit := 1, uint16(b[0])
		switch {
		case b[0] > 0 && b[0] < 0x80:
		case b[0]&0xe0 == 0xc0 && follows(1):
			size, unit = 2, unit&0x1f<<6|uint16(b[1]&0x3f)
		case b[0]&0xf0 == 0xe0 && follows(1) && follows(2):
			size, unit = 3, unit<<12|uint16(b[1]&0x3f)<<6|uint16(b[2]&0x3f)
		default:
			return string(utf16.Decode(units)), false
		}
		units = append(units, unit)
		b = b[size:]
	}
	return string(utf16.Decode(units)), true
}

// className returns a class's name as Java spells it. A hidden class, such as a lambda's,
// loses the address and the serial number that would make it differ from run to run.
func className(internal string) string {
	name, _, hidden := strings.Cut(internal, "+0x")
	if owner, _, numbered := strings.Cut(name, "$$Lambda$"); hidden && numbered {
		name = owner + "$$Lambda"
	}
	return strings.ReplaceAll(name, "/", ".")
}

package probe

import (
	"debug/dwarf"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/wire"
)

var (
	errAfterPrologue = errors.New("DWARF puts it in the function's frame, which cannot be found from there")
	errComputed      = errors.New("DWARF computes it in a way that a probe cannot")
)

// The operations of DWARF's expressions that a probe can follow.
const (
	opRegister0    = 0x50
	opBase0        = 0x70
	opRegisterX    = 0x90
	opFrameBase    = 0x91
	opPiece        = 0x93
	opCallFrameCFA = 0x9c
)

// locations finds the places of a function's parameters at one site.
type locations struct {
	machine    elf.Machine
	site       site
	frameIsCFA bool

	lists, addresses []byte // the sections
	version5         bool
	unit             *dwarf.Entry
}

func newLocations(debug *elffile.Image, unit, function *dwarf.Entry, at site) (l locations, err error) {
	l = locations{machine: debug.Machine, site: at, unit: unit}
	frame, _ := function.Val(dwarf.AttrFrameBase).([]byte)
	l.frameIsCFA = slices.Equal(frame, []byte{opCallFrameCFA})
	info, err := debug.SectionData(debug.DebugSection("info"))
	if err != nil {
		return l, err
	}
	l.version5 = unitVersion(info, uint64(unit.Offset)) >= 5
	name := "loc"
	if l.version5 {
		name = "loclists"
	}
	if l.lists, err = debug.SectionData(debug.DebugSection(name)); err != nil {
		return l, err
	}
	l.addresses, err = debug.SectionData(debug.DebugSection("addr"))
	return l, err
}

// unitVersion returns the version of the unit that holds an offset. One program may have several.
func unitVersion(info []byte, offset uint64) uint16 {
	c := wire.New(info, false)
	for c.Err() == nil {
		length, _ := c.InitialLength()
		end := uint64(c.Pos()) + length
		if offset < end || end < length {
			return c.U16()
		}
		c.MoveTo(end)
	}
	return 0
}

// find returns the place of a parameter.
func (l *locations) find(parameter *dwarf.Entry) (place, error) {
	if constant, ok := parameter.Val(dwarf.AttrConstValue).(int64); ok {
		return place{direct: fmt.Sprintf(`\%d`, constant)}, nil
	}
	attribute := parameter.AttrField(dwarf.AttrLocation)
	if attribute == nil {
		return place{}, errOptimisedOut
	}
	switch v := attribute.Val.(type) {
	case []byte:
		p, err := l.evaluate(v)
		if err == nil && !l.site.isGo && !l.holdsInPrologue(p) {
			err = errAfterPrologue
		}
		return p, err
	case int64:
		return l.fromList(uint64(v))
	case uint64: // an index into the unit's table of lists
		table, _ := l.unit.Val(dwarf.AttrLoclistsBase).(int64)
		c := wire.New(l.lists, false)
		c.MoveTo(uint64(table) + 4*v)
		return l.fromList(uint64(table) + uint64(c.U32()))
	}
	return place{}, errComputed
}

// holdsInPrologue reports whether a place that is given for a whole function is right before its frame is set up.
// Compilers give the place that a parameter has after that.
func (l *locations) holdsInPrologue(p place) bool {
	switch {
	case p.pieces != nil:
		return !slices.ContainsFunc(p.pieces, func(p piece) bool { return !l.holdsInPrologue(p.place) })
	case p.base == "%sp":
		return l.site.entry && l.frameIsCFA && p.offset >= callerStack(l.machine)
	}
	return p.base+p.direct == "" || slices.Contains(argumentRegisters(l.machine, false), p.base+p.direct)
}

func (l *locations) fromList(offset uint64) (place, error) {
	c := wire.New(l.lists, false)
	c.MoveTo(offset)
	base, _ := l.unit.Val(dwarf.AttrLowpc).(uint64)
	next := l.nextInVersion4
	if l.version5 {
		next = l.nextInVersion5
	}
	addr := l.site.addr
	if l.site.entry { // Go's check of the stack, which the probe follows, moves no argument.
		addr = l.site.function.Start
	}
	for {
		start, end, expression, more := next(&c, &base)
		switch {
		case c.Err() != nil:
			return place{}, fmt.Errorf("its DWARF is damaged: %w", c.Err())
		case !more:
			return place{}, errOptimisedOut
		case start <= addr && addr < end:
			return l.evaluate(expression)
		}
	}
}

func (*locations) nextInVersion4(c *wire.Cursor, base *uint64) (start, end uint64, expression []byte, more bool) {
	start = c.U64()
	end = c.U64()
	switch {
	case start == 0 && end == 0:
		return 0, 0, nil, false
	case start == ^uint64(0):
		*base = end
		return 0, 0, nil, true
	}
	return *base + start, *base + end, c.Bytes(uint64(c.U16())), true
}

func (l *locations) nextInVersion5(c *wire.Cursor, base *uint64) (start, end uint64, expression []byte, more bool) {
	const (
		baseIndex = iota + 1
		indexes
		indexAndLength
		offsets
		everywhere
		baseAddress
		addresses
		addressAndLength
	)
	switch c.U8() {
	case baseIndex:
		*base = l.address(c)
		return 0, 0, nil, true
	case baseAddress:
		*base = c.U64()
		return 0, 0, nil, true
	case indexes:
		start = l.address(c)
		end = l.address(c)
	case indexAndLength:
		start = l.address(c)
		end = start + c.ULEB()
	case offsets:
		start = *base + c.ULEB()
		end = *base + c.ULEB()
	case everywhere: // It holds only where no other entry does, so it is passed over.
	case addresses:
		start = c.U64()
		end = c.U64()
	case addressAndLength:
		start = c.U64()
		end = start + c.ULEB()
	default:
		return 0, 0, nil, false
	}
	return start, end, c.Bytes(c.ULEB()), true
}

// address reads an index into the unit's table of addresses.
func (l *locations) address(c *wire.Cursor) uint64 {
	table, _ := l.unit.Val(dwarf.AttrAddrBase).(int64)
	addresses := wire.New(l.addresses, false)
	addresses.MoveTo(uint64(table) + 8*c.ULEB())
	addr := addresses.U64()
	if err := addresses.Err(); err != nil {
		c.Fail(err)
	}
	return addr
}

// evaluate turns an expression into a place, if it is one operation, or pieces of one each.
func (l *locations) evaluate(expression []byte) (place, error) {
	var whole, current place
	c := wire.New(expression, false)
	for operations := 0; c.Len() > 0 && c.Err() == nil; operations++ {
		switch op := c.U8(); {
		case op == opPiece:
			whole.pieces = append(whole.pieces, piece{current, int64(c.ULEB())})
			current = place{}
			operations = -1
		case operations > 0:
			return place{}, errComputed
		case opRegister0 <= op && op < opBase0:
			current.direct = l.register(uint64(op - opRegister0))
		case op == opRegisterX:
			current.direct = l.register(c.ULEB())
		case opBase0 <= op && op < opRegisterX:
			current = place{base: l.register(uint64(op - opBase0)), offset: c.SLEB()}
		case op != opFrameBase && op != opCallFrameCFA:
			return place{}, errComputed
		case !l.site.entry || !l.frameIsCFA:
			return place{}, errAfterPrologue
		default:
			current = place{base: "%sp", offset: callerStack(l.machine)}
			if op == opFrameBase {
				current.offset += c.SLEB()
			}
			if current.offset < callerStack(l.machine) {
				return place{}, errAfterPrologue
			}
		}
	}
	if whole.pieces != nil {
		return whole, c.Err()
	}
	return current, c.Err()
}

// register returns "" for one that a probe cannot read.
func (l *locations) register(number uint64) string {
	if names := registers(l.machine); number < uint64(len(names)) {
		return names[number]
	}
	return ""
}

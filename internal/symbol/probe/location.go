package probe

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/wire"
)

var (
	errAfterPrologue = errors.New("DWARF puts it in the function's frame, which is not set up there or cannot be found")
	errComputed      = errors.New("DWARF computes it in a way that a probe cannot")
)

// The operations of DWARF's expressions that a probe can follow.
const (
	opAddress      = 0x03
	opLiteral0     = 0x30
	opRegister0    = 0x50
	opBase0        = 0x70
	opRegisterX    = 0x90
	opFrameBase    = 0x91
	opPiece        = 0x93
	opCallFrameCFA = 0x9c
	opStackValue   = 0x9f
	opAddressIndex = 0xa1
)

// locations finds the places of variables at one site.
type locations struct {
	source     *Source
	machine    elf.Machine
	site       site
	inBody     bool  // the function's prologue has run
	frame      place // its base, if that is known
	frameIsCFA bool

	lists    []byte // the section
	version5 bool
	unit     *dwarf.Entry
}

func newLocations(s *Source, at stop) *locations {
	l := &locations{source: s, machine: s.binary.Machine, site: at.site, unit: at.chain[0].entry, lists: s.sections["loc"]}
	l.version5 = unitVersion(s.sections["info"], uint64(l.unit.Offset)) >= 5
	if l.version5 {
		l.lists = s.sections["loclists"]
	}
	if len(at.chain) > 1 {
		l.inBody = !at.entry && (isCold(at.function.Name) || l.isPastPrologue())
		frame, _ := at.chain[1].entry.Val(dwarf.AttrFrameBase).([]byte)
		l.findFrame(frame)
	}
	return l
}

// isPastPrologue reports whether a statement of the function's body starts at the site or before it.
func (l *locations) isPastPrologue() bool {
	rows, _ := l.source.rows(l.source.unitOf(l.unit)) // Without them, all is taken for the prologue.
	firstLine := 0
	for _, r := range rows {
		switch {
		case r.addr < l.site.function.Start || r.addr > l.site.addr:
		case firstLine == 0:
			firstLine = r.line
		case r.line != firstLine, r.prologueEnd && !l.site.isGo: // Go stores its parameters after that mark.
			return true
		}
	}
	return false
}

func (l *locations) findFrame(base []byte) {
	l.frameIsCFA = slices.Equal(base, []byte{opCallFrameCFA})
	switch {
	case l.frameIsCFA && l.site.entry:
		l.frame = place{base: "%sp", offset: callerStack(l.machine)}
	case l.frameIsCFA && l.source.Frames != nil:
		if register, offset, ok := l.source.Frames(l.site.addr); ok {
			l.frame = place{base: l.register(uint64(register)), offset: offset}
		}
	case len(base) == 1 && l.inBody:
		l.frame.base = l.register(uint64(base[0] - opRegister0))
	}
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

// find returns the place of a variable.
func (l *locations) find(variable *dwarf.Entry) (place, error) {
	if constant, ok := variable.Val(dwarf.AttrConstValue).(int64); ok {
		return place{direct: fmt.Sprintf(`\%d`, constant)}, nil
	}
	if expression, ok := variable.Val(dwarf.AttrLocation).([]byte); ok {
		p, err := l.evaluate(expression)
		if err == nil && !l.inBody && (!l.site.isGo || !l.site.entry) && !l.holdsInPrologue(p) {
			err = errAfterPrologue
		}
		return p, err
	}
	addr := l.site.addr
	if l.site.entry { // Go's check of the stack, which the probe follows, moves no argument.
		addr = l.site.function.Start
	}
	list, err := l.list(variable)
	for _, e := range list {
		if e.start <= addr && addr < e.end {
			return l.evaluate(e.expression)
		}
	}
	return place{}, cmp.Or(err, errOptimisedOut)
}

// ranges returns the addresses at which a variable has a place of a kind that a probe can read.
func (l *locations) ranges(variable *dwarf.Entry, scope [][2]uint64) (ranges [][2]uint64) {
	isReadable := func(expression []byte) bool {
		_, err := l.evaluate(expression)
		return len(expression) > 0 && !errors.Is(err, errComputed)
	}
	if expression, _ := variable.Val(dwarf.AttrLocation).([]byte); isReadable(expression) || variable.Val(dwarf.AttrConstValue) != nil {
		return scope
	}
	list, _ := l.list(variable) // Fetching it reports the damage.
	for _, e := range list {
		if isReadable(e.expression) {
			ranges = append(ranges, [2]uint64{e.start, e.end})
		}
	}
	return ranges
}

// holdsInPrologue reports whether a place that is given for a whole function is right before its frame is set up.
// Compilers give the place that a parameter has after that.
func (l *locations) holdsInPrologue(p place) bool {
	switch {
	case p.global:
		return true
	case p.pieces != nil:
		return !slices.ContainsFunc(p.pieces, func(p piece) bool { return !l.holdsInPrologue(p.place) })
	case p.base == "%sp":
		return l.site.entry && l.frameIsCFA && p.offset >= callerStack(l.machine)
	}
	return p.base+p.direct == "" || slices.Contains(argumentRegisters(l.machine, false), p.base+p.direct)
}

// A listEntry gives a variable's place from start up to end.
type listEntry struct {
	start, end uint64
	expression []byte
}

// list returns the places of a variable that moves.
func (l *locations) list(variable *dwarf.Entry) (list []listEntry, err error) {
	c := wire.New(l.lists, false)
	switch v := variable.Val(dwarf.AttrLocation).(type) {
	case int64:
		c.MoveTo(uint64(v))
	case uint64: // an index into the unit's table of lists
		table, _ := l.unit.Val(dwarf.AttrLoclistsBase).(int64)
		c.MoveTo(uint64(table) + 4*v)
		c.MoveTo(uint64(table) + uint64(c.U32()))
	default:
		return nil, nil
	}
	base, _ := l.unit.Val(dwarf.AttrLowpc).(uint64)
	next := l.nextInVersion4
	if l.version5 {
		next = l.nextInVersion5
	}
	for {
		start, end, expression, more := next(&c, &base)
		switch {
		case c.Err() != nil:
			return list, fmt.Errorf("its DWARF is damaged: %w", c.Err())
		case !more:
			return list, nil
		case start < end:
			list = append(list, listEntry{start, end, expression})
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
	addresses := wire.New(l.source.sections["addr"], false)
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
		case opLiteral0 <= op && op < opRegister0 && c.Len() > 0 && c.U8() == opStackValue:
			current.direct = fmt.Sprintf(`\%d`, op-opLiteral0)
		case op == opAddress:
			current = l.global(c.U64())
		case op == opAddressIndex:
			current = l.global(l.address(&c))
		case op != opFrameBase && (op != opCallFrameCFA || !l.frameIsCFA):
			return place{}, errComputed
		case l.frame.base == "":
			return place{}, errAfterPrologue
		default:
			current = l.frame
			if op == opFrameBase {
				current.offset += c.SLEB()
			}
			if l.site.entry && current.offset < callerStack(l.machine) {
				return place{}, errAfterPrologue
			}
		}
	}
	if current.global && current.base == "" {
		return place{}, errComputed
	}
	if whole.pieces != nil {
		return whole, c.Err()
	}
	return current, c.Err()
}

// global returns the place of a fixed address, in a form that holds wherever the program or the kernel is loaded.
// It has no base if a probe cannot read it: each CPU has its own, or the linker has left it out.
func (l *locations) global(addr uint64) place {
	perCPU := l.source.binary.Section(".data..percpu")
	switch {
	case addr <= 1, perCPU != nil && addr-perCPU.Addr < perCPU.Size:
		return place{global: true}
	case l.source.kernel:
		return place{global: true, base: "@_text+", offset: int64(addr - l.source.text)}
	}
	// The kernel adds this to the probe's address less its offset in the file.
	return place{global: true, base: "@+", offset: int64(addr - l.site.addr + l.site.offset)}
}

// register returns "" for one that a probe cannot read.
func (l *locations) register(number uint64) string {
	if names := registers(l.machine); number < uint64(len(names)) {
		return names[number]
	}
	return ""
}

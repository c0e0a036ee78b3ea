package unwind

import "github.com/sideband-perf/sideband/internal/wire"

// A row is the state of a call frame program.
type row struct {
	cfa       source
	registers [registerCount]source
	signed    bool
}

// The instructions of a call frame program. The last three carry an operand in their low bits.
const (
	cfaNop                = 0x00
	cfaSetLocation        = 0x01
	cfaAdvance1           = 0x02
	cfaAdvance2           = 0x03
	cfaAdvance4           = 0x04
	cfaOffsetExtended     = 0x05
	cfaRestoreExtended    = 0x06
	cfaUndefined          = 0x07
	cfaSameValue          = 0x08
	cfaRegister           = 0x09
	cfaRemember           = 0x0a
	cfaRecall             = 0x0b
	cfaDefine             = 0x0c
	cfaDefineRegister     = 0x0d
	cfaDefineOffset       = 0x0e
	cfaDefineExpression   = 0x0f
	cfaExpression         = 0x10
	cfaOffsetSigned       = 0x11
	cfaDefineSigned       = 0x12
	cfaDefineOffsetSigned = 0x13
	cfaValueOffset        = 0x14
	cfaValueOffsetSigned  = 0x15
	cfaValueExpression    = 0x16
	cfaNegateSigningAndPC = 0x2c
	cfaNegateSigning      = 0x2d
	cfaArgumentsSize      = 0x2e
	cfaOffsetNegative     = 0x2f
	cfaAdvance            = 0x40
	cfaOffset             = 0x80
	cfaRestore            = 0xc0
)

// maxRemembered limits the rows that a program may stack up. Compilers use one.
const maxRemembered = 16

// An interpreter runs call frame programs. It is reused, since rows are large.
type interpreter struct {
	row
	*common
	remembered []row
}

// rule runs the program of a description up to addr. It returns nil if that is damaged.
func (in *interpreter) rule(d description, base, addr uint64, arch *architecture) *rule {
	in.common = d.common
	if d.initial == nil {
		in.row = row{}
		if !in.run(wire.New(d.common.program, false), 0, 0, ^uint64(0)) {
			in.row = row{}
		}
		initial := in.row
		d.initial = &initial
	}
	in.row = *d.initial
	if !in.run(d.program, base, d.start, addr) {
		return nil
	}
	pc := in.registers[d.returnIn]
	switch {
	case pc.method == undefined:
		return &rule{kind: outermost}
	case in.cfa.method == unchanged, pc.method == unchanged && !arch.link:
		return nil
	case pc.method == unchanged:
		pc = fromRegister(register(d.returnIn), 0)
	}
	r := &rule{cfa: in.cfa, pc: pc, signed: in.signed && arch.link, interrupted: d.trampoline, trampoline: d.trampoline}
	var buffer [registerCount]restore
	restores := buffer[:0]
	for to := range arch.pc {
		if s := &in.registers[to]; s.method != unchanged {
			restores = append(restores, restore{*s, to})
		}
	}
	r.restores = append(r.restores, restores...)
	r.noteFramePointer(arch)
	return r
}

// noteFramePointer notes what a rule proves about the frame pointer. A frame that
// the kernel can follow has the caller's frame pointer just below the return address.
func (r *rule) noteFramePointer(arch *architecture) {
	if r.cfa.method != isRegister || r.trampoline {
		return
	}
	offset, ok := r.slot(arch.fp)
	paired := ok && r.pc.method == atCFA && offset+int64(arch.word) == r.pc.offset
	r.framed = paired && r.cfa.from == arch.fp
	// On arm64, the CFA may count from the stack pointer even where there is a frame pointer.
	r.frameless = !paired || !r.framed && !arch.link
}

// run runs a program for the code from location until it passes addr. It reports whether it could.
func (in *interpreter) run(c wire.Cursor, base, location, addr uint64) bool {
	in.remembered = in.remembered[:0]
	for c.Len() > 0 && location <= addr {
		op := c.U8()
		switch operand := uint64(op & 0x3f); {
		case op&0xc0 == cfaAdvance:
			location += operand * in.codeAlign
		case op&0xc0 == cfaOffset:
			in.set(operand, saved(int64(c.ULEB())*in.dataAlign))
		case op&0xc0 == cfaRestore:
			in.restore(operand)
		case op == cfaSetLocation:
			location = pointer(&c, in.encoding, base)
		case op == cfaAdvance1, op == cfaAdvance2, op == cfaAdvance4:
			location += c.Uint(1<<(op-cfaAdvance1)) * in.codeAlign
		default:
			in.execute(op, &c)
		}
	}
	return c.Err() == nil
}

// set ignores the registers that samples lack, such as vectors.
func (in *interpreter) set(r uint64, s source) {
	if r < registerCount {
		in.registers[r] = s
	}
}

func (in *interpreter) restore(r uint64) {
	if r < registerCount && in.initial != nil {
		in.registers[r] = in.initial.registers[r]
	}
}

func readRegister(c *wire.Cursor) register { return register(min(c.ULEB(), registerCount)) }

func (in *interpreter) execute(op uint8, c *wire.Cursor) {
	switch op {
	case cfaNop:
	case cfaOffsetExtended:
		in.set(c.ULEB(), saved(int64(c.ULEB())*in.dataAlign))
	case cfaOffsetSigned:
		in.set(c.ULEB(), saved(c.SLEB()*in.dataAlign))
	case cfaOffsetNegative:
		in.set(c.ULEB(), saved(-int64(c.ULEB())*in.dataAlign))
	case cfaValueOffset:
		in.set(c.ULEB(), source{method: isCFA, offset: int64(c.ULEB()) * in.dataAlign})
	case cfaValueOffsetSigned:
		in.set(c.ULEB(), source{method: isCFA, offset: c.SLEB() * in.dataAlign})
	case cfaRestoreExtended:
		in.restore(c.ULEB())
	case cfaUndefined:
		in.set(c.ULEB(), source{method: undefined})
	case cfaSameValue:
		in.set(c.ULEB(), source{})
	case cfaRegister:
		in.set(c.ULEB(), fromRegister(readRegister(c), 0))
	case cfaExpression:
		in.set(c.ULEB(), source{method: atExpression, expression: c.Bytes(c.ULEB())})
	case cfaValueExpression:
		in.set(c.ULEB(), source{method: isExpression, expression: c.Bytes(c.ULEB())})
	case cfaDefine:
		in.cfa = fromRegister(readRegister(c), int64(c.ULEB()))
	case cfaDefineSigned:
		in.cfa = fromRegister(readRegister(c), c.SLEB()*in.dataAlign)
	case cfaDefineRegister:
		in.cfa = fromRegister(readRegister(c), in.cfa.offset)
	case cfaDefineOffset:
		in.cfa.offset = int64(c.ULEB())
	case cfaDefineOffsetSigned:
		in.cfa.offset = c.SLEB() * in.dataAlign
	case cfaDefineExpression:
		in.cfa.method = isExpression
		in.cfa.expression = c.Bytes(c.ULEB())
	case cfaNegateSigning, cfaNegateSigningAndPC:
		in.signed = !in.signed
	case cfaArgumentsSize:
		c.ULEB()
	case cfaRemember:
		if in.remembered = append(in.remembered, in.row); len(in.remembered) > maxRemembered {
			c.Fail(errDamaged)
		}
	case cfaRecall:
		if last := len(in.remembered) - 1; last >= 0 {
			in.row = in.remembered[last]
			in.remembered = in.remembered[:last]
		} else {
			c.Fail(errDamaged)
		}
	default:
		c.Fail(errDamaged)
	}
}

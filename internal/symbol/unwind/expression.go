package unwind

import "github.com/sideband-perf/sideband/internal/wire"

// The operations of a DWARF expression that make sense in call frame information.
const (
	opDeref        = 0x06
	opConst1       = 0x08 // to opConst8Signed: 1, 2, 4 and 8 bytes, each unsigned and then signed
	opConst8Signed = 0x0f
	opConst        = 0x10
	opConstSigned  = 0x11
	opDup          = 0x12
	opDrop         = 0x13
	opOver         = 0x14
	opPick         = 0x15
	opSwap         = 0x16
	opRotate       = 0x17
	opAbs          = 0x19
	opAnd          = 0x1a
	opDiv          = 0x1b
	opMinus        = 0x1c
	opMod          = 0x1d
	opMul          = 0x1e
	opNeg          = 0x1f
	opNot          = 0x20
	opOr           = 0x21
	opPlus         = 0x22
	opPlusConst    = 0x23
	opShl          = 0x24
	opShr          = 0x25
	opShra         = 0x26
	opXor          = 0x27
	opBranch       = 0x28
	opEq           = 0x29
	opGe           = 0x2a
	opGt           = 0x2b
	opLe           = 0x2c
	opLt           = 0x2d
	opNe           = 0x2e
	opSkip         = 0x2f
	opLiteral      = 0x30 // and the 31 that follow
	opRegister     = 0x70 // likewise
	opAnyRegister  = 0x92
	opDerefSize    = 0x94
	opNop          = 0x96
)

// maxSteps ends an expression that loops.
const maxSteps = 256

// A calculator evaluates one expression in a frame.
type calculator struct {
	*frame
	code   wire.Cursor
	values [16]uint64
	depth  int
}

// evaluate returns the value of an expression that starts with the given values on its stack.
func (f *frame) evaluate(expression []byte, initial ...uint64) (uint64, bool) {
	c := calculator{frame: f, code: wire.New(expression, false)}
	c.depth = copy(c.values[:], initial)
	for steps := 0; c.code.Len() > 0; steps++ {
		c.require(steps < maxSteps)
		c.execute(c.code.U8())
	}
	return c.pop(), c.code.Err() == nil
}

func (c *calculator) require(ok bool) bool {
	if !ok {
		c.code.Fail(errDamaged)
	}
	return ok
}

func (c *calculator) push(values ...uint64) {
	if c.require(c.depth+len(values) <= len(c.values)) {
		c.depth += copy(c.values[c.depth:], values)
	}
}

func (c *calculator) pushKnown(value uint64, ok bool) {
	c.require(ok)
	c.push(value)
}

func (c *calculator) pick(n int) uint64 {
	if !c.require(n < c.depth) {
		return 0
	}
	return c.values[c.depth-1-n]
}

func (c *calculator) pop() uint64 {
	value := c.pick(0)
	c.depth = max(c.depth-1, 0)
	return value
}

func (c *calculator) execute(op uint8) {
	switch {
	case op >= opLiteral && op < opLiteral+32:
		c.push(uint64(op - opLiteral))
	case op >= opRegister && op < opRegister+32, op == opAnyRegister:
		r := register(op - opRegister)
		if op == opAnyRegister {
			r = readRegister(&c.code)
		}
		value, ok := c.get(r)
		c.pushKnown(value+uint64(c.code.SLEB()), ok)
	case op >= opConst1 && op <= opConst8Signed:
		size := 1 << ((op - opConst1) / 2)
		value := c.code.Uint(size)
		unused := 64 - 8*size
		if op&1 != 0 {
			value = uint64(int64(value<<unused) >> unused)
		}
		c.push(value)
	default:
		c.operate(op)
	}
}

func (c *calculator) operate(op uint8) {
	switch op {
	case opNop:
	case opConst:
		c.push(c.code.ULEB())
	case opConstSigned:
		c.push(uint64(c.code.SLEB()))
	case opDeref:
		c.pushKnown(c.load(c.pop()))
	case opDerefSize:
		value, ok := c.load(c.pop())
		c.pushKnown(value&(1<<(8*uint(c.code.U8()))-1), ok)
	case opDup:
		c.push(c.pick(0))
	case opOver:
		c.push(c.pick(1))
	case opPick:
		c.push(c.pick(int(c.code.U8())))
	case opDrop:
		c.pop()
	case opSwap:
		c.push(c.pop(), c.pop())
	case opRotate:
		top := c.pop()
		second := c.pop()
		third := c.pop()
		c.push(top, third, second)
	case opAbs:
		value := int64(c.pop())
		c.push(uint64(max(value, -value)))
	case opNeg:
		c.push(-c.pop())
	case opNot:
		c.push(^c.pop())
	case opPlusConst:
		c.push(c.pop() + c.code.ULEB())
	case opSkip, opBranch:
		distance := int(int16(c.code.U16()))
		if op == opSkip || c.pop() != 0 {
			c.code.MoveTo(uint64(c.code.Pos() + distance))
		}
	default:
		b, a := c.pop(), c.pop()
		c.pushKnown(arithmetic(op, a, b))
	}
}

func arithmetic(op uint8, a, b uint64) (uint64, bool) {
	switch op {
	case opAnd:
		return a & b, true
	case opOr:
		return a | b, true
	case opXor:
		return a ^ b, true
	case opPlus:
		return a + b, true
	case opMinus:
		return a - b, true
	case opMul:
		return a * b, true
	case opDiv:
		return uint64(int64(a) / int64(max(b, 1))), b != 0
	case opMod:
		return a % max(b, 1), b != 0
	case opShl:
		return a << b, true
	case opShr:
		return a >> b, true
	case opShra:
		return uint64(int64(a) >> b), true
	case opEq, opGe, opGt, opLe, opLt, opNe:
		x, y := int64(a), int64(b)
		if [...]bool{x == y, x >= y, x > y, x <= y, x < y, x != y}[op-opEq] {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

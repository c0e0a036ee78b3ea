package disasm

// What follows each opcode, sixteen opcodes to a row:
//
//	.  nothing       m  ModRM               x  no such instruction, or a prefix
//	b  1 byte        B  ModRM and 1 byte    r  ModRM that always names a register
//	w  2 bytes       e  3 bytes             a  an absolute address
//	z  2 or 4 bytes  Z  ModRM and z         v  2, 4 or 8 bytes
//	t  B for test, else m                   T  Z for test, else m
const (
	oneByteForms = "" +
		"mmmmbzxxmmmmbzxx" + "mmmmbzxxmmmmbzxx" + "mmmmbzxxmmmmbzxx" + "mmmmbzxxmmmmbzxx" +
		"xxxxxxxxxxxxxxxx" + "................" + "xxxmxxxxzZbB...." + "bbbbbbbbbbbbbbbb" +
		"BZxBmmmmmmmmmmmm" + "..........x....." + "aaaa....bz......" + "bbbbbbbbvvvvvvvv" +
		"BBw.xxBZe.w..bx." + "mmmmxxx.mmmmmmmm" + "bbbbbbbbzzxb...." + "x.xx..tT......mm"
	twoByteForms = "" +
		"mmmmx.....x.xm.B" + "mmmmmmmmmmmmmmmm" + "rrrrxxxxmmmmmmmm" + "......x.xxxxxxxx" +
		"mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "BBBBmmm.mmxxmmmm" +
		"zzzzzzzzzzzzzzzz" + "mmmmmmmmmmmmmmmm" + "...mBmmm...mBmmm" + "mmmmmmmmmmBmmmmm" +
		"mmBmBBBm........" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm" + "mmmmmmmmmmmmmmmm"
)

const maxAMD64Length = 15

// The bytes that start the longer encodings.
const (
	escape = 0x0f
	vex2   = 0xc5
	vex3   = 0xc4
	evex   = 0x62
	xop    = 0x8f
	rex2   = 0xd5
)

// The bits of a REX prefix.
const (
	rexB = 1 << iota
	rexX
	rexR
	rexW
)

// An encoding is an amd64 instruction taken apart, but not understood.
type encoding struct {
	bytes    []byte
	prefixes []byte // the legacy ones
	rex      byte   // the prefix, or its bits as a vector prefix gives them
	scheme   byte   // vex2, vex3, evex, xop, rex2 or 0
	table    byte   // 0 for one-byte opcodes; 1, 2 and 3 after 0f, 0f38 and 0f3a; more with evex and xop
	opcode   byte
	narrow   bool // an APX instruction with 16-bit operands

	hasModRM     bool
	mod, reg, rm byte
	sib          byte
	displacement []byte
	immediate    []byte
}

func isLegacyPrefix(b byte) bool {
	switch b {
	case 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3:
		return true
	}
	return false
}

func isREX(b byte) bool { return b&0xf0 == 0x40 }

func (e *encoding) has(prefix byte) bool {
	for _, p := range e.prefixes {
		if p == prefix {
			return true
		}
	}
	return false
}

func (e *encoding) inMemory() bool    { return e.hasModRM && e.mod != 3 }
func (e *encoding) ripRelative() bool { return e.hasModRM && e.mod == 0 && e.rm == 5 }

// split takes the first instruction of code apart. It reports false if there is none.
func split(code []byte) (e encoding, ok bool) {
	// Reading zeros past the end, and checking the length last, saves a check at every step.
	var padded [2*maxAMD64Length + 8]byte
	size := copy(padded[:maxAMD64Length], code)
	at := 0
	for isLegacyPrefix(padded[at]) || isREX(padded[at]) && (isLegacyPrefix(padded[at+1]) || isREX(padded[at+1])) {
		at++ // a REX prefix counts only directly before the opcode
	}
	e.prefixes = code[:at]
	if isREX(padded[at]) {
		e.rex = padded[at]
		at++
	}
	at += e.readOpcode(padded[at:])
	form := e.form()
	operand := at
	switch form {
	case 'x':
		return e, false
	case 'm', 'r', 'B', 'Z', 't', 'T':
		if form == 'r' {
			padded[at] |= 0xc0
		}
		at, operand = e.readModRM(padded[:], at)
	}
	end := operand + e.immediateSize(form)
	if end > size {
		return e, false
	}
	e.bytes = code[:end:end]
	e.displacement = code[at:operand]
	e.immediate = code[operand:end]
	return e, true
}

// readOpcode returns the number of bytes up to and with the opcode.
func (e *encoding) readOpcode(b []byte) int {
	size := 1
	switch first := b[0]; {
	case first == escape && b[1] == 0x38:
		e.table, size = 2, 3
	case first == escape && b[1] == 0x3a:
		e.table, size = 3, 3
	case first == escape:
		e.table, size = 1, 2
	case first == vex2:
		e.scheme = first
		e.table = 1
		e.rex = ^b[1] >> 5 & rexR
		size = 3
	case first == vex3, first == xop && b[1]&0x1f >= 8:
		e.scheme = first
		e.table = b[1] & 0x1f
		e.rex = ^b[1]>>5 | b[2]>>4&rexW
		size = 4
	case first == evex:
		e.scheme = first
		e.table = b[1] & 7
		e.rex = ^b[1]>>5 | b[2]>>4&rexW
		size = 5
		e.narrow = e.table == 4 && b[2]&3 == 1
	case first == rex2:
		e.scheme = first
		e.table = b[1] >> 7
		e.rex = b[1] & 0xf
		size = 3
	}
	e.opcode = b[size-1]
	return size
}

func (e *encoding) form() byte {
	vector := e.scheme != 0 && e.scheme != rex2
	switch {
	case e.scheme == xop && e.table <= 10:
		return "BmZ"[e.table-8]
	case e.scheme == evex && e.table == 4:
		return e.promotedForm()
	case e.table == 0 && !vector:
		return oneByteForms[e.opcode]
	case e.table == 1 && !vector:
		return twoByteForms[e.opcode]
	case e.table == 1 && (twoByteForms[e.opcode] == 'B' || e.opcode == 0x77):
		return twoByteForms[e.opcode]
	case e.table == 1, e.table == 2, e.table == 5, e.table == 6:
		return 'm'
	case e.table == 3:
		return 'B'
	case e.table == 7:
		return 'Z'
	}
	return 'x'
}

// promotedForm is the form of an integer instruction that APX encodes with EVEX.
func (e *encoding) promotedForm() byte {
	switch e.opcode {
	case 0x24, 0x2c, 0x6b, 0x80, 0x83, 0xc0, 0xc1:
		return 'B'
	case 0x69, 0x81:
		return 'Z'
	case 0xf6, 0xf7:
		return oneByteForms[e.opcode]
	}
	return 'm'
}

// readModRM returns where the displacement starts and ends.
func (e *encoding) readModRM(b []byte, at int) (start, end int) {
	e.hasModRM = true
	e.mod = b[at] >> 6
	e.reg = b[at] >> 3 & 7
	e.rm = b[at] & 7
	at++
	base := e.rm
	if e.mod != 3 && e.rm == 4 {
		e.sib = b[at]
		base = b[at] & 7
		at++
	}
	switch {
	case e.mod == 1:
		return at, at + 1
	case e.mod == 2, e.mod == 0 && base == 5:
		return at, at + 4
	}
	return at, at
}

func (e *encoding) immediateSize(form byte) int {
	full := 4
	if e.rex&rexW == 0 && (e.has(0x66) || e.narrow) {
		full = 2
	}
	switch {
	case form == 'b', form == 'B', form == 't' && e.reg < 2:
		return 1
	case form == 'w',
		e.scheme == 0 && e.table == 1 && e.opcode == 0x78 && (e.has(0x66) || e.has(0xf2)): // extrq, insertq
		return 2
	case form == 'e':
		return 3
	case form == 'a' && e.has(0x67):
		return 4
	case form == 'a', form == 'v' && e.rex&rexW != 0:
		return 8
	case form == 'z', form == 'Z', form == 'v', form == 'T' && e.reg < 2:
		return full
	}
	return 0
}

// signed returns the value of a little-endian number of up to 8 bytes.
func signed(b []byte) int64 {
	var n int64
	for i := len(b) - 1; i >= 0; i-- {
		n = n<<8 | int64(b[i])
	}
	unused := 64 - 8*len(b)
	return n << unused >> unused
}

package disasm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

func (d *Decoder) decodeAMD64(code []byte, addr uint64) Instruction {
	e, ok := split(code)
	if !ok {
		return Instruction{Bytes: code[:1], Mnemonic: Bad}
	}
	in := Instruction{Bytes: e.bytes, Use: e.branch()}
	text := d.spell(e)
	if text.mnemonic == "" {
		return Instruction{Bytes: e.bytes, Mnemonic: Unknown}
	}
	in.Mnemonic, in.Operands = text.mnemonic, text.operands
	next := addr + uint64(len(e.bytes))
	if in.Use != None {
		in.Target = next + uint64(signed(e.immediate))
		in.Operands = strconv.FormatUint(in.Target, 16)
	} else if e.ripRelative() && !e.has(0x67) {
		in.Use = Memory
		in.Target = next + uint64(signed(e.displacement))
	}
	return in
}

func (d *Decoder) spell(e encoding) spelling {
	key := e.bytes
	if e.branch() != None {
		key = key[:len(key)-len(e.immediate)]
	}
	text, known := d.spellings[string(key)]
	if known {
		return text
	}
	mnemonic, operands := e.text()
	text = spelling{mnemonic, strings.Join(operands, ",")}
	if d.spellings == nil {
		d.spellings = map[string]spelling{}
	}
	d.spellings[string(key)] = text
	return text
}

// branch says whether the immediate is the distance of a jump or a call.
func (e *encoding) branch() Use {
	switch op := e.opcode; {
	case e.scheme != 0:
	case e.table == 0 && op == 0xe8:
		return Call
	case e.table == 0 && (op>>4 == 7 || op&^3 == 0xe0 || op == 0xe9 || op == 0xeb || op == 0xc7 && e.reg == 7),
		e.table == 1 && op>>4 == 8:
		return Jump
	}
	return None
}

// text returns an empty mnemonic for an instruction that it does not know.
func (e *encoding) text() (mnemonic string, operands []string) {
	switch e.scheme {
	case 0:
		if mnemonic, operands, known := e.supplement(); known {
			return mnemonic, operands
		}
		return e.legacyText()
	case vex2, vex3, evex:
		return e.vectorText()
	}
	return "", nil
}

// decode asks x86asm, which is believed only if it agrees on the length.
func decode(code []byte) (inst x86asm.Inst, ok bool) {
	defer func() {
		if recover() != nil { // it indexes past the end of some encodings
			ok = false
		}
	}()
	inst, err := x86asm.Decode(code, 64)
	return inst, err == nil && inst.Op != 0 && inst.Len == len(code)
}

// selector returns the prefix that chooses among the instructions of an opcode, or 0.
func (e *encoding) selector() byte {
	for _, p := range slices.Backward(e.prefixes) {
		if p == 0xf2 || p == 0xf3 {
			return p
		}
	}
	if e.has(0x66) {
		return 0x66
	}
	return 0
}

// register returns the name of a general register of 32 or 64 bits.
func register(number byte, wide bool) string {
	const names = "axcxdxbxspbpsidi"
	switch {
	case number >= 8 && wide:
		return "%r" + strconv.Itoa(int(number))
	case number >= 8:
		return "%r" + strconv.Itoa(int(number)) + "d"
	case wide:
		return "%r" + names[2*number:][:2]
	}
	return "%e" + names[2*number:][:2]
}

// extended returns a register's number, with the bit of the REX prefix that belongs to it.
func (e *encoding) extended(number, bit byte) byte {
	if e.rex&bit != 0 {
		return number | 8
	}
	return number
}

func (e *encoding) segment() string {
	for _, p := range slices.Backward(e.prefixes) {
		switch p {
		case 0x64:
			return "%fs:"
		case 0x65:
			return "%gs:"
		}
	}
	return ""
}

// memory spells the memory operand. EVEX scales the displacement, and a gather has a
// vector for an index, so the caller gives those; vector is empty for any other instruction.
func (e *encoding) memory(displacement int64, vector string) string {
	wide := !e.has(0x67)
	base := register(e.extended(e.rm, rexB), wide)
	index := vector
	if e.ripRelative() {
		base = register(0, wide)[:2] + "ip"
	} else if e.rm == 4 {
		base = register(e.extended(e.sib&7, rexB), wide)
		if e.mod == 0 && e.sib&7 == 5 {
			base = ""
		}
		if number := e.extended(e.sib>>3&7, rexX); index == "" && number != 4 {
			index = register(number, wide)
		}
	}
	text := e.segment()
	if base == "" && index == "" {
		if !wide {
			displacement = int64(uint32(displacement))
		}
		return fmt.Sprintf("%s%#x", text, uint64(displacement))
	}
	if len(e.displacement) > 0 {
		text += fmt.Sprintf("%#x", displacement)
	}
	if index == "" {
		return text + "(" + base + ")"
	}
	return fmt.Sprintf("%s(%s,%s,%d)", text, base, index, 1<<(e.sib>>6))
}

// predicate folds the immediate of a comparison or a carry-less multiplication into its name.
func predicate(mnemonic string, immediate byte) (string, bool) {
	const floats = "eq lt le unord neq nlt nle ord eq_uq nge ngt false neq_oq ge gt true " +
		"eq_os lt_oq le_oq unord_s neq_us nlt_uq nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us"
	var stem, name string
	switch mnemonic {
	case "cmpps", "cmppd", "cmpss", "cmpsd":
		if immediate < 8 {
			stem = "cmp"
			name = nth(floats, int(immediate))
		}
	case "vcmpps", "vcmppd", "vcmpss", "vcmpsd", "vcmpph", "vcmpsh":
		stem = "vcmp"
		name = nth(floats, int(immediate))
	case "vpcmpb", "vpcmpw", "vpcmpd", "vpcmpq", "vpcmpub", "vpcmpuw", "vpcmpud", "vpcmpuq":
		stem = "vpcmp"
		name = nth("eq lt le - neq nlt nle", int(immediate))
	case "pclmulqdq", "vpclmulqdq":
		if immediate&^0x11 == 0 {
			halves := nth("lqlq hqlq lqhq hqhq", int(immediate&1|immediate>>3))
			return strings.TrimSuffix(mnemonic, "qdq") + halves + "dq", true
		}
	}
	if name == "" {
		return mnemonic, false
	}
	return stem + name + mnemonic[len(stem):], true
}

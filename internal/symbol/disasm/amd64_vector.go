package disasm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// vectorText spells an instruction that has a VEX or an EVEX prefix. It takes only the
// name and the registers from x86asm, which loses %rip and segments, and misplaces masks.
func (e *encoding) vectorText() (string, []string) {
	code := e.bytes[len(e.prefixes):]
	if code[0] != e.scheme || e.table > 3 {
		return "", nil
	}
	length := e.vectorLength(code)
	if e.table == 1 && e.opcode == 0x77 && e.scheme != evex {
		return nth("vzeroupper vzeroall", length/32), nil
	}
	if e.scheme == evex && (code[1]&8 != 0 || code[2]&4 == 0) {
		return "", nil // APX's registers
	}
	inst, ok := decode(code)
	special := e.scheme == evex && code[3]&0x10 != 0 // broadcast from memory, or else rounding
	if !ok || special && e.inMemory() && !inst.Broadcast {
		return "", nil
	}
	mnemonic, _, _ := strings.Cut(strings.ToLower(inst.Op.String()), "_")
	if stem, ok := strings.CutSuffix(mnemonic, "64"); ok && hasAnyPrefix(stem, "vpcmpestr vpcmpistr") {
		mnemonic = stem + nth("q", strings.Count(stem, "istr"))
	}
	args := slices.DeleteFunc(inst.Args[:], func(a x86asm.Arg) bool { return a == nil })
	var mask string
	if e.scheme == evex && code[3]&7 != 0 && len(args) > 0 {
		k := x86asm.K0 + x86asm.Reg(code[3]&7)
		i := slices.Index(args[1:], x86asm.Arg(k))
		if i < 0 {
			return "", nil
		}
		args = slices.Delete(args, i+1, i+2)
		mask = "{" + registerName(k) + "}"
		if inst.Zeroing {
			mask += "{z}"
		}
	}
	if len(e.immediate) == 1 {
		if folded, ok := predicate(mnemonic, e.immediate[0]); ok {
			mnemonic = folded
			args = args[:len(args)-1]
		}
	}
	operands := e.vectorOperands(inst, args, length)
	if len(operands) > 0 {
		operands[0] += mask
	}
	slices.Reverse(operands)
	if special && !e.inMemory() {
		operands = withRounding(mnemonic, operands, int(code[3]>>5&3))
	}
	if e.inMemory() && !inst.Broadcast {
		mnemonic += e.vectorSuffix(mnemonic, length)
	}
	return mnemonic, operands
}

// vectorLength returns the size of the vectors, in bytes, that a prefix asks for.
func (e *encoding) vectorLength(prefix []byte) int {
	switch e.scheme {
	case vex2:
		return 16 << (prefix[1] >> 2 & 1)
	case vex3:
		return 16 << (prefix[2] >> 2 & 1)
	}
	return 16 << (prefix[3] >> 5 & 3)
}

func (e *encoding) vectorOperands(inst x86asm.Inst, args []x86asm.Arg, length int) []string {
	operands := make([]string, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case x86asm.Reg:
			if length == 16 && !inst.SAE && arg >= x86asm.Y0 && arg <= x86asm.Y31 {
				arg = arg - x86asm.Y0 + x86asm.X0 // a fault in its table of conversions
			}
			operands[i] = registerName(arg)
		case x86asm.Imm:
			operands[i] = fmt.Sprintf("$%#x", uint8(arg))
		case x86asm.Mem:
			var vector string
			if name := registerName(arg.Index); strings.Contains(name, "mm") {
				vector = name
			}
			operands[i] = e.memory(arg.Disp, vector)
			if inst.Broadcast && inst.MemBytes > 0 {
				operands[i] += fmt.Sprintf("{1to%d}", length/broadcastStride(inst))
			}
		}
	}
	return operands
}

// broadcastStride returns how many bytes of the vector's length each element stands for.
func broadcastStride(inst x86asm.Inst) int {
	name := inst.Op.String()
	if strings.HasPrefix(name, "VCVT") && (strings.HasSuffix(name, "2PD") || strings.HasSuffix(name, "QQ")) {
		return 8 // it widens
	}
	return inst.MemBytes
}

func registerName(r x86asm.Reg) string {
	switch {
	case r >= x86asm.X0 && r <= x86asm.X31:
		return "%xmm" + strconv.Itoa(int(r-x86asm.X0))
	case r >= x86asm.Y0 && r <= x86asm.Y31:
		return "%ymm" + strconv.Itoa(int(r-x86asm.Y0))
	case r >= x86asm.Z0 && r <= x86asm.Z31:
		return "%zmm" + strconv.Itoa(int(r-x86asm.Z0))
	case r >= x86asm.EAX && r <= x86asm.R15L:
		return register(byte(r-x86asm.EAX), false)
	}
	return "%" + strings.ToLower(r.String())
}

func hasAnyPrefix(s, prefixes string) bool {
	for prefix := range strings.FieldsSeq(prefixes) {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

// withRounding adds the operand that overrides rounding, or only suppresses exceptions.
func withRounding(mnemonic string, operands []string, mode int) []string {
	text := "{" + nth("rn rd ru rz", mode) + "-sae}"
	if hasAnyPrefix(mnemonic, "vcmp vcom vucom vmin vmax vcvtt vget vfixup vrange vreduce vrndscale vexp2 "+
		"vrcp28 vrsqrt28 vcvtps2pd vcvtss2sd vcvtph2ps vcvtps2ph") {
		text = "{sae}"
	}
	at := 0
	if len(operands) > 0 && hasAnyPrefix(operands[0], "$ %r %e") {
		at = 1
	}
	return slices.Insert(operands, at, text)
}

// vectorSuffix gives the size of a memory operand where no register does.
func (e *encoding) vectorSuffix(mnemonic string, length int) string {
	switch mnemonic {
	case "vcvtsi2sd", "vcvtsi2ss", "vcvtusi2sd", "vcvtusi2ss":
		return nth("l q", int(e.rex&rexW/rexW))
	case "vcvtpd2ps", "vcvtpd2dq", "vcvttpd2dq", "vcvtpd2udq", "vcvttpd2udq",
		"vcvtqq2ps", "vcvtuqq2ps", "vcvtneps2bf16":
		return nth("x y", length/32)
	case "vfpclassps", "vfpclasspd", "vfpclassph":
		return nth("x y z", length/32)
	}
	return ""
}

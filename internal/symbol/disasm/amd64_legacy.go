package disasm

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// legacyText takes x86asm's text, which follows an objdump of 2014, and brings it up to date.
func (e *encoding) legacyText() (string, []string) {
	inst, ok := decode(e.bytes)
	if !ok {
		return "", nil
	}
	words := strings.Fields(x86asm.GNUSyntax(inst, 0, nil))
	var operands []string
	if last := len(words) - 1; last > 0 && (words[last][0] < 'a' || words[last][0] > 'z') {
		operands = splitOperands(words[last])
		words = words[:last]
	} else if e.inMemory() {
		operands = []string{""} // how x86asm spells the address 0
	}
	prefixes := words[:len(words)-1]
	mnemonic := words[len(words)-1]
	if e.misread(prefixes, mnemonic) {
		return "", nil
	}
	for i, operand := range operands {
		if operands[i] = e.modernOperand(operand); operands[i] == "" {
			return "", nil // a register that x86asm has no name for
		}
	}
	if e.table == 0 && e.opcode&0xf8 == 0xd8 && !e.inMemory() && e.rm == 0 &&
		len(operands) > 0 && operands[0] == "%st" {
		if len(operands) == 2 && e.opcode&^2 == 0xdc { // these store into the numbered register
			operands[1] = "%st(0)"
		} else {
			operands[0] = "%st(0)"
		}
	}
	mnemonic = e.modernMnemonic(mnemonic)
	if len(e.immediate) == 1 && len(operands) == 3 {
		if folded, ok := predicate(mnemonic, e.immediate[0]); ok {
			mnemonic = folded
			operands = operands[1:]
		}
	}
	return strings.Join(append(e.modernPrefixes(prefixes, mnemonic), mnemonic), " "), operands
}

// misread reports whether x86asm may have taken the instruction for another.
func (e *encoding) misread(prefixes []string, mnemonic string) bool {
	switch {
	case e.table == 0:
		// With 16-bit operands: branches on which Intel and AMD differ, and the 8087's formats.
		return e.has(0x66) && (e.opcode == 0xff && e.reg >= 2 && e.reg <= 5 || e.opcode&^4 == 0xd9)
	case e.branch() != None, e.table == 1 && e.opcode == 0x1f:
		return false
	case e.inMemory() && hasAnyPrefix(mnemonic, "rdfs rdgs wrfs wrgs rdrand"), // these take only a register
		e.table == 1 && (e.opcode == 0x01 || e.opcode == 0x07) && e.has(0x66):
		return true
	}
	// After 0f, a prefix that x86asm has no use for may select an instruction that it does not know.
	return slices.ContainsFunc(prefixes, func(p string) bool { return hasAnyPrefix(p, "rep data") })
}

func splitOperands(text string) []string {
	var operands []string
	start := 0
	inside := false
	for i, c := range text {
		if inside = c == '(' || inside && c != ')'; c == ',' && !inside {
			operands = append(operands, text[start:i])
			start = i + 1
		}
	}
	return append(operands, text[start:])
}

func (e *encoding) modernOperand(operand string) string {
	bare := strings.TrimPrefix(operand, "*")
	switch {
	case strings.HasPrefix(operand, "$"):
		if len(e.immediate) == 0 || len(e.immediate) == 3 {
			return operand
		}
		return fmt.Sprintf("$%#x", uint64(signed(e.immediate))&(1<<e.immediateBits()-1))
	case e.inMemory() && (!strings.HasPrefix(bare, "%") || strings.Contains(bare, ":")):
		return operand[:len(operand)-len(bare)] + e.memory(signed(e.displacement), "")
	}
	return operand
}

// immediateBits returns the width to which the immediate's sign is extended.
func (e *encoding) immediateBits() int {
	push := e.table == 0 && e.opcode&^2 == 0x68
	extends := e.table == 0 && (e.opcode == 0x83 || e.opcode&^1 == 0x6a) || strings.IndexByte("zZvT", e.form()) >= 0
	switch {
	case !extends:
		return 8 * len(e.immediate)
	case e.rex&rexW != 0, push && !e.has(0x66):
		return 64
	case e.has(0x66):
		return 16
	}
	return 32
}

func (e *encoding) modernMnemonic(mnemonic string) string {
	wide := int(e.rex & rexW / rexW)
	switch mnemonic {
	case "callq", "jmpq", "retq", "leaveq", "enterq", "pushq", "popq", "pushfq", "popfq", "xbeginq",
		"sgdtl", "sidtl", "lgdtl", "lidtl", "sgdtq", "sidtq", "lgdtq", "lidtq", "lcallq", "ljmpq":
		return mnemonic[:len(mnemonic)-1]
	case "cvtsi2sd", "cvtsi2ss", "cvtsi2sdl", "cvtsi2ssl", "cvtsi2sdq", "cvtsi2ssq":
		if e.inMemory() {
			return mnemonic[:len("cvtsi2sd")] + nth("l q", wide)
		}
		return mnemonic[:len("cvtsi2sd")]
	case "crc32b", "crc32w", "crc32l", "crc32q":
		if !e.inMemory() {
			return "crc32"
		}
	case "fiadd", "fimul", "ficom", "ficomp", "fisub", "fisubr", "fidiv", "fidivr", "fild", "fisttp", "fist", "fistp":
		return mnemonic + "s"
	case "pcmpestri", "pcmpestrm":
		return mnemonic + nth("- q", wide)
	case "movsxd":
		return nth("movsxd movslq", wide)
	case "lretq":
		return nth("lret lretq", wide)
	case "icebp":
		return "int1"
	case "cdqe":
		return "cltq"
	case "mov":
		if len(e.immediate) == 8 {
			return "movabs"
		}
	}
	return mnemonic
}

func (e *encoding) modernPrefixes(prefixes []string, mnemonic string) []string {
	indirect := e.table == 0 && e.opcode == 0xff && (e.reg == 2 || e.reg == 4)
	if e.inMemory() {
		// These segments mean nothing in 64-bit code: assemblers pad with them.
		prefixes = slices.DeleteFunc(prefixes, func(p string) bool { return hasAnyPrefix(p, "es cs ss ds") })
		for _, p := range e.prefixes {
			if p&0xe7 == 0x26 {
				prefixes = append(prefixes, nth("es cs ss ds", int(p>>3&3)))
			}
		}
	}
	for i, p := range prefixes {
		switch {
		case p == "ds" && indirect:
			prefixes[i] = "notrack"
		case p == "data32":
			prefixes[i] = "data16"
		case p == "repn":
			prefixes[i] = "repnz"
		case p == "rep" && (e.hasModRM || !hasAnyPrefix(mnemonic, "movs stos lods ins outs")):
			prefixes[i] = "repz"
		}
	}
	return prefixes
}

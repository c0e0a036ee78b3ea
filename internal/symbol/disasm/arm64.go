package disasm

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/arch/arm64/arm64asm"
)

func decodeARM64(code []byte, addr uint64) Instruction {
	if len(code) < 4 {
		return Instruction{Bytes: code, Mnemonic: Bad}
	}
	in := Instruction{Bytes: code[:4:4], Mnemonic: Unknown}
	w := word(binary.LittleEndian.Uint32(code))
	if text := w.supplement(); text != "" {
		in.Mnemonic, in.Operands, _ = strings.Cut(text, " ")
		return in
	}
	inst, err := arm64asm.Decode(code)
	if err != nil {
		return in
	}
	in.Mnemonic, in.Operands, _ = strings.Cut(strings.TrimSpace(arm64asm.GNUSyntax(inst)), " ")
	in.Operands = strings.ReplaceAll(strings.ReplaceAll(in.Operands, ", ", ","), ",", ", ")
	w.modernize(&in)
	for _, arg := range inst.Args {
		if distance, ok := arg.(arm64asm.PCRel); ok {
			in.Use = useOf(inst.Op)
			in.Target = addr + uint64(distance)
			if inst.Op == arm64asm.ADRP {
				in.Target &^= 0xfff
			}
			in.Operands = in.Operands[:strings.LastIndexByte(in.Operands, ' ')+1] + strconv.FormatUint(in.Target, 16)
		}
	}
	return in
}

// modernize changes what objdump spells otherwise than arm64asm.
func (w word) modernize(in *Instruction) {
	switch m := in.Mnemonic; {
	case strings.HasPrefix(m, "fcm") && strings.HasSuffix(in.Operands, "#0"):
		in.Operands += ".0"
	case m == "b.al" && w.bits(0, 4) == 15:
		in.Mnemonic = "b.nv"
	case strings.HasSuffix(in.Operands, ", al") && w.bits(12, 4) == 15:
		in.Operands = strings.TrimSuffix(in.Operands, "al") + "nv"
	case m == "bfm" && w.bits(5, 5) == 31:
		wide := w.bits(31, 1)
		in.Mnemonic = "bfc"
		in.Operands = fmt.Sprintf("%s, #%d, #%d", w.register(0, wide == 1), 32<<wide-w.bits(16, 6), w.bits(10, 6)+1)
	case m == "mrs" || m == "msr":
		operands := strings.Split(in.Operands, ", ")
		for i, operand := range operands {
			operands[i] = systemRegister(operand)
		}
		in.Operands = strings.Join(operands, ", ")
	}
}

// systemRegister names the registers that programs and the kernel's hot paths use.
// The others keep their numbers, which assemblers accept too.
func systemRegister(numbers string) string {
	const names = "s3_3_c4_c2_0=nzcv s3_3_c4_c2_1=daif s3_3_c4_c4_0=fpcr s3_3_c4_c4_1=fpsr " +
		"s3_3_c0_c0_1=ctr_el0 s3_3_c0_c0_7=dczid_el0 s3_3_c13_c0_2=tpidr_el0 s3_3_c13_c0_3=tpidrro_el0 " +
		"s3_3_c14_c0_0=cntfrq_el0 s3_3_c14_c0_1=cntpct_el0 s3_3_c14_c0_2=cntvct_el0 s3_0_c0_c0_0=midr_el1 " +
		"s3_0_c0_c0_5=mpidr_el1 s3_0_c2_c0_0=ttbr0_el1 s3_0_c2_c0_1=ttbr1_el1 s3_0_c4_c0_0=spsr_el1 " +
		"s3_0_c4_c0_1=elr_el1 s3_0_c4_c1_0=sp_el0 s3_0_c5_c2_0=esr_el1 s3_0_c6_c0_0=far_el1 " +
		"s3_0_c13_c0_4=tpidr_el1 s3_4_c13_c0_2=tpidr_el2"
	for pair := range strings.FieldsSeq(names) {
		if name, ok := strings.CutPrefix(pair, numbers+"="); ok {
			return name
		}
	}
	return numbers
}

func useOf(op arm64asm.Op) Use {
	switch op {
	case arm64asm.BL:
		return Call
	case arm64asm.B, arm64asm.CBZ, arm64asm.CBNZ, arm64asm.TBZ, arm64asm.TBNZ:
		return Jump
	default:
		return Address
	}
}

// followConstants finds the targets of the calls that the BPF JIT makes: it builds an
// address in a register, 16 bits at a time, and calls through that.
func followConstants(instructions []Instruction) {
	const movn, movz, movk, blr, none = 0x92800000, 0xd2800000, 0xf2800000, 0xd63f0000, -1
	register := none
	value := uint64(0)
	for i, in := range instructions {
		if len(in.Bytes) < 4 {
			return
		}
		w := word(binary.LittleEndian.Uint32(in.Bytes))
		shift := 16 * w.bits(21, 2)
		part := uint64(w.bits(5, 16)) << shift
		switch operation := w & 0xff800000; {
		case operation == movn:
			register = w.bits(0, 5)
			value = ^part
		case operation == movz:
			register = w.bits(0, 5)
			value = part
		case operation == movk && w.bits(0, 5) == register:
			value = value&^(0xffff<<shift) | part
		case w&0xfffffc1f == blr && w.bits(5, 5) == register:
			instructions[i].Use = Register
			instructions[i].Target = value
			register = none
		default:
			register = none
		}
	}
}

// A word is an arm64 instruction.
type word uint32

func (w word) bits(low, count int) int { return int(w>>low) & (1<<count - 1) }

// register spells the register whose number starts at a bit.
func (w word) register(low int, wide bool) string { return generalRegister(w.bits(low, 5), wide) }

func generalRegister(number int, wide bool) string {
	name := strconv.Itoa(number)
	if number == 31 {
		name = "zr"
	}
	if wide {
		return "x" + name
	}
	return "w" + name
}

// pointer is register for an operand in which 31 is the stack pointer.
func (w word) pointer(low int) string {
	if w.bits(low, 5) == 31 {
		return "sp"
	}
	return w.register(low, true)
}

// supplement spells what came after ARMv8.0, where arm64asm stops, and is common in
// compiled code: atomics, pointer authentication, branch targets and dot products.
func (w word) supplement() string {
	size := nth("b h", w.bits(30, 2))
	wide := w.bits(30, 2) == 3
	source := w.register(16, wide)
	target := w.register(0, wide)
	base := "[" + w.pointer(5) + "]"
	switch {
	case w>>16 == 0:
		return fmt.Sprintf("udf #%d", w)
	case w&0xfffff01f == 0xd503201f:
		return hint(w.bits(5, 7))
	case w&0x3ffffc00 == 0x38bfc000:
		return fmt.Sprintf("ldapr%s %s, %s", size, target, base)
	case w&0x3f200c00 == 0x38200000 && w.bits(12, 4) <= 8:
		operation, order := nth("add clr eor set smax smin umax umin", w.bits(12, 4)), nth("- l a al", w.bits(22, 2))
		if operation == "" {
			return fmt.Sprintf("swp%s%s %s, %s, %s", order, size, source, target, base)
		} else if w.bits(0, 5) == 31 && w.bits(23, 1) == 0 {
			return fmt.Sprintf("st%s%s%s %s, %s", operation, order, size, source, base)
		}
		return fmt.Sprintf("ld%s%s%s %s, %s, %s", operation, order, size, source, target, base)
	case w&0x3fa07c00 == 0x08a07c00:
		return fmt.Sprintf("cas%s%s %s, %s, %s", w.swapOrder(), size, source, target, base)
	case w&0xbfa17c01 == 0x08207c00:
		wide = w.bits(30, 1) == 1
		return fmt.Sprintf("casp%s %s, %s, %s, %s, %s", w.swapOrder(),
			w.register(16, wide), generalRegister(w.bits(16, 5)+1, wide),
			w.register(0, wide), generalRegister(w.bits(0, 5)+1, wide), base)
	case w&0x9fe0fc00 == 0x0e809400:
		lanes := 2 << w.bits(30, 1)
		return fmt.Sprintf("%sdot v%d.%ds, v%d.%db, v%d.%[5]db",
			nth("s u", w.bits(29, 1)), w.bits(0, 5), lanes, w.bits(5, 5), 4*lanes, w.bits(16, 5))
	}
	return w.authentication()
}

func (w word) swapOrder() string { return nth("- l a al", w.bits(22, 1)<<1|w.bits(15, 1)) }

func (w word) authentication() string {
	key := nth("a b", w.bits(10, 1))
	switch {
	case w&0xfffffbff == 0xd65f0bff:
		return "reta" + key
	case w&0xffdff81f == 0xd61f081f:
		return fmt.Sprintf("%sa%sz %s", nth("br blr", w.bits(21, 1)), key, w.register(5, true))
	case w&0xffdff800 == 0xd71f0800:
		return fmt.Sprintf("%sa%s %s, %s", nth("br blr", w.bits(21, 1)), key, w.register(5, true), w.pointer(0))
	case w&0xffffe000 == 0xdac10000:
		return fmt.Sprintf("%s%s %s, %s",
			nth("paci pacd auti autd", w.bits(11, 2)), key, w.register(0, true), w.pointer(5))
	case w&0xfffffbe0 == 0xdac143e0:
		return nth("xpaci xpacd", w.bits(10, 1)) + " " + w.register(0, true)
	}
	return ""
}

func hint(number int) string {
	const names = "nop yield wfe wfi sev sevl - xpaclri pacia1716 - pacib1716 - autia1716 - autib1716 - " +
		"esb psb_csync tsb_csync - csdb - clearbhb - paciaz paciasp pacibz pacibsp autiaz autiasp autibz autibsp " +
		"bti - bti_c - bti_j - bti_jc"
	if name := nth(names, number); name != "" {
		return strings.ReplaceAll(name, "_", " ")
	}
	return fmt.Sprintf("hint #%#x", number)
}

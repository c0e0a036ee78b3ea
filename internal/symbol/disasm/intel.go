package disasm

import (
	"debug/elf"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"
)

// Intel respells amd64 instructions in Intel's syntax, as objdump -M intel has it. A memory operand's
// size is left out where only a vector register tells it. Other code has one syntax, and stays.
func Intel(machine elf.Machine, instructions []Instruction) {
	if machine != elf.EM_X86_64 {
		return
	}
	for i := range instructions {
		in := &instructions[i]
		if e, ok := split(in.Bytes); ok && in.Mnemonic != Unknown && in.Mnemonic != Bad {
			in.Mnemonic, in.Operands = e.intel(in)
		}
	}
}

func (e *encoding) intel(in *Instruction) (mnemonic, operands string) {
	last := strings.LastIndexByte(in.Mnemonic, ' ') + 1
	prefixes, name := in.Mnemonic[:last], in.Mnemonic[last:]
	var list []string
	if in.Operands != "" {
		list = splitOperands(in.Operands)
	}
	name, size := e.intelName(name)
	if in.Use == Jump || in.Use == Call {
		return prefixes + name, in.Operands
	}
	for i, operand := range list {
		list[i] = intelOperand(strings.TrimPrefix(operand, "*"), size)
	}
	if name != "enter" && !hasAnyPrefix(name, "monitor mwait") {
		slices.Reverse(list)
	}
	if e.scheme == 0 && e.table == 0 && e.opcode&^1 == 0xd0 && len(list) == 1 {
		list = append(list, "1") // a shift by one
	}
	return prefixes + name, strings.ReplaceAll(strings.Join(list, ","), ",{", "{")
}

// intelName returns a mnemonic without AT&T's suffix, and the bytes of its memory operand if they are known.
func (e *encoding) intelName(name string) (intel string, size int) {
	if e.scheme != 0 {
		return e.intelVectorName(name)
	}
	inst, ok := decode(e.bytes)
	if _, _, supplied := e.supplement(); supplied || !ok {
		return name, 0
	}
	op, _, _ := strings.Cut(strings.ToLower(inst.Op.String()), "_")
	size = inst.MemBytes
	switch inst.Op {
	case x86asm.MOVSX, x86asm.MOVZX, x86asm.MOVSXD, x86asm.CBW, x86asm.CWDE, x86asm.CDQE, x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		return op, size
	case x86asm.FSUB, x86asm.FSUBR, x86asm.FSUBP, x86asm.FSUBRP, x86asm.FDIV, x86asm.FDIVR, x86asm.FDIVP, x86asm.FDIVRP:
		return op, size // AT&T swaps some of these with their reverses.
	case x86asm.LRET:
		return "retf" + name[len("lret"):], 0
	case x86asm.LCALL, x86asm.LJMP:
		return op[1:], 6
	case x86asm.PREFETCHT0, x86asm.PREFETCHT1, x86asm.PREFETCHT2, x86asm.PREFETCHNTA, x86asm.PREFETCHW:
		return name, 1
	case x86asm.FLD, x86asm.FSTP:
		if name == op+"t" {
			return op, 10
		}
	case x86asm.LEA:
		return name, 0
	}
	if e.table == 0 && !e.hasModRM && hasAnyPrefix(op, "movs cmps stos lods scas ins outs") {
		return op[:len(op)-1], 1 << max(0, strings.IndexByte("bwdq", op[len(op)-1]))
	}
	if suffix, ok := strings.CutPrefix(name, op); ok && e.hasModRM && slices.Contains([]string{"b", "w", "l", "q", "s", "t", "ll"}, suffix) {
		if !hasAnyPrefix(op, "pcmp") {
			return op, size
		}
	}
	return name, size
}

// intelVectorName undoes vectorSuffix.
func (e *encoding) intelVectorName(name string) (intel string, size int) {
	if strings.HasSuffix(name, "mxcsr") {
		return name, 4
	}
	stem := name[:len(name)-1]
	if suffix := e.vectorSuffix(stem, e.vectorLength(e.bytes[len(e.prefixes):])); suffix != "" && name == stem+suffix {
		return stem, 4 << strings.Index("lqxyz", suffix)
	}
	return name, 0
}

// intelOperand respells a register, an immediate, or memory of some size.
func intelOperand(operand string, size int) string {
	if operand == "(%dx)" {
		return "dx"
	}
	isMemory := !hasAnyPrefix(operand, "$ % {") || strings.Contains(operand, ":")
	operand = strings.ReplaceAll(strings.TrimPrefix(operand, "$"), "%", "")
	if !isMemory {
		return operand
	}
	var pointer string
	if i := slices.Index([]int{1, 2, 4, 6, 8, 10, 16, 32, 64}, size); i >= 0 {
		pointer = nth("BYTE WORD DWORD FWORD QWORD TBYTE XMMWORD YMMWORD ZMMWORD", i) + " PTR "
	}
	afterSegment := strings.IndexByte(operand, ':') + 1
	displacement, rest, indirect := strings.Cut(operand[afterSegment:], "(")
	if !indirect && afterSegment == 0 {
		return pointer + "ds:" + operand
	} else if !indirect {
		return pointer + operand
	}
	registers, decoration, _ := strings.Cut(rest, ")")
	address := strings.TrimPrefix(strings.Replace(strings.Replace(registers, ",", "+", 1), ",", "*", 1), "+")
	if displacement != "" && displacement[0] != '-' {
		address += "+"
	}
	return pointer + operand[:afterSegment] + "[" + address + displacement + "]" + decoration
}

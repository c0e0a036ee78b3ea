package annotate

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/bytecode"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// functionCode is the bytecode of one BPF function.
type functionCode struct {
	instructions []bytecode.Instruction
	references   map[uint32]string // by instruction
	lines        []record.BPFLine
}

// bytecodeOf returns nothing if the recording lacks the bytecode, or does not say where the function's lies.
func bytecodeOf(f *Function) functionCode {
	program := f.file.Program()
	if program == nil {
		return functionCode{}
	}
	at := slices.IndexFunc(program.Functions, func(other record.BPFFunction) bool { return other.Addr == f.Start })
	if at < 0 || at > 0 && program.Functions[at].Instruction == 0 {
		return functionCode{}
	}
	first := program.Functions[at].Instruction
	end := uint32(math.MaxUint32)
	if at+1 < len(program.Functions) {
		end = program.Functions[at+1].Instruction
	}
	code := functionCode{references: map[uint32]string{}, lines: program.Lines}
	for in := range bytecode.All(program.Bytecode) {
		if in.Index >= first && in.Index < end {
			code.instructions = append(code.instructions, in)
		}
	}
	for _, r := range program.References {
		code.references[r.Instruction] = r.Name
	}
	return code
}

// isWidePointer reports whether a value looks like a kernel address that only a movabs can load.
func isWidePointer(value uint64) bool { return value>>56 == 0xff && int64(value) < math.MinInt32 }

// nameAddresses names the maps and globals in x86-64 code. The kernel does not tell where a map
// is, but the JIT keeps the order of loads, and gives each BPF register a fixed one of the CPU's.
// So the loads into a register are paired in order, and only if both sides have equally many.
func (l *Listing) nameAddresses(code functionCode) {
	if l.Machine != elf.EM_X86_64 {
		return
	}
	registers := [...]string{"%rax", "%rdi", "%rsi", "%rdx", "%rcx", "%r8", "%rbx", "%r13", "%r14", "%r15"}
	names := map[string][]string{}
	for _, in := range code.instructions {
		value, _ := in.Constant()
		_, isMap := in.Map()
		if register := int(in.Destination()); register < len(registers) && (isMap || isWidePointer(value)) {
			names[registers[register]] = append(names[registers[register]], code.references[in.Index])
		}
	}
	loads := map[string][]*Instruction{}
	for i := range l.Instructions {
		in := &l.Instructions[i]
		if in.Mnemonic == "movabs" && len(in.Bytes) == 10 && isWidePointer(binary.LittleEndian.Uint64(in.Bytes[2:])) {
			_, register, _ := strings.Cut(in.Operands, ",")
			loads[register] = append(loads[register], in)
		}
	}
	for register, list := range loads {
		if len(list) == len(names[register]) {
			for i, in := range list {
				in.Note = safe.Text(names[register][i])
			}
		}
	}
}

// addBytecode puts the bytecode of each source line before that line's machine code.
func (l *Listing) addBytecode(code functionCode, nameAt func(addr uint64) string) {
	if len(l.Instructions) == 0 {
		return
	}
	starts := map[uint32]uint64{}
	for _, line := range code.lines {
		starts[line.Instruction] = line.Addr
	}
	base := l.callBase(code, nameAt)
	place := 0
	for _, in := range code.instructions {
		if addr, ok := starts[in.Index]; ok {
			place = sort.Search(len(l.Instructions)-1, func(i int) bool { return l.Instructions[i].Addr >= addr })
		}
		text := in.String()
		if distance, ok := in.KernelCall(); ok && base != 0 {
			if name := nameAt(base + uint64(distance)); name != "" {
				text = "Call " + name
			}
		} else if name := code.references[in.Index]; name != "" {
			text += " <" + name + ">"
		}
		l.Instructions[place].Bytecode = append(l.Instructions[place].Bytecode, fmt.Sprintf("%4d: %s", in.Index, text))
	}
}

// callBase returns the address from which the bytecode measures its calls, or 0. It tries the
// first few calls of either kind, since the JIT inlines some calls and adds others.
func (l *Listing) callBase(code functionCode, nameAt func(addr uint64) string) uint64 {
	const tried = 16
	var targets []uint64
	for _, in := range l.Instructions {
		if (in.Use == disasm.Call || in.Use == disasm.Register) && len(targets) < tried {
			targets = append(targets, in.Target)
		}
	}
	calls := 0
	for _, in := range code.instructions {
		distance, ok := in.KernelCall()
		if !ok || calls == tried {
			continue
		}
		calls++
		for _, target := range targets {
			if base := target - uint64(distance); nameAt(base) == "__bpf_call_base" {
				return base
			}
		}
	}
	return 0
}

package annotate

import (
	"cmp"
	"debug/elf"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// On x86-64, a tail call with a constant index ends in five bytes that the kernel patches whenever
// the slot changes: a jump to the target, or a nop while the slot is empty.
const patchSize = 5

// markTailCalls explains the direct tail calls of a BPF function. Its code was saved at one moment,
// often before the loader had filled the slots, and patchedAt names the programs that they got later.
func (l *Listing) markTailCalls(nameAt func(addr uint64) string, patchedAt func(addr uint64) []string) {
	if !l.BPF || l.Machine != elf.EM_X86_64 {
		return
	}
	for i := range l.Instructions {
		body, after := l.tailCallAt(i)
		if after == nil {
			continue
		}
		site := &body[len(body)-1]
		after.Note = "reached if the tail call is not made"
		later := safe.Text(strings.Join(patchedAt(site.Addr), ", then "))
		if site.Use == disasm.Jump {
			site.TargetName = cmp.Or(site.TargetName, nameAt(site.Target))
			site.Note = "tail call"
			if later != "" {
				site.Note += ": patched to jump to " + later
			}
			continue
		}
		site.Note = "tail call: patched to jump to " + later
		if later == "" {
			site.Note = "tail call: a jump once its slot is filled; the recording knows of no target"
		}
		for j := range body {
			if in := &body[j]; in.Mnemonic == "jmp" && in.Target == after.Addr {
				in.Note = "a nop once the tail call's slot is filled"
			}
		}
	}
}

// tailCallAt recognises a direct tail call by its check of the depth, at index i. It returns the
// instructions from that check to the patched one, and the next. Both are nil for other code.
func (l *Listing) tailCallAt(i int) (body []Instruction, after *Instruction) {
	const longest = 20 // instructions
	code := l.Instructions[i:min(i+longest, len(l.Instructions))]
	if len(code) < 2 || !checksDepth(code[0], code[1]) {
		return nil, nil
	}
	end := slices.IndexFunc(code, func(in Instruction) bool { return in.Addr == code[1].Target })
	if end < 4 {
		return nil, nil
	}
	previous, site := code[end-2], code[end-1]
	dropsFrame := previous.Mnemonic == "pop" || previous.Mnemonic == "add" && strings.HasSuffix(previous.Operands, "%rsp")
	leaves := site.Use == disasm.Jump && (site.Target < l.Start || site.Target >= l.End || site.Target < code[0].Addr)
	if !dropsFrame || len(site.Bytes) != patchSize || !leaves && !strings.HasPrefix(site.Mnemonic, "nop") {
		return nil, nil
	}
	return code[:end], &code[end]
}

// checksDepth recognises the kernel's limit of 33 tail calls, in either of the ways it has been written.
func checksDepth(compare, jump Instruction) bool {
	limit, _, _ := strings.Cut(compare.Operands, ",")
	return strings.HasPrefix(compare.Mnemonic, "cmp") &&
		(limit == "$0x21" && jump.Mnemonic == "jae" || limit == "$0x20" && jump.Mnemonic == "ja")
}

// programAt names an address in one of the recording's BPF programs, unless programs of several names had it.
func (p *Profile) programAt(addr uint64) string {
	var found []string
	for _, program := range p.names.ProgramsAt(addr) {
		if symbol, ok := p.names.Program(program).Symbol(addr); ok {
			found = append(found, offsetFrom(symbol, addr))
		}
	}
	if len(slices.Compact(found)) != 1 {
		return ""
	}
	return found[0]
}

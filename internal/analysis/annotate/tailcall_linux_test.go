package annotate

import (
	"debug/elf"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testbpf"
)

// jitted returns a listing of the code that the kernel runs for a program now.
func jitted(t *testing.T, program *ebpf.Program) *Listing {
	t.Helper()
	info, err := program.Info()
	if err != nil {
		t.Fatal(err)
	}
	code, _ := info.JitedInsns()
	addresses, ok := info.JitedKsymAddrs()
	if !ok || runtime.GOARCH != "amd64" {
		t.Skip("needs the code of the JIT for x86-64")
	}
	start := uint64(addresses[0])
	symbol := object.Symbol{Name: info.Name, Start: start, End: start + uint64(len(code))}
	l := &Listing{Function: &Function{Symbol: symbol, BPF: true}, Machine: elf.EM_X86_64}
	decoded, _ := disasm.Decode(l.Machine, code, start)
	for _, in := range decoded {
		l.Instructions = append(l.Instructions, Instruction{Instruction: in})
	}
	return l
}

func TestDirectTailCallIsMarked(t *testing.T) {
	caller, callee, fill := testbpf.TailCall(t)
	target := jitted(t, callee)
	site := func() Instruction {
		l := jitted(t, caller)
		l.markTailCalls(func(addr uint64) string {
			if addr >= target.Start && addr < target.End {
				return target.Name
			}
			return ""
		}, func(uint64) []string { return nil })
		i := slices.IndexFunc(l.Instructions, func(in Instruction) bool { return strings.HasPrefix(in.Note, "tail call") })
		if i < 0 || !strings.Contains(l.Instructions[i+1].Note, "is not made") {
			t.Fatalf("no tail call is marked in %v", l.Instructions)
		}
		return l.Instructions[i]
	}
	if in := site(); !strings.HasPrefix(in.Mnemonic, "nop") || in.TargetName != "" {
		t.Errorf("with an empty slot: got %v, %q", in, in.TargetName)
	}
	fill()
	if in := site(); in.Mnemonic != "jmp" || in.TargetName != "callee" {
		t.Errorf("with a filled slot: got %v, %q", in, in.TargetName)
	}
}

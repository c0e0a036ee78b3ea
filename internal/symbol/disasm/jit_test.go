package disasm

import (
	"debug/elf"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
)

// everyOperation uses each kind of BPF instruction, in each width.
func everyOperation() asm.Instructions {
	code := asm.Instructions{asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R7, asm.R0), asm.LoadImm(asm.R8, 1<<40, asm.DWord)}
	for _, op := range []asm.ALUOp{asm.Add, asm.Sub, asm.Mul, asm.Div, asm.Or, asm.And, asm.LSh, asm.RSh, asm.Mod, asm.Xor, asm.ArSh, asm.Mov} {
		code = append(code, op.Reg(asm.R8, asm.R7), op.Reg32(asm.R8, asm.R0), op.Imm(asm.R8, 5), op.Imm32(asm.R8, 3))
	}
	for _, size := range []asm.Size{asm.DWord, asm.Word, asm.Half, asm.Byte} {
		code = append(code, asm.StoreMem(asm.RFP, -200, asm.R7, size), asm.LoadMem(asm.R8, asm.RFP, -200, size))
	}
	code = append(code, asm.StoreImm(asm.RFP, -8, -2, asm.Word), asm.Mov.Reg(asm.R1, asm.RFP), asm.Add.Imm(asm.R1, -200),
		asm.StoreXAdd(asm.R1, asm.R7, asm.DWord), asm.HostTo(asm.BE, asm.R8, asm.Half), asm.HostTo(asm.BE, asm.R8, asm.DWord), asm.Neg.Imm(asm.R8, 0))
	for _, op := range []asm.JumpOp{asm.JEq, asm.JGT, asm.JGE, asm.JSet, asm.JNE, asm.JSGT, asm.JSGE, asm.JLT, asm.JLE, asm.JSLT, asm.JSLE} {
		code = append(code, asm.FnKtimeGetNs.Call(), op.Imm(asm.R0, -1000, "end"), asm.FnKtimeGetNs.Call(), op.Reg32(asm.R0, asm.R7, "end"))
	}
	return append(code, asm.Mov.Imm(asm.R0, 0).WithSymbol("end"), asm.Return())
}

func TestRunningJIT(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SocketFilter, Instructions: everyOperation(), License: "Dual MIT/GPL"})
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		t.Fatal(err)
	}
	code, _ := info.JitedInsns()
	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
	if unknown := compare(t, machine, code, objdump(t, machine, code)); unknown > 0 {
		t.Errorf("%.1f%% of the instructions are unknown", 100*unknown)
	}
}

func TestRecordedARM64JIT(t *testing.T) {
	r, err := perfdata.Open(filepath.Join(testenv.Corpus(t), "linux-perf-data", "sleep.compressed.data"))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var code []byte
	for _, program := range r.Header().BPFPrograms {
		code = append(code, program.Functions[0].Code...)
	}
	if unknown := compare(t, elf.EM_AARCH64, code, objdump(t, elf.EM_AARCH64, code)); unknown > 0 {
		t.Errorf("%.1f%% of the instructions are unknown", 100*unknown)
	}
}

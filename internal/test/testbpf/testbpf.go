//go:build linux

// Package testbpf loads small BPF programs for tests. They act only on the test's own processes.
package testbpf

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, spec ebpf.ProgramSpec, code ...asm.Instruction) *ebpf.Program {
	t.Helper()
	testenv.NeedRoot(t)
	_ = rlimit.RemoveMemlock() // The load says so if it was needed.
	spec.Instructions = code
	spec.License = "Dual MIT/GPL"
	program, err := ebpf.NewProgram(&spec)
	check(t, err)
	t.Cleanup(func() { _ = program.Close() })
	return program
}

// ID returns a program's id.
func ID(t *testing.T, program *ebpf.Program) uint32 {
	t.Helper()
	info, err := program.Info()
	check(t, err)
	id, _ := info.ID()
	return uint32(id)
}

// Run runs a socket filter some times, and returns its last result.
func Run(t *testing.T, program *ebpf.Program, times int) (result uint32) {
	t.Helper()
	for range times {
		var err error
		result, err = program.Run(&ebpf.RunOptions{Data: make([]byte, 64)})
		check(t, err)
	}
	return result
}

// TailCall returns a program that returns 1, unless fill has made it tail-call one that returns 2.
func TailCall(t *testing.T) (caller, callee *ebpf.Program, fill func()) {
	t.Helper()
	callee = load(t, ebpf.ProgramSpec{Name: "callee", Type: ebpf.SocketFilter}, asm.Mov.Imm(asm.R0, 2), asm.Return())
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 4})
	check(t, err)
	t.Cleanup(func() { _ = array.Close() })
	caller = load(t, ebpf.ProgramSpec{Name: "caller", Type: ebpf.SocketFilter},
		asm.LoadMapPtr(asm.R2, array.FD()), asm.Mov.Imm(asm.R3, 3), asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, 1), asm.Return())
	return caller, callee, func() { check(t, array.Put(uint32(3), callee)) }
}

// Freplace returns a program that returns 1, and the freplace program that makes it return 2.
func Freplace(t *testing.T) (target, replacement *ebpf.Program) {
	t.Helper()
	testenv.NeedFentry(t)
	returning := func(name string, value int32) asm.Instruction {
		return btf.WithFuncMetadata(asm.Mov.Imm(asm.R0, value), &btf.Func{
			Name:    name,
			Linkage: btf.GlobalFunc,
			Type: &btf.FuncProto{
				Return: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed},
				Params: []btf.FuncParam{{Name: "context", Type: &btf.Pointer{Target: &btf.Struct{Name: "__sk_buff"}}}},
			},
		}).WithSymbol(name)
	}
	target = load(t, ebpf.ProgramSpec{Name: "target", Type: ebpf.SocketFilter}, returning("target", 1), asm.Return())
	spec := ebpf.ProgramSpec{Name: "replacement", Type: ebpf.Extension, AttachTarget: target, AttachTo: "target"}
	replacement = load(t, spec, returning("replacement", 2), asm.Return())
	attached, err := link.AttachFreplace(nil, "", replacement)
	check(t, err)
	t.Cleanup(func() { _ = attached.Close() })
	return target, replacement
}

// Hide puts a program named "hider" on a tracepoint of the group syscalls, which hides the hits of this process alone.
// It needs tracefs.
func Hide(t *testing.T, tracepoint string) {
	t.Helper()
	program := load(t, ebpf.ProgramSpec{Name: "hider", Type: ebpf.TracePoint},
		asm.FnGetCurrentPidTgid.Call(),
		asm.RSh.Imm(asm.R0, 32),
		asm.Xor.Imm(asm.R0, int32(os.Getpid())),
		asm.JEq.Imm(asm.R0, 0, "end"),
		asm.Mov.Imm(asm.R0, 1),
		asm.Return().WithSymbol("end"))
	attached, err := link.Tracepoint("syscalls", tracepoint, program, nil)
	check(t, err)
	t.Cleanup(func() { _ = attached.Close() })
}

// HideHitter is like Hide for any tracepoint, and hides the hits of the test program "hitter".
func HideHitter(t *testing.T, system, tracepoint string) {
	t.Helper()
	name := int64(binary.NativeEndian.Uint64([]byte("hitter\x00\x00")))
	program := load(t, ebpf.ProgramSpec{Name: "hider", Type: ebpf.TracePoint},
		asm.Mov.Imm(asm.R1, 0),
		asm.StoreMem(asm.RFP, -8, asm.R1, asm.DWord), // Linux 6.1 does not pad the name.
		asm.Mov.Reg(asm.R1, asm.RFP),
		asm.Add.Imm(asm.R1, -8),
		asm.Mov.Imm(asm.R2, 8),
		asm.FnGetCurrentComm.Call(),
		asm.LoadMem(asm.R1, asm.RFP, -8, asm.DWord),
		asm.LoadImm(asm.R2, name, asm.DWord),
		asm.Mov.Imm(asm.R0, 0),
		asm.JEq.Reg(asm.R1, asm.R2, "end"),
		asm.Mov.Imm(asm.R0, 1),
		asm.Return().WithSymbol("end"))
	attached, err := link.Tracepoint(system, tracepoint, program, nil)
	check(t, err)
	t.Cleanup(func() { _ = attached.Close() })
}

package annotate_test

import (
	"runtime"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/rlimit"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestMapsAndGlobalsAreNamed(t *testing.T) {
	testenv.NeedRoot(t)
	check(t, rlimit.RemoveMemlock())
	word := &btf.Int{Name: "long", Size: 8}
	section := &btf.Datasec{Name: ".data", Size: 16, Vars: []btf.VarSecinfo{
		{Type: &btf.Var{Name: "first", Type: word, Linkage: btf.GlobalVar}, Size: 8},
		{Type: &btf.Var{Name: "second", Type: word, Linkage: btf.GlobalVar}, Offset: 8, Size: 8},
	}}
	globals := must(ebpf.NewMap(&ebpf.MapSpec{
		Name: ".data", Type: ebpf.Array, KeySize: 4, ValueSize: 16, MaxEntries: 1, Key: &btf.Void{}, Value: section,
	}))
	defer globals.Close()
	counts := must(ebpf.NewMap(&ebpf.MapSpec{Name: "counts", Type: ebpf.Hash, KeySize: 4, ValueSize: 4, MaxEntries: 1}))
	defer counts.Close()
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "uses_maps", Type: ebpf.SocketFilter, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMapValue(asm.R1, globals.FD(), 8),
			asm.LoadImm(asm.R1, -0x123456789ab, asm.DWord), // It looks like an address, and is none.
			asm.LoadMapPtr(asm.R1, counts.FD()),
			asm.LoadMapValue(asm.R6, globals.FD(), 4),
			asm.FnKtimeGetNs.Call(),
			asm.Return(),
		},
	}))
	defer program.Close()
	r := newRecording(t)
	testenv.Run(t, r.sideband, "record", "-e", "cpu-clock", "-o", r.path, "--", testenv.Tool(t, "true"))
	listing := r.annotate(t, "--bytecode", "uses_maps")
	matches(t, listing, `0: LoadMapValue dst: r1 .* <second>`, `4: LoadMapPtr dst: r1 .* <map counts>`,
		`6: LoadMapValue dst: r6 .* <first\+0x4>`, `8: Call bpf_ktime_get_ns`, `9: Exit`)
	if runtime.GOARCH == "amd64" {
		matches(t, listing, `%rdi // second\n.*movabs .*%rdi\n.*%rdi // map counts\n.*%rbx // first\+0x4`)
	}
	matches(t, r.annotate(t, "uses_maps"), `!LoadMapPtr`)
}

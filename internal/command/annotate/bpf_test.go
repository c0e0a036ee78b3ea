package annotate_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/rlimit"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestProgramThatIsGone(t *testing.T) {
	testenv.NeedRoot(t)
	r := newRecording(t)
	testenv.Run(t, r.sideband, "record", "-e", "cpu-clock", "-F", "1000", "-o", r.path, "--",
		testenv.Program(t, "internal/test/prog/bpfload"), "-burn", "200ms")
	const innerLine, outerLine = `inner = \(inner \^ inner >> 7\) \* 48271; // programs.c:17`, `outer = \(outer \^ outer >> 9\) \* 69621; // programs.c:26`
	// The multipliers, in the JIT's code, tell whose code is shown.
	const innerCode, outerCode = `0xbc8f\b`, `0x10ff5\b|#0xff5\b`
	inner, outer := r.annotate(t, "burn_inner"), r.annotate(t, "burn_outer")
	matches(t, inner, innerLine, innerCode, "!"+outerLine, "!"+outerCode, `!\(unknown\)|\(bad\)`)
	matches(t, outer, outerLine, outerCode, "!"+innerLine, "!"+innerCode, `(call|bl|blr) .* <bpf_prog_[0-9a-f]{16}_burn_inner>`)
	for _, listing := range []string{inner, outer} {
		if total := sum(listing); math.Abs(total-100) > 0.5 {
			t.Errorf("the shares add up to %v in:\n%s", total, listing)
		}
	}
}

func TestHelperIsNamed(t *testing.T) {
	testenv.NeedRoot(t)
	check(t, rlimit.RemoveMemlock())
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "asks_the_time", Type: ebpf.SocketFilter, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{asm.FnKtimeGetNs.Call(), asm.Return()},
	}))
	defer program.Close()
	r := newRecording(t)
	testenv.Run(t, r.sideband, "record", "-e", "cpu-clock", "-o", r.path, "--", testenv.Tool(t, "true"))
	matches(t, r.annotate(t, "--group", "asks_the_time"), `!dummy`, `\(0 samples`, `(call|bl|blr) .* <bpf_ktime_get_ns>`)
}

// Two programs live at one address, one after the other, and a third was missed.
func TestReusedAddress(t *testing.T) {
	const text, addr = 0xffffffff81000000, 0xffffffffc0000000
	distance := int32(-0x3f000000 + 0x100 - 5)
	header := perfdata.Header{Arch: "x86_64", BPFPrograms: []record.BPFProgram{
		{ID: 1, Name: "first", Functions: []record.BPFFunction{{Addr: addr, Code: binary.LittleEndian.AppendUint32([]byte{0xe8}, uint32(distance))}}},
		{ID: 2, Name: "second", Functions: []record.BPFFunction{{Addr: addr, Code: []byte{0x55, 0x31, 0xc0, 0xc9, 0xc3}}}},
	}}
	records := []record.Record{&record.Mmap{Mode: record.ModeKernel, PID: -1, Addr: text, Len: 1 << 24, FileOffset: text, Path: "[kernel.kallsyms]_text"}}
	for i, name := range []string{"first", "second", "third"} {
		name = "bpf_prog_0000000000000000_" + name
		records = append(records,
			&record.Ksymbol{Addr: addr, Len: 5, Name: name}, &record.BPFEvent{Kind: record.BPFLoad, ProgramID: uint32(i + 1)},
			sample(record.ModeKernel, addr+uint64(i), 1), &record.Ksymbol{Addr: addr, Len: 5, Name: name, Removed: true})
	}
	r := write(t, header, records...)
	kallsyms := filepath.Join(t.TempDir(), "kallsyms")
	check(t, os.WriteFile(kallsyms, []byte("ffffffff92000000 T _text\nffffffff92000100 T helper\n"), 0o600))
	matches(t, r.annotate(t, "--kallsyms", kallsyms, "first"), `100.00 :   ffffffffc0000000:   call   ffffffff81000100 <helper>`)
	matches(t, r.annotate(t, "second"), `100.00 :   ffffffffc0000001:   xor`, `!call`)
	if result := r.try(t, "third"); result.Status == 0 || !strings.Contains(result.Stderr, "report --loss") {
		t.Errorf("a missed program gives %+v", result)
	}
	if result := r.try(t); result.Status != 0 || strings.Count(result.Stdout, "Source code") != 2 || !strings.Contains(result.Stderr, "third") {
		t.Errorf("all programs give %+v", result)
	}
}

func TestProgramsInPerfsFile(t *testing.T) {
	r := newRecording(t)
	check(t, os.Symlink(filepath.Join(testenv.Corpus(t), "linux-perf-data", "sleep.compressed.data"), r.path))
	matches(t, r.annotate(t, "--list"), `0  bpf_prog_7cc47bbf07148bfe_hid_tail_call$`, `0  bpf_prog_6deef7357e7b4530$`)
	matches(t, r.annotate(t, "hid_tail_call"), `bpf_tail_call\(.* // entrypoints.bpf.c:20`, `stp    x29, x30`)
	matches(t, r.annotate(t, "bpf_prog_6deef7357e7b4530"), `ret$`)
}

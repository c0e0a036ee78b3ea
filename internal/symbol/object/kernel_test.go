package object

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const symbolList = `0000000000000000 A fixed_percpu_data
ffffffff9a000000 T _text
ffffffff9a000000 T startup_64
ffffffff9a000100 T _stext
ffffffff9a000100 t first
ffffffff9a000180 r constant
ffffffff9a000200 W last
ffffffffc0001040 t second_in_module	[a_b]
ffffffffc0001010 T first_in_module	[a_b]
ffffffffc0001010 t $x	[a_b]
ffffffffc0005000 t bpf_prog_0123456789abcdef_f	[bpf]
`

func saved(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGivenKallsyms(t *testing.T) {
	untidy := "\n" + strings.NewReplacer("\n", " \r\n\r\n  ", "\t", "  ", "ffffffff9a", "FFFFFFFF9A").Replace(symbolList)
	for _, text := range []string{symbolList, untidy} {
		s := newTestStore(t, Options{Kallsyms: saved(t, t.TempDir()+"/kallsyms", text)})
		kernel := s.File(Key{Kind: Kernel, BuildID: "another"})
		for pos, want := range map[uint64]string{0: "startup_64", 0xff: "startup_64", 0x1ff: "first", 0x200: "last", 0x26001010: ""} {
			wantName(t, kernel, pos, want)
		}
		wantName(t, s.File(Key{Kind: Kernel, Reference: "_stext"}), 0x100, "last")
		module := s.File(Key{Kind: Module, Path: "/lib/modules/6.1/kernel/a-b.ko.xz"})
		for pos, want := range map[uint64]string{0: "", 0x10: "first_in_module", 0x40: "second_in_module", 0x4000: ""} {
			wantName(t, module, pos, want)
		}
		if name, _ := module.Import(0xffffffff9a000100); name != "first" {
			t.Errorf("the module calls %q", name)
		}
		if _, err := kernel.Code(named(t, kernel, "first")); err == nil || !strings.Contains(err.Error(), "--vmlinux") {
			t.Errorf("the code of another kernel gives the error %v", err)
		}
		wantName(t, s.File(Key{Kind: Module, Path: "[other]"}), 0x10, "")
		s.wantWarning(t, "[other]")
	}
}

func TestUselessKallsyms(t *testing.T) {
	for text, want := range map[string]string{
		"0000000000000000 T _text\n0000000000000000 T f\n": "all zero",
		"hello\n":                "ADDRESS KIND NAME",
		"ffffffff9a000000 T f\n": "lacks _text",
	} {
		s := newTestStore(t, Options{Kallsyms: saved(t, t.TempDir()+"/kallsyms", text)})
		wantName(t, s.File(Key{Kind: Kernel}), 0, "")
		s.wantWarning(t, want)
	}
}

func TestCachedKallsyms(t *testing.T) {
	cache := t.TempDir()
	saved(t, elffile.ByBuildID(cache, "another")+"/kallsyms", symbolList)
	wantName(t, newTestStore(t, Options{Cache: cache}).File(Key{Kind: Kernel, BuildID: "another"}), 0x100, "first")
}

func TestOtherKernelHasNoNames(t *testing.T) {
	for _, key := range []Key{{Kind: Kernel, BuildID: "another"}, {Kind: Kernel}, {Kind: Module, Path: "[absent]"}} {
		s := newTestStore(t, Options{Release: "2.6.32"})
		wantName(t, s.File(key), 0x10000, "")
		s.wantWarning(t, "--kallsyms")
	}
}

func TestVMLinux(t *testing.T) {
	path := testenv.Compile(t, "vmlinux.c", "void _text(void) {}\nvoid schedule(void) {}\n", "-g", "-nostdlib", "-static", "-Wl,-e_text")
	plain := open(t, path)
	pos := named(t, plain, "schedule").Start - named(t, plain, "_text").Start
	s := newTestStore(t, Options{VMLinux: path})
	kernel := s.File(Key{Kind: Kernel, BuildID: keyOf(t, path).BuildID})
	wantName(t, kernel, pos, "schedule")
	if lines := kernel.Lines(kernel.Address(pos)); len(lines) != 1 || lines[0].Line != 2 {
		t.Errorf("lines are %v", lines)
	}
	wantName(t, s.File(Key{Kind: Kernel, BuildID: "another"}), pos, "")
	if len(s.warnings) != 2 || !strings.Contains(s.warnings[0], "another build") {
		t.Errorf("warnings are %q", s.warnings)
	}
}

func TestRunningKernel(t *testing.T) {
	testenv.NeedRoot(t)
	reference, text, err := KernelText()
	if err != nil {
		t.Fatal(err)
	}
	list := must(os.ReadFile(procKallsyms))
	end := bytes.Index(list, []byte(" T schedule_timeout\n"))
	addr := must(strconv.ParseUint(string(list[end-16:end]), 16, 64))
	s := newTestStore(t, Options{Release: runningRelease()})
	for _, id := range []string{string(must(KernelBuildID())), ""} {
		kernel := s.File(Key{Kind: Kernel, BuildID: id, Reference: reference})
		wantName(t, kernel, addr-text+4, "schedule_timeout")
		symbol, _ := kernel.Symbol(addr)
		if _, err := os.Stat("/proc/kcore"); err == nil && testenv.InGuest() {
			if code, err := kernel.Code(symbol); uint64(len(code)) != symbol.End-symbol.Start || len(bytes.Trim(code, "\x00")) == 0 {
				t.Errorf("the code of %v is %x: %v", symbol, code, err)
			}
		}
	}
}

func FuzzKallsyms(f *testing.F) {
	f.Add(symbolList)
	f.Fuzz(func(t *testing.T, text string) {
		k, err := parseKallsyms(strings.NewReader(text))
		if err != nil {
			return
		}
		for i, e := range k.kernel.Entries {
			if got, ok := k.kernel.Find(e.Start); e.End > e.Start && (!ok || got != i) {
				t.Errorf("at the start of entry %d is entry %d", i, got)
			}
		}
	})
}

func BenchmarkKallsyms(b *testing.B) {
	list := must(os.ReadFile(procKallsyms))
	for b.Loop() {
		must(parseKallsyms(bytes.NewReader(list)))
	}
}

package object

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const program = `#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static __attribute__((noinline, noclone)) int hidden(int x) { return x * 7; }
int main(int n, char **v) { void (*volatile f)(void *) = free; free(f); puts(v[strlen(*v)]); return hidden(n); }
`

func compile(t *testing.T, flags ...string) string {
	t.Helper()
	return testenv.Compile(t, "program.c", program, append([]string{"-O1", "-g"}, flags...)...)
}

func put(t *testing.T, from, to string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, must(os.ReadFile(from)), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// offsetOf returns the file offset of an address.
func offsetOf(t *testing.T, path string, addr uint64) uint64 {
	t.Helper()
	file := must(elf.Open(path))
	defer file.Close()
	text := file.Section(".text")
	return addr - text.Addr + text.Offset
}

// wantName takes a placeholder for no name.
func wantName(t *testing.T, f *File, pos uint64, want string) {
	t.Helper()
	if got, _ := f.Symbol(f.Address(pos)); got.Name != want && (want != "" || !IsPlaceholder(got.Name)) {
		t.Errorf("position %#x is in %q, want %q", pos, got.Name, want)
	}
}

func TestOverlapsAndLabels(t *testing.T) {
	path := testenv.Compile(t, "a.s", `.text
		.type outer,%function
		outer: .skip 16
		.type inner,%function
		inner: .skip 16
		.size inner,16
		.skip 16
		.size outer,48
		.skip 16
		label: .skip 16
		.globl __strong
		.weak weak
		weak: local: __strong: .skip 16
		.size weak,16; .size local,16; .size __strong,16
		last: .skip 16
	`, "-shared", "-nostdlib")
	f := open(t, path)
	start := offsetOf(t, path, named(t, f, "outer").Start)
	for i, want := range []string{"outer", "inner", "outer", "", "label", "__strong", "last", ""} {
		wantName(t, f, start+uint64(16*i), want)
		wantName(t, f, start+uint64(16*i+15), want)
	}
}

func TestFinding(t *testing.T) {
	for _, flags := range [][]string{nil, {"-no-pie"}, {"-fuse-ld=gold"}, {"-Wl,--build-id=md5"}} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			whole := compile(t, flags...)
			objcopy, debug, stripped := testenv.Tool(t, "objcopy"), whole+".dbg", whole+".stripped"
			testenv.Run(t, objcopy, "--only-keep-debug", "--compress-debug-sections", whole, debug)
			testenv.Run(t, objcopy, "--strip-all", "--add-gnu-debuglink="+debug, whole, stripped)
			other := compile(t, "-O0")
			pos, id := offsetOf(t, whole, named(t, open(t, whole), "hidden").Start), keyOf(t, whole).BuildID
			for name, c := range map[string]struct {
				files   map[string]string
				warning string
				unnamed bool
			}{
				"in place":           {files: map[string]string{"/bin/app": whole}},
				"top of symfs":       {files: map[string]string{"/app": whole}},
				"debug link":         {files: map[string]string{"/bin/app": stripped, "/bin/.debug/program.dbg": debug}},
				"debug by id":        {files: map[string]string{"/bin/app": stripped, elffile.ByBuildID("/usr/lib/debug", id) + ".debug": debug}},
				"only debug":         {files: map[string]string{"/bin/app": other, elffile.ByBuildID("/usr/lib/debug", id) + ".debug": debug}},
				"cache":              {files: map[string]string{"/bin/app": other, elffile.ByBuildID("/cache", id) + "/elf": whole}},
				"another debug file": {files: map[string]string{"/bin/app": stripped, "/bin/program.dbg": other}, unnamed: true},
				"rebuilt":            {files: map[string]string{"/bin/app": other}, warning: "another build", unnamed: true},
				"missing":            {warning: "does not exist", unnamed: true},
			} {
				t.Run(name, func(t *testing.T) {
					root := t.TempDir()
					for to, from := range c.files {
						put(t, from, root+to)
					}
					s := newTestStore(t, Options{SymFS: root, Cache: root + "/cache"})
					f := s.File(Key{Path: "/bin/app", BuildID: id})
					f.Load()
					if len(s.warnings) > 0 {
						t.Errorf("Load warned: %q", s.warnings)
					}
					want, line := "hidden", 4
					if c.unnamed {
						want, line = "", 0
					}
					wantName(t, f, pos, want)
					if lines := append(f.Lines(f.Address(pos)), Line{}); lines[0].Line != line {
						t.Errorf("lines are %v, want line %d", lines, line)
					}
					if c.warning != "" {
						s.wantWarning(t, "/bin/app", c.warning, "--symfs", filepath.Base(elffile.ByBuildID("", id)))
					} else if len(s.warnings) > 0 {
						t.Errorf("warnings: %q", s.warnings)
					}
				})
			}
		})
	}
}

func TestDebugLinkChecksum(t *testing.T) {
	path, objcopy := compile(t, "-Wl,--build-id=none"), testenv.Tool(t, "objcopy")
	if _, err := BuildID(path); !errors.Is(err, ErrNoBuildID) {
		t.Errorf("BuildID gives the error %v", err)
	}
	testenv.Run(t, objcopy, "--only-keep-debug", path, path+".dbg")
	testenv.Run(t, objcopy, "--strip-all", "--add-gnu-debuglink="+path+".dbg", path)
	named(t, open(t, path), "hidden")
	put(t, compile(t, "-O0", "-Wl,--build-id=none"), path+".dbg")
	if s, ok := lookup(open(t, path), "hidden"); ok {
		t.Errorf("got %v from a debug file of another build", s)
	}
}

func TestImport(t *testing.T) {
	path := testenv.Compile(t, "a.c", "void elsewhere(void); void f(void) { elsewhere(); }", "-shared", "-fno-plt", "-nostdlib")
	file := must(elf.Open(path))
	defer file.Close()
	if name, _ := open(t, path).Import(file.Section(".got").Addr); name != "elsewhere" {
		t.Errorf("the slot is for %q", name)
	}
}

func TestSameID(t *testing.T) {
	const short, long = "01234567", "0123456789abcdefghijklmnopqrstuv"
	for _, c := range []struct {
		actual, recorded string
		want             bool
	}{
		{short, short + strings.Repeat("\x00", 12), true},
		{long, long[:20], true},
		{long, short, false},
		{short, long[:20], false},
		{"", strings.Repeat("\x00", 20), false},
	} {
		if got := elffile.SameID(c.actual, c.recorded); got != c.want {
			t.Errorf("sameID(%q, %q) = %v", c.actual, c.recorded, got)
		}
	}
}

func TestSpecialFilesAreNotOpened(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := unix.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	watch := must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	defer unix.Close(watch)
	must(unix.InotifyAddWatch(watch, fifo, unix.IN_OPEN))
	for _, path := range []string{fifo, "/dev/null", t.TempDir()} {
		s := newTestStore(t, Options{})
		wantName(t, s.File(Key{Path: path}), 0, "")
		s.wantWarning(t, "not a regular file")
	}
	if n, _ := unix.Read(watch, make([]byte, 4096)); n > 0 {
		t.Error("the FIFO was opened")
	}
	s := newTestStore(t, Options{})
	wantName(t, s.File(Key{Path: "//anon"}), 0, "")
	if len(s.warnings) > 0 {
		t.Errorf("anonymous memory gives the warnings %q", s.warnings)
	}
}

func TestDemangling(t *testing.T) {
	for mangled, want := range map[string]string{
		"_ZNSt6vectorIiSaIiEE9push_backERKi":                 "std::vector<int, std::allocator<int> >::push_back",
		"_Z3maxIiET_S0_S0_.isra.0":                           "max<int>",
		"_Znwm@plt":                                          "operator new@plt",
		"_ZN4core3fmt9Formatter3pad17h0123456789abcdefE":     "core::fmt::Formatter::pad",
		"_RNvMsr_NtCs3ssYzQotkvD_3std4pathNtB5_7PathBuf3new": "<std::path::PathBuf>::new",
		"_Zbroken": "_Zbroken",

		"_ZN5under5_work17h0123456789abcdefE":        "under::_work",
		"_ZN2_a6__work17h0123456789abcdefE.llvm.7":   "_a::__work",
		"_ZN10_$LT$T$GT$1_4work17h0123456789abcdefE": "<T>::_::work",
		"_ZN5under5_work17h0000000000000000E":        "under::_work::h0000000000000000",
		"_RNvCs3ssYzQotkvD_5under5__work":            "under::_work",
		"camlShapes__$2b$21_81":                      "Shapes.+!_81",
		"camlStdlib__List.map_12":                    "Stdlib.List.map_12",
		"camlA$":                                     "A$",
		"caml_alloc__small":                          "caml_alloc__small",
	} {
		if got := elffile.Demangled(mangled); got != want {
			t.Errorf("%s is %q, want %q", mangled, got, want)
		}
	}
	path := testenv.Compile(t, "a.cc", "namespace n { int f(int x) { return x; } }", "-shared")
	named(t, open(t, path), "n::f")
	named(t, newTestStore(t, Options{Mangled: true}).File(Key{Path: path}), "_ZN1n1fEi")
}

func TestOwnBinaryConcurrently(t *testing.T) {
	s := newTestStore(t, Options{})
	pc, file, line, _ := runtime.Caller(0)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			f := s.File(Key{Path: must(os.Executable())})
			want := Line{Function: runtime.FuncForPC(pc).Name(), File: file, Line: line, FirstLine: int32(line - 2)}
			symbol, _ := lookup(f, want.Function)
			if got := f.Lines(symbol.Start + uint64(pc-runtime.FuncForPC(pc).Entry())); len(got) != 1 || got[0] != want {
				t.Errorf("lines are %v, want %v", got, want)
			}
		})
	}
	wg.Wait()
}

// With cgo, C code comes first in .text, so Go's table does not count from there.
func TestStrippedGo(t *testing.T) {
	testenv.Tool(t, "gcc")
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/main.go", []byte("package main\n\nfunc main() { println() }\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, flags := range [][]string{nil, {"-buildmode=pie", "-ldflags=-linkmode=external"}} {
		build := exec.Command(testenv.Tool(t, "go"), append(append([]string{"build", "-o", "app"}, flags...), "main.go")...)
		build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=1")
		if r := testenv.Try(t, build); r.Status != 0 {
			t.Fatal(r.Stderr)
		}
		want := named(t, open(t, dir+"/app"), "main.main")
		testenv.Run(t, testenv.Tool(t, "strip"), "-o", dir+"/stripped", dir+"/app")
		if lines := open(t, dir+"/stripped").Lines(want.Start); len(lines) != 1 || lines[0].Function != "main.main" || lines[0].Line != 3 {
			t.Errorf("with %v, lines are %v", flags, lines)
		}
	}
}

func TestVDSO(t *testing.T) {
	s := newTestStore(t, Options{})
	found := false
	for _, symbol := range s.File(Key{Path: "[vdso]", BuildID: string(must(VDSOBuildID()))}).Symbols() {
		found = found || strings.HasSuffix(symbol.Name, "clock_gettime")
	}
	if !found {
		t.Errorf("no clock_gettime: %q", s.warnings)
	}
	if symbols := s.File(Key{Path: "[vdso]", BuildID: "another"}).Symbols(); len(symbols) > 0 {
		t.Errorf("another kernel's vDSO has the symbols %v", symbols)
	}
	s.wantWarning(t, "[vdso]")
}

// readAll asks an ELF file everything, and checks that the answers agree with each other.
func readAll(t *testing.T, data []byte) {
	m, err := elffile.New("damaged", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return
	}
	s := NewStore(Options{})
	f := s.newFile("damaged", func() (contents, error) { return s.userContents(m, "damaged", func() *elffile.Image { return m }) })
	for _, symbol := range f.Symbols() {
		if got, ok := f.Symbol(symbol.Start); !ok || got != symbol {
			t.Errorf("at the start of %v is %v", symbol, got)
		}
		if code, _ := f.Code(symbol); uint64(len(code)) > symbol.End-symbol.Start {
			t.Errorf("%v has %d bytes of code", symbol, len(code))
		}
		f.Lines(symbol.Start)
		f.Import(symbol.Start)
	}
}

func TestDamagedELF(t *testing.T) {
	data := must(os.ReadFile(compile(t, "-Wl,-z,noseparate-code,-z,norelro")))
	for at := range data {
		damaged := bytes.Clone(data)
		damaged[at] = []byte{0xff, 0x80, 0}[at%3]
		readAll(t, damaged)
	}
}

func FuzzELF(f *testing.F) {
	vdso := must(ownVDSO())
	f.Add(must(vdso.Read(0, uint64(vdso.Raw.Size()))))
	if _, err := exec.LookPath("gcc"); err == nil {
		f.Add(must(os.ReadFile(testenv.Compile(f, "program.c", program, "-O1", "-g", "-Wl,-z,noseparate-code,-z,norelro"))))
	}
	f.Fuzz(readAll)
}

func BenchmarkLibc(b *testing.B) {
	for b.Loop() {
		open(b, libc).Load()
	}
}

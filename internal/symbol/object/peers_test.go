package object

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const (
	libc      = "/usr/lib/x86_64-linux-gnu/libc.so.6"
	libstdcxx = "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"
	arm64Libc = "/usr/aarch64-linux-gnu/lib/libc.so.6"
)

func needFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs %s", path)
	}
}

// namesByPerf has perf name a sample at each of the positions.
func namesByPerf(t *testing.T, path string, positions []uint64) []string {
	t.Helper()
	const base = 1 << 40
	dir := t.TempDir()
	out := must(os.Create(dir + "/perf.data"))
	attr := record.Attr{Type: 1, SamplePeriod: 1, SampleType: record.SampleIP | record.SampleTID}
	w := must(perfdata.NewWriter(out, []perfdata.Event{{Attr: attr, IDs: []uint64{1}}}, perfdata.Header{}, perfdata.Options{}))
	err := w.WriteRecord(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: base, Len: 1 << 30, Path: path, Short: true})
	for _, pos := range positions {
		sample := &record.Sample{Mode: record.ModeUser, IP: base + pos}
		sample.PID, sample.TID = 1, 1
		err = errors.Join(err, w.WriteRecord(sample))
	}
	if err := errors.Join(err, w.Close(), out.Close()); err != nil {
		t.Fatal(err)
	}
	script := exec.Command(testenv.Tool(t, "perf"), "script", "-F", "ip,sym", "-i", out.Name())
	script.Env = append(os.Environ(), "HOME="+dir)
	var names []string
	for line := range strings.Lines(testenv.Try(t, script).Stdout) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		names = append(names, strings.TrimPrefix(name, "[unknown]"))
	}
	if len(names) != len(positions) {
		t.Fatalf("perf named %d of %d samples", len(names), len(positions))
	}
	return names
}

func TestNamesAgreeWithPerf(t *testing.T) {
	testenv.Tool(t, "perf")
	for _, path := range []string{libc, libstdcxx, compile(t, "-static")} {
		needFile(t, path)
		file := must(elf.Open(path))
		defer file.Close()
		text, f := file.Section(".text"), open(t, path)
		var positions []uint64
		for _, s := range f.Symbols() {
			for _, addr := range []uint64{s.Start, s.End - 1, s.End} {
				if addr-text.Addr < text.Size {
					positions = append(positions, addr-text.Addr+text.Offset)
				}
			}
		}
		if len(positions) < 1000 {
			t.Errorf("%s has only %d positions to compare", path, len(positions))
		}
		for i, want := range namesByPerf(t, path, positions) {
			wantName(t, f, positions[i], want)
		}
	}
}

func TestPLTAgreesWithObjdump(t *testing.T) {
	label := regexp.MustCompile(`(?m)^([0-9a-f]+) <(.*@plt)>:$`)
	check := func(t *testing.T, tool, path string) {
		needFile(t, path)
		f := newTestStore(t, Options{Mangled: true}).File(Key{Path: path})
		labels := label.FindAllStringSubmatch(testenv.Run(t, testenv.Tool(t, tool), "-d", "-j.plt", "-j.plt.sec", "-j.plt.got", path).Stdout, -1)
		if len(labels) < 3 {
			t.Fatalf("objdump finds only %v", labels)
		}
		for _, l := range labels {
			addr, want := must(strconv.ParseUint(l[1], 16, 64)), l[2]
			// Where objdump gives the address of an indirect function, we name it.
			if digits, ok := strings.CutPrefix(strings.TrimSuffix(want, "@plt"), "*ABS*+"); ok {
				if s, ok := f.Symbol(must(strconv.ParseUint(digits, 0, 64))); ok {
					name, _, _ := strings.Cut(s.Name, "@")
					want = name + "@plt"
				}
			}
			if got, _ := f.Symbol(addr + 7); got.Name != want || got.Start != addr {
				t.Errorf("at %#x is %+v, want %s", addr, got, want)
			}
		}
	}
	for _, flags := range []string{"-no-pie", "-Wl,-z,now", "-Wl,-z,ibtplt", "-fuse-ld=gold"} {
		t.Run(flags, func(t *testing.T) { check(t, "objdump", compile(t, flags)) })
	}
	t.Run("libc", func(t *testing.T) { check(t, "objdump", libc) })
	t.Run("libstdc++", func(t *testing.T) { check(t, "objdump", libstdcxx) })
	t.Run("arm64", func(t *testing.T) { check(t, "aarch64-linux-gnu-objdump", arm64Libc) })
}

const inlined = `template <class T> struct Box {
	T value;
	__attribute__((always_inline)) T twice() const { return value * value + 3; }
};
static inline __attribute__((always_inline)) long middle(long x) { return Box<long>{x}.twice() ^ x >> 3; }
long unused(long x) { return middle(x) / 9; }
volatile long sink;
int main(int n, char **) {
	for (int i = 0; i < n; i++)
		sink = [](long x) { return middle(x) % 11; }(sink);
	if (__builtin_expect(sink == 5, 0))
		__builtin_abort();
}
`

func compareLines(t *testing.T, path string, step uint64) {
	t.Helper()
	file := must(elf.Open(path))
	defer file.Close()
	text, f := file.Section(".text"), newTestStore(t, Options{Mangled: true}).File(Key{Path: path})
	var input bytes.Buffer
	var addrs []uint64
	for addr := text.Addr; addr < text.Addr+text.Size; addr += step {
		if _, ok := f.Symbol(addr); ok {
			addrs = append(addrs, addr)
			fmt.Fprintf(&input, "%#x\n", addr)
		}
	}
	cmd := exec.Command(testenv.Tool(t, "llvm-symbolizer"), "--no-demangle", "-e", path)
	cmd.Stdin = &input
	answers, nested := strings.Split(testenv.Try(t, cmd).Stdout, "\n\n"), 0
	for i, addr := range addrs {
		var got, want []string
		for answer := strings.Split(answers[i], "\n"); len(answer) >= 2; answer = answer[2:] {
			place := strings.Split(answer[1], ":")
			want = append(want, answer[0], filepath.Base(place[0])+":"+place[1])
		}
		for _, line := range f.Lines(addr) {
			got = append(got, line.Function, fmt.Sprintf("%s:%d", filepath.Base(line.File), line.Line))
		}
		if strings.HasSuffix(want[1], ":0") {
			want = nil
			if len(got) == 2 && got[1] == "<autogenerated>:1" {
				continue // only Go's own table covers these
			}
		} else if len(got) == len(want) {
			want[len(want)-2] = got[len(got)-2] // any alias may name the function itself
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%#x: got %v, want %v", addr, got, want)
		}
		nested += len(want) / 4
	}
	if nested == 0 {
		t.Error("no inlined call was compared")
	}
}

func TestLinesAgreeWithLLVM(t *testing.T) {
	for _, flags := range []string{"-gdwarf-4", "-gdwarf-5 -gz", "-g -gz=zlib-gnu", "-g -flto", "-g -ffunction-sections -Wl,--gc-sections"} {
		t.Run(flags, func(t *testing.T) {
			compareLines(t, testenv.Compile(t, "a.cc", inlined, strings.Fields("-O2 "+flags)...), 1)
		})
	}
	t.Run("libc", func(t *testing.T) {
		needFile(t, libc)
		needFile(t, elffile.ByBuildID("/usr/lib/debug", keyOf(t, libc).BuildID)+".debug")
		compareLines(t, libc, 499)
	})
}

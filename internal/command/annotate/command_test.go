package annotate_test

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// recording is a file whose folder is also the home of the commands that read it.
type recording struct{ sideband, path string }

func newRecording(t *testing.T) recording {
	return recording{testenv.Sideband(t), filepath.Join(t.TempDir(), "perf.data")}
}

// try runs annotate with an empty PATH.
func (r recording) try(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	cmd := exec.Command(r.sideband, append([]string{"annotate", "--stdio", "-f", "-i", r.path}, args...)...)
	cmd.Env = []string{"PATH=", "HOME=" + filepath.Dir(r.path)}
	return testenv.Try(t, cmd)
}

func (r recording) annotate(t *testing.T, args ...string) string {
	t.Helper()
	result := r.try(t, args...)
	if result.Status != 0 {
		t.Fatalf("annotate %v: exit status %d\n%s", args, result.Status, result.Stderr)
	}
	return result.Stdout
}

// write makes a recording of the records, in the order given.
func write(t *testing.T, header perfdata.Header, records ...record.Record) recording {
	t.Helper()
	r := newRecording(t)
	file := must(os.Create(r.path))
	attr := record.Attr{Type: 1, SamplePeriod: 1, SampleType: record.SampleIP | record.SampleTID | record.SamplePeriod}
	w := must(perfdata.NewWriter(file, []perfdata.Event{{Name: "cpu-clock", Attr: attr, IDs: []uint64{1}}}, header, perfdata.Options{}))
	for _, rec := range records {
		check(t, w.WriteRecord(rec))
	}
	check(t, w.Close(), file.Close())
	return r
}

func sample(mode record.Mode, addr, period uint64) *record.Sample {
	s := &record.Sample{Mode: mode, IP: addr, Period: period}
	s.PID, s.TID = 1, 1
	return s
}

// matches checks text against patterns. One that starts with ! must not match.
func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		bare, absent := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+bare).MatchString(text) == absent {
			t.Errorf("want %s in:\n%s", pattern, text)
		}
	}
}

// The assembly is its own source, so that no compiler decides the listing.
const assembly = `	.text
	.globl hot, cold
	.type hot, @function
hot:	xor %eax, %eax
	# count up
1:	inc %eax
	cmp limit(%rip), %eax
	jne 1b
	jmp cold
	.size hot, .-hot
	.type cold, @function
cold:	ret # ` + "\x1b[2J" + `
	.size cold, .-cold
	.data
limit:	.long 9
`

func native(t *testing.T) (r recording, binary string) {
	binary = testenv.Compile(t, "loop.s", assembly, "-g", "-nostdlib", "-static", "-Wl,-ehot,-Ttext=0x401000,-Tdata=0x402000")
	file := must(elf.Open(binary))
	defer file.Close()
	if file.Machine != elf.EM_X86_64 {
		t.Skip("needs an x86-64 compiler")
	}
	return write(t, perfdata.Header{},
		&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x7000, Len: 0x1000, FileOffset: file.Section(".text").Offset, Path: binary},
		sample(record.ModeUser, 0x700e, 20), sample(record.ModeUser, 0x7002, 60), sample(record.ModeUser, 0x700a, 10), sample(record.ModeUser, 0x700a, 10),
	), binary
}

func TestLayout(t *testing.T) {
	r, _ := native(t)
	want := ` Percent |	Source code & Disassembly of loop for cpu-clock (3 samples, percent: local period)
` + strings.Repeat("-", 98) + `
         :
         : 0000000000401000 <hot>:
         : hot(): loop.s
         : 4    hot: xor %eax, %eax
    0.00 :   401000:   xor    %eax,%eax
         : 5    # count up
         : 6    1: inc %eax
   75.00 :   401002:   inc    %eax
         : 7    cmp limit(%rip), %eax
    0.00 :   401004:   cmp    0xff6(%rip),%eax        # 402000 <limit>
         : 8    jne 1b
   25.00 :   40100a:   jne    401002 <hot+0x2>
         : 9    jmp cold
    0.00 :   40100c:   jmp    40100e <cold>
`
	if diff := cmp.Diff(testenv.Result{Stdout: want}, r.try(t, "hot")); diff != "" {
		t.Error(diff)
	}
}

func TestFlags(t *testing.T) {
	r, binary := native(t)
	list := filepath.Join(t.TempDir(), "list")
	check(t, os.WriteFile(list, []byte("other\r\n"+binary+"\r\n"), 0o600))
	matches(t, r.annotate(t, "-d", "file://"+list), `<hot>:`)
	for args, patterns := range map[string][]string{
		"":                            {`(?s)<hot>:.*<cold>:`, `ret # \\x1b\[2J`, "!\x1b"},
		"-s cold":                     {`100.00 :   40100e:   ret`, `!<hot>`},
		"-n":                          {`^ Samples \|`, `^       2 :   40100a`},
		"--show-total-period":         {`^ Period      \|`, `^          60 :   401002`},
		"--no-source":                 {`401002`, `!count up`},
		"--asm-raw":                   {`401002:   ff c0  +inc`},
		"-l hot":                      {`^   75.00 loop.s:6\n   25.00 loop.s:8\n`, `inc    %eax // loop.s:6`},
		"-l -P --no-source":           {"of " + binary + " for", "// " + binary + ".s:6"},
		"--percent-limit 21":          {`<hot>:`, `!<cold>:`},
		"--percent-type global-hits":  {`50.00 :   40100a`, `percent: global hits`},
		"--percent-type Local-Period": {`75.00 :   401002`},
		"-M intel":                    {`401004:   cmp    eax,DWORD PTR \[rip\+0xff6\] +# 402000 <limit>`, `jne    401002 <hot\+0x2>`},
		"--stdio2":                    {`^hot\(\) /`, `^ 75.00  2:   inc    %eax$`, `^ 25.00     ↑ jne    2$`, `→ jmp    40100e <cold>`, `← ret`, `! 0\.00`},
		"-d other,loop":               {`<hot>:`},
		"--list":                      {`3  hot \(loop\)\n +1  cold \(loop\)\n`},
	} {
		t.Run(args, func(t *testing.T) { matches(t, r.annotate(t, strings.Fields(args)...), patterns...) })
	}
	for args, want := range map[string]string{
		"HO":                     "no samples in HO.\nSimilar names: hot",
		"-d other":               "that the filters keep",
		"-C 0":                   "--sample-cpu",
		"hot cold":               "one symbol",
		"-n --show-total-period": "cannot be used with",
		"--percent-type x":       "local-period",
		"--prefix-strip 1":       "goes with --prefix",
		"-M motorola":            "att or intel",
		"--objdump x":            "--objdump",
	} {
		if result := r.try(t, strings.Fields(args)...); result.Status == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s gives %+v, want an error with %q", args, result, want)
		}
	}
}

func TestObjdump(t *testing.T) {
	r, _ := native(t)
	objdump := testenv.Tool(t, "objdump")
	matches(t, r.annotate(t, "--objdump", objdump, "-M", "suffix", "hot"), `75.00 :   401002:   incl   %eax`, `jne    401002 <hot\+0x2>`)
	if got := r.try(t, "--objdump", testenv.Tool(t, "true"), "hot"); got.Status == 0 || !strings.Contains(got.Stderr, "printed no instructions") {
		t.Errorf("got %+v", got)
	}
}

func TestNamesWithPartsLeftOut(t *testing.T) {
	r := newRecording(t)
	r.path = profiles.Recording(t, "one;ns::Vec<int>::push 2", "one;ns::Vec<long>::push 1", "one;sort 1", "one;sort<int> 1").Write()
	matches(t, r.annotate(t, "--list", "Vec::push"), `Vec<int>`, `Vec<long>`, `!sort`)
	matches(t, r.annotate(t, "--list", "-S", "Vec::push"), `Vec<int>`, `Vec<long>`, `!sort`)
	matches(t, r.annotate(t, "--list", "sort"), ` sort `, `!<`)
}

func TestConfiguration(t *testing.T) {
	r, _ := native(t)
	check(t, os.WriteFile(filepath.Dir(r.path)+"/.perfconfig", []byte("[annotate]\nhide_src_code = true\nshow_total_period = yes\n"), 0o600))
	matches(t, r.annotate(t), `^ Period`, `!count up`)
	matches(t, r.annotate(t, "--source", "-n"), `^ Samples`, `count up`)
}

func TestMovedAndChangedFiles(t *testing.T) {
	r, binary := native(t)
	dir, later := t.TempDir(), time.Now().Add(time.Hour)
	check(t, os.Rename(binary+".s", dir+"/loop.s"))
	result := r.try(t, "hot")
	matches(t, result.Stdout+result.Stderr, `: 6    loop.s:6\n   75.00`, `loop.s does not exist`)

	check(t, os.WriteFile(dir+"/loop.s", []byte("\ufeff"+strings.ReplaceAll(assembly, "\n", "\r\n")), 0o600), os.Chtimes(dir+"/loop.s", later, later))
	result = r.try(t, "--prefix", dir, "--prefix-strip", "99", "hot")
	matches(t, result.Stdout+result.Stderr, `: 8    jne 1b$`, `newer than the binary`)

	check(t, os.MkdirAll(dir+filepath.Dir(binary), 0o700), os.Rename(binary, dir+binary), os.Rename(dir+"/loop.s", dir+binary+".s"))
	if result = r.try(t); result.Status == 0 || !strings.Contains(result.Stderr, "--symfs") {
		t.Errorf("without the binary: %+v", result)
	}
	matches(t, r.annotate(t, "--symfs", dir), `count up`, `75.00`)
}

func TestFunctionWithANameAndNoCode(t *testing.T) {
	binary := testenv.Compile(t, "work.c", "volatile long sum; int main(void) { while (sum < 50000000) sum++; }")
	path := filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, testenv.Sideband(t), "record", "-e", "cpu-clock:u", "--no-bpf-event", "-o", path, binary)
	check(t, os.Remove(binary))
	matches(t, testenv.Run(t, testenv.Sideband(t), "annotate", "-i", path, "--list").Stdout, ` main \(work\)$`)
	result := testenv.Try(t, exec.Command(testenv.Sideband(t), "annotate", "-i", path, "main"))
	matches(t, result.Stderr, `cannot annotate main: .*does not exist`, `--symfs`)
}

func TestNativeARM64(t *testing.T) {
	const libc = "/usr/aarch64-linux-gnu/lib/libc.so.6"
	file, err := elf.Open(libc)
	if err != nil {
		t.Skipf("needs %s", libc)
	}
	defer file.Close()
	records := []record.Record{&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 1 << 30, Len: 1 << 30, Path: libc}}
	for _, symbol := range must(file.DynamicSymbols()) {
		if symbol.Name == "__strdup" {
			records = append(records, sample(record.ModeUser, 1<<30+symbol.Value, 1))
		}
	}
	matches(t, write(t, perfdata.Header{}, records...).annotate(t), `100.00 :   [0-9a-f]+:   stp    x29, x30`, `bl     [0-9a-f]+ <malloc@plt>`)
}

// figures returns the figures of a listing by address, leaving out zeros.
func figures(listing string) map[string]string {
	found := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^([ 0-9.]*[1-9][ 0-9.]*) : +([0-9a-f]+):`).FindAllStringSubmatch(listing, -1) {
		found[m[2]] = m[1]
	}
	return found
}

func TestAgreesWithPerf(t *testing.T) {
	testenv.NeedHost(t)
	perf, r := testenv.Tool(t, "perf"), newRecording(t)
	binary := testenv.Compile(t, "a.c", `volatile unsigned sink;
		static inline unsigned mix(unsigned x) { return x * 2654435761u ^ x >> 7; }
		int main() { for (long i = 0; i < 50000000; i++) sink = mix(sink); }`, "-O2", "-g")
	t.Setenv("HOME", t.TempDir())
	for _, events := range []string{"cpu-clock:u", "{cpu-clock:u,task-clock:u}"} {
		testenv.Run(t, perf, "record", "-B", "--no-bpf-event", "-e", events, "-o", r.path, binary)
		for _, flag := range []string{"--source", "-n", "--show-total-period"} {
			want := figures(testenv.Run(t, perf, "annotate", "--stdio", flag, "-i", r.path, "main").Stdout)
			got := r.annotate(t, flag, "main")
			if diff := cmp.Diff(want, figures(got)); diff != "" || len(want) == 0 {
				t.Errorf("%s %s: %s\n%s", events, flag, diff, got)
			}
			compact := regexp.MustCompile(`(?m)^ *[\d. ]*?(\d+:)? +[↑↓] j\w+ +\w+|^ *[1-9][\d.]*`)
			shown := func(text string) []string { return strings.Fields(strings.Join(compact.FindAllString(text, -1), " ")) }
			if flag == "--source" && events == "cpu-clock:u" {
				theirs := testenv.Run(t, perf, "annotate", "--stdio2", "--no-source", "-i", r.path, "main").Stdout
				if diff := cmp.Diff(shown(theirs), shown(r.annotate(t, "--stdio2", "--no-source", "main"))); diff != "" || len(shown(theirs)) == 0 {
					t.Errorf("--stdio2: %s\n%s", diff, theirs)
				}
			}
			matches(t, got, `mix\(\): a.c\n.*return x \* 2654435761u`)
		}
	}
}

func sum(listing string) (total float64) {
	for _, figure := range figures(listing) {
		total += must(strconv.ParseFloat(strings.TrimSpace(figure), 64))
	}
	return total
}

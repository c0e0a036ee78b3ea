package probecmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const cSource = `
struct inner { short small; char tag[8]; };
struct outer { long big; struct inner in; union { const char *name; long other; }; struct outer *next; };
volatile long sink;
__attribute__((noinline)) int work(int n, double ratio, const char *text, struct outer *o, unsigned char byte,
		long e, long f, long stacked) {
	sink = n + ratio + text[0] + o->big + byte + e + f + stacked;
	return -n;
}
int main(void) {
	char text[] = "a\033b", name[] = "last";
	struct outer last = {.name = name}, first = {1L << 40, {-3, "tag"}, .next = &last};
	for (int i = -1; i < 2; i++) sink = work(i, 0.5, text, &first, 200, 5, 6, 7);
	return 0;
}`

// hits records a command, and returns the fields of each sample, without the probe's address.
func hits(t *testing.T, args ...string) []string {
	t.Helper()
	sideband, file := testenv.Sideband(t), filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, sideband, append([]string{"record", "--no-bpf-event", "--no-symbols", "-o", file}, args...)...)
	text := testenv.Run(t, sideband, "script", "-i", file, "-F", "trace").Stdout
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace(regexp.MustCompile(`^ *\(.*?\)`).ReplaceAllString(line, "")))
	}
	return lines
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestArgumentsOfC(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	for _, flags := range []string{"-O0 -g", "-O2 -g", "-O2 -gdwarf-4"} {
		program := testenv.Compile(t, "work.c", cSource, strings.Fields(flags+" -fPIC")...)
		entry := "uprobe:" + program + ":work n text:string o->big o->in.small o->in.tag:string o->next->name:string " +
			"byte stacked $arg1:s32 raw=+8($arg3):s16 $arg7:u"
		expect(t, hits(t, "-e", entry, "--filter", "n < 0", "-e", "uretprobe:"+program+":work $retval:s32", program),
			`n=-1 text="a\x1bb" big=1099511627776 small=-3 tag="tag" name="last" byte=200 stacked=7 arg1=-1 raw=-3 arg7=7`,
			"retval=1", "retval=0", "retval=-1")
	}
}

func TestArgumentsOfGo(t *testing.T) {
	testenv.NeedRoot(t)
	program := testenv.Program(t, "internal/test/prog/arguments")
	event := "uprobe:" + program + ":main.work $arg1:s32 $arg3:u x=+0($arg4):s16"
	expect(t, hits(t, "-e", event, "--filter", "arg3 == 3", program), "arg1=0 arg3=3 x=-3")
	if testenv.InGuest() {
		return
	}
	event = "uprobe:" + program + ":main.work small text.len p.x p->y last"
	expect(t, hits(t, "-e", event, "--filter", "small != 0", program),
		"small=-1 len=2 x=-3 y=1099511627776 last=200", "small=1 len=4 x=-3 y=1099511627776 last=200")
	refused(t, "uprobe:"+program+":main.work text:string", "length in place of a NUL")
}

func TestArgumentsOfRust(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	const source = `
pub struct Point { x: i16, y: u64 }
#[inline(never)] #[no_mangle]
pub fn work(n: i32, p: &Point, flag: u8) -> u64 { n as u64 ^ p.x as u64 ^ p.y ^ flag as u64 }
fn main() {
	let work = work as fn(i32, &Point, u8) -> u64;
	let work = unsafe { std::ptr::read_volatile(&work) };
	work(-7, &Point { x: -3, y: 1 << 40 }, 1);
}`
	program := filepath.Join(t.TempDir(), "work")
	if err := os.WriteFile(program+".rs", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, level := range []string{"0", "2"} {
		testenv.Run(t, testenv.Tool(t, "rustc"), "-g", "-Copt-level="+level, "-o", program, program+".rs")
		expect(t, hits(t, "-e", "uprobe:"+program+":work n p.x p.y flag", program), "n=-7 x=-3 y=1099511627776 flag=1")
	}
}

func TestArgumentsOfTheKernel(t *testing.T) {
	testenv.NeedGuest(t)
	program := testenv.Program(t, "internal/test/prog/arguments")
	event := "kprobe:do_sys_openat2 dfd filename:ustring how->mode $arg1:s32"
	expect(t, hits(t, "-e", event, "--filter", `filename ~ "/absent*"`, program),
		`dfd=-100 filename="/absent\tfile" mode=0 arg1=-100`)
	got := hits(t, "-e", "kretprobe:do_sys_openat2 $retval:s64", program)
	expect(t, got[max(0, len(got)-1):], "retval=-2")
}

func refused(t *testing.T, event, want string) {
	t.Helper()
	got := testenv.Try(t, exec.Command(testenv.Sideband(t), "stat", "-e", event, "true"))
	if got.Status == 0 || !strings.Contains(got.Stderr, want) {
		t.Errorf("%s: no %q in %+v", event, want, got)
	}
}

func TestWrongArguments(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "work.c", cSource, "-g")
	for arguments, want := range map[string]string{
		"m":        "no parameter or variable m there. It has n, ratio, text",
		"ratio":    "floating-point",
		"o->in":    "it is a struct",
		"o->none":  "no member none",
		"n:string": "no pointer",
		"n n":      "field n already",
		"$retval":  "only a return probe",
		"n %zz":    "refuses the argument zz=%zz: Invalid register name",
		"@#":       "not arguments of a probe",
	} {
		refused(t, "uprobe:"+program+":work "+arguments, want)
	}
	refused(t, "uretprobe:"+program+":work n", "gone when the function returns")
	refused(t, "uprobe:"+testenv.Compile(t, "bare.c", cSource)+":work n", "no DWARF")
}

// The marker has two sites, and fires only while its semaphore is set.
const markerSource = `
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>
unsigned short shop_sale__done_semaphore __attribute__((section(".probes")));
int global = 77;
int main(int argc, char **argv) {
	if (!*(volatile unsigned short *)&shop_sale__done_semaphore) return 3;
	DTRACE_PROBE3(shop, sale__done, -argc, argv[1], global);
	DTRACE_PROBE3(shop, sale__done, -5, argv[2], global);
	return 0;
}`

func TestMarkers(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	for _, level := range []string{"-O0", "-O2"} {
		program := testenv.Compile(t, "shop.c", markerSource, level)
		event := "usdt:" + program + ":shop:sale__done"
		expect(t, hits(t, "-e", event+" arg1 item=arg2:string $arg3", program, "tea", "jam"),
			`arg1=-3 item="tea" arg3=77`, `arg1=-5 item="jam" arg3=77`)
		expect(t, hits(t, "-e", "sdt_shop:sale__done", "--filter", "arg1 == -1", program), "arg1=-1 arg2=0 arg3=77")
		list := testenv.Run(t, testenv.Sideband(t), "list", "--details", "usdt:"+program).Stdout
		expect(t, strings.Fields(list), event, "[SDT", "event]", "arg1:s32", "arg2:u64", "arg3:s32")
		refused(t, event+" arg4", "has only 3")
		refused(t, "usdt:"+program+":shop:sale_done", "Did you mean shop:sale__done?")
	}
}

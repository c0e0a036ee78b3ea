package probe

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func TestInstructionsThatKernelsMishandle(t *testing.T) {
	for code, want := range map[string][2]string{ // before 7.3, and since
		"\xc5\xfe\x7f\x07":         {"corrupt", "<nil>"},   // vmovdqu to memory
		"\x67\xc5\xfd\xeb\x00":     {"corrupt", "<nil>"},   // vpor
		"\xc4\xe2\x79\x9d\xc0":     {"corrupt", "<nil>"},   // vfnmadd132ss
		"\x62\xf1\xfe\x48\x7f\x07": {"corrupt", "<nil>"},   // vmovdqu64
		"\xc5\xfd\xef\xc0":         {"count 0", "<nil>"},   // vpxor
		"\xc5\xf8\x57\xc0":         {"<nil>", "<nil>"},     // vxorps
		"\xc5\xf8\x77":             {"<nil>", "<nil>"},     // vzeroupper
		"\x66\xf0\xff\x07":         {"count 0", "count 0"}, // lock incw
		"\x3e\xff\xe0":             {"count 0", "count 0"}, // notrack jmp
		"\xf3\x0f\x7f\x07":         {"<nil>", "<nil>"},     // movdqu
		"\xeb\xeb":                 {"<nil>", "<nil>"},     // jmp
		"\x66":                     {"<nil>", "<nil>"},     // cut short
	} {
		for i, knowsVectors := range []bool{false, true} {
			if got := fmt.Sprint(checkAMD64([]byte(code), knowsVectors)); !strings.Contains(got, want[i]) {
				t.Errorf("%x, %v: got %s, want %s", code, knowsVectors, got, want[i])
			}
		}
	}
}

func TestAProbeThatWouldNeverFire(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("needs amd64")
	}
	const source = `long counter;
		void bump(void) {
			__sync_fetch_and_add(&counter, 1);
		}
		int main(void) {}`
	path := testenv.Compile(t, "lock.c", source, "-O2", "-g", "-fcf-protection=none")
	refused(t, record.Probe{Path: path, Symbol: "bump"}, "would count 0")
	if got := fetched(t, path, Point{Name: "bump", Line: 1}, "counter"); !strings.Contains(got, "would count 0") {
		t.Errorf("on a line: got %q", got)
	}
}

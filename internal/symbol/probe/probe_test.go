package probe

import (
	"debug/elf"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// The last four have the names that rustc gives, in its two manglings.
const source = `
namespace ns {
struct T { int operator+(int); int get(); };
int T::operator+(int n) { return n; }
int T::get() { return 1; }
int over(int n) { return n; }
int over(int n, char *) { return n + 1; }
template <class A> A only(A a) { return a; }
template <class A> A both(A a) { return a; }
}
extern "C" { int variable; int plain() { return 2; } }
extern "C" void *choose() { return (void *)plain; }
extern "C" int indirect() __attribute__((ifunc("choose")));
int main() { return ns::only(1) + ns::both(1) + ns::both('a'); }
void rare() asm("rare.cold"); void rare() {}
#define RUST(id, name) void id() asm(name); void id() {}
RUST(a, "_ZN4demo6parser4next17h0123456789abcdefE")
RUST(b, "_ZN46_$LT$demo..Point$u20$as$u20$core..ops..Add$GT$3add17h0123456789abcdefE")
RUST(c, "_RNvNtCs1234_4demo5lexer4peek")
RUST(d, "_RNvMCs1234_4demoNtB2_5Point4norm")
`

// offsetOf finds the shortest linker's name with a prefix, without package object.
func offsetOf(t *testing.T, path, name string) uint64 {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, _ := file.Symbols()
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return len(a.Name) - len(b.Name) })
	for _, s := range symbols {
		if strings.HasPrefix(s.Name, name) {
			return s.Value - file.Sections[s.Section].Addr + file.Sections[s.Section].Offset
		}
	}
	t.Fatalf("no symbol %s", name)
	return 0
}

func refused(t *testing.T, p record.Probe, want string) {
	t.Helper()
	_, err := offsetFor(p)
	if unknown, ok := errors.AsType[*UnknownError](err); ok && unknown.Suggestion == want {
		return
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%+v: got %v, want %q", p, err, want)
	}
}

func TestNamesAsPeopleWriteThem(t *testing.T) {
	for _, flag := range []string{"-pie", "-no-pie"} {
		path := testenv.Compile(t, "names.cc", source, "-O0", flag)
		for name, linked := range map[string]string{
			"plain": "plain", "ns::T::get": "_ZN2ns1T3getEv", "T::get": "_ZN2ns1T3getEv", "_ZN2ns1T3getEv": "_ZN2ns1T3getEv",
			"ns::T::operator+": "_ZN2ns1TplEi", "ns::over(int)": "_ZN2ns4overEi", "ns::over(int,char *)": "_ZN2ns4overEiPc",
			"ns::only": "_ZN2ns4only", "ns::both<char>": "_ZN2ns4bothIc",
			"demo::parser::next": "_ZN4demo6parser", "<demo::Point as core::ops::Add>::add": "_ZN46_", "Point::add": "_ZN46_",
			"demo::lexer::peek": "_RNvNt", "demo::Point::norm": "_RNvM",
		} {
			if got, err := offsetFor(record.Probe{Path: path, Symbol: name}); err != nil || got != offsetOf(t, path, linked) {
				t.Errorf("%s: got %#x, %v", name, got, err)
			}
		}
		for name, want := range map[string]string{
			"ns::over": "ns::over(int, char*)", "ns::both": "names 2 functions", "get": "ns::T::get", "plian": "plain",
			"variable": "has no function", "indirect": "indirect function", "ns::only<long>": "has no function",
		} {
			refused(t, record.Probe{Path: path, Symbol: name}, want)
		}
		refused(t, record.Probe{Path: path, Symbol: "plain", Offset: 999}, "beyond the end")
		refused(t, record.Probe{Path: path, Symbol: "_start", Return: true}, "never called")
		refused(t, record.Probe{Path: path, Symbol: "rare.cold", Return: true}, "never called")
	}
}

func TestGoFunctions(t *testing.T) {
	path := testenv.Program(t, "internal/test/prog/probed")
	want, err := offsetFor(record.Probe{Path: path, Symbol: "main.(*counter).add"})
	if got, other := offsetFor(record.Probe{Path: path, Symbol: "main.counter.add"}); err != nil || other != nil || got != want {
		t.Errorf("got %#x, %v; want %#x, %v", got, other, want, err)
	}
	refused(t, record.Probe{Path: path, Symbol: "main.hit", Return: true}, "would crash")
	refused(t, record.Probe{Path: path, Symbol: "main.hit", Offset: 1}, "no instruction starts")
}

func TestLibraryByNameAndDefaultVersion(t *testing.T) {
	testenv.NeedHost(t)
	path, err := FindFile("libc")
	if _, glibc := os.Stat("/etc/ld.so.cache"); glibc != nil {
		t.Skip("needs glibc")
	}
	if _, other := offsetFor(record.Probe{Path: path, Symbol: "pthread_cond_wait"}); err != nil || other != nil {
		t.Errorf("got %q, %v, %v", path, err, other)
	}
}

func offsetFor(p record.Probe) (uint64, error) {
	resolved, err := Request{Probe: p}.Resolve()
	return resolved.Offset, err
}

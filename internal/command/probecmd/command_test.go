package probecmd

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// newGroup returns a name for this test's probes, which are removed after it.
func newGroup(t *testing.T) string {
	group := fmt.Sprint("test", os.Getpid())
	sideband := testenv.Sideband(t)
	t.Cleanup(func() { _ = exec.Command(sideband, "probe", "--del", group+":*").Run() })
	return group
}

func TestAddListAndRemove(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	sideband, group := testenv.Sideband(t), newGroup(t)
	program := testenv.Compile(t, "work.c", cSource, "-g")
	fails := func(want string, args ...string) {
		t.Helper()
		got := testenv.Try(t, exec.Command(sideband, append([]string{"probe", "-x", program}, args...)...))
		if got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%v: %+v", args, got)
		}
	}
	testenv.Run(t, sideband, "probe", "-x", program, group+":w=work", "n", "o->in.small")
	testenv.Run(t, sideband, "probe", "-x", program, "--add", group+":w=work%return $retval:s32")
	expect(t, hits(t, "-e", group+":w", "--filter", "n == 1", "-e", group+":w__return", "--filter", "arg1 < 0", program),
		"n=1 small=-3", "arg1=-1")
	fails("exists already", "-a", group+":first=main", "-a", group+":w=main")
	fails("patterns of source text", "work;sink*")
	fails("no probe matches", "-d", group+":none")
	testenv.Run(t, sideband, "probe", "-f", "-x", program, group+":w=main")
	testenv.Run(t, sideband, "probe", "-n", "-d", group+":*")
	testenv.Run(t, sideband, "probe", "-d", group+":w")
	want := fmt.Sprintf("%s:w__return (on work%%return in %s with arg1) %[1]s:w_1 (on main in %s)", group, program)
	expect(t, strings.Fields(testenv.Run(t, sideband, "probe", "-l", group+":*").Stdout), strings.Fields(want)...)
	expect(t, strings.Fields(testenv.Run(t, sideband, "probe", "-x", program, "-F", "w*|main").Stdout), "main", "work")
}

func TestPerfsNames(t *testing.T) {
	testenv.NeedHost(t)
	program := testenv.Compile(t, "my-shop.c", markerSource)
	for text, want := range map[string]string{
		"main":                 "probe_my:main",
		"main%return":          "probe_my:main__return",
		"start=main":           "probe_my:start",
		"%sdt_shop:sale__done": "sdt_shop:sale__done",
	} {
		if got, err := (&options{program: program}).define(text); err != nil || got.Tracepoint.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestLastingKernelProbe(t *testing.T) {
	testenv.NeedGuest(t)
	sideband, group := testenv.Sideband(t), newGroup(t)
	testenv.Run(t, sideband, "probe", group+":open=do_sys_openat2 dfd")
	expect(t, strings.Fields(testenv.Run(t, sideband, "probe", "--list", "open").Stdout),
		group+":open", "(on", "do_sys_openat2", "with", "dfd)")
	testenv.Run(t, sideband, "probe", "--del", "open")
	expect(t, strings.Fields(testenv.Run(t, sideband, "probe", "--list", group+":*").Stdout+" end"), "end")
}

package carry_test

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
)

func TestSameReportWithoutTheFiles(t *testing.T) {
	for name, flags := range map[string][]string{
		"file": {"-g"}, "compressed": {"-g", "-z"}, "pipe": {"-g", "-o", "-"}, "no build ids": {"-g", "-B"}, "dumps": {"--call-graph", "dwarf"},
	} {
		t.Run(name, func(t *testing.T) {
			app, d := compile(t, "leaf"), newDesk(t)
			result := d.record(append(flags, app)...)
			if name == "pipe" {
				d.must(os.WriteFile(d.path("perf.data"), []byte(result.Stdout), 0o600))
			}
			here := d.report("--no-inline").Stdout
			d.must(os.Remove(app))
			there := d.elsewhere("--no-inline")
			d.expect(there.Stdout, "[.] leaf", "[.] outer", "[.] main")
			d.expect(there.Stderr, "!no symbols")
			if there.Stdout != here {
				t.Errorf("with the files:\n%s\nwithout:\n%s", here, there.Stdout)
			}
		})
	}
}

func TestKernelAndGoSymbolsAreCarried(t *testing.T) {
	testenv.NeedRoot(t)
	d := newDesk(t)
	d.record("-g", "-F", "1000", testenv.Program(t, "internal/test/prog/carryload"))
	names := d.carried()
	if names["main.ask"] != perfdata.FromFile || names["do_syscall_64"]|names["el0_svc"] != perfdata.FromKernel {
		t.Errorf("carried: %v", names)
	}
	if testenv.InGuest() {
		return
	}
	log := d.path("log")
	result := d.run(testenv.Tool(t, "strace"), "-f", "-o", log, "-e", "trace=%file", built.path, "report", "-i", "perf.data")
	opened, err := os.ReadFile(log)
	d.must(err)
	d.expect(result.Stdout, "[k] do_syscall_64")
	d.expect(string(opened), "perf.data", "!kallsyms")
}

func TestRebuiltBinary(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		t.Run(id, func(t *testing.T) {
			d, link := newDesk(t), "-Wl,--build-id="+id
			before, after, app := compile(t, "before", "-g", link), compile(t, "afterwards", "-g", link), d.path("app")
			d.run("cp", before, app)
			d.record(app)
			d.must(os.Rename(after, app))
			result := d.report()
			d.expect(result.Stdout+result.Stderr, "[.] before", "!afterwards", "!sideband:")
			result = d.report("--sort", "srcline")
			d.expect(result.Stdout, "before+", "!app.c")
			if n := strings.Count(result.Stderr, app+" has its names from the recording, but no source lines"); n != 1 {
				t.Errorf("%d notices of the file in:\n%s", n, result.Stderr)
			}

			d.record("--no-symbols", app)
			d.must(os.Rename(before, app))
			result = d.report()
			d.expect(result.Stdout, "![.] before", "!afterwards")
			d.expect(result.Stderr, "no symbols for "+app, "--symfs")
		})
	}
}

func TestBinaryReplacedWhileRecording(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		d, link := newDesk(t), "-Wl,--build-id="+id
		d.record("sh", "-ec", `mv $0 app; ./app; mv app old; mv $1 app; ./app; rm app old`, compile(t, "before", link), compile(t, "afterwards", link))
		d.expect(d.report().Stdout, "[.] before", "[.] afterwards")
	}
}

func TestContainerThatIsGone(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		app := compile(t, "inside", "-Wl,--build-id="+id)
		for _, method := range []string{"fp", "unwind"} {
			d := newDesk(t)
			d.record(append([]string{"--call-graph", method}, contained(t, app, "exec ./app")...)...)
			d.expect(d.report().Stdout, "[.] inside", "[.] outer")
		}
	}
}

// The first sample needs the unwind table before any name is asked for.
func TestCarriedUnwindTablesOfARunningProgram(t *testing.T) {
	app, d := compile(t, "leaf"), newDesk(t)
	busy := d.command(app, "forever")
	d.must(busy.Start())
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }()
	recorder := d.command(built.path, recordArgs("--call-graph", "dwarf", "-F", "200", "-p", fmt.Sprint(busy.Process.Pid))...)
	d.must(recorder.Start())
	defer func() { _, _ = recorder.Process.Kill(), recorder.Wait() }()
	testenv.Eventually(t, "the symbol to be written", func() bool { return d.carried()["leaf"] != 0 })
	d.must(recorder.Process.Signal(os.Interrupt))
	_ = recorder.Wait() // its status is the signal's
	got := d.elsewhere()
	d.expect(got.Stdout+got.Stderr, "[.] _start", "!a binary is missing")
}

func TestUnwindingTellsFilesAtOnePathApart(t *testing.T) {
	d := newDesk(t)
	first := compile(t, "first", "-Wl,--build-id=none")
	second := compile(t, "second", "-Wl,--build-id=none", "-O1", "-fomit-frame-pointer", "-falign-functions=4096")
	// The first file stays, so that the second has another inode.
	d.record("--call-graph", "unwind", "sh", "-ec", `cp "$0" app; ./app; mv app old; cp "$1" app; ./app`, first, second)
	stacks := d.run(built.path, "script", "-F", "ip,sym", "-S", "second").Stdout
	if samples, whole := strings.Count(stacks, " second\n"), strings.Count(stacks, " main\n"); samples == 0 || whole < samples*9/10 {
		t.Errorf("%d of %d stacks reach main:\n%.1000s", whole, samples, stacks)
	}
}

func TestFileOverwrittenAfterARecordingWithoutSymbols(t *testing.T) {
	app, d := compile(t, "old", "-Wl,--build-id=none"), newDesk(t)
	d.record("--no-symbols", app)
	d.expect(d.report().Stdout, "[.] old")
	d.run("cp", compile(t, "new", "-Wl,--build-id=none"), app) // which keeps the inode
	got := d.report()
	d.expect(got.Stdout+got.Stderr, "![.] new", "has changed since the recording")
}

func TestKilledRecorderLeavesSymbols(t *testing.T) {
	app, d := compile(t, "leaf"), newDesk(t)
	busy := d.command(app, "forever")
	d.must(busy.Start())
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }()
	recorder := d.command(built.path, recordArgs("-z", "-p", fmt.Sprint(busy.Process.Pid))...)
	d.must(recorder.Start())
	kill := func() { _, _ = recorder.Process.Kill(), recorder.Wait() }
	defer kill()
	testenv.Eventually(t, "the symbol to be written", func() bool { return d.carried()["leaf"] != 0 })
	kill()
	d.expect(d.elsewhere().Stdout, "[.] leaf")
}

func TestPerfsCacheAndSymFS(t *testing.T) {
	app, d := compile(t, "leaf"), newDesk(t)
	d.run(testenv.Tool(t, "perf"), "record", "-e", "cpu-clock:u", "-o", "perf.data", app)
	moved := filepath.Join(t.TempDir(), filepath.Base(app))
	d.must(os.Rename(app, moved))
	d.expect(d.report().Stdout, "[.] leaf")
	d.must(os.RemoveAll(d.path(".debug")))
	d.expect(d.report().Stdout, "![.] leaf")
	d.expect(d.report("--symfs", filepath.Dir(moved)).Stdout, "[.] leaf")
}

func TestKallsymsFlagBeatsCarriedSymbols(t *testing.T) {
	testenv.NeedRoot(t)
	app, d := compile(t, "leaf"), newDesk(t)
	d.record("-g", app)
	symbols, err := os.ReadFile("/proc/kallsyms")
	d.must(err)
	d.must(os.WriteFile(d.path("copy"), []byte(strings.NewReplacer(" do_syscall_64\n", " renamed\n", " el0_svc\n", " renamed\n").Replace(string(symbols))), 0o600))
	d.expect(d.report("--kallsyms", "copy").Stdout, "[k] renamed")
}

func TestDebuginfod(t *testing.T) {
	program, app, d := testenv.Tool(t, "debuginfod"), compile(t, "leaf", "-g"), newDesk(t)
	id, err := object.BuildID(app)
	d.must(err)
	testenv.Run(t, testenv.Tool(t, "strip"), "-o", d.path("app"), app)
	d.record("./app")
	// The server listens on every address, so it gets a network that has only loopback.
	testenv.NeedRoot(t)
	loopbackOnly(t)
	const url = "http://127.0.0.1:8002"
	server := d.command(program, "-F", "-p", "8002", "-d", d.path("db"), filepath.Dir(app))
	d.must(server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	testenv.Eventually(t, "the server to find the file", func() bool { return serves("127.0.0.1:8002", hex.EncodeToString(id)) })

	d.expect(d.report().Stdout, "![.] leaf")
	d.env = append(d.env, "DEBUGINFOD_URLS="+url)
	d.expect(d.report("--sort", "sym,srcfile", "--dsos", "app").Stdout, "[.] leaf", "app.c")
	d.must(object.CheckBuildID(d.path(fmt.Sprintf(".cache/debuginfod_client/%x/debuginfo", id)), id))
	d.expect(d.report().Stderr, "!downloading")
}

// serves dials from this goroutine, which an http.Client would not.
func serves(address, id string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	fmt.Fprintf(conn, "GET /buildid/%s/debuginfo HTTP/1.0\r\n\r\n", id)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil && response.StatusCode == http.StatusOK
}

// loopbackOnly moves this goroutine, and the programs that it starts, to a network of their own.
func loopbackOnly(t *testing.T) {
	runtime.LockOSThread() // for good: the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skipf("no network namespace: %v", err)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		t.Fatal(err)
	}
}

package display_test

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

//go:embed testdata/work.cc
var workSource string

func work(t *testing.T) string {
	t.Helper()
	return testenv.Compile(t, "work.cc", workSource, "-g", "-O0", "-pthread")
}

func (s *terminal) record(args ...string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, "perf.data")
	testenv.Run(s.t, testenv.Sideband(s.t), append([]string{"record", "-o", path}, args...)...)
	return path
}

func TestBrowser(t *testing.T) {
	s := newTerminal(t)
	path := s.record("-g", "-e", "cpu-clock:u,page-faults:u", "--", work(t), "400")
	s.enter("sideband report --no-children")
	screen := s.await(`cpu-clock:u \(1 of 2\)`, `Apple.*weigh`, `Pear.*weigh`, `\\x1b\[2J工作 +work +\[\.\] helper`)
	text := testenv.Run(t, testenv.Sideband(t), "report", "-i", path, "--no-children", "-g", "none").Stdout
	for _, name := range []string{"Apple", "Pear", "helper"} {
		share := regexp.MustCompile(`([0-9.]+%).*` + name)
		if got, want := share.FindStringSubmatch(screen)[1], share.FindStringSubmatch(text)[1]; got != want {
			t.Errorf("%s has %s in the browser and %s in text", name, got, want)
		}
	}
	for _, step := range []struct {
		keys string
		want []string
	}{
		{"/ p e a r Enter", []string{`matching "pear"`, "!helper", "!Apple"}},
		{"e", []string{`^-.*weigh`, `% orchard`, ` main$`}},
		{"V", []string{"In full", "Crate<std::map<"}},
		{"q t", []string{`thread work \(\d+\)`}},
		{"Escape", []string{"Apple", "!matching", "!helper"}},
		{"t", []string{"helper", "!thread work"}},
		{"C g / o r c h Enter Enter", []string{"Children", `^-.*orchard`, `% Crate.*Apple`, `% Crate.*Pear`}},
		{"d", []string{"file work"}},
		{"Down a", []string{"Percent", `sink = sink \* 48271.*work.cc:18`, "imul"}},
		{"s", []string{"imul", "!sink = sink"}},
		{"t", []string{"Samples"}},
		{"?", []string{"hottest instruction"}},
		{"q q d Tab", []string{`page-faults:u \(2 of 2\)`}},
		{"i", []string{"Total missing", "cmdline"}},
		{"q ?", []string{"annotate this function"}},
	} {
		s.press(strings.Fields(step.keys)...)
		s.await(step.want...)
	}
	s.press("q")
	for _, size := range [][2]string{{"3", "2"}, {"50", "8"}} {
		s.run("resize-window", "-x", size[0], "-y", size[1])
	}
	s.await(`\A page-faults.*\n(.*\n){6} \? help`)
	s.press("q")
	s.awaitRestored()

	s.run("resize-window", "-x", "100", "-y", "30")
	colour := `\x1b\[[0-9;]*3[1-6]m`
	styled := func() string { return s.run("capture-pane", "-p", "-e") }
	s.enter("clear; sideband annotate helper")
	s.awaitIn(styled, "Percent", "volatile int i", colour)
	s.press("q")
	s.awaitRestored()
	s.enter("clear; NO_COLOR=1 sideband report")
	s.awaitIn(styled, "helper", "help.*quit", "!"+colour)
}

func small(t *testing.T) string {
	t.Helper()
	return testprofile.Write(t, []testprofile.Hit{{Comm: "app", Stack: []string{"outer", "inner"}, Samples: 3}})
}

func TestTextOnATerminal(t *testing.T) {
	s, path := newTerminal(t), small(t)
	config := filepath.Join(s.dir, "config")
	if err := os.WriteFile(config, []byte("[tui]\nreport = off\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{"sideband report -i %s --stdio", ""},
		{"sideband report -i %s | cat", ""},
		{"TERM=dumb sideband report -i %s", ""},
		{"TERM=no-such sideband report -i %s", "cannot draw on the terminal"},
		{"PERF_CONFIG=config sideband report -i %s", ""},
	} {
		s.enter("clear; "+c[0]+" && echo $((6*7)) done", path)
		s.await("# Samples", c[1], "^42 done")
		s.enter("clear")
		s.await("!done")
	}
	s.enter("PERF_CONFIG=config sideband report --tui -i %s </dev/null", path)
	s.await(`\? help`)
}

func TestTerminalIsRestored(t *testing.T) {
	s := newTerminal(t)
	path := small(t)
	data, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, data[:len(data)-8], 0o600) // for a warning
	}
	if err != nil {
		t.Fatal(err)
	}
	// The outer shell is not interactive, so it would not mend the modes itself.
	const script = `m=$(stty -g); sh -c "echo \$\$ >pid; exec sideband report -i $0"; echo status $?; [ $m = $(stty -g) ] && echo modes $((6*7))`
	kill := func(signal syscall.Signal) func() {
		return func() {
			if err := syscall.Kill(s.pid(), signal); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, c := range []struct {
		end    func()
		status string
	}{
		{func() { s.press("C-c") }, "0"},
		{kill(syscall.SIGTERM), "143"},
		{kill(syscall.SIGHUP), "129"},
		{func() {
			s.press("C-z")
			s.await("Stopped")
			s.awaitRestored()
			s.enter("fg")
			s.await(`\? help`)
			s.press("l")
			s.await("Warnings")
			s.press("q", "q")
		}, "0"},
	} {
		s.enter("clear; sh -c '%s' %s", script, path)
		s.await(`\? help`, `warnings? \(l\)`)
		c.end()
		s.await("^status "+c.status+"$", "^modes 42", "^sideband: ")
		s.awaitRestored()
	}
}

func start(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(program, args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return cmd
}

func TestTop(t *testing.T) {
	s := newTerminal(t)
	target := start(t, work(t), "60000")
	s.enter("sideband top -e cpu-clock:u -g -d 0.2 -p %d", target.Process.Pid)
	s.await(`\d+ samples/s, \d+ in all; lost `, "Children", "helper", "orchard")
	s.press("/", "h", "e", "l", "p", "e", "r", "Enter", "a")
	s.await("Percent", "volatile int i")
	s.press("q", "f")
	s.await("frozen")
	s.press("f", "z")
	s.await("no decay", "!frozen")
	if err := target.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	s.await("the target has ended")
	s.press("q")
	s.awaitRestored()
}

func TestTopFollowsBPFPrograms(t *testing.T) {
	testenv.NeedRoot(t)
	s := newTerminal(t)
	load, group := testenv.Program(t, "internal/test/prog/bpfload"), testenv.NewCgroup(t)
	s.enter("sideband top -e cpu-clock -d 0.2 -G %s", group.Name)
	s.await("samples/s")
	// The program is gone before it is annotated.
	cmd := exec.Command(load, "-burn", "300ms")
	group.Enter(t, cmd)
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	s.await("burn_inner")
	s.press("f", "/", "_", "i", "n", "n", "e", "r", "Enter", "a")
	s.await(`inner >> 7\) \* 48271`)
	s.press("q", "f", "z")
	s.await("Nothing matches")
}

package display_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// A terminal is a shell in a tmux server of its own, with sideband on its path.
type terminal struct {
	t         *testing.T
	tmux, dir string
}

func newTerminal(t *testing.T) *terminal {
	t.Helper()
	testenv.NeedHost(t)
	dir, err := os.MkdirTemp("", "tmux") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	s := &terminal{t, testenv.Tool(t, "tmux"), dir}
	t.Cleanup(func() {
		_ = s.command("kill-server").Run() // it has gone if its shell has
		_ = os.RemoveAll(dir)
	})
	if err := os.Symlink(testenv.Sideband(t), filepath.Join(dir, "sideband")); err != nil {
		t.Fatal(err)
	}
	// Without line editing, the shell leaves the terminal's modes as it finds them.
	s.run("new-session", "-d", "-x", "100", "-y", "30", "-c", dir, "env", "PS1=ready>", "TERM=screen",
		testenv.Tool(t, "bash"), "--norc", "--noediting")
	s.await("ready>")
	return s
}

func (s *terminal) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.tmux, append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(s.dir, "socket")}, args...)...)
	cmd.Env = []string{"PATH=" + s.dir + ":" + os.Getenv("PATH"), "HOME=" + s.dir, "LANG=C.UTF-8"}
	return cmd
}

func (s *terminal) run(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("tmux %q: %v: %s", args, err, out)
	}
	return string(out)
}

func (s *terminal) press(keys ...string) { s.run(append([]string{"send-keys"}, keys...)...) }
func (s *terminal) screen() string       { return s.run("capture-pane", "-p") }

func (s *terminal) enter(format string, args ...any) {
	s.press("-l", fmt.Sprintf(format, args...))
	s.press("Enter")
}

// await returns the screen once it matches each pattern, but for those that start with "!".
func (s *terminal) await(patterns ...string) string {
	s.t.Helper()
	return s.awaitIn(s.screen, patterns...)
}

func (s *terminal) awaitIn(look func() string, patterns ...string) string {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(30 * time.Millisecond) {
		screen, unmet := look(), ""
		for _, pattern := range patterns {
			if bare, absent := strings.CutPrefix(pattern, "!"); regexp.MustCompile("(?m)"+bare).MatchString(screen) == absent {
				unmet = pattern
			}
		}
		if unmet == "" {
			return screen
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %q in:\n%s", unmet, screen)
		}
	}
}

// awaitRestored waits for the ordinary screen, with its cursor.
func (s *terminal) awaitRestored() {
	s.t.Helper()
	s.awaitIn(func() string { return s.run("display-message", "-p", "#{alternate_on} #{cursor_flag}") }, "^0 1$")
}

// pid returns the process that the shell has written to the file pid.
func (s *terminal) pid() int {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, "pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if pid <= 1 {
		s.t.Fatalf("no process id in %q: %v", text, err)
	}
	return pid
}

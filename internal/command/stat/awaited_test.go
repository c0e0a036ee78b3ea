package stat

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestAProgramThatTheCommandLoads(t *testing.T) {
	testenv.NeedRoot(t)
	name := fmt.Sprint("late", os.Getpid())
	loader := testenv.Program(t, "internal/test/prog/bpfrun")
	cmd := exec.Command(testenv.Sideband(t), "stat", "-x,", "-e", "cpu-clock", "-b", name, "--", loader, "-name", name)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StderrPipe()
	if inErr != nil || outErr != nil || cmd.Start() != nil {
		t.Fatal("cannot start stat")
	}
	_, _ = io.WriteString(in, "70\n") // These runs may come before the counting, or after.
	var text string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		text += lines.Text() + "\n"
		if strings.Contains(lines.Text(), "The counts lack") {
			_, _ = io.WriteString(in, "500\n")
			_ = in.Close()
		}
	}
	found := regexp.MustCompile(`(?ms)its first (\d+)(?: to (\d+))? runs.*^(\d+),,bpf-runs`).FindStringSubmatch(text)
	if err := cmd.Wait(); err != nil || found == nil {
		t.Fatal(err, text)
	}
	least, _ := strconv.Atoi(found[1])
	most, _ := strconv.Atoi(found[2])
	counted, _ := strconv.Atoi(found[3])
	// One run may be under way while the counting starts.
	if counted < 500 || least+counted > 570 || max(least, most)+counted < 570-1 {
		t.Errorf("the runs do not add up to 570:\n%s", text)
	}
}

func TestAProgramThatTheCommandNeverLoads(t *testing.T) {
	testenv.NeedRoot(t)
	got := testenv.Try(t, exec.Command(testenv.Sideband(t), "stat", "-b", "never_loaded", "--", "echo", "ran"))
	if got.Status == 0 || got.Stdout != "ran\n" || !strings.Contains(got.Stderr, "did not load") {
		t.Errorf("got %+v", got)
	}
}

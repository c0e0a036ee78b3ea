package annotate_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testbpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestTailCallThatIsFilledLaterNamesItsTarget(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has direct tail calls")
	}
	caller, _, fill := testbpf.TailCall(t)
	sideband := testenv.Sideband(t)
	path := filepath.Join(t.TempDir(), "perf.data")
	recorder := exec.Command(sideband, "record", "-e", "cpu-clock", "-o", path, "-p", strconv.Itoa(os.Getpid()),
		"--", "sh", "-c", "echo started; cat")
	in, _ := recorder.StdinPipe()
	out, _ := recorder.StdoutPipe()
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	fill()
	const runs = 10_000_000 // enough for hundreds of samples
	// A signal makes a call start again, so each is short.
	for range runs / 10_000 {
		if _, _, err := caller.Benchmark(make([]byte, 64), 10_000, nil); err != nil {
			t.Fatal(err)
		}
	}
	_ = in.Close()
	if err := recorder.Wait(); err != nil {
		t.Fatal(err)
	}
	listing := testenv.Run(t, sideband, "annotate", "--stdio", "-i", path, "caller").Stdout
	_, note, _ := strings.Cut(listing, "tail call: patched to jump to bpf_prog_")
	if note, _, _ = strings.Cut(note, "\n"); !strings.HasSuffix(note, "_callee") {
		t.Errorf("the target is not named:\n%s", listing)
	}
}

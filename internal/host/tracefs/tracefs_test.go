package tracefs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func mounts(t *testing.T) []string {
	text, err := os.ReadFile("/proc/thread-self/mounts")
	if err != nil {
		t.Fatal(err)
	}
	return mountPoints(string(text))
}

// unmounted moves the test to a mount namespace that has no tracefs.
func unmounted(t *testing.T) {
	testenv.Mounts(t)
	for _, dir := range slices.Backward(mounts(t)) {
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
			t.Fatal(err)
		}
	}
}

func spec(t *testing.T, system, name string) record.Spec {
	t.Helper()
	trace, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	id, err := Tracepoint{system, name}.ID(trace)
	if err != nil {
		t.Fatal(err)
	}
	return record.Spec{Name: system + ":" + name, Attr: record.Attr{Type: record.PMUTracepoint, Config: id}}
}

func TestPrivateMountIsUnseen(t *testing.T) {
	unmounted(t)
	trace, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	points, err := Tracepoints(trace)
	if err != nil || !slices.Contains(points, Tracepoint{"sched", "sched_switch"}) {
		t.Errorf("got %d tracepoints without sched_switch: %v", len(points), err)
	}
	if dirs := mounts(t); dirs != nil {
		t.Errorf("tracefs appeared at %q", dirs)
	}
	for _, point := range []Tracepoint{{"sched", "enable"}, {"..", "events"}, {"a\x00", "b"}, {"sched", strings.Repeat("x", 5000)}} {
		if _, err := point.ID(trace); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%.20q: got %v", point, err)
		}
	}
}

func TestFindsAMountAnywhere(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a b")
	unmounted(t)
	if err := errors.Join(os.Mkdir(dir, 0o700), unix.Mount("nodev", dir, "tracefs", 0, "")); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
			t.Error(err)
		}
	}()
	trace, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	defer trace.Close()
	if trace.path != dir {
		t.Errorf("opened %q, not %q", trace.path, dir)
	}
}

func TestUserIsToldWhatToDo(t *testing.T) {
	sideband := testenv.Sideband(t)
	unmounted(t)
	got := testenv.Try(t, testenv.AsUser(t, exec.Command(sideband, "list", "tracepoint")))
	if got.Status != 1 || !strings.Contains(got.Stderr, "sudo mount -t tracefs") {
		t.Errorf("not mounted: got %+v", got)
	}
	if err := unix.Mount("nodev", usualPath, "tracefs", 0, ""); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(usualPath); err != nil || info.Mode()&0o001 != 0 {
		t.Skip("tracefs is open to everyone here")
	}
	got = testenv.Try(t, testenv.AsUser(t, exec.Command(sideband, "list")))
	if got.Status != 0 || !strings.Contains(got.Stdout, "task-clock") || !strings.Contains(got.Stderr, "sudo mount -o remount") {
		t.Errorf("mounted for root: got %+v", got)
	}
}

func TestTracingDataGoesByID(t *testing.T) {
	if data, err := TracingData([]record.Spec{{Name: "cycles"}}); data != nil || err != nil {
		t.Errorf("without tracepoints, got %q, %v", data, err)
	}
	testenv.NeedRoot(t)
	named := spec(t, "sched", "sched_switch")
	renamed := named
	renamed.Name = "sched:sched_wakeup"
	want, err := TracingData([]record.Spec{named})
	if err != nil || !bytes.Contains(want, []byte("name: sched_switch\n")) {
		t.Fatalf("got %.100q, %v", want, err)
	}
	if got, err := TracingData([]record.Spec{renamed, {}, renamed}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a misleading name changed the data: %v", err)
	}
	renamed.Attr.Config = 1 << 40
	if _, err := TracingData([]record.Spec{renamed}); err == nil {
		t.Error("an unknown id was accepted")
	}
}

func TestTracingDataIsPerfs(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	testenv.Mounts(t)
	t.Setenv("HOME", t.TempDir())
	file := filepath.Join(t.TempDir(), "perf.data")
	testenv.Run(t, perf, "record", "-B", "--no-bpf-event", "-o", file, "-e", "sched:sched_process_exec,ftrace:print", "true")
	recording, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	ours, err := TracingData([]record.Spec{spec(t, "sched", "sched_process_exec"), spec(t, "ftrace", "print")})
	if err != nil {
		t.Fatal(err)
	}
	at := bytes.Index(recording, ours[:len(ours)-8]) // perf goes on to name processes
	if at < 0 {
		t.Fatal("perf's recording does not hold the same bytes")
	}
	copy(recording[at:], ours)
	if err := os.WriteFile(file, recording, 0o600); err != nil {
		t.Fatal(err)
	}
	if got := testenv.Run(t, perf, "script", "-i", file).Stdout; !strings.Contains(got, "/true pid=") {
		t.Errorf("with our data, perf script printed %q", got)
	}
}

package report

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testfile"
	"github.com/sideband-perf/sideband/record"
)

// reportBytes reports on a recording, and lets it name only the files under root.
func reportBytes(data []byte, root string, args ...string) testenv.Result {
	var stdout, stderr bytes.Buffer
	cmd := &cobra.Command{Use: "sideband"}
	cmd.AddCommand(New())
	cmd.SetIn(bytes.NewReader(data))
	cmd.SetOut(&stdout)
	cmd.SetErr(&stderr)
	status := cli.Run(cmd, append([]string{"report", "-i", "-", "--symfs", root}, args...))
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

func TestCutAtEveryOffset(t *testing.T) {
	testenv.NeedHost(t)
	root := t.TempDir()
	for name, options := range testfile.Forms() {
		data, shown := testfile.Small(t, options), 0
		step := 1
		if name != "file" { // package perfdata cuts these everywhere
			step = 11
		}
		for size := len(data) % step; size <= len(data); size += step {
			got := reportBytes(data[:size], root, "-n", "-q", "--no-group", "--no-children", "-g", "none", "-s", "comm,sym")
			if got.Status != 0 {
				if shown > 0 || !strings.Contains(got.Stderr, "at offset") || !strings.Contains(got.Stderr, "expected") {
					t.Fatalf("%s cut at %d: %+v", name, size, got)
				}
				continue
			}
			count := 0
			if words := strings.Fields(got.Stdout); len(words) > 4 && words[2] == "app" && words[4] == testfile.Function {
				count, _ = strconv.Atoi(words[1])
			}
			warnings := strings.Count(got.Stderr, "cut off")
			if count < shown || warnings > 1 || !options.Pipe && (warnings == 1) != (size < len(data)) {
				t.Fatalf("%s cut at %d, after %d samples: %+v", name, size, shown, got)
			}
			shown = count
		}
		if shown != testfile.Rounds {
			t.Errorf("%s: the whole file shows %d samples", name, shown)
		}
	}
}

func TestSpecialFilesAreNotOpened(t *testing.T) {
	testenv.NeedHost(t)
	dir := t.TempDir()
	fifo, link := filepath.Join(dir, "fifo"), filepath.Join(dir, "link")
	check(t, unix.Mkfifo(fifo, 0o600))
	check(t, os.Symlink(fifo, link))
	paths := []string{fifo, link}
	// Another name for the endless zero device. Making one takes privilege.
	if device := filepath.Join(dir, "device"); unix.Mknod(device, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))) == nil {
		paths = append(paths, device)
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	check(t, err)
	defer unix.Close(fd)
	for _, path := range paths {
		_, err = unix.InotifyAddWatch(fd, path, unix.IN_OPEN)
		check(t, err)
		sample := &record.Sample{Mode: record.ModeUser, IP: 0x1100}
		sample.PID, sample.TID, sample.Time = 1, 1, 1
		file := recording(t, 0, nil, &record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x1000, Len: 0x1000, Path: path}, sample)
		got := report("-i", file, "-s", "dso,sym,srcline")
		if got.Status != 0 || !strings.Contains(got.Stderr, "not a regular file") || !strings.Contains(got.Stdout, filepath.Base(path)) {
			t.Errorf("%s: %+v", path, got)
		}
		for _, command := range []string{"annotate", "buildid-list"} {
			testenv.Try(t, exec.Command(testenv.Sideband(t), command, "-i", file))
		}
		if n, _ := unix.Read(fd, make([]byte, 1024)); n > 0 {
			t.Errorf("%s was opened", path)
		}
	}
}

// Whatever the bytes, report shows a profile or says where they are wrong.
func FuzzRecording(f *testing.F) {
	views := []string{"", "-g folded -s pid,cpu,dso,sym,srcline", "--header -I --group -g caller", "--stats", "--loss", "--loss --json", "--time 0%-50% -g flat"}
	for _, options := range testfile.Forms() {
		for view := range views {
			f.Add(testfile.Small(f, options), uint8(view))
		}
	}
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte, view uint8) {
		got := reportBytes(data, root, strings.Fields(views[int(view)%len(views)])...)
		explained := strings.Contains(got.Stderr, "offset") || strings.Contains(got.Stderr, "directory") || strings.Contains(got.Stderr, "times") || strings.Contains(got.Stderr, "--time")
		if got.Status > 1 || got.Status == 1 && !explained {
			t.Errorf("status %d: %s", got.Status, got.Stderr)
		}
		if strings.Contains(got.Stdout+got.Stderr, "\x1b") {
			t.Errorf("an escape reached the terminal: %q", got.Stdout+got.Stderr)
		}
	})
}

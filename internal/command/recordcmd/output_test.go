package recordcmd

import (
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// files returns the start of each file in a folder.
func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	found := make(map[string]string)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		found[entry.Name()] = string(data[:min(8, len(data))])
	}
	return found
}

func TestPreviousRecording(t *testing.T) {
	testenv.NeedHost(t)
	junk := filepath.Join(t.TempDir(), "junk")
	must(t, os.WriteFile(junk, []byte("\x00 is no program"), 0o700))
	untouched, rotated := map[string]string{"perf.data": "first", "perf.data.old": "zeroth"}, map[string]string{"perf.data": "PERFILE2", "perf.data.old": "first"}
	for _, c := range []struct {
		args   []string
		status int
		want   map[string]string
	}{
		{[]string{"sh", "-c", "exit 7"}, 7, rotated},
		{[]string{"sh", "-c", "kill -KILL $$"}, 137, rotated},
		{[]string{"no-such-command"}, 127, untouched},
		{[]string{junk}, 126, untouched},
		{[]string{"-e", "software/config=999/", "true"}, 1, untouched},
	} {
		cmd := command(t, c.args...)
		for name, content := range untouched {
			must(t, os.WriteFile(filepath.Join(cmd.Dir, name), []byte(content), 0o644))
		}
		result := testenv.Try(t, cmd)
		check(t, "status after "+result.Stderr, c.status, result.Status)
		check(t, strings.Join(c.args, " "), c.want, files(t, cmd.Dir))
		if c.want["perf.data"] == "PERFILE2" {
			info, err := os.Stat(outputOf(cmd))
			must(t, err)
			check(t, "mode", 0o600, info.Mode())
		}
	}
}

func TestFIFOIsNotRotated(t *testing.T) {
	testenv.NeedHost(t)
	cmd := command(t, "true")
	must(t, syscall.Mkfifo(outputOf(cmd), 0o600))
	p := start(t, cmd)
	data, err := os.ReadFile(outputOf(cmd))
	must(t, err)
	p.wait()
	check(t, "status", 0, cmd.ProcessState.ExitCode())
	check(t, "the pipe format", "PERFILE2\x10", string(data[:9]))
	entries, _ := os.ReadDir(cmd.Dir)
	check(t, "files", 1, len(entries))
	check(t, "type", fs.ModeNamedPipe, entries[0].Type())
}

func TestPipedOutputIsTheDefault(t *testing.T) {
	testenv.NeedHost(t)
	cmd := isolated(t, program(t, "cmd/sideband"), "record", "echo", "from", "the", "command")
	result := testenv.Try(t, cmd)
	check(t, "the pipe format", "PERFILE2\x10", result.Stdout[:9])
	contains(t, result.Stderr, "from the command\n")
	contains(t, result.Stderr, "For a file, add -o perf.data")
	check(t, "files", 0, len(files(t, cmd.Dir)))
}

func TestFullOutput(t *testing.T) {
	testenv.NeedHost(t)
	result := testenv.Try(t, command(t, "-o", "/dev/full", "echo", "ran"))
	check(t, "result", testenv.Result{Status: 1, Stderr: result.Stderr}, result)
	contains(t, result.Stderr, "cannot write to /dev/full: no space left on device")
}

func TestClosedPipeEndsTheCommand(t *testing.T) {
	testenv.NeedHost(t)
	p := start(t, command(t, "-o", "-", "-F", "999", "sh", "-c", "while :; do :; done"))
	file, err := perfdata.NewReader(p.out)
	must(t, err)
	for raw, err := range file.Records() {
		must(t, err)
		if raw.Type == record.TypeSample {
			break
		}
	}
	must(t, p.pipe.Close())
	p.wait() // which waits for all who hold its standard error
	check(t, "status", 1, p.ProcessState.ExitCode())
}

func TestSignalsFinishTheFile(t *testing.T) {
	testenv.NeedHost(t)
	// Under nohup the recorder would inherit an ignored SIGHUP, but not one that is caught here.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	defer signal.Stop(caught)
	for _, sent := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		p := startRecording(t, "-F", "999", "-z", load(t), "-wait", "-spin", "30ms")
		p.line(t)
		p.work(t)
		must(t, p.Process.Signal(sent))
		testenv.Eventually(t, "the file to be finished", func() bool {
			file, err := perfdata.Open(outputOf(p.Cmd))
			return err == nil && file.Info().Data.Size > 0 && file.Close() == nil
		})
		r := p.recording(t)
		r.namesSpin(t)
		check(t, "the signal that ended it", sent, p.ProcessState.Sys().(syscall.WaitStatus).Signal())
	}
}

func TestIdleRecordingIsFlushed(t *testing.T) {
	testenv.NeedRoot(t)
	p := startRecording(t, "-z", "-e", calls, load(t), "-wait", "-calls", "3")
	p.line(t)
	p.work(t)
	testenv.Eventually(t, "the samples to reach the file", func() bool {
		file, err := perfdata.Open(outputOf(p.Cmd))
		must(t, err)
		defer file.Close()
		samples := 0
		for raw, err := range file.Records() {
			if err == nil && raw.Type == record.TypeSample {
				samples++
			}
		}
		return samples == 3
	})
}

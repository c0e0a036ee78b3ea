package offcpu

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// A switchCounter counts the records of switches that a tracer passes on.
type switchCounter struct {
	io.Writer
	switches int
}

func (c *switchCounter) WriteRaw(raw record.Raw) error {
	if raw.Type == record.TypeSwitch {
		c.switches++
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// With thousands of threads, a pass over them takes longer than the rings last.
func TestRingsAreEmptiedDuringAPassOverThreads(t *testing.T) {
	testenv.NeedHost(t)
	cmd := exec.Command("sh", "-c", "while :; do sleep 0.01; done")
	must(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	tracer, err := Open(Setup{
		Options: Options{NoBPF: true},
		Target:  perf.Target{Threads: perf.NewThreads(cmd.Process.Pid)},
		Stacks:  record.Attr{ClockID: unix.CLOCK_MONOTONIC},
		Dump:    record.Attr{SampleStackUser: 1024},
		Notice:  func(text string) { t.Log(text) },
	})
	must(t, err)
	defer tracer.Close()
	const pages = 16
	must(t, tracer.List().Map(pages))
	first, layout := tracer.List().Events()[0], new(record.Layout)
	must(t, layout.Add(first.Spec().Attr, first.IDs()))
	_, err = tracer.Describe(layout, 0)
	must(t, err)
	out := &switchCounter{Writer: io.Discard}
	tracer.Start(out, pages*os.Getpagesize())
	must(t, tracer.Enable())

	pid := int32(cmd.Process.Pid)
	for name, pass := range map[string]func() error{
		"listing": func() error { _, err := tracer.threads(); return err },
		"looking": func() error { return tracer.lookAtAll([]threadID{{pid, pid}}) },
	} {
		out.switches = 0
		testenv.Eventually(t, name+" passes on a switch", func() bool {
			must(t, pass())
			return out.switches > 0
		})
	}
}

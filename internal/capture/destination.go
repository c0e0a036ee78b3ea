package capture

import (
	"os"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/perfdata"
)

// Destination is an output for a recording that something else writes, such as one of counts.
// It follows the rules of [Output.Path].
type Destination struct{ out *output }

// CreateDestination opens a path. What has that name is left alone until Keep.
func CreateDestination(path string) (*Destination, error) {
	out, err := createOutput(Output{Path: path})
	if err != nil {
		return nil, err
	}
	return &Destination{out}, nil
}

// File returns the file to write, and whether it takes only the pipe format.
func (d *Destination) File() (f *os.File, pipe bool) { return d.out.File, d.out.stream }

// IsStdout reports whether the destination is this process's standard output.
func (d *Destination) IsStdout() bool { return d.out.path == Stdout }

// Keep gives the file its name. Later calls do nothing.
func (d *Destination) Keep() error {
	if err := d.out.install(); err != nil {
		return err
	}
	d.out.keep()
	return nil
}

// Close closes the file, and removes it unless it was kept.
func (d *Destination) Close() { d.out.discard() }

// NewHeader describes this machine, and this process as a recorder of some version.
func NewHeader(version string) perfdata.Header {
	h := synth.New(synth.Options{}).Host()
	h.Version = strings.TrimSpace("sideband " + version)
	h.CommandLine = slices.Clone(os.Args)
	if program, err := os.Executable(); err == nil && len(h.CommandLine) > 0 {
		h.CommandLine[0] = program
	}
	return h
}

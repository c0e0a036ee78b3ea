package script

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/tables"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/output"
	printer "github.com/sideband-perf/sideband/internal/sink/script"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/perfdata"
)

// A dumpFile takes the samples of the events that have one name.
type dumpFile struct {
	path    string
	events  []int
	size    int
	samples int
	to      io.Writer
}

func (f *dumpFile) Write(text []byte) (int, error) {
	f.size += len(text)
	return f.to.Write(text)
}

func dumpFiles(base string, events []perfdata.Event) (files []*dumpFile) {
	if base == input.Stdin {
		base = "perf.data"
	}
	for _, event := range slices.Concat(tables.Divide(events, tables.Apart)...) {
		// A recording must not choose the folder.
		path := base + "." + strings.ReplaceAll(safe.Text(events[event].Name), "/", "_") + ".dump"
		i := slices.IndexFunc(files, func(f *dumpFile) bool { return f.path == path })
		if i < 0 {
			i, files = len(files), append(files, &dumpFile{path: path})
		}
		files[i].events = append(files[i].events, event)
	}
	return files
}

// printApart is --per-event-dump.
func (o *options) printApart(cmd *cobra.Command, r *perfdata.Reader, p *printer.Printer) error {
	files := dumpFiles(o.reading.Input.Name(cmd), r.Events())
	rest := bufio.NewWriter(cmd.OutOrStdout())
	writers := slices.Repeat([]io.Writer{rest}, len(r.Events()))
	for _, f := range files {
		for _, event := range f.events {
			writers[event] = f
		}
	}
	var samples []int
	err := whileOpen(cmd, files, func() (err error) {
		samples, err = p.PrintApart(writers, rest)
		return errors.Join(err, rest.Flush())
	})
	if err != nil {
		return err
	}
	for _, f := range files {
		for _, event := range f.events {
			f.samples += samples[event]
		}
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "[ sideband script: Wrote %.3f MB %s (%d samples) ]\n",
			float64(f.size)/(1<<20), safe.Text(f.path), f.samples)
	}
	return nil
}

// whileOpen calls write with all the files open. If that fails, they stay as they were.
func whileOpen(cmd *cobra.Command, files []*dumpFile, write func() error) error {
	if len(files) == 0 {
		return write()
	}
	return output.Write(cmd, files[0].path, func(w io.Writer) error {
		files[0].to = w
		return whileOpen(cmd, files[1:], write)
	})
}

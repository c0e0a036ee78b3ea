package capture

import (
	"errors"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/capture/carry"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// file is one file of a recording, while it is being written.
type file struct {
	*output
	size    atomic.Int64
	opening int64 // the size after its first round
	writer  *perfdata.Writer
	symbols *carry.Sink // nil if no symbols are saved
	sink    recorder.Sink
}

// Write counts what reaches the output, which other goroutines write to as well.
func (f *file) Write(data []byte) (int, error) {
	n, err := f.output.Write(data)
	f.size.Add(int64(n))
	return n, err
}

func (r *Recording) openFile(out *output) (_ *file, err error) {
	f := &file{output: out}
	options := perfdata.Options{Pipe: out.stream, Compression: r.job.Output.Compression}
	if f.writer, err = perfdata.NewWriter(f, describeEvents(r.recorder.Events()), r.opening, options); err != nil {
		return nil, err
	}
	f.sink = f.writer
	if !r.job.NoSymbols {
		f.symbols = r.newSymbols(f.writer)
		f.sink = f.symbols
	}
	return f, nil
}

// readKernel starts on the first file's kernel symbols, before the events are opened.
func (r *Recording) readKernel(specs []record.Spec) {
	attrs := make([]record.Attr, len(specs))
	for i := range specs {
		attrs[i] = specs[i].Attr
	}
	r.kernel = carry.ReadKernel(attrs)
}

// newSymbols reads the kernel's symbols again for each later file, since modules come and go.
func (r *Recording) newSymbols(w *perfdata.Writer) *carry.Sink {
	kernel := r.kernel
	r.kernel = nil
	if kernel == nil {
		return carry.New(w, r.recorder.Layout())
	}
	return kernel.New(w, r.recorder.Layout())
}

// ending is what a file's header learns last.
type ending struct {
	buildIDs []record.BuildID
	times    perfdata.TimeRange
	capture  *perfdata.BPFCapture
	losses   []record.Loss
}

func (r *Recording) ending(a recorder.Account) ending {
	return ending{
		buildIDs: r.recorder.BuildIDs(),
		times:    perfdata.TimeRange{First: a.First, Last: a.Last},
		capture:  storedCapture(a.BPF),
		losses:   a.Losses,
	}
}

// abandon releases a file that may not have been finished.
func (f *file) abandon() {
	if f != nil {
		_ = f.symbols.Close()
		_ = f.Close()
	}
}

// finish completes and closes the file.
func (f *file) finish(e ending) error {
	if err := f.symbols.Close(); err != nil {
		return errors.Join(err, f.Close())
	}
	h := f.writer.Header()
	h.BuildIDs = e.buildIDs
	h.BPFCapture = e.capture
	h.Losses = e.losses
	if e.times.Last != 0 {
		h.SampleTime = &e.times
	}
	return errors.Join(f.writer.Close(), f.Close())
}

package perfdata

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sideband-perf/sideband/record"
)

const (
	maxWarnings = 20
	maxPrologue = 16 << 20
)

// Reader reads a recording once, from start to end. It is not safe for concurrent
// use, apart from [Reader.Progress].
//
// A pipe, and a file whose writer was killed, describe themselves among their
// records. What they say at their start is known once the reader is open, and the
// rest as [Reader.Records] passes it. So is [Header.BPFCapture] in any recording.
type Reader struct {
	big    bool
	layout *record.Layout
	header Header
	info   Info

	events     []Event // with the names that the recording gives
	named      []Event // what Events returned, until something changes
	eventCPUs  int
	eventTypes map[uint64]string
	features   map[Feature]bool
	final      map[Feature]bool // those from a file's table
	seenBPF    map[bpfKey]bool
	seenIDs    map[buildIDKey]bool
	note       chunk // the part of a note that has been read
	newestNote uint16

	whole    *io.SectionReader // nil for a stream
	in       *scanner
	prologue []record.Raw
	failure  error // what ended the prologue, if the stream has moved past it
	parts    []part
	payload  io.Reader
	closers  []io.Closer

	done     atomic.Int64
	total    int64
	cutOff   bool // a file's records have no known end, or it ends before they do
	warnings []string
}

type buildIDKey struct {
	pid      int32
	id, path string
}

// Layout returns what decodes the records. In a pipe it may gain events as records pass.
func (r *Reader) Layout() *record.Layout {
	if r == nil || r.layout == nil {
		return new(record.Layout)
	}
	return r.layout
}

// Header returns what is known of the recording. The reader goes on filling it in.
func (r *Reader) Header() *Header {
	if r == nil {
		return new(Header)
	}
	return &r.header
}

// Info returns how the recording is stored, and what has been skipped so far.
func (r *Reader) Info() Info {
	if r == nil {
		return Info{}
	}
	info := r.info
	info.Features = slices.Sorted(maps.Keys(r.features))
	return info
}

// Progress returns the bytes read so far, and their total or 0 if that is unknown.
// Any goroutine may call it.
func (r *Reader) Progress() (done, total int64) {
	if r == nil {
		return 0, 0
	}
	return r.done.Load(), r.total
}

// Warnings says what has been found missing, damaged or unknown so far.
func (r *Reader) Warnings() []string {
	if r == nil {
		return nil
	}
	warnings := slices.Clone(r.warnings)
	skipped := func(n int, what string) {
		if n > 0 {
			warnings = append(warnings, fmt.Sprintf("skipped %s: %d", what, n))
		}
	}
	skipped(r.info.UnknownRecords, "records of unknown types")
	skipped(r.info.UnknownFeatures, "header features of unknown kinds")
	if r.newestNote > 0 {
		skipped(r.info.UnknownNotes, fmt.Sprintf("notes that need a newer sideband (they are version %d, and this reads version %d)", r.newestNote, noteVersion))
	} else {
		skipped(r.info.UnknownNotes, "notes of kinds that need a newer sideband")
	}
	return warnings
}

func (r *Reader) warnf(format string, args ...any) {
	if len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
	}
}

// Payload returns the bytes that follow the [record.Auxtrace] or
// [record.TracingData] record that the loop is at. After any other it is empty.
func (r *Reader) Payload() io.Reader {
	if r == nil || r.payload == nil {
		return io.MultiReader()
	}
	return r.payload
}

// Close closes the files that [Open] opened.
func (r *Reader) Close() error {
	if r == nil {
		return nil
	}
	var errs []error
	for _, c := range r.closers {
		errs = append(errs, c.Close())
	}
	r.closers, r.in = nil, nil
	return errors.Join(errs...)
}

// Records yields the records in the order they were written, decompressed, and
// without those of unknown types. Each is borrowed until the loop advances. An
// error ends the sequence, and damage is a [*FormatError]. A pipe or an unfinished
// file that ends badly gives all of its complete records, and a warning.
func (r *Reader) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		if r == nil || r.in == nil {
			yield(record.Raw{}, errors.New("the recording is not open, or its records have been read already"))
			return
		}
		in, prologue := r.in, r.prologue
		r.in, r.prologue = nil, nil
		for _, raw := range prologue {
			r.payload = r.prologuePayload(raw)
			if !yield(raw, nil) {
				return
			}
		}
		r.payload = nil
		err := r.failure
		switch {
		case err != nil:
			err = r.ending(err)
		case r.info.Directory:
			err = r.merge(in, yield)
		default:
			err = r.ending((&stream{reader: r, in: in, yield: yield}).run())
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(record.Raw{}, err)
		}
	}
}

// ending returns the error, if any, to give for the way that a stream ended.
func (r *Reader) ending(err error) error {
	var tail tailError
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case !errors.As(err, &tail):
		return err
	case r.cutOff: // said already
		return nil
	case r.info.Pipe:
		r.warnf("ignored the end of the recording, which is cut off or has other output mixed in: %v", err)
		return nil
	}
	return err
}

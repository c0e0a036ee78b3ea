package recorder

import (
	"errors"
	"fmt"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/java"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/replay/stage"
)

// languages is the readers of language runtimes, which run wherever stacks are unwound while recording.
type languages struct {
	host    runtimes.Host
	readers []runtimes.Reader
	python  *python.Reader // nil unless it is among them
}

// openLanguages lists the readers. One costs nothing until it has noted a process of its runtime.
func (r *Recorder) openLanguages() *languages {
	l := new(languages)
	l.host.Clock.Set(r.layout.Attrs()[0])
	l.readers = append(l.readers, java.NewReader(&l.host))
	if r.unwindsSamples() {
		l.python = r.openPython(&l.host)
		l.readers = append(l.readers, l.python)
	}
	return l
}

func (l *languages) stages() []func() stage.Runtime {
	var stages []func() stage.Runtime
	for _, reader := range l.readers {
		stages = append(stages, reader.Stage)
	}
	return stages
}

func (l *languages) close() error {
	var errs []error
	for _, reader := range l.readers {
		errs = append(errs, reader.Close())
	}
	l.readers = nil
	return errors.Join(errs...)
}

// droppedForLanguages says why the readers may have cost an event some samples, or is empty.
func (r *Recorder) droppedForLanguages(event int) string {
	if r.unwinding == nil {
		return ""
	}
	return r.unwinding.languages.python.Uncounted(event)
}

// announceLanguages passes on what the readers have to say.
func (r *Recorder) announceLanguages() error {
	if r.unwinding != nil {
		for _, text := range r.unwinding.languages.host.TakeNotices() {
			r.notice("%s", text)
		}
	}
	return nil
}

// writeFunctions describes the functions that stacks have come to hold. Their records have
// no time, so a reader meets them before any sample that follows in the file.
func (u *unwinding) writeFunctions() error {
	for _, function := range u.languages.host.TakeRecords() {
		raw, err := u.stored.Encode(function, u.body)
		if err != nil {
			return fmt.Errorf("cannot describe a function: %w", err)
		}
		u.body = raw.Body
		if err := u.sink.WriteRaw(raw); err != nil {
			return err
		}
	}
	return nil
}

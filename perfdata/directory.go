package perfdata

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/sideband-perf/sideband/record"
)

// batchRecords is how many records are taken from one file of a directory at a time.
const batchRecords = 512

// A part is one of a directory's files data.N.
type part struct {
	name string
	data *io.SectionReader

	// floors holds, for each batch yet to be read, the oldest time from there to the end.
	floors []uint64
	next   func() (record.Raw, error, bool)
}

func (r *Reader) openParts(headerPath string) error {
	r.info.Directory = true
	for i := 0; ; i++ {
		name := filepath.Join(filepath.Dir(headerPath), "data."+strconv.Itoa(i))
		stat, err := os.Stat(name)
		if errors.Is(err, fs.ErrNotExist) && (i > 0 || r.cutOff) {
			return nil
		}
		if err != nil {
			return err
		}
		if !stat.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file", name)
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		r.closers = append(r.closers, f)
		r.parts = append(r.parts, part{name: name, data: io.NewSectionReader(f, 0, stat.Size())})
		r.total += stat.Size()
	}
}

func (r *Reader) partRecords(p *part, survey bool) iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		var progress *atomic.Int64
		if !survey {
			progress = &r.done
		}
		in := newScanner(io.NewSectionReader(p.data, 0, p.data.Size()), 0, r.big, progress)
		err := (&stream{reader: r, in: in, yield: yield, survey: survey}).run()
		if err = r.ending(err); err != nil && !errors.Is(err, errStopped) {
			yield(record.Raw{}, fmt.Errorf("%s: %w", p.name, err))
		}
	}
}

// sortTime returns the time by which record.Order would sort a record.
func (r *Reader) sortTime(raw record.Raw) (uint64, bool) {
	time, ok := r.layout.Time(raw)
	return time, ok && time != 0 && time != math.MaxUint64
}

// survey sets p.floors. Batches count only the records that have a time, which are
// the same in every pass. Damage is left for the second pass to report.
func (r *Reader) survey(p *part) {
	n := 0
	p.floors = []uint64{math.MaxUint64}
	for raw, err := range r.partRecords(p, true) {
		if err != nil {
			break
		}
		if time, ok := r.sortTime(raw); ok && raw.Type.Known() {
			last := len(p.floors) - 1
			p.floors[last] = min(p.floors[last], time)
			if n++; n%batchRecords == 0 {
				p.floors = append(p.floors, math.MaxUint64)
			}
		}
	}
	for i := len(p.floors) - 2; i >= 0; i-- {
		p.floors[i] = min(p.floors[i], p.floors[i+1])
	}
}

// A merger yields a directory's records, with rounds that it marks itself.
type merger struct {
	reader         *Reader
	yield          func(record.Raw, error) bool
	newest, marked uint64 // the latest time yielded: so far, and when a round last ended
}

// merge yields the records of the header's file, and then those of the parts. A
// part may hold several rings and marks no rounds, so a first pass finds how old a
// record each can still yield. The part that is furthest behind goes next.
func (r *Reader) merge(in *scanner, yield func(record.Raw, error) bool) error {
	m := merger{reader: r, yield: yield}
	err := (&stream{reader: r, in: in, yield: func(raw record.Raw, _ error) bool {
		_, more := m.emit(raw)
		return more
	}}).run()
	if err = r.ending(err); err != nil {
		return err
	}
	for i := range r.parts {
		p := &r.parts[i]
		r.survey(p)
		var stop func()
		p.next, stop = iter.Pull2(r.partRecords(p, false))
		defer stop()
	}
	for p := r.furthestBehind(); p != nil; p = r.furthestBehind() {
		if p.floors[0] >= m.marked {
			m.marked = m.newest
			if !yield(record.Raw{Type: record.TypeFinishedRound}, nil) {
				return nil
			}
		}
		if err := m.batch(p); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) furthestBehind() (behind *part) {
	for i := range r.parts {
		if p := &r.parts[i]; len(p.floors) > 0 && (behind == nil || p.floors[0] < behind.floors[0]) {
			behind = p
		}
	}
	return behind
}

func (m *merger) emit(raw record.Raw) (timed, more bool) {
	time, timed := m.reader.sortTime(raw)
	if timed {
		m.newest = max(m.newest, time)
	}
	// One file's rounds say nothing of the others.
	return timed, raw.Type == record.TypeFinishedRound || m.yield(raw, nil)
}

func (m *merger) batch(p *part) error {
	p.floors = p.floors[1:]
	for n := 0; n < batchRecords || len(p.floors) == 0; {
		raw, err, ok := p.next()
		if err != nil || !ok {
			return err
		}
		timed, more := m.emit(raw)
		if !more {
			return errStopped
		}
		if timed {
			n++
		}
	}
	return nil
}

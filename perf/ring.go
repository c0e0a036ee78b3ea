package perf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Ring is a buffer that the kernel writes records to. It takes one reader at a time, and
// gives each record once, the oldest first.
type Ring struct {
	list     *List
	place    place
	backward bool
	fd       int
	live     []int // the descriptors that write here and have not hung up; the list's mutex guards it

	mu      sync.Mutex // guards the two flags; taken after the list's
	reading bool
	closed  bool // if this is set during a read, the reader unmaps the ring

	// These belong to the reader.
	mem, data []byte
	position  uint64 // the tail; of an overwriting ring, the head at the last read
	copied    []byte // storage for pending
	pending   []byte // whole records taken from the ring, and not yet delivered
}

// CPU returns the CPU whose records the ring holds, or [Any] for a thread's ring.
func (r *Ring) CPU() int {
	if r == nil {
		return Any
	}
	return r.place.cpu
}

// Thread returns the thread whose records the ring holds, or [Any] for a CPU's ring.
func (r *Ring) Thread() int {
	if r == nil {
		return Any
	}
	return r.place.thread
}

// Overwrites reports whether a full ring drops its oldest records, and not its newest.
func (r *Ring) Overwrites() bool { return r != nil && r.backward }

func (r *Ring) acquire() error {
	if r == nil || r.list == nil {
		return ErrClosed
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrClosed
	}
	if r.reading {
		return errors.New("the ring is already being read")
	}
	r.reading = true
	return nil
}

func (r *Ring) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reading = false
	if r.closed {
		_ = r.list.calls.Unmap(r.mem) // Close has returned, so there is nobody to tell
	}
}

func (r *Ring) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.reading {
		return nil
	}
	return r.list.calls.Unmap(r.mem)
}

// Records yields the records that the ring holds now, and does not wait for more. They
// are copies, each valid until the loop advances. Those that a loop leaves are kept for the next.
func (r *Ring) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		if err := r.acquire(); err != nil {
			yield(record.Raw{}, err)
			return
		}
		defer r.release()
		if err := r.take(); err != nil {
			yield(record.Raw{}, err)
			return
		}
		for raw, err := range record.Split(r.pending) {
			if err != nil {
				r.pending = nil
				yield(record.Raw{}, fmt.Errorf("the ring%v is damaged: %w", r.place, err))
				return
			}
			r.pending = r.pending[record.HeaderSize+len(raw.Body):]
			if !yield(raw, nil) {
				return
			}
		}
	}
}

// recordSize returns the size in a record's header, or 0 if there is no room for one.
func recordSize(data []byte) int {
	if len(data) < record.HeaderSize {
		return 0
	}
	return int(binary.NativeEndian.Uint16(data[6:]))
}

func (r *Ring) damaged(size int) error {
	return fmt.Errorf("the ring%v is damaged: a record claims %d bytes", r.place, size)
}

// span returns size bytes from a position: those before the ring's end, and the rest.
func (r *Ring) span(position uint64, size int) (first, second []byte) {
	start := int(position & uint64(len(r.data)-1))
	first = r.data[start:min(start+size, len(r.data))]
	return first, r.data[:size-len(first)]
}

func (r *Ring) appendSpan(dst []byte, position uint64, size int) []byte {
	first, second := r.span(position, size)
	return append(append(dst, first...), second...)
}

// available returns how many bytes a forward ring holds.
func (r *Ring) available() int {
	return int(min(sys.PageOf(r.mem).Head()-r.position, uint64(len(r.data))))
}

func (r *Ring) consume(size int) {
	r.position += uint64(size)
	sys.PageOf(r.mem).SetTail(r.position)
}

// take moves what the ring holds to the end of pending.
func (r *Ring) take() (err error) {
	r.copied = append(r.copied[:0], r.pending...)
	if r.backward {
		err = r.takeBackward()
	} else {
		size := r.available()
		r.copied = r.appendSpan(r.copied, r.position, size)
		r.consume(size)
	}
	r.pending = r.copied
	return err
}

// takeBackward copies an overwriting ring, whose head moves down: from the head upward lie
// ever older records, the last of them perhaps half overwritten.
func (r *Ring) takeBackward() error {
	if err := r.pause(1); err != nil {
		return err
	}
	page := sys.PageOf(r.mem)
	head := page.Head()
	snapshot := r.appendSpan(nil, head, int(min(r.position-head, uint64(len(r.data)))))
	// A record that was under way at the pause may have landed on the oldest bytes since.
	if late := head - page.Head(); late > 0 {
		snapshot = snapshot[:min(uint64(len(snapshot)), minus(uint64(len(r.data)), late))]
	}
	r.position = head
	var newestFirst [][]byte
	for size := recordSize(snapshot); size >= record.HeaderSize && size <= len(snapshot); size = recordSize(snapshot) {
		newestFirst, snapshot = append(newestFirst, snapshot[:size]), snapshot[size:]
	}
	for _, data := range slices.Backward(newestFirst) {
		r.copied = append(r.copied, data...)
	}
	return r.pause(0)
}

func (r *Ring) pause(paused int) error {
	if err := r.list.lock(); err != nil {
		return err
	}
	defer r.list.mu.Unlock()
	if err := r.list.calls.Ioctl(r.fd, unix.PERF_EVENT_IOC_PAUSE_OUTPUT, paused); err != nil {
		return fmt.Errorf("cannot pause or resume the ring%v: %w", r.place, err)
	}
	return nil
}

// WriteTo drains the ring into w without decoding or copying: each Write gets whole
// records, straight from the ring's memory, which w must not keep. The records of a
// Write that fails stay in the ring.
func (r *Ring) WriteTo(w io.Writer) (written int64, err error) {
	if w == nil {
		return 0, errors.New("no writer to drain the ring to")
	}
	if err := r.acquire(); err != nil {
		return 0, err
	}
	defer r.release()
	write := func(data []byte) error {
		n, err := w.Write(data)
		written += int64(n)
		if err == nil && n < len(data) {
			return io.ErrShortWrite
		}
		return err
	}
	if r.backward {
		if err := r.take(); err != nil {
			return 0, err
		}
	}
	if len(r.pending) > 0 {
		if err := write(r.pending); err != nil {
			return written, err
		}
		r.pending = nil
	}
	if !r.backward {
		err = r.drain(write)
	}
	return written, err
}

func (r *Ring) drain(write func([]byte) error) error {
	for left := r.available(); left > 0; {
		chunk, rest := r.span(r.position, left)
		if len(rest) > 0 {
			chunk = wholeRecords(chunk)
		}
		if len(chunk) == 0 { // the one record that wraps has to be copied
			r.copied = r.appendSpan(r.copied[:0], r.position, record.HeaderSize)
			size := recordSize(r.copied)
			if size < record.HeaderSize || size > left {
				r.consume(left)
				return r.damaged(size)
			}
			r.copied = r.appendSpan(r.copied[:0], r.position, size)
			chunk = r.copied
		}
		if err := write(chunk); err != nil {
			return err
		}
		r.consume(len(chunk))
		left -= len(chunk)
	}
	return nil
}

// wholeRecords cuts off a last record that is incomplete.
func wholeRecords(data []byte) []byte {
	end := 0
	for size := recordSize(data); size >= record.HeaderSize && end+size <= len(data); size = recordSize(data[end:]) {
		end += size
	}
	return data[:end]
}

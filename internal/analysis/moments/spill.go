package moments

import (
	"errors"
	"os"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/grow"
)

// A spill is a temporary file that is made when it is first needed. It loses its name at once,
// so that nothing is left behind however the program ends. What it refuses stays in memory.
type spill struct {
	file    *os.File
	size    int64  // of the file
	rest    []byte // what follows the file
	refused bool
	named   bool // the system does not remove a file that is open
	err     atomic.Pointer[error]
}

// add returns the offset of the data.
func (s *spill) add(data []byte) int64 {
	offset := s.size + int64(len(s.rest))
	s.rest = append(grow.Room(s.rest, len(data)), data...)
	return offset
}

// flush moves what was added to the file. It fails once at most, and from then on does nothing.
func (s *spill) flush() (err error) {
	if s.refused {
		return nil
	}
	if s.file == nil {
		err = s.create()
	}
	if err == nil {
		_, err = s.file.Write(s.rest)
	}
	if err != nil {
		s.refused = true
		return err
	}
	s.size += int64(len(s.rest))
	s.rest = s.rest[:0]
	return nil
}

func (s *spill) create() (err error) {
	if s.file, err = os.CreateTemp("", "sideband-samples-"); err != nil {
		return err
	}
	s.named = os.Remove(s.file.Name()) != nil
	return nil
}

// read reads within the data of one call to add.
func (s *spill) read(data []byte, offset int64) bool {
	if offset >= s.size {
		copy(data, s.rest[offset-s.size:])
	} else if _, err := s.file.ReadAt(data, offset); err != nil {
		s.err.CompareAndSwap(nil, new(err))
	}
	return s.err.Load() == nil
}

func (s *spill) failure() error {
	err := s.err.Load()
	if err == nil {
		return nil
	}
	// The cause is not wrapped, or a caller would take it for a failure of its own output.
	return errors.New("cannot read the samples back from a temporary file: " + (*err).Error())
}

func (s *spill) close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if s.named {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	s.file = nil
	return err
}

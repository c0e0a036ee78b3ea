package object

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/sideband-perf/sideband/perfdata"
)

// The limits on what one JIT may describe.
const (
	maxJITMemory = 256 << 20 // of its symbols, names and lines, once read
	maxJITName   = 64 << 10
	symbolMemory = 128
	lineMemory   = 24
)

var errJITLimit = fmt.Errorf("its symbols take over %d MiB", maxJITMemory>>20)

// A jitParser reads a file that may still be growing, each time from where it stopped.
// With final, nothing more will come.
type jitParser interface {
	parse(file io.ReaderAt, size int64, final bool, add func(perfdata.Symbol)) error
}

// perfMap parses lines of the form "START SIZE name", in hexadecimal.
type perfMap struct {
	offset       int64
	last         []byte // the line that ends at offset
	line, memory int
	entries      uint64 // the rank of the last
	lastRead     uint64 // if entries are dated, when the file was read before
	isV8         bool
	bad, badLine int // how many lines had another form, and the first
}

func (p *perfMap) parse(file io.ReaderAt, size int64, final bool, add func(perfdata.Symbol)) error {
	// A JVM writes the whole file anew each time that it is asked.
	now := make([]byte, len(p.last))
	if n, _ := file.ReadAt(now, p.offset-int64(len(now))); !bytes.Equal(now[:n], p.last) {
		p.offset, p.last, p.line = 0, nil, 0
	}
	if size <= p.offset {
		return nil
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, p.offset, size-p.offset), maxJITName)
	for {
		text, err := in.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("line %d is longer than %d KiB", p.line+1, maxJITName>>10)
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case err != nil && (!final || len(text) == 0):
			return nil
		}
		p.offset, p.last, p.line = p.offset+int64(len(text)), append(p.last[:0], text...), p.line+1
		for line := range bytes.SplitSeq(text, []byte("\r")) {
			if err := p.parseLine(line, add); err != nil {
				return err
			}
		}
	}
}

func (p *perfMap) parseLine(text []byte, add func(perfdata.Symbol)) error {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) == 0 {
		return nil
	}
	start, rest, hasStart := cutHex(text)
	size, name, hasSize := cutHex(rest)
	if !hasStart || !hasSize || start+size < start {
		if p.bad++; p.bad == 1 {
			p.badLine = p.line
		}
		return nil
	}
	if p.memory += symbolMemory + len(name); p.memory > maxJITMemory {
		return errJITLimit
	}
	add(perfdata.Symbol{Name: string(name), Start: start, End: start + size, Time: p.rank(name)})
	return nil
}

// cutHex takes a number that more text follows.
func cutHex(text []byte) (n uint64, rest []byte, ok bool) {
	end := bytes.IndexAny(text, " \t")
	if end < 0 {
		return 0, nil, false
	}
	digits := text[:end]
	if len(digits) > 2 && digits[0] == '0' && digits[1]|0x20 == 'x' {
		digits = digits[2:]
	}
	n, err := strconv.ParseUint(string(digits), 16, 64)
	return n, bytes.TrimSpace(text[end:]), err == nil
}

// skipped describes the lines that were not understood, if any.
func (p *perfMap) skipped() error {
	if p.bad == 0 {
		return nil
	}
	return fmt.Errorf("line %d is not START SIZE NAME, in hexadecimal and UTF-8. Skipped %d such", p.badLine, p.bad)
}

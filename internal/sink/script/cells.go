package script

import (
	"strings"

	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// cells has a place for the text of each location. A place never moves, and finding it reads
// only a few bits, which stay in the CPU's cache.
type cells struct{ blocks []block }

type block struct {
	reserved uint64
	texts    *[blockSize]string
}

const blockSize = 64

// find returns nil for a place that is not reserved.
func (c *cells) find(id stack.LocationID) *string {
	if i := int(id / blockSize); i < len(c.blocks) && c.blocks[i].reserved>>(id%blockSize)&1 != 0 {
		return &c.blocks[i].texts[id%blockSize]
	}
	return nil
}

func (c *cells) reserve(id stack.LocationID) *string {
	c.blocks = grow.To(c.blocks, int(id/blockSize))
	b := &c.blocks[id/blockSize]
	if b.texts == nil {
		b.texts = new([blockSize]string)
	}
	b.reserved |= 1 << (id % blockSize)
	return &b.texts[id%blockSize]
}

// A store keeps many short texts in few objects, which spares the collector.
type store struct{ chunk strings.Builder }

func (s *store) keep(text []byte) string {
	const chunkSize = 32 << 10
	if s.chunk.Cap()-s.chunk.Len() < len(text) {
		s.chunk.Reset()
		s.chunk.Grow(max(chunkSize, len(text)))
	}
	start := s.chunk.Len()
	s.chunk.Write(text)
	return s.chunk.String()[start:]
}

package wire_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/wire"
)

func TestByteOrders(t *testing.T) {
	data := []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14}
	for big, want := range map[bool][]uint64{
		false: {0x0201, 0x06050403, 0x0e0d0c0b0a090807},
		true:  {0x0102, 0x03040506, 0x0708090a0b0c0d0e},
	} {
		c := wire.New(data, big)
		if got := append([]uint64{uint64(c.U16()), uint64(c.U32())}, c.U64s(nil, 1)...); !slices.Equal(got, want) || c.Err() != nil {
			t.Errorf("big-endian %v: got %x, %v; want %x", big, got, c.Err(), want)
		}
	}
}

func TestFirstErrorIsKept(t *testing.T) {
	c := wire.New([]byte{1, 2, 3, 4, 5}, false)
	c.U16()
	if rest := c.U32() + uint32(c.U8()); rest != 0 {
		t.Errorf("reads past the end give %d", rest)
	}
	c.Fail(errors.New("later"))
	if got := c.Err().Error(); got != "expected 4 bytes at +2, found 3" {
		t.Errorf("the error is %q", got)
	}
}

func TestCountsAreChecked(t *testing.T) {
	for _, n := range []uint64{3, 1 << 61, math.MaxUint64} {
		c := wire.Decoder(make([]byte, 16), false)
		var words []uint64
		wire.List(&c, &words, n, 8, c.U64)
		if len(words) != 0 || c.Err() == nil {
			t.Errorf("a count of %d gives %d words from 16 bytes, and error %v", n, len(words), c.Err())
		}
	}
}

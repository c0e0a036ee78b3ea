package record

import (
	"encoding/binary"
	"errors"

	"github.com/sideband-perf/sideband/internal/wire"
)

// Readout is what reading an event's descriptor returns, and what samples and
// [Read] records embed. The event's [ReadFormat] says which fields are set.
type Readout struct {
	Enabled, Running uint64  // nanoseconds
	Values           []Value // the event's own, or with FormatGroup one for each event of the group
}

// Value is one event's part of a [Readout].
type Value struct {
	Count, ID, Lost uint64
}

// Parse decodes the bytes of a read from this machine's kernel, reusing r.Values.
func (r *Readout) Parse(data []byte, format ReadFormat) error {
	if r == nil {
		return errors.New("no readout to fill")
	}
	c := decoder(data, binary.NativeEndian.Uint16([]byte{0, 1}) == 1)
	r.Enabled, r.Running = 0, 0
	r.fields(c, format)
	return c.Err()
}

func (r *Readout) fields(c *codec, format ReadFormat) {
	optional := func(bit ReadFormat, v *uint64) {
		if format&bit != 0 {
			c.U64(v)
		}
	}
	times := func() {
		optional(FormatEnabled, &r.Enabled)
		optional(FormatRunning, &r.Running)
	}
	group := format&FormatGroup != 0
	n := uint64(1)
	if group {
		n = uint64(len(r.Values))
		c.U64(&n)
		times()
	}
	wire.Resize(&c.Codec, &r.Values, n, 8)
	c.Require(uint64(len(r.Values)) == n, "a readout without FormatGroup holds exactly one value")
	for i := range r.Values {
		v := &r.Values[i]
		c.U64(&v.Count)
		if !group {
			times()
		}
		optional(FormatID, &v.ID)
		optional(FormatLost, &v.Lost)
	}
}
